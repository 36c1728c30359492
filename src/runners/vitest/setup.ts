/** Vitest runs this before each test file. Nothing else loads it, so it may wait at its top level. */
import { aroundAll, aroundEach, inject, type RunnerTestFile, TestRunner } from "vitest";
import { SETTINGS, type Settings } from "./settings.ts";
import { openFile } from "./taped-file.ts";

/** For storing a recording, and for tasks that a test did not wait for. */
const CLOSING_TIMEOUT_MS = 60_000;

const file = await openFile(TestRunner.getCurrentSuite().file as RunnerTestFile, inject(SETTINGS as never) as Settings);

aroundAll((runTests) => file.run(runTests), CLOSING_TIMEOUT_MS);
aroundEach((runTry, { task }) => file.runTest(task, runTry), CLOSING_TIMEOUT_MS);
