import { failProcess } from "../../../core/process/fail-process.ts";
import type { Undo } from "../../../http/patch.ts";
import { seal, whileSealed } from "../../../http/seal/seal.ts";
import { testEnvironment } from "../../deck/replay-environment.ts";
import { configPathOf, decksOf, type ProjectSettings } from "./file/test-file.ts";
import { knownConfig } from "./known-config.ts";
import { library } from "./library.ts";
import { modeFromEnvironment } from "./mode.ts";

/**
 * Seals the process in a replay, without waiting. It is for code that runs before any test file can be opened. That code
 * gets the environment of `deck`, or else of all the project's test decks.
 */
export function sealIfReplaying(project: ProjectSettings = { root: process.cwd(), options: {} }, deck?: string): Undo {
  if (modeFromEnvironment() !== "replay") return () => {};
  const path = configPathOf(project);
  const known = knownConfig(path);
  let http = known?.http;
  // The work is synchronous, so it has ended by the next line.
  if (!known && path !== undefined)
    void whileSealed(async () => {
      http = library().httpConfigAt(path);
    });
  return seal(http, { recorded: testEnvironment(project.root, decksOf(project), deck), onUnowned: failProcess });
}
