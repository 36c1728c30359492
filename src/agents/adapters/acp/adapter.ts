import { join } from "node:path";
import { startProgram } from "../../../core/process/child-process.ts";
import type { Launch, TakeTurn } from "../../launch/launch.ts";
import { isGemini } from "../../launch/settings.ts";
import { prepareGemini } from "./gemini.ts";
import { acpTurns } from "./session.ts";

/** Any program that speaks the Agent Client Protocol on stdio. One process holds the whole conversation. */
export async function start(launch: Launch): Promise<TakeTurn> {
  const gemini = isGemini(launch.settings.command);
  const args = gemini ? await prepareGemini(launch) : await prepareUnknown(launch);
  const { command, setup, env } = launch;
  const child = await startProgram({ command: [...command, ...launch.args, ...args], cwd: setup.cwd, env });
  return acpTurns(launch, child, gemini ? undefined : setup.model);
}

async function prepareUnknown(launch: Launch): Promise<string[]> {
  await launch.relay();
  // An unknown agent may keep its login anywhere under its home, so a replay gives it an empty home.
  if (launch.setup.offline) {
    for (const name of Object.keys(launch.env)) if (/^XDG_\w+_HOME$/.test(name)) delete launch.env[name];
    launch.env.HOME = launch.env.USERPROFILE = launch.directoryIn(join(launch.directory, "homes"));
  }
  return [];
}
