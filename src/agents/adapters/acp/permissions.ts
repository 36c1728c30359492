import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { RequestPermissionRequest, RequestPermissionResponse, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { pathWithin } from "../../../core/fs/paths.ts";
import { escapeRegExp } from "../../../core/text.ts";
import { DENIED } from "../../../core/types/transcript.ts";
import type { Launch } from "../../launch/launch.ts";
import type { Fields } from "../../launch/loose-json.ts";

const CANCELLED = { outcome: { outcome: "cancelled" } } as const;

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
 * sessions. `call` is all that the agent has said of the call so far.
 */
export function permit(launch: Launch, request: RequestPermissionRequest, call: Fields): RequestPermissionResponse {
  const { setup, settings, outputDirectory, signal, log } = launch;
  if (signal.aborted || log.halted.aborted) return CANCELLED;
  const allowed = isPermitted(call as ToolCallUpdate, {
    cwd: setup.cwd,
    writable: [outputDirectory],
    readable: setup.plugin ? [setup.plugin] : [],
    kinds: settings.allowedTools ?? [],
    mcpServers: Object.keys(setup.mcpServers ?? {}),
  });
  if (!allowed) log.note("notice", `a call of the kind "${request.toolCall.kind ?? "other"}" ${DENIED}`);
  const option = request.options.find(({ kind }) => kind === (allowed ? "allow_once" : "reject_once"));
  return option ? { outcome: { outcome: "selected", optionId: option.optionId } } : CANCELLED;
}

function real(path: string): string {
  if (existsSync(path)) return realpathSync(path);
  return path === dirname(path) ? path : join(real(dirname(path)), basename(path));
}
