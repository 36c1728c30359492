import { existsSync, lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { RequestPermissionRequest, RequestPermissionResponse, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { orNothing } from "../../../core/fallible.ts";
import { pathWithin } from "../../../core/fs/paths.ts";
import { escapeRegExp } from "../../../core/text.ts";
import type { Launch } from "../../launch/launch.ts";
import type { Fields } from "../../launch/loose-json.ts";

const CANCELLED = { outcome: { outcome: "cancelled" } } as const;

/** Allows work on the workspace's files, the task's MCP tools and the configured kinds; refuses the rest. */
export function isPermitted(call: ToolCallUpdate, { setup, settings, outputDirectory }: Launch): boolean {
  const { cwd, plugin, mcpServers = {} } = setup;
  const kind = call.kind ?? "other";
  if (kind === "think" || settings.allowedTools?.includes(kind)) return true;
  if (kind === "execute" || kind === "fetch" || kind === "switch_mode") return false;
  const names = [call.name, call.title].filter((name) => typeof name === "string");
  const isOfServer = (server: string) => {
    const name = escapeRegExp(server);
    return names.some((text) => new RegExp(`^(mcp_+)?${name}[_/.:]\\S+$|^\\S+ \\(${name} MCP Server\\)$`).test(text));
  };
  if (Object.keys(mcpServers).some(isOfServer)) return true;
  const paths = [
    ...(call.locations ?? []).map(({ path }) => path),
    ...(call.content ?? []).flatMap((content) => (content.type === "diff" ? content.path : [])),
  ];
  const roots = [cwd, outputDirectory];
  if (plugin && (kind === "read" || kind === "search")) roots.push(plugin);
  const isInside = (path: string) => {
    const target = realTarget(resolve(cwd, path));
    return target !== undefined && roots.some((root) => pathWithin(realTarget(root) ?? root, target) !== undefined);
  };
  return paths.length > 0 && paths.every(isInside);
}

/**
 * Answers a permission request for this call only. The agent would save an "always" and apply it to the user's own
 * sessions. `call` is all that the agent has said of the call so far.
 */
export function permit(launch: Launch, request: RequestPermissionRequest, call: Fields): RequestPermissionResponse {
  const { signal, log } = launch;
  if (signal.aborted || log.halted.aborted) return CANCELLED;
  const allowed = isPermitted(call as ToolCallUpdate, launch);
  if (!allowed) log.denied(`a call of the kind "${request.toolCall.kind ?? "other"}"`);
  const option = request.options.find(({ kind }) => kind === (allowed ? "allow_once" : "reject_once"));
  return option ? { outcome: { outcome: "selected", optionId: option.optionId } } : CANCELLED;
}

/** Where a write to `path` would land. Undefined behind a broken symlink, which may lead anywhere. */
function realTarget(path: string): string | undefined {
  if (existsSync(path)) return realpathSync(path);
  if (path === dirname(path) || orNothing(() => lstatSync(path))) return undefined;
  const parent = realTarget(dirname(path));
  return parent && join(parent, basename(path));
}
