import type { McpServer } from "../../core/config/agent-config.ts";
import { mapStrings } from "../../core/json.ts";
import { readSkills } from "../role.ts";
import type { Launch } from "./launch.ts";
import { locateArgument } from "./settings.ts";

export type LaunchedServer =
  | { type: "stdio"; command: string; args: string[]; env: Record<string, string> }
  | { type: "http" | "sse"; url: string; headers: Record<string, string> };

/** The task's MCP servers, with `${VARIABLE}` and `${VARIABLE:-default}` filled in and the project's files found. */
export function locatedServers({ setup, env }: Launch): Record<string, McpServer> {
  const expand = (value: string) =>
    value.replace(
      /\$\{(\w+)(?::-([^}]*))?\}/g,
      (whole, name, fallback) => env[name] || (fallback ?? env[name] ?? whole),
    );
  const locate = (arg: string) => locateArgument(arg, setup.cwd, setup.projectRoot);
  const entries = Object.entries(mapStrings(setup.mcpServers ?? {}, expand)).map(([name, server]) => {
    if ("url" in server) return [name, server];
    const command = server.command.includes("/") ? locate(server.command) : server.command;
    return [name, { ...server, command, args: (server.args ?? []).map(locate) }];
  });
  return Object.fromEntries(entries);
}

/** The servers that the program is given, by name. `convert` writes one in the program's own form. */
export function mcpServersOf<Form = LaunchedServer>(
  { mcpServers }: Launch,
  convert = (server: LaunchedServer, _name: string) => server as Form,
): Record<string, Form> {
  const entries = Object.entries(mcpServers).map(([name, server]) => [name, convert(withEveryField(server), name)]);
  return Object.fromEntries(entries);
}

function withEveryField(server: McpServer): LaunchedServer {
  if ("url" in server) return { type: server.type ?? "http", url: server.url, headers: server.headers ?? {} };
  return { type: "stdio", command: server.command, args: server.args ?? [], env: server.env ?? {} };
}

/** For a program that cannot load a plugin: the first prompt says where the plugin's skills are. */
export function promptWithSkills({ setup, turn }: Launch): string {
  const { prompt, round } = turn;
  const skills = round === 0 && setup.plugin ? readSkills(setup.plugin) : [];
  if (skills.length === 0) return prompt;
  const lines = skills.map(({ name, description, path }) => `- ${name} (${path}): ${description}`);
  return `${prompt}\n\nYou have these skills. Where one applies, read its file and follow it:\n${lines.join("\n")}`;
}
