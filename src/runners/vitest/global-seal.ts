/**
 * The user's global setups and teardowns belong to no test, so a replay has no answers for them and must not spend. Between
 * the two, Vitest's own process has its network, which reporters and workers may need.
 */
import type { TestProject } from "vitest/node";
import { processWide } from "../../core/scope.ts";
import { intercept } from "../../http/intercept/intercept.ts";
import type { Undo } from "../../http/patch.ts";
import { sealIfReplaying } from "../../run/owners/test/early-seal.ts";
import { SETTINGS, type Settings } from "./settings.ts";

const undos = processWide<Undo[]>("vitest.globalSetup", () => []);

export function sealGlobally(project: TestProject): void {
  const provided = project.getProvidedContext() as Record<string, Settings | undefined>;
  const settings = provided[SETTINGS] ?? { root: project.config.root, options: {} };
  undos.push(intercept(), sealIfReplaying(settings));
}

export function unsealGlobally(): void {
  for (const undo of undos.splice(0)) undo();
}

/** This module is the first global setup, whose teardown comes last. */
export { sealGlobally as setup, unsealGlobally as teardown };
