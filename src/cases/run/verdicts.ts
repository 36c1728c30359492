import { plural } from "../../core/text.ts";
import type { StubLaunch, StubReply } from "../../testing/script.ts";
import { type StubAgent, stubAgent } from "../../testing/stub-agent.ts";
import type { Verdict } from "../load/case-schema.ts";

/**
 * Hands out a scenario's verdicts in order: one to each attempt, and one to each route that an attempt falls back to.
 */
export class Verdicts {
  readonly agent: StubAgent;
  readonly #queues = new Map<string, { verdicts: Verdict[]; used: number }>();
  readonly #lastByKey = new Map<string, Verdict>();
  readonly #stop: (fault: string) => void;

  /** `stop` ends the run. */
  constructor(verdicts: readonly Verdict[], stop: (fault: string) => void) {
    for (const verdict of verdicts) {
      const queue = this.#queues.get(verdict.task) ?? { verdicts: [], used: 0 };
      queue.verdicts.push(...Array<Verdict>(verdict.times ?? 1).fill(verdict));
      this.#queues.set(verdict.task, queue);
    }
    this.#stop = stop;
    const repliers = [...this.#queues.keys()].map((task) => [task, (launch: StubLaunch) => this.#next(task, launch)]);
    this.agent = stubAgent(Object.fromEntries(repliers));
  }

  #next(task: string, { key, attempt, correction }: StubLaunch): StubReply {
    const queue = this.#queues.get(task) as { verdicts: Verdict[]; used: number };
    const verdict = queue.verdicts[queue.used];
    const last = this.#lastByKey.get(key);
    // In a correction round the agent repeats its last answer, unless the next verdict is marked as a correction.
    if (correction && last && !verdict?.correction) return replyOf(last);
    if (verdict && correction === Boolean(verdict.correction)) {
      queue.used++;
      this.#lastByKey.set(key, verdict);
      return replyOf(verdict);
    }
    const fault = verdict
      ? `verdict ${queue.used + 1} for ${task} is a correction, but ${key} was not sent back`
      : `the verdicts for ${task} ran out: ${key}, attempt ${attempt}, came after all ${queue.used} were used`;
    this.#stop(fault);
    return { stop: "error", reason: fault };
  }

  unused(): string[] {
    return [...this.#queues].flatMap(([task, { verdicts, used }]) =>
      used < verdicts.length
        ? [`${plural(verdicts.length - used, "verdict")} for ${task} left unused, of ${verdicts.length}`]
        : [],
    );
  }
}

function replyOf({ output, error, rateLimited, files }: Verdict): StubReply {
  if (rateLimited) return { stop: "rate_limited", files };
  return error === undefined ? { output: structuredClone(output), files } : { stop: "error", reason: error, files };
}
