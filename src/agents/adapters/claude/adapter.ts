import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { toPosix } from "../../../core/fs/paths.ts";
import { shellQuote } from "../../../core/process/shell.ts";
import { PROVIDER_URLS } from "../../../core/types/relay.ts";
import { mcpServersOf } from "../../launch/extras.ts";
import type { Launch, TakeTurn } from "../../launch/launch.ts";
import { type Fields, fields, pick, strings, text } from "../../launch/loose-json.ts";
import { STOP_HOOKS, serveStopHook } from "../../launch/stop-hook.ts";
import { runTurn } from "../../launch/turn-log.ts";
import { readSettings } from "../../launch/user-files.ts";
import { claudeReader } from "./events.ts";
import { replayLogin } from "./replay-login.ts";
import { claudeRestrictions, rulePath } from "./restrictions.ts";
import { claudeSideWork, SIDE_WORK_HOOKS } from "./side-work.ts";

/** Each variable keeps something specific to this machine or user out of the requests, so that they match elsewhere. */
const ENVIRONMENT = {
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1",
  CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS: "1",
  CLAUDE_CODE_ATTRIBUTION_HEADER: "0",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_AUTOUPDATER: "1",
  ENABLE_TOOL_SEARCH: "false",
};

/**
 * Tools that are switched off. They schedule work for after the program has exited, and the kind of login decides which
 * are offered.
 */
const SCHEDULING_TOOLS = ["CronCreate", "CronDelete", "CronList", "RemoteTrigger", "ScheduleWakeup"];

const LOGIN_SETTINGS = ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "model"];
const LOGIN_VARIABLE =
  /^(ANTHROPIC_|AWS_|GOOGLE_|CLOUD_ML_|VERTEX_|CLAUDE_CODE_(USE_|SKIP_\w+_AUTH|OAUTH_|CLIENT_)|(HTTPS?|NO)_PROXY$|NODE_EXTRA_CA_CERTS$)/i;

export async function start(launch: Launch): Promise<TakeTurn> {
  const args = await prepare(launch);
  const sideWork = claudeSideWork(launch);
  await serveStopHook(launch, sideWork.answer);
  return (log) => {
    const resume = launch.session ? ["--resume", launch.session] : [];
    const events = claudeReader(log);
    return runTurn(launch, [...args, ...resume, ...launch.args], launch.turn.prompt, {
      read(event) {
        events.read(event);
        sideWork.read(event);
      },
    });
  };
}

async function prepare(launch: Launch): Promise<string[]> {
  const { setup, settings } = launch;
  const { model = setup.recordedModel, maxTurns, plugin } = setup;
  const mcpServers = mcpServersOf(launch);
  const allow = [
    ...(settings.allowedTools ?? []),
    ...Object.keys(mcpServers).map((name) => `mcp__${name.replace(/[^\w-]/g, "_")}`),
    `Edit(${rulePath(launch.outputDirectory)}/**)`,
    ...(plugin ? ["Skill", `Read(${rulePath(plugin)}/**)`] : []),
  ];
  // Claude Code offers these two tools only where its command line names them.
  const searchTools = allow.filter((rule) => /^(Glob|Grep)$/.test(rule));
  // A glob that matches them finds even ignored files, and only a rule keeps it out.
  const unsearched = searchTools.length > 0 ? (setup.hidden ?? []).map((path) => `Read(./${path}/**)`) : [];
  const { permissions, ...login } = await loginSettings(launch);
  const given = {
    ...login,
    permissions: { ...fields(permissions), allow, deny: [...strings(fields(permissions).deny), ...unsearched] },
    hooks: { ...STOP_HOOKS, ...(setup.relay && SIDE_WORK_HOOKS) },
    claudeMdExcludes: instructionsAbove(setup.cwd),
  };
  await keepSight(launch);
  const options = {
    "--output-format": "stream-json",
    "--permission-mode": settings.permissionMode ?? "acceptEdits",
    "--setting-sources": "project",
    "--settings": await launch.write("settings.json", given),
    "--mcp-config": await launch.write("mcp.json", { mcpServers }),
    "--allowedTools": searchTools.join(",") || undefined,
    "--disallowedTools": SCHEDULING_TOOLS.join(","),
    "--add-dir": launch.outputDirectory,
    "--plugin-dir": plugin,
    "--model": model,
    "--max-turns": maxTurns,
    "--max-budget-usd": ownBudget(launch),
  };
  const flags = Object.entries(options).flatMap(([flag, value]) => (value === undefined ? [] : `${flag}=${value}`));
  return ["-p", "--verbose", "--strict-mcp-config", ...flags];
}

