/** Before 4.1 Vitest has no `aroundEach` and `aroundAll`, so the methods of its runner take their place. */
import type { RunnerTask, RunnerTestCase, RunnerTestFile } from "vitest";
import { processState } from "../../core/scope.ts";
import { patch } from "../../http/patch.ts";
import { beginTry, closeFile, currentFile, endTry } from "./tasks.ts";

const EXTENDED = Symbol.for("flowtape.vitest.runner");

interface Runner {
  [EXTENDED]?: true;
  onBeforeTryTask(this: Runner, test: RunnerTestCase, ...more: unknown[]): unknown;
  onAfterRunSuite(this: Runner, suite: RunnerTask): unknown;
  onTaskUpdate?(results: unknown[], events: unknown[]): unknown;
}

export function extendRunner(prototype: Runner): void {
  if (prototype[EXTENDED]) return;
  prototype[EXTENDED] = true;
  patch(prototype, "onBeforeTryTask", beginningTry);
  patch(prototype, "onAfterRunSuite", closingFile);
}

function beginningTry(original: Runner["onBeforeTryTask"]): Runner["onBeforeTryTask"] {
  return function (test, ...more) {
    const attempt = beginTry(currentFile(), test);
    // A scope that is entered without waiting reaches the caller, which goes on to run the try.
    processState.scopes.enterWith(attempt.scope);
    // These handlers run after the `afterEach` hooks, from the last to the first.
    const handlers = test as { onFinished?: (() => unknown)[] };
    handlers.onFinished = [() => endTry(attempt, test), ...(handlers.onFinished ?? [])];
    return original.call(this, test, ...more);
  };
}

function closingFile(original: Runner["onAfterRunSuite"]): Runner["onAfterRunSuite"] {
  return async function (suite) {
    const failure = suite.file === suite ? await closeFile(currentFile(), suite as RunnerTestFile) : undefined;
    if (failure && suite.result) {
      const { name, message, stack } = failure;
      Object.assign(suite.result, {
        state: "fail",
        errors: [...(suite.result.errors ?? []), { name, message, stack }],
      });
      await this.onTaskUpdate?.([[suite.id, suite.result, suite.meta]], []);
    }
    return original.call(this, suite);
  };
}
