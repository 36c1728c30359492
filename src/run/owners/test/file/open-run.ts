import { FlowtapeError } from "../../../../core/errors.ts";
import { lazy } from "../../../../core/memo.ts";
import type { RunHooks } from "../../../create-run.ts";
import type { Plan } from "../../../plan/plan.ts";
import type { EndedRun } from "../../../run.ts";
import { type RunScope, runScope } from "../../../run-scope.ts";
import { runScoped } from "../with-tape.ts";

/** Ends a run without keeping its recording. It is not reported, since the runner already has the test's failure. */
const NOT_KEPT = new Error("it did not pass");

/** Where code runs whose tape could not be opened: it cannot spend. */
const WITHOUT_TAPE: RunScope = { sealed: true };

/** The run of a test or a file. Runners tell of a start and an end, and give flowtape no function to call between. */
export interface OpenRun {
  /** Calls that are made in this scope belong to the run. */
  scope: RunScope;
  /** Gives why the run could not start. Undefined if it has started. */
  refusal?: () => Promise<FlowtapeError>;
  /** Stores the recording if it is to be kept. A second call gives the first one's result. */
  close(keep: boolean): Promise<EndedRun | FlowtapeError>;
}

/** The plan must hold its config, so that the run starts without waiting. */
export function openRun(plan: Plan, hooks: RunHooks = {}): OpenRun {
  const abandon = new AbortController();
  let opened: OpenRun | undefined;
  const ended = runScoped(plan, { ...hooks, signal: abandon.signal }, () => {
    const scope = runScope.current() as RunScope;
    return new Promise<void>((pass, fail) => {
      const close = (keep: boolean) => {
        // Cancel tasks that are still running, as after a timeout, or they would hold up the next test.
        if (!keep && scope.group?.running) abandon.abort();
        if (keep) pass();
        else fail(NOT_KEPT);
        return ended;
      };
      opened = { scope, close };
    });
  });
  // A fault of flowtape's own is thrown by `close`.
  ended.catch(() => {});
  if (opened) return opened;
  const refusal = lazy(() =>
    ended.then(
      (result) => tapeFailure(problemsOf(result)),
      (error) => (error instanceof FlowtapeError ? error : Promise.reject(error)),
    ),
  );
  return { scope: WITHOUT_TAPE, refusal, close: refusal };
}

export function problemsOf(result: EndedRun | FlowtapeError): string[] {
  if (result instanceof FlowtapeError) return [result.message];
  const { report, traffic } = result;
  return [...new Set([...report.problems, ...(report.interrupted ? traffic.misses : [])])];
}

/** Kept beside the errors, since runners print an error's own fields. */
const problemsByFailure = new WeakMap<FlowtapeError, string[]>();

export function problemsIn(failure: FlowtapeError): string[] {
  return problemsByFailure.get(failure) ?? [failure.message];
}

/** An error with no stack: the stack would only point into flowtape. */
export function tapeFailure(problems: string[]): FlowtapeError {
  const error = new FlowtapeError("tape_failed", problems.join("\n\n"));
  error.stack = `${error.name}: ${error.message}`;
  problemsByFailure.set(error, problems);
  return error;
}
