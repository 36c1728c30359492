/** What flowtape reads from Vitest's tree of suites and tests. */
import type { RunnerTask, RunnerTestCase, RunnerTestFile } from "vitest";

/** The name of the tapes that belong to no test. */
export const FILE_SCOPE = "(file)";

function tasksOf(task: RunnerTask): RunnerTask[] {
  return task.type === "test" ? [task] : [task, ...task.tasks.flatMap(tasksOf)];
}

/**
 * Names each test `suite > title`, or `suite > title #2` for a second of that name. Skipped tests are counted too, so
 * that a filter never changes a name.
 */
export function nameTests(file: RunnerTestFile): Map<RunnerTask, string> {
  const titlesOf = (task: RunnerTask, above: string[]): [RunnerTask, string][] =>
    task.type === "test"
      ? [[task, [...above, task.name].join(" > ")]]
      : task.tasks.flatMap((inner) => titlesOf(inner, [...above, task.name]));
  const titles = file.tasks.flatMap((task) => titlesOf(task, []));
  const literal = new Set(titles.map(([, title]) => title));
  const counts = new Map([[FILE_SCOPE, 1]]);
  return new Map(
    titles.map(([test, title]) => {
      let count = (counts.get(title) ?? 0) + 1;
      while (count > 1 && literal.has(`${title} #${count}`)) count++;
      counts.set(title, count);
      return [test, count === 1 ? title : `${title} #${count}`];
    }),
  );
}

/** Whether the try that just ended passed. Call it before Vitest inverts the result of a `test.fails`. */
export function tryPassed(test: RunnerTestCase): boolean {
  return !resultOf(test).pending && test.result?.state === (test.fails ? "fail" : "pass");
}

/** Makes the next failure count, even in a test that is marked `test.fails` or has called `skip()`. */
export function insistOnFailure(test: RunnerTestCase): void {
  test.fails = false;
  resultOf(test).pending = false;
}

/** `pending` marks a test that skipped itself. */
function resultOf({ result }: RunnerTestCase): { pending?: boolean } {
  return (result ?? {}) as { pending?: boolean };
}

export function everyTestPassed(file: RunnerTestFile): boolean {
  return tasksOf(file).every((task) => (task.type === "test" ? task.result?.state === "pass" : task.mode === "run"));
}

export function aHookFailed(file: RunnerTestFile): boolean {
  return tasksOf(file).some((task) => task.type !== "test" && (task.result?.errors?.length ?? 0) > 0);
}
