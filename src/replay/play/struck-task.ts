/** What a run's faults mean for a task: it may have to run against its tape, or its first attempt may fail. */

import type { RunFaults } from "../../context/faults.ts";
import type { OpenTask, TaskBackend, TaskCall } from "../../context/task-backend.ts";
import type { Fault, Strike } from "../../core/types/fault.ts";
import { answerCount, withInner } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { whyUnprovable } from "../refresh/proved.ts";

/** Whether a task that the flow or the test calls must really run. */
export function runsForFault(faults: RunFaults, call: TaskCall, tape: Tape, isBorrowed: boolean): boolean {
  const { sweep } = faults;
  const inner = withInner(tape).slice(1);
  const isAimedAt = ({ key, call: number }: Strike) => {
    if (key === undefined) return call.type === "function" && answerCount(tape) > 0;
    return (key === call.key && number !== undefined) || inner.some((one) => one.key === key);
  };
  if (sweep ? sweep.executes === call.key : faults.pending.some(isAimedAt)) return true;
  if (call.type !== "function" || (answerCount(tape) === 0 && !inner.some(({ type }) => type === "agent")))
    return false;
  const obstacle = whyUnprovable(tape, call, sweep?.keys.includes(call.key) === true);
  if (faults.lists) faults.log.tasks.push({ key: call.key, kind: call.kind, obstacle });
  // A flow that calls a task again after a fault repeats its requests, and playing its tape would hide that.
  return faults.hasStruck && isBorrowed && obstacle === undefined;
}

const FAILURES: Partial<Record<Fault, Attempt>> = {
  rate_limit: { stop: "rate_limited", reason: "rate limit reached" },
  timeout: { stop: "timeout", reason: "it timed out" },
  server_error: { stop: "error", reason: "the provider's server had an error" },
  malformed: { stop: "invalid_output", reason: "its output is not valid JSON", failedChecks: ["schema"] },
};

/** Fails the first attempt, unless the task has a fallback or a correction round that gets it the recorded answer. */
export function withFirstAttemptStruck(open: OpenTask, fault: Fault, call: TaskCall, backend: TaskBackend): OpenTask {
  const failure = FAILURES[fault] as Attempt;
  const recovery = recoveryFrom(fault, call, failure.reason as string);
  return {
    ...open,
    async attempt(number, work) {
      if (number > 1) return open.attempt(number, work);
      if (!recovery) return work.play(failure, backend);
      const outcome = await open.attempt(number, work);
      return { ...outcome, record: { ...outcome.record, ...recovery } };
    },
  };
}

/** What an agent task's own settings do about a fault, as the attempt then shows it. */
function recoveryFrom(fault: Fault, { declared }: TaskCall, reason: string): Partial<Attempt> | undefined {
  const { routes: [route, fallback] = [], corrections } = declared.agent ?? {};
  if (fault === "rate_limit" && route && fallback) return { ...fallback, hops: [{ ...route, reason }] };
  if (fault === "malformed" && route && corrections !== 0) return { corrections: [[reason]] };
  return undefined;
}
