/**
 * `node:test` has no hook that can put a test in a scope or tell of a skipped one. Each of its tests, suites and hooks
 * is an `AsyncResource`, so an async hook sees it being made, and its methods are wrapped then.
 */

import { AsyncResource, createHook } from "node:async_hooks";
import { lazy } from "../../core/memo.ts";
import { failProcess, printFailure } from "../../core/process/fail-process.ts";
import { processState, runIn } from "../../core/scope.ts";
import type { Outcome } from "../../run/owners/test/file/file-results.ts";
import type { TapedFile } from "../../run/owners/test/file/taped-file.ts";

/** Set for the processes that a test starts. They inherit Node's flags, and are no test files. */
export const INSIDE_TEST_FILE = "FLOWTAPE_INSIDE_TEST_FILE";

/**
 * The parts of Node's own `Test` class that flowtape uses. Suites, hooks and the root are of that class too:
 * https://github.com/nodejs/node/blob/main/lib/internal/test_runner/test.js
 */
interface NodeTest extends AsyncResource {
  name: string;
  /** Null for the root and for hooks. */
  parent: NodeTest | null;
  /** For a hook: what it was added to. */
  parentTest?: NodeTest | null;
  hookType?: string;
  reportedType?: string;
  subtests: NodeTest[];
  hooks: { after: { run(): unknown }[] };
  endTime: bigint | null;
  error: unknown;
  passed: boolean;
  skipped: boolean;
  filtered?: boolean;
  isTodo: boolean;
  expectFailure?: unknown;
  run(...args: unknown[]): Promise<void>;
  postRun(...args: unknown[]): void;
  fail(error: Error): void;
}

const isSuite = (test: NodeTest) => test.reportedType === "suite";
const isRoot = (test: NodeTest) => test.parent === null && test.hookType === undefined;
/** Whether only suites lie around it. What a test declares as it runs is part of that test, and shares its tape. */
const isOutsideTests = ({ parent }: NodeTest): boolean =>
  parent !== null && (isRoot(parent) || (isSuite(parent) && isOutsideTests(parent)));
const titlesOf = ({ parent, name }: NodeTest): string[] => (parent ? [...titlesOf(parent), name] : []);
const isLeftOut = (test: NodeTest) => test.skipped || test.filtered === true;
const inherited = (test: NodeTest) => Object.getPrototypeOf(test) as NodeTest;

/** Tapes the tests of this process. */
export function tapeTests(file: TapedFile): void {
  /** In the order in which they were made. */
  const all: NodeTest[] = [];
  let hasLoadFailed = false;
  const close = lazy(closeFile);

  createHook({
    init: (_id, type, _trigger, resource) => {
      if (type === "Test") wrap(resource as NodeTest);
    },
  }).enable();
  process.on("uncaughtExceptionMonitor", () => {
    hasLoadFailed = true;
  });
  process.once("beforeExit", close);

  /** None of the fields of `test` is set yet. */
  function wrap(test: NodeTest): void {
    if (all.push(test) === 1) process.env[INSIDE_TEST_FILE] = "1";
    // Node runs each function in the context in which it was declared. This carries the caller's scope across.
    test.runInAsyncScope = (fn, self, ...args) => {
      const scope = processState.scopes.getStore();
      const call = () => Reflect.apply(fn, self, args);
      const inScope = () => (scope ? runIn(scope, call) : call());
      const work = isOnceHook(test) ? () => runIn(file.scope, call) : inScope;
      return AsyncResource.prototype.runInAsyncScope.call(test, work) as never;
    };
    test.run = (...args) => {
      if (isOutsideTests(test) && !isSuite(test) && !isLeftOut(test)) return runTry(test);
      // This flag ends the process right after the root's `after` hooks, with no `beforeExit`.
      if (isRoot(test) && process.execArgv.some((word) => /^--test-force-exit(=true)?$/.test(word)))
        test.hooks.after.push({ run: close });
      return inherited(test).run.apply(test, args);
    };
  }

  /** A `before` or `after` hook of a suite or of the file. */
  function isOnceHook({ hookType, parentTest }: NodeTest): boolean {
    if (!parentTest || (hookType !== "before" && hookType !== "after")) return false;
    return isRoot(parentTest) || (isSuite(parentTest) && isOutsideTests(parentTest));
  }

  function declare(): void {
    const tests = all.filter((test) => test.parent && isOutsideTests(test) && !isSuite(test));
    file.declare(tests.map((test) => [test, titlesOf(test)]));
  }

  async function runTry(test: NodeTest): Promise<void> {
    const { run, postRun } = inherited(test);
    const parent = test.parent as NodeTest;
    // `postRun` reports the test, so it waits until the try has ended, unless the test's suite ends first.
    let isReported = false;
    test.postRun = (...args) => {
      if (isReported || parent.endTime === null) return;
      isReported = true;
      postRun.apply(test, args);
    };
    if (!file.hasDeclared(test)) declare();
    const attempt = file.beginTry(test);
    await runIn(attempt.scope, () => run.call(test));
    const failure = await attempt.end(outcomeOf(test), { partial: test.subtests.some(hasUnfinishedPart) });
    if (failure) {
      Object.assign(test, { error: null, skipped: false, isTodo: false, expectFailure: false });
      test.fail(failure);
    }
    // A test that waited for ever on a child with a miss has been reported as cancelled, with no word of the miss.
    if (isReported && failure) printFailure(failure.message);
    if (isReported) return;
    isReported = true;
    postRun.call(test);
  }

  async function closeFile(): Promise<void> {
    declare();
    const suites = all.filter((test) => isSuite(test) && isOutsideTests(test));
    const hasFailed = ({ error }: NodeTest) =>
      Boolean(error) && (error as { failureType?: string }).failureType !== "subtestsFailed";
    const broken = hasLoadFailed || [...suites, ...all.filter(isOnceHook)].some(hasFailed);
    const skippedSuites = suites.filter((suite) => isLeftOut(suite) || suite.isTodo).map(titlesOf);
    const failure = await file.close({ broken, skippedSuites });
    if (failure) failProcess(failure.message);
  }
}

function outcomeOf(test: NodeTest): Outcome {
  const hasFailed = (one: NodeTest): boolean => !one.isTodo && (!one.passed || one.subtests.some(hasFailed));
  if (test.isTodo && !test.passed) return "todo";
  if (test.skipped) return "skipped";
  return hasFailed(test) ? "failed" : "passed";
}

function hasUnfinishedPart(test: NodeTest): boolean {
  return isLeftOut(test) || !test.passed || test.subtests.some(hasUnfinishedPart);
}
