import { existsSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError } from "../../../core/errors.ts";
import { type Launch, PLACEHOLDER_KEY, type TakeTurn } from "../../launch/launch.ts";
import { pick, text } from "../../launch/loose-json.ts";
import { linkUserFiles, readSettings } from "../../launch/user-files.ts";
import { providerOf, withBaseUrl } from "../../providers.ts";
import { piTurns } from "./events.ts";

export async function start(launch: Launch): Promise<TakeTurn> {
  const { env, settings, setup } = launch;
  const servers = Object.keys(setup.mcpServers ?? {});
  if (servers.length > 0) {
    const cause = `pi has no MCP, and the task asks for ${servers.join(", ")}`;
    throw new FlowtapeError("unsupported", cause, `route "${setup.call.kind}" to another agent`);
  }
  const ownHome = env.PI_CODING_AGENT_DIR || launch.inHome(".pi", "agent");
  const home = join(launch.directory, "home");
  const personal = readSettings(join(ownHome, "settings.json"));
  const chosen = { ...personal, ...readSettings(join(setup.cwd, ".pi", "settings.json")) };
  const named = setup.model ?? setup.recordedModel;
  const provider = named === undefined ? text(chosen.defaultProvider) : providerOf(named);
  const model = named?.slice(provider ? provider.length + 1 : 0) ?? text(chosen.defaultModel);

  const models = withBaseUrl(readSettings(join(ownHome, "models.json")), provider, env);
  await launch.relay("pi");
  await launch.write(join(home, "models.json"), models);
  await launch.write(join(home, "settings.json"), {
    ...pick(personal, ["defaultProvider", "defaultModel", "shellPath"]),
    retry: { enabled: settings.requestRetries > 0, maxRetries: settings.requestRetries, provider: { maxRetries: 0 } },
    transport: "sse",
  });
  await linkUserFiles(launch, ownHome, home, setup.offline ? ["bin"] : ["auth.json", "bin"]);
  Object.assign(env, { PI_CODING_AGENT_DIR: home, PI_SKIP_VERSION_CHECK: "1", PI_TELEMETRY: "0" });
  if (setup.offline) env.PI_OFFLINE = "1";

  const skills = [".pi", ".agents"].map((name) => join(setup.cwd, name, "skills")).filter((path) => existsSync(path));
  return piTurns(launch, [
    ...["-p", "--mode", "json", "--session", join(launch.directory, "session.jsonl")],
    ...["--no-skills", ...skills.flatMap((path) => ["--skill", path])],
    ...(model === undefined ? [] : [...(provider ? ["--provider", provider] : []), "--model", model]),
    ...(setup.offline && model !== undefined ? ["--api-key", PLACEHOLDER_KEY] : []),
  ]);
}
