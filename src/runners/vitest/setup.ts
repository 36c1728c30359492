/** Vitest runs this before each test file. Nothing else loads it, so it may wait at its top level. */

import * as vitest from "vitest";
import { runIn } from "../../core/scope.ts";
import { SETTINGS, type Settings } from "./settings.ts";
import { beginTry, closeFile, endTry, openFile } from "./tasks.ts";

/** The time allowed after a test or file for storing its recording, and for tasks that it did not await. */
const CLOSING_TIMEOUT_MS = 60_000;

const settings = vitest.inject(SETTINGS as never) as Settings | undefined;

if (typeof vitest.aroundEach === "function") {
  const task = vitest.TestRunner.getCurrentSuite().file as vitest.RunnerTestFile;
  const file = await openFile(task.filepath, settings);
  vitest.aroundAll(async (runTests) => {
    await runTests();
    const failure = await closeFile(file, task);
    if (failure) throw failure;
  }, CLOSING_TIMEOUT_MS);
  vitest.aroundEach(async (runTry, { task: test }) => {
    const attempt = beginTry(file, test);
    await runIn(attempt.scope, runTry);
    await endTry(attempt, test);
  }, CLOSING_TIMEOUT_MS);
} else {
  await openFile(vitest.expect.getState().testPath as string, settings);
  // Later versions lack this module, so Vite must not look for it beforehand.
  const runners = "vitest/runners";
  const { extendRunner } = await import("./older-runner.ts");
  extendRunner((await import(/* @vite-ignore */ runners)).VitestTestRunner.prototype);
}
