import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { RequestPermissionRequest, RequestPermissionResponse, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { pathWithin } from "../../../core/fs/paths.ts";
import { escapeRegExp } from "../../../core/text.ts";

interface Permissions {
  cwd: string;
  /** Directories outside `cwd` that the agent may also write to. */
  writable: readonly string[];
  readable: readonly string[];
  /** Kinds of tool that are allowed wherever they act. */
  kinds: readonly string[];
  mcpServers: readonly string[];
}

/** Allows work on the workspace's files, the task's MCP tools and the configured kinds; refuses the rest. */
export function isPermitted(call: ToolCallUpdate, permissions: Permissions): boolean {
  const kind = call.kind ?? "other";
  if (kind === "think" || permissions.kinds.includes(kind)) return true;
  if (kind === "execute" || kind === "fetch" || kind === "switch_mode") return false;
  const names = [call.name, call.title].filter((name) => typeof name === "string");
  const isOfServer = (server: string) => {
    const name = escapeRegExp(server);
    return names.some((text) => new RegExp(`^(mcp_+)?${name}[_/.:]\\S+$|^\\S+ \\(${name} MCP Server\\)$`).test(text));
  };
  if (permissions.mcpServers.some(isOfServer)) return true;
  const paths = [
    ...(call.locations ?? []).map(({ path }) => path),
    ...(call.content ?? []).flatMap((content) => (content.type === "diff" ? content.path : [])),
  ];
  const roots = [
    permissions.cwd,
    ...permissions.writable,
    ...(kind === "read" || kind === "search" ? permissions.readable : []),
  ];
  const isInside = (path: string) =>
    roots.some((root) => pathWithin(real(root), real(resolve(permissions.cwd, path))) !== undefined);
  return paths.length > 0 && paths.every(isInside);
}

/**
 * Answers a permission request for this call only. The agent would save an "always" and apply it to the user's own
 * sessions.
 */
export function answer({ options }: RequestPermissionRequest, allowed: boolean): RequestPermissionResponse {
  const option = options.find(({ kind }) => kind === (allowed ? "allow_once" : "reject_once"));
  return { outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" } };
}

function real(path: string): string {
  if (existsSync(path)) return realpathSync(path);
  return path === dirname(path) ? path : join(real(dirname(path)), basename(path));
}
