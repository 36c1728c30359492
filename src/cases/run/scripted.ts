/** What answers the tasks of a scenario: its verdicts, or the scripted ACP child. */

import { existsSync } from "node:fs";
import { createAgent } from "../../agents/registry.ts";
import { sleep } from "../../core/clock.ts";
import { groupBy } from "../../core/lists.ts";
import { plural } from "../../core/text.ts";
import { runFunction } from "../../flow/attempt/attempt.ts";
import { TASK_STUB, type TaskStubSource } from "../../flow/attempt/task-stub.ts";
import { allDeclared } from "../../flow/declare/inspection.ts";
import { acpChild } from "../../testing/acp-command.ts";
import type { StubLaunch, StubReply } from "../../testing/script.ts";
import { stubAgent } from "../../testing/stub-agent.ts";
import type { CaseSpec, Verdict } from "../load/case-schema.ts";

/** Hands out verdicts in order: one to each attempt, and one to each route that an attempt falls back to. `stop` ends the run. */
export function verdictStub(written: readonly Verdict[], stop: (fault: string) => void) {
  const repeated = written.flatMap((verdict) => Array<Verdict>(verdict.times ?? 1).fill(verdict));
  const queues = [...groupBy(repeated, ({ task }) => task)].map(([task, verdicts]) => ({ task, verdicts, used: 0 }));
  const lastByKey = new Map<string, Verdict>();

  const next = (queue: (typeof queues)[number], { key, attempt, correction }: StubLaunch): StubReply => {
    const { task, verdicts, used } = queue;
    const verdict = verdicts[used];
    const last = lastByKey.get(key);
    // In a correction round the agent repeats its last answer, unless the next verdict is marked as a correction.
    if (correction && last && !verdict?.correction) return replyOf(last);
    if (verdict && correction === Boolean(verdict.correction)) {
      queue.used++;
      lastByKey.set(key, verdict);
      return replyOf(verdict);
    }
    const fault = verdict
      ? `verdict ${used + 1} for ${task} is a correction, but ${key} was not sent back`
      : `the verdicts for ${task} ran out: ${key}, attempt ${attempt}, came after all ${used} were used`;
    stop(fault);
    return { stop: "error", reason: fault };
  };
  const repliers = queues.map((queue) => [queue.task, (launch: StubLaunch) => next(queue, launch)]);
  const unused = () =>
    queues
      .filter(({ verdicts, used }) => used < verdicts.length)
      .map(
        ({ task, verdicts, used }) =>
          `${plural(verdicts.length - used, "verdict")} for ${task} left unused, of ${verdicts.length}`,
      );
  return { agent: stubAgent(Object.fromEntries(repliers)), unused };
}

function replyOf({ output, error, rateLimited, files }: Verdict): StubReply {
  if (rateLimited) return { stop: "rate_limited", files };
  return error === undefined ? { output: structuredClone(output), files } : { stop: "error", reason: error, files };
}

/** Runs every agent task on the scripted ACP child. With `wait`, it cancels the run once the child has made `ready`. */
export function acpStub(
  { script, ...given }: NonNullable<CaseSpec["acp"]>,
  ready: string,
  ended: AbortSignal,
  cancel: () => void,
): TaskStubSource {
  const { output } = given as { output?: unknown };
  const options = { ...given, ready };
  const settings = acpChild(script, {
    ...options,
    output: typeof output === "string" ? output : JSON.stringify(output),
  });
  const cancelWhenReady = async () => {
    while (!ended.aborted && !existsSync(ready)) await sleep(10, ended);
    if (!ended.aborted) cancel();
  };
  return {
    [TASK_STUB]: () => ({
      scripts: ({ kind }) => allDeclared().some((one) => one.kind === kind && one.type === "agent"),
      agent() {
        if (script === "wait") void cancelWhenReady();
        return createAgent("acp-child", { agents: { "acp-child": settings } });
      },
      perform: runFunction,
    }),
  };
}
