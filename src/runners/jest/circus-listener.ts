import { getOrInsert } from "../../core/memo.ts";
import { runIn } from "../../core/scope.ts";
import type { TestTry } from "../../run/owners/test/file/file-run.ts";
import type { TapedFile } from "../../run/owners/test/file/taped-file.ts";
import type { DeclaredTest } from "../../run/owners/test/file/test-names.ts";
import type { CircusEvent, CircusHook, CircusState, CircusSuite, CircusTest, UserFunction } from "./jest-types.ts";

/** Gives the handler of jest-circus's events. It runs each of the user's functions in the scope that it belongs to. */
export function circusListener(file: TapedFile) {
  const tries = new Map<CircusTest, TestTry>();
  /** Jest 29 calls a concurrent test's function before it announces the test, and only once however often it retries. */
  const startedEarly = new Map<CircusTest, TestTry>();
  const wrappedHooks = new WeakSet<CircusHook>();
  /** The try that began last. Jest runs no `beforeEach` or `afterEach` for a concurrent test, so those are this one's. */
  let latest: TestTry | undefined;
  let hasFailedHook = false;

  function declare(root: CircusSuite): void {
    const tests = testsUnder(root, []);
    file.declare(tests);
    for (const test of tests.map(([one]) => one as CircusTest)) {
      test.fn &&= around(test.fn, (call) => {
        const attempt = tries.get(test) ?? getOrInsert(startedEarly, test, () => file.beginTry(test));
        return runIn(attempt.scope, call);
      });
    }
  }

  function wrapHook(hook: CircusHook): void {
    if (wrappedHooks.has(hook)) return;
    wrappedHooks.add(hook);
    const owner = () => (hook.type.endsWith("Each") && latest) || file;
    hook.fn = around(hook.fn, (call) => runIn(owner().scope, call));
  }

  function begin(test: CircusTest): void {
    latest = startedEarly.get(test) ?? file.beginTry(test);
    tries.set(test, latest);
  }

  async function end(test: CircusTest): Promise<void> {
    const failure = await tries.get(test)?.end(test.errors.length === 0 ? "passed" : "failed");
    // It goes first, since a miss has usually caused the test's own error.
    if (failure) test.errors.unshift(failure);
  }

  async function finish({ unhandledErrors }: CircusState): Promise<void> {
    const failure = await file.close({ broken: hasFailedHook || unhandledErrors.length > 0 });
    if (failure) unhandledErrors.push(failure);
  }

  return ({ name, test, hook }: CircusEvent, state: CircusState): Promise<void> | undefined => {
    if (name === "run_start") declare(state.rootDescribeBlock);
    else if (name === "hook_start" && hook) wrapHook(hook);
    else if (name === "hook_failure" && hook?.type.endsWith("All")) hasFailedHook = true;
    else if (name === "test_started" && test) begin(test);
    else if (name === "test_done" && test) return end(test);
    else if (name === "run_finish") return finish(state);
    return undefined;
  };
}

function testsUnder({ children }: CircusSuite, above: string[]): DeclaredTest[] {
  return children.flatMap((child): DeclaredTest[] =>
    child.type === "test" ? [[child, [...above, child.name]]] : testsUnder(child, [...above, child.name]),
  );
}

/** A proxy, because Jest reads a function's `length` and kind to decide how to call it. */
function around(fn: UserFunction, wrapper: (call: () => unknown) => unknown): UserFunction {
  return new Proxy(fn, { apply: (target, self, args) => wrapper(() => Reflect.apply(target, self, args)) });
}
