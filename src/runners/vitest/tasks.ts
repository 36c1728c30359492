/** Ties a `TapedFile` to Vitest's tree of suites and tests. */

import { relative } from "node:path";
import type * as Vitest from "vitest";
import type { RunnerTask, RunnerTestCase, RunnerTestFile } from "vitest";
import { badOptions } from "../../core/errors.ts";
import { shownPath, toPosix } from "../../core/fs/paths.ts";
import { runIn } from "../../core/scope.ts";
import type { Outcome } from "../../run/owners/test/file/file-results.ts";
import type { TestTry } from "../../run/owners/test/file/file-run.ts";
import { TapedFile } from "../../run/owners/test/file/taped-file.ts";
import type { DeclaredTest } from "../../run/owners/test/file/test-names.ts";
import { portable } from "../started-with.ts";
import { SETTINGS, type Settings } from "./settings.ts";

/** The time allowed after a test or file for storing its recording, and for tasks that it did not await. */
const CLOSING_TIMEOUT_MS = 60_000;

/** Opens the file that is about to run. False before Vitest 4.1, which lacks the hooks that tape its tests. */
export async function tapeFile(vitest: typeof Vitest): Promise<boolean> {
  const settings = vitest.inject(SETTINGS as never) as Settings | undefined;
  if (typeof vitest.aroundEach !== "function") {
    await openFile(vitest.expect.getState().testPath as string, settings);
    return false;
  }
  const task = vitest.TestRunner.getCurrentSuite().file as RunnerTestFile;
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
  return true;
}

export function beginTry(file: TapedFile, test: RunnerTestCase): TestTry {
  if (!file.hasDeclared(test)) file.declare(testsUnder(test.file, []));
  return file.beginTry(test);
}

/** Throws what went wrong. Call it before Vitest inverts the result of a `test.fails`. */
export async function endTry(attempt: TestTry, test: RunnerTestCase): Promise<void> {
  const failure = await attempt.end(outcomeOf(test));
  if (!failure) return;
  // The failure counts even in a test that is marked `test.fails` or has called `skip()`.
  test.fails = false;
  resultOf(test).pending = false;
  throw failure;
}

export function closeFile(file: TapedFile, task: RunnerTestFile): Promise<Error | undefined> {
  file.declare(testsUnder(task, []));
  return file.close({ broken: hasFailedHook(task) });
}

function testsUnder({ tasks }: { tasks: RunnerTask[] }, above: string[]): DeclaredTest[] {
  return tasks.flatMap((task): DeclaredTest[] =>
    task.type === "test" ? [[task, [...above, task.name]]] : testsUnder(task, [...above, task.name]),
  );
}

function outcomeOf(test: RunnerTestCase): Outcome {
  if (resultOf(test).pending) return "skipped";
  return (test.result?.state === "fail") === Boolean(test.fails) ? "passed" : "failed";
}

/** `pending` marks a test that skipped itself. */
function resultOf({ result }: RunnerTestCase): { pending?: boolean } {
  return (result ?? {}) as { pending?: boolean };
}

function hasFailedHook(task: RunnerTask): boolean {
  return task.type !== "test" && ((task.result?.errors?.length ?? 0) > 0 || task.tasks.some(hasFailedHook));
}

/**
 * The file that was opened last. It is kept on `process`, because the `vm` pools give each file its own `globalThis`.
 */
const LAST_FILE = Symbol.for("flowtape.vitest.file");
const worker = process as { [LAST_FILE]?: TapedFile };

export function currentFile(): TapedFile {
  return worker[LAST_FILE] as TapedFile;
}

async function openFile(path: string, settings: Settings | undefined): Promise<TapedFile> {
  // Before 3.1, Vitest does not call the hook in which the plugin provides its settings.
  if (!settings) throw badOptions("the flowtape plugin needs Vitest 3.1 or later", "update Vitest");
  const { vitest, ...file } = settings;
  // Vitest runs no hook of a file that it skips or cannot load, so the last one may still be open.
  await worker[LAST_FILE]?.close({ broken: true });
  worker[LAST_FILE]?.release();
  const command = (from: string, flags: string[]) => [
    ...portable(vitest.start, file.cwd, from),
    ...["run", shownPath(path, vitest.root), ...portable(vitest.flags, vitest.root, vitest.root)],
    ...(vitest.root === from ? [] : ["--root", toPosix(relative(from, vitest.root))]),
    ...flags,
  ];
  worker[LAST_FILE] = await TapedFile.open({ ...file, path, command });
  return worker[LAST_FILE];
}
