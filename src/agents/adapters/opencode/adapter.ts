import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { toPosix } from "../../../core/fs/paths.ts";
import { mapStrings } from "../../../core/json.ts";
import { type LaunchedServer, mcpServersOf, promptWithSkills } from "../../launch/extras.ts";
import { type Launch, PLACEHOLDER_KEY, type TakeTurn } from "../../launch/launch.ts";
import { type Fields, fields, parseFields, pick, text } from "../../launch/loose-json.ts";
import { mergeSettings } from "../../launch/restrictions.ts";
import { runTurn } from "../../launch/turn-log.ts";
import { linkUserFiles, readSettings } from "../../launch/user-files.ts";
import { baseUrlIn, providerOf } from "../../providers.ts";
import { opencodeReader, subAgentUsage } from "./events.ts";
import { asTable, configsIn, opencodeRestrictions } from "./restrictions.ts";

const KEPT_SETTINGS = ["provider", "model", "small_model", "enabled_providers", "disabled_providers"];

export async function start(launch: Launch): Promise<TakeTurn> {
  const model = await prepare(launch);
  // Without `--title`, opencode asks the model for one. The logs are printed because only they show a sub-agent's
  // steps, and that a request is being retried.
  const args = ["run", "--format=json", "--title=flowtape", "--thinking", "--print-logs", "--log-level=INFO"];
  if (model) args.push(`--model=${model}`);
  return async (log) => {
    const resume = launch.session ? [`--session=${launch.session}`] : [];
    const reader = opencodeReader(log, launch.settings.requestRetries);
    log.model = model;
    await runTurn(launch, [...args, ...resume, ...launch.args], promptWithSkills(launch), reader);
    if (!reader.hadSubAgent()) return;
    log.total = await subAgentUsage(launch);
    // A cost that leaves the sub-agents out would be wrong. With none, the traffic gives one or the run says so.
    if (!log.total) log.usage = { ...log.usage, costUsd: undefined };
  };
}

/** Writes opencode's config and environment for this launch. Returns the model that it will use. */
async function prepare(launch: Launch): Promise<string | undefined> {
  const { env, setup } = launch;
  const ownConfigs = env.XDG_CONFIG_HOME || launch.inHome(".config");
  const ownHome = join(ownConfigs, "opencode");
  const personal = mapStrings(pick(Object.assign({}, ...configsIn(ownHome)), KEPT_SETTINGS), (value) =>
    value.replace(/(?<=\{file:)[^~}][^}]*/g, (path) => resolve(ownHome, path)),
  );
  const given = parseFields(env.OPENCODE_CONFIG_CONTENT ?? "") ?? {};
  const named = env.OPENCODE_CONFIG ? [readSettings(env.OPENCODE_CONFIG)] : [];
  const layers = [given, ...configsIn(setup.cwd).reverse(), ...named, personal];
  const model = setup.model ?? setup.recordedModel ?? layers.map((layer) => text(layer.model)).find(Boolean);

  // XDG_CONFIG_HOME is replaced below. The other programs' settings are linked into it, so that opencode's tools still
  // find them.
  const configs = join(launch.directory, "config");
  const others = (await readdir(ownConfigs).catch(() => [])).filter((name) => name !== "opencode");
  await linkUserFiles(launch, ownConfigs, configs, others);
  // Without these, opencode would install its plugin library again at every launch.
  await linkUserFiles(launch, ownHome, join(configs, "opencode"), [
    "node_modules",
    "package.json",
    "package-lock.json",
  ]);
  const chosen = /--agent[= ](\S+)/.exec(launch.args.join(" "))?.[1];
  const agent = chosen ?? layers.map((layer) => text(layer.default_agent)).find(Boolean) ?? "build";
  const restrictions = opencodeRestrictions(setup, ownHome, agent);
  await launch.write(join(configs, "opencode", "opencode.json"), { ...personal, ...restrictions });
  // Without an AGENTS.md here, opencode would read the user's personal Claude Code instructions.
  await launch.write(join(configs, "opencode", "AGENTS.md"), "");

  const outside = launch.extraDirectories.map((path) => [`${toPosix(path)}/*`, "allow"]);
  const own = fields(fields(given.agent)[agent]);
  const outsideRules = [restrictions, ...layers.toReversed()].map((layer) =>
    asTable(asTable(fields(fields(layer.agent)[agent]).permission).external_directory),
  );
  const permission = {
    ...asTable(own.permission),
    external_directory: mergeSettings(...outsideRules, Object.fromEntries(outside)),
  };
  const config = {
    ...given,
    ...providerConfig(launch, providerOf(model), layers),
    share: "disabled",
    autoupdate: false,
    snapshot: false,
    // How many messages a compaction keeps word for word follows from their length, and so from the workspace's path.
    ...(setup.relay && {
      compaction: mergeSettings({ tail_turns: 0 }, ...layers.toReversed().map((layer) => fields(layer.compaction))),
    }),
    // Otherwise one refused permission ends the turn.
    experimental: { ...fields(given.experimental), continue_loop_on_deny: true },
    mcp: { ...fields(given.mcp), ...mcpServersOf(launch, serverConfig) },
    // Our permissions go on the agent, whose rules apply after the general ones. The user's general rules can then stay
    // as written.
    agent: { ...fields(given.agent), [agent]: { ...own, permission } },
  };
  Object.assign(env, {
    XDG_CONFIG_HOME: configs,
    OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
    OPENCODE_DB: join(launch.directory, "sessions.db"),
    OPENCODE_DISABLE_AUTOUPDATE: "1",
    OPENCODE_DISABLE_EXTERNAL_SKILLS: "1",
    ...(setup.offline && {
      OPENCODE_AUTH_CONTENT: "{}",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
    }),
  });
  await launch.relay("opencode");
  return model;
}

/** The address and, in a replay, the key of the provider `id`. `layers` are opencode's settings, highest priority first. */
function providerConfig({ env, setup }: Launch, id: string | undefined, layers: Fields[]): Fields {
  if (id === undefined) return {};
  const entries = layers.map((layer) => fields(fields(layer.provider)[id]));
  const hasAddress = entries.some((entry) => fields(entry.options).baseURL);
  const options = {
    ...(!hasAddress && { baseURL: baseUrlIn(env, id)?.concat(id === "anthropic" ? "/v1" : "") }),
    ...fields(entries[0]?.options),
    ...(setup.offline && { apiKey: PLACEHOLDER_KEY }),
  };
  const provider = { ...fields(layers[0]?.provider), [id]: { ...entries[0], options } };
  return { provider, ...(setup.offline && { enabled_providers: [id] }) };
}

function serverConfig(server: LaunchedServer): Fields {
  if (server.type !== "stdio") return { type: "remote", url: server.url, headers: server.headers };
  return { type: "local", command: [server.command, ...server.args], environment: server.env };
}
