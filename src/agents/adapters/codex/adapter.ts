import { existsSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { FlowtapeError } from "../../../core/errors.ts";
import { isObject } from "../../../core/json.ts";
import { LINEAGE } from "../../../core/process/process-tree.ts";
import { type LaunchedServer, mcpServersOf, promptWithSkills } from "../../launch/extras.ts";
import { type Launch, PLACEHOLDER_KEY, type TakeTurn } from "../../launch/launch.ts";
import { type Fields, fields, pick, text } from "../../launch/loose-json.ts";
import { hideFromLoginShell } from "../../launch/out-of-sight.ts";
import { STOP_HOOKS, serveStopHook } from "../../launch/stop-hook.ts";
import { runTurn } from "../../launch/turn-log.ts";
import { linkUserFiles, readSettings } from "../../launch/user-files.ts";
import { readSkills } from "../../role.ts";
import { readCodexEvent } from "./events.ts";
import { codexRestrictions } from "./restrictions.ts";

const LOGIN_KEYS = ["model", "forced_login_method", "forced_chatgpt_workspace_id", "chatgpt_base_url"];
/**
 * Codex runs an unapproved hook only under this flag. flowtape never adds it, so the stop hook works only if the user
 * passes it.
 */
const TRUST_HOOKS = "--dangerously-bypass-hook-trust";

export async function start(launch: Launch): Promise<TakeTurn> {
  const hooked = launch.args.includes(TRUST_HOOKS);
  const args = await prepare(launch, hooked);
  if (hooked) await serveStopHook(launch);
  return (log) => {
    const resume = launch.session ? ["resume", launch.session] : [];
    const read = (event: Fields) => readCodexEvent(event, log);
    return runTurn(launch, [...args, ...launch.args, ...resume, "-"], promptWithSkills(launch), { read });
  };
}

async function prepare(launch: Launch, hooked: boolean): Promise<string[]> {
  const { env, setup } = launch;
  const ownHome = env.CODEX_HOME || launch.inHome(".codex");
  const personal = readSettings(join(ownHome, "config.toml"), parse);
  const hasLoginFile = !setup.offline && existsSync(join(ownHome, "auth.json"));
  const store = text(personal.cli_auth_credentials_store) ?? "file";
  const inKeyring = !setup.offline && !hasLoginFile && store !== "file";
  if (setup.offline) env.CODEX_API_KEY = PLACEHOLDER_KEY;
  else if (!hasLoginFile && !inKeyring) env.CODEX_API_KEY ||= env.OPENAI_API_KEY;
  const hasKey = env.CODEX_API_KEY || (hasLoginFile && readSettings(join(ownHome, "auth.json")).OPENAI_API_KEY);

  // The home is not put in the temporary directory: the sandbox may write there, so Codex refuses to put its helper
  // programs there.
  const home = inKeyring ? ownHome : launch.directoryIn(join(ownHome, "flowtape"));
  launch.places.agentHome = env.CODEX_HOME = home;
  const { config: restrictions, sandbox } = codexRestrictions(launch, personal);
  await launch.relay("codex");
  const config = {
    ...restrictions,
    ...pick(personal, setup.offline ? ["model"] : LOGIN_KEYS),
    ...providerConfig(launch, personal, !hasKey && (hasLoginFile || inKeyring)),
    cli_auth_credentials_store: inKeyring ? store : "file",
    check_for_update_on_startup: false,
    analytics: { enabled: false },
    features: {
      ...fields(restrictions.features),
      apps: false,
      plugins: false,
      unbounded_connection_retries: false,
      // A tape needs the request as text.
      enable_request_compression: false,
      // Only a ChatGPT login has this tool, and a replay has none.
      image_generation: false,
    },
    skills: {
      bundled: { enabled: false },
      config: readSkills(launch.inHome(".agents")).map(({ path }) => ({ path, enabled: false })),
    },
    mcp_servers: mcpServersOf(launch, serverConfig),
    ...(hooked && { hooks: STOP_HOOKS }),
  };
  await hideFromLoginShell(launch);
  const args = ["exec", "--json", "--skip-git-repo-check", ...(sandbox ? [`--sandbox=${sandbox}`] : [])];
  args.push(`--add-dir=${launch.outputDirectory}`, ...(setup.model ? [`--model=${setup.model}`] : []));
  // Codex looks up a keyring login by the path of its home. So the user's real home is used, with our config passed as
  // flags.
  if (inKeyring) {
    const overrides = Object.entries(config).map(([key, value]) => `--config=${key}=${inlineToml(value)}`);
    return [...args, "--ignore-user-config", ...overrides];
  }
  await linkUserFiles(launch, ownHome, home, setup.offline ? ["rules"] : ["auth.json", "rules"]);
  await launch.write(join(home, "config.toml"), stringify(config));
  return args;
}

function providerConfig({ env, settings, setup }: Launch, personal: Fields, isSubscription: boolean): Fields {
  const id = text(personal.model_provider) ?? "openai";
  const own = fields(fields(personal.model_providers)[id]);
  // Codex has other providers built in, such as Ollama.
  if (id !== "openai" && own.base_url === undefined) return pick(personal, ["model_provider", "model_providers"]);
  // With no address, Codex takes the one that goes with its login.
  const given = (!isSubscription && env.OPENAI_BASE_URL) || text(personal.openai_base_url);
  // A custom provider is defined because the built-in one tries a WebSocket first, and its retries cannot be set.
  const provider = {
    name: "flowtape",
    wire_api: "responses",
    ...(id === "openai" || setup.offline ? { requires_openai_auth: true, ...pick(own, ["query_params"]) } : own),
    ...(id === "openai" ? given && { base_url: given } : { base_url: own.base_url }),
    supports_websockets: false,
    request_max_retries: 0,
    stream_max_retries: settings.requestRetries,
  };
  return { model_provider: "flowtape", model_providers: { flowtape: provider } };
}

function serverConfig(server: LaunchedServer, name: string): Fields {
  // The task asked for this server, and nobody is there to approve each call.
  const shared = { required: true, default_tools_approval_mode: "approve" };
  if (server.type === "stdio") return { ...shared, ...pick(server, ["command", "args", "env"]), env_vars: [LINEAGE] };
  if (server.type === "http") return { ...shared, url: server.url, http_headers: server.headers };
  const cause = `Codex cannot reach the MCP server "${name}" over SSE`;
  throw new FlowtapeError("unsupported", cause, 'give it the type "http", or route the task to another agent');
}

function inlineToml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inlineToml).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}=${inlineToml(item)}`)}}`;
}
