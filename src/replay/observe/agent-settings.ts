import { existsSync } from "node:fs";
import { basename, isAbsolute, resolve } from "node:path";
import type { TaskCall } from "../../context/task-backend.ts";
import type { Config } from "../../core/config/config.ts";
import { isScript } from "../../core/fs/paths.ts";
import { type Json, mapStrings, ownEntry } from "../../core/json.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { tapedUrl } from "../../http/hosts.ts";
import type { ReplayContext } from "./observer.ts";
import { comparedValue } from "./variables.ts";

/** How an agent is set up, as named values. A name is an option of the task, such as `maxTurns`, or a path into the config. */

export function agentOfSetting(name: string): string | undefined {
  return /^agents\.(.*)/s.exec(name)?.[1];
}

/** A played task does not call the tasks inside it, so the config that routes those counts for the outer one. */
export function routingSettingNames(kind: string): string[] {
  return [`tasks.${kind}`, "defaults", "--agent", "--model"];
}

export const OWN_SETTINGS = ["maxTurns", "mcpServers"];

/** Today's value of a setting, without what differs from machine to machine. Null where it is not set. */
export function settingValue(name: string, call: TaskCall, run: ReplayContext): Json {
  const text = JSON.stringify(givenSetting(name, call, run) ?? {});
  return text === "{}" ? null : mapStrings(run.codec.canonical(JSON.parse(text), name), withoutDirectory);
}

function givenSetting(name: string, call: TaskCall, run: ReplayContext): unknown {
  const { config } = run;
  const { maxTurns, mcpServers = {} } = call.declared.agent ?? {};
  const [group, member] = [name.split(".", 1)[0], name.slice(name.indexOf(".") + 1)];
  if (group === "maxTurns") return maxTurns;
  if (group === "--agent") return run.agent;
  if (group === "--model") return run.model;
  if (group === "defaults") return routing(config.defaults);
  if (group === "tasks") return routing(ownEntry(config.tasks, member));
  if (group === "agents") return agentSetup(member, config);
  if (group !== "mcpServers") return undefined;
  const servers = Object.entries(mcpServers).map(([server, how]) => {
    if ("url" in how) return [server, tapedUrl(how.url).replace(/\?.*/, "")];
    return [server, { command: [basename(how.command), ...(how.args ?? [])], code: codeHash(how, call, run) }];
  });
  return Object.fromEntries(servers);
}

function routing({ agent, model, maxTurns }: Config["defaults"] = {}) {
  return { agent, model, maxTurns };
}

function agentSetup(agent: string, { agents }: Config) {
  const {
    type,
    command: [program = "", ...words] = [],
    args,
    allowedTools,
    permissionMode,
    sandbox,
  } = ownEntry(agents, agent) ?? {};
  // Where a built-in agent is installed does not count. What it is given does.
  const isBuiltIn = !["command", "acp"].includes(type ?? agent);
  const command = isBuiltIn ? words : [basename(program), ...words];
  const given = { args, allowedTools, permissionMode, sandbox };
  return { ...given, type: type === agent ? undefined : type, command: command.length > 0 ? command : undefined };
}

/** Whether a tape is stale because an MCP server has changed. Its recorded answers then say nothing about today's. */
export function hasServerChanged(why: readonly Difference[], { declared }: TaskCall, run: ReplayContext): boolean {
  const servers = why.length > 0 ? Object.values(declared.agent?.mcpServers ?? {}) : [];
  const words = servers.flatMap((how) => ("command" in how ? [how.command, ...(how.args ?? [])] : []));
  const files = pathsAmong(
    words.map((word) => word.replace(/^--?[\w-]+=/, "")),
    run,
  );
  return why.some(({ part, path }) => part === "observed" && (/^mcpServers\b/.test(path) || files.includes(path)));
}

interface ServerCommand {
  command: string;
  args?: string[];
}

function pathsAmong(words: string[], { observer, sources }: ReplayContext): string[] {
  const located = words.map((word) => observer.files.locate(resolve(sources.root, word)));
  return located.filter((path) => typeof path === "string");
}

/**
 * Identifies the project's files that a server's command names, with the code that they import. One that git ignores is
 * left out, also in a clone, where it is absent. It is compared as any other ignored file is.
 */
function codeHash({ command, args = [] }: ServerCommand, call: TaskCall, run: ReplayContext) {
  const { observer } = run;
  const files = pathsAmong([command, ...args], run).filter(
    (path) => isScript(path) && existsSync(observer.files.absolute(path)) && !observer.files.isUnshared(path),
  );
  return files.length > 0 ? observer.code.ofScripts(call, files).hash : undefined;
}

/** Paths in the workspace are placeholders by now. Any other absolute path is this machine's. */
function withoutDirectory(text: string): string {
  const [, flag = "", path = ""] = /^(--?[\w-]+=)?(.*)$/s.exec(text) ?? [];
  return isAbsolute(path) ? `${flag}…/${basename(path)}` : text;
}

/** The variables that the config gives an agent. Their values may be anybody's, so a tape holds only a hash of them. */
export function agentEnvironment(agent: string, { config, codec }: ReplayContext): string {
  const entries = Object.entries(ownEntry(config.agents, agent)?.env ?? {}).sort();
  const counted = entries.filter(([name, value]) => comparedValue(name, value, codec) !== undefined);
  return counted.length > 0 ? codec.text(JSON.stringify(counted)) : "";
}
