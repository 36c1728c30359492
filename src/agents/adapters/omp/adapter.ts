import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { parse } from "yaml";
import { mcpServersOf } from "../../launch/extras.ts";
import { type Launch, PLACEHOLDER_KEY, type TakeTurn } from "../../launch/launch.ts";
import { type Fields, fields, pick, text } from "../../launch/loose-json.ts";
import { ANY, mergeSettings, restricting, settingsFolders } from "../../launch/restrictions.ts";
import { linkUserFiles, readSettings } from "../../launch/user-files.ts";
import { providerOf, withBaseUrl } from "../../providers.ts";
import { piTurns } from "../pi/events.ts";
import { extensionSource } from "./extension.ts";

const SWITCHED_TOOLS = ["bash", "browser", "fetch", "web_search", "lsp", "github", "debug", "launch"];
const RESTRICTIONS = {
  ...Object.fromEntries(SWITCHED_TOOLS.map((tool) => [tool, { enabled: false }])),
  tools: { approval: ANY, approvalMode: ANY },
  bash: { enabled: false, patterns: ANY },
  eval: { py: false, js: false },
  secrets: { enabled: true },
  disabledProviders: ANY,
};

/**
 * omp is a fork of pi, and prints pi's events. Its ACP server would not do: that reports a failed request as a turn that
 * ended well, and leaves out the names of tools.
 */
export async function start(launch: Launch): Promise<TakeTurn> {
  const { env, setup } = launch;
  const ownHome = ownHomeOf(launch);
  const home = join(launch.directory, "home", "agent");
  const personal = readYaml(ownHome, "config");
  const model = setup.model ?? setup.recordedModel;
  const provider = providerOf(model ?? text(fields(personal.modelRoles).default));

  const models = withBaseUrl(readYaml(ownHome, "models"), provider, env);
  await launch.relay("omp");

  // JSON is YAML too.
  await launch.write(join(home, "models.yml"), models);
  await launch.write(join(home, "config.yml"), {
    ...pick(personal, ["modelRoles", "shellPath"]),
    ...restricting(personal, RESTRICTIONS),
  });
  const servers = mcpServersOf(launch);
  await launch.write(join(home, "mcp.json"), { mcpServers: servers });
  await linkUserFiles(launch, ownHome, home, ["secrets.yml", ...(setup.offline ? [] : ["agent.db", ".env"])]);
  for (const name of ["OMP_PROFILE", "PI_PROFILE"]) delete env[name];
  // omp takes the folder of its logs and plugins as a path from the user's home.
  env.PI_CONFIG_DIR = relative(launch.inHome(), join(launch.directory, "home"));
  env.PI_CODING_AGENT_DIR = home;
  // Its shell has an `ls`, a `find` and a `grep` built in, which would bypass the wrappers that hide the decks.
  env.PI_DISABLE_UUTILS_BUILTINS = "1";

  const extension = await launch.write("extension.js", extensionSource(Object.keys(servers), setup.hidden ?? []));
  return piTurns(launch, [
    ...["-p", "--mode", "json", "--no-title", "--session-dir", join(launch.directory, "sessions"), "--continue"],
    ...["--config", await launch.write("overlay.yml", overlay(launch))],
    ...["--extension", extension],
    ...(model === undefined ? [] : ["--model", model]),
    ...(setup.offline && model !== undefined ? ["--api-key", PLACEHOLDER_KEY] : []),
  ]);
}

function ownHomeOf(launch: Launch): string {
  const { env } = launch;
  const root = launch.inHome(env.PI_CONFIG_DIR || ".omp");
  const profile = env.OMP_PROFILE ?? env.PI_PROFILE;
  if (profile && profile !== "default") return join(root, "profiles", profile, "agent");
  return env.PI_CODING_AGENT_DIR || join(root, "agent");
}

/** The settings that hold over the workspace's own. */
function overlay({ settings, setup }: Launch): Fields {
  const ofProject = settingsFolders(setup).map((folder) => readYaml(join(folder, ".omp"), "config"));
  return mergeSettings(...ofProject.map((layer) => restricting(layer, RESTRICTIONS)), {
    retry: { enabled: settings.requestRetries > 0, maxRetries: settings.requestRetries, modelFallback: false },
    startup: { checkUpdate: false },
    marketplace: { autoUpdate: "off" },
    dev: { autoqa: false },
    skills: { enableAgentsUser: false },
    // A job in the background reports at whichever turn it happens to end, which no replay can repeat.
    async: { enabled: false },
    // Otherwise an MCP tool is hidden behind `write`, and its calls look like writes to a file.
    tools: { xdev: false },
    // With no such model, it does not ask on the side for a label for each subagent.
    providers: { tinyModel: "none" },
    // Otherwise it compacts in the background, draws the conversation into images with every time and path in it, and
    // keeps as many messages as their length allows, which depends on the workspace's path.
    ...(setup.relay && { compaction: { asyncEnabled: false, methodOrder: ["remote", "soft"], keepRecentTokens: 1 } }),
  });
}

function readYaml(folder: string, name: string): Fields {
  const path = [".yml", ".yaml"].map((ending) => join(folder, name + ending)).find((one) => existsSync(one));
  return path ? readSettings(path, (yaml) => fields(parse(yaml))) : {};
}