/**
 * Claude Code tells the model its budget in every request. So it gets one only where its calls may pass by the relay,
 * which otherwise keeps the limit: a cloud's host may be listed under `http.passthrough`.
 */
function ownBudget({ setup, env }: Launch): number | undefined {
  const mayBypass =
    !setup.relay || env.CLAUDE_CODE_USE_BEDROCK || env.CLAUDE_CODE_USE_VERTEX || env.CLAUDE_CODE_USE_FOUNDRY;
  return mayBypass ? setup.maxCostUsd : undefined;
}

/** Keeps Claude Code's own Glob, `grep` and `find` to the project's files. */
async function keepSight(launch: Launch): Promise<void> {
  const { env, shellSetup } = launch;
  if (shellSetup === undefined) return;
  env.CLAUDE_CODE_GLOB_NO_IGNORE ??= "false";
  const scripts = [env.CLAUDE_ENV_FILE, shellSetup].flatMap((path) => (path ? `. ${shellQuote(path)}\n` : []));
  env.CLAUDE_ENV_FILE = await launch.write("shell.sh", scripts.join(""));
}

/**
 * Builds the launch's login settings. It keeps only those of the user's settings that log in or restrict the agent, and
 * pins the variables that lead to the relay.
 */
async function loginSettings(launch: Launch): Promise<Fields> {
  const { env, settings, setup } = launch;
  const ownHome = env.CLAUDE_CONFIG_DIR || launch.inHome(".claude");
  const personal = readSettings(join(ownHome, "settings.json"));
  const project = readSettings(join(setup.cwd, ".claude", "settings.json"));
  const restrictions = claudeRestrictions(launch, personal, ownHome);
  // These are set when flowtape itself runs inside Claude Code. They would tie the new agent to that outer session.
  for (const name of ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT"]) delete env[name];
  Object.assign(env, ENVIRONMENT, { CLAUDE_CODE_MAX_RETRIES: String(settings.requestRetries) });
  for (const [name, value] of Object.entries({ ...fields(personal.env), ...fields(project.env) })) {
    if (LOGIN_VARIABLE.test(name) && !setup.offline) env[name] = text(value) ?? env[name];
  }
  if (!setup.offline) Object.assign(env, settings.env);
  const kept = pick(personal, setup.offline ? ["model"] : LOGIN_SETTINGS);
  const login = { ...kept, ...pick(project, Object.keys(kept)), ...restrictions };

  // The project's settings override the environment, and our settings file overrides both. So variables that must hold
  // go there too.
  const pinned: Record<string, string | undefined> = {};
  if (setup.offline) {
    env.CLAUDE_CONFIG_DIR = join(launch.directory, "home");
    Object.assign(pinned, replayLogin(launch.tapedUrls()));
    Object.assign(env, pinned);
  }
  // At Anthropic's own address it would fetch its account's settings, which change its requests and which a replay cannot
  // fetch. So it is given an address at the relay, which leads to the one that it has.
  const ANTHROPIC_BASE_URL = env.ANTHROPIC_BASE_URL || PROVIDER_URLS.ANTHROPIC_BASE_URL;
  Object.assign(pinned, { ANTHROPIC_BASE_URL }, await launch.relay("claude", { ANTHROPIC_BASE_URL }));
  return { ...login, ...(setup.offline && { apiKeyHelper: "" }), env: pinned };
}

/**
 * Globs for the instruction files above the workspace, the user's home included. Claude Code reads them all unless they
 * are excluded.
 */
function instructionsAbove(cwd: string): string[] {
  const patterns: string[] = [];
  for (let directory = realpathSync(cwd); directory !== dirname(directory); directory = dirname(directory)) {
    const above = toPosix(dirname(directory))
      .replace(/\/$/, "")
      .replace(/[*?[\]{}()!+@]/g, "\\$&");
    patterns.push(`${above}/*.md`, `${above}/.claude/*.md`, `${above}/.claude/rules/**`);
  }
  return patterns;
}
