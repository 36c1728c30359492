/** Vitest runs this before each test file. Nothing else loads it, so it may wait at its top level. */
import { aroundAll, aroundEach, inject, type RunnerTestFile, TestRunner } from "vitest";
import { SETTINGS, type Settings } from "./settings.ts";
import { openFile } from "./taped-file.ts";

/** The time allowed after a test or file for storing its recording, and for tasks that it did not await. */
const CLOSING_TIMEOUT_MS = 60_000;

const file = await openFile(TestRunner.getCurrentSuite().file as RunnerTestFile, inject(SETTINGS as never) as Settings);

aroundAll((runTests) => file.run(runTests), CLOSING_TIMEOUT_MS);
aroundEach((runTry, { task }) => file.runTest(task, runTry), CLOSING_TIMEOUT_MS);
