import type { McpServer } from "../../core/config/agent-config.ts";
import { isObject } from "../../core/json.ts";
import { jsonOf } from "../body/body.ts";
import { fieldsOf } from "../models/parts.ts";

/** Finds the MCP servers that the Claude Agent SDK gives its child. Those that run inside the caller are not among them. */

export interface GivenServers<Holder> {
  servers: Record<string, McpServer>;
  /** What held them, with these in their place. */
  replace(servers: Record<string, McpServer>): Holder;
}

export function serversInArguments(args: string[]): GivenServers<string[]> | undefined {
  const at = args.findIndex(
    (arg, index) => arg.startsWith("--mcp-config={") || (args[index - 1] === "--mcp-config" && arg.startsWith("{")),
  );
  const [, flag = "", text = ""] = /^(--mcp-config=)?(.*)$/s.exec(args[at] ?? "") ?? [];
  const { mcpServers } = fieldsOf(jsonOf(text));
  return among(mcpServers, (all) => args.with(at, flag + JSON.stringify({ mcpServers: all })));
}

/** `line` is one write to the child's stdin. */
export function serversInMessage(line: string): GivenServers<string> | undefined {
  if (!line.includes('"control_request"')) return undefined;
  const message = fieldsOf(jsonOf(line));
  const request = fieldsOf(message.request);
  const field = request.subtype === "mcp_set_servers" ? "servers" : "mcpServers";
  return among(request[field], (all) => `${JSON.stringify({ ...message, request: { ...request, [field]: all } })}\n`);
}

function among<Holder>(all: unknown, holding: (all: object) => Holder): GivenServers<Holder> | undefined {
  if (!isObject(all)) return undefined;
  const isServer = (server: unknown) =>
    isObject(server) && (typeof server.command === "string" || /^https?:\/\/[^$]+$/.test(String(server.url)));
  const servers = Object.fromEntries(Object.entries(all).filter(([, server]) => isServer(server)));
  return { servers: servers as Record<string, McpServer>, replace: (taped) => holding({ ...all, ...taped }) };
}
