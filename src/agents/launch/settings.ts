import { existsSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { AGENT_TYPES, type AgentConfig, type AgentType } from "../../core/config/agent-config.ts";
import type { Config } from "../../core/config/config.ts";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { ownEntry, pathTo } from "../../core/json.ts";
import { suggest } from "../../core/nearest.ts";
import { type Environment, findProgram } from "../../core/process/child-process.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";

/** An agent's config entry, checked and with its defaults. */
export interface AgentSettings extends AgentConfig {
  name: string;
  type: AgentType;
  command: string[];
  requestRetries: number;
}

/** The keys that only some types understand. */
const TYPES_OF_KEY: Partial<Record<keyof AgentConfig, AgentType[]>> = {
  allowedTools: ["claude", "acp"],
  permissionMode: ["claude", "acp"],
  sandbox: ["codex"],
  requestRetries: ["claude", "codex", "opencode", "pi", "omp", "acp"],
};

/**
 * The default for `requestRetries`. With their own defaults, agents retry a rate limit for minutes while a fallback
 * could be working.
 */
const REQUEST_RETRIES = 4;

export const PACKAGES: Partial<Record<AgentType, string>> = {
  claude: "@anthropic-ai/claude-code",
  codex: "@openai/codex",
  opencode: "opencode-ai",
  pi: "@mariozechner/pi-coding-agent",
  omp: "@oh-my-pi/pi-coding-agent",
};

const MORE = `more: ${FLOWTAPE} docs agents`;

export function agentSettings(name: string, config: Config): AgentSettings {
  const entry = ownEntry(config.agents, name);
  const place = pathTo("agents", name);
  const type = entry?.type ?? AGENT_TYPES.find((builtIn) => builtIn === name);
  if (!type && entry) throw new UsageError("bad_config", `${place} needs a type: ${AGENT_TYPES.join(", ")}`, MORE);
  if (!type) {
    const known = new Set([...Object.keys(config.agents ?? {}), ...AGENT_TYPES]);
    throw new UsageError("unknown_agent", `no agent is named "${name}"${suggest(name, known)}`, MORE);
  }
  const command = entry?.command ?? (PACKAGES[type] ? [type] : undefined);
  if (!command) {
    const example = type === "acp" ? '["gemini", "--acp"]' : '["node", "agent.mjs"]';
    throw new UsageError("bad_config", `${place} needs a command in the config, such as ${example}`, MORE);
  }
  for (const [key, types] of Object.entries(TYPES_OF_KEY)) {
    if (entry?.[key as keyof AgentConfig] === undefined || types.includes(type)) continue;
    const cause = `${place}.${key} means nothing to a ${type} agent; it is for ${types.join(", ")}`;
    throw new UsageError("bad_config", cause, MORE);
  }
  return { ...entry, name, type, command, requestRetries: entry?.requestRetries ?? REQUEST_RETRIES };
}

/** The agent's command with its program as an absolute path. Throws `missing_program` when there is none. */
export function locateCommand(settings: AgentSettings, cwd: string, projectRoot: string): string[] {
  const [name = "", ...args] = settings.command;
  const env: Environment = { ...process.env, ...settings.env };
  const program = findProgram(name, cwd, env) ?? findProgram(name, projectRoot, env);
  if (program) return [program, ...args.map((arg) => locateArgument(arg, cwd, projectRoot))];
  const cause = name.includes("/") ? "is not an executable file" : "is not on PATH";
  const from = name === settings.type ? ` (npm install -g ${PACKAGES[settings.type]})` : "";
  throw new FlowtapeError(
    "missing_program",
    `the agent "${settings.name}" cannot start: "${name}" ${cause}\n` +
      `  install it${from}, or set ${pathTo("agents", settings.name)}.command in the config`,
  );
}

/** Rewrites an argument to an absolute path when it names a file that the project has and the workspace lacks. */
export function locateArgument(arg: string, cwd: string, projectRoot: string): string {
  const [, flag = "", path = ""] = /^(--?[\w-]+=)?(.*)$/s.exec(arg) ?? [];
  if (cwd === projectRoot || path === "" || existsSync(resolve(cwd, path))) return arg;
  const inProject = resolve(projectRoot, path);
  // A bare word such as `test` is more likely a subcommand than the directory of that name.
  const isMeant = existsSync(inProject) && (path.includes("/") || statSync(inProject).isFile());
  return isMeant ? flag + inProject : arg;
}

const GEMINI = /(^|[/\\])gemini(-cli)?(@[\w.-]+|\.(m?js|cmd|exe))?$|@google[/\\]gemini-cli[/\\].*\.js$/i;

/** Whether the command starts the Gemini CLI: by name, by the path of its script, or through a link to that. */
export function isGemini(command: readonly string[]): boolean {
  return command.some((word, index) => {
    // In `other --model gemini`, the word is not a program.
    if (/^(-m|--(model|provider|agent|backend))$/.test(command[index - 1] ?? "")) return false;
    return GEMINI.test(word) || (isAbsolute(word) && GEMINI.test(orNothing(() => realpathSync(word)) ?? ""));
  });
}
