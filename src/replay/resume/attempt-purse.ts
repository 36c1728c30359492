import type { RunContext } from "../../context/run-context.ts";
import type { LiveTools, Outcome, TaskCall } from "../../context/task-backend.ts";
import { added, isOk, type Usage } from "../../core/types/task-result.ts";
import type { Hold } from "../../http/models/cost-limit.ts";
import { noPrice } from "../../http/models/spending.ts";
import type { TrafficResult } from "../../http/traffic-contract.ts";
import type { Attempt } from "../../tape/format.ts";
import { playedMarksOf } from "../play/played-marks.ts";
import { agentUsage } from "../record/run-traffic.ts";
import { modelAnswers, paidShare } from "./paid-share.ts";
import { RunPurse } from "./run-purse.ts";

type AgentTools = Pick<LiveTools, "launch" | "spend" | "costLeft">;

/** For an attempt that runs against recorded answers, and so cannot spend. */
export const FREE_TOOLS: AgentTools = { launch: () => undefined, spend() {}, costLeft: () => undefined };

interface AttemptFacts {
  tapeKey: string;
  /** The attempt may be given recorded answers. */
  isResumed: boolean;
  /** The attempt was cut short, and the run has been failed for it. */
  onStop(reason: string): void;
}

/**
 * Pays for one live attempt. Its calls are counted as they end, an agent's too. An agent may also report a cost, of
 * which only what goes beyond those calls is added.
 */
export class AttemptPurse extends RunPurse {
  readonly #call: TaskCall;
  readonly #facts: AttemptFacts;
  #launch: Hold | undefined;
  #countedUsd: number | undefined;
  #reportedUsd: number | undefined;

  constructor(run: RunContext, call: TaskCall, facts: AttemptFacts) {
    super(run, call.key, facts.tapeKey);
    this.#call = call;
    this.#facts = facts;
  }

  /** Why the attempt must not start, if it was given a mark in place of a secret. */
  refuseToStart(): string | undefined {
    return this.refuseMarks(playedMarksOf(this.run, this.#call));
  }

  /** Runs the attempt. For an agent, it waits for room first, and afterwards counts what the agent cost beyond its calls. */
  around<Ran extends { outcome: Outcome; traffic: TrafficResult }>(attempt: () => Promise<Ran>): Promise<Ran> {
    return this.#call.type === "agent" ? this.#aroundAgent(attempt) : attempt();
  }

  async #aroundAgent<Ran extends { outcome: Outcome; traffic: TrafficResult }>(
    attempt: () => Promise<Ran>,
  ): Promise<Ran> {
    if (this.limit.leftUsd !== undefined) await this.#waitForRoom();
    try {
      const ran = await attempt();
      this.#countAgent(ran.outcome.record, ran.traffic);
      return ran;
    } finally {
      this.#releaseLaunch();
    }
  }

  /** An agent's calls may never pass through flowtape, so its launch takes up room as one call does. */
  async #waitForRoom(): Promise<void> {
    const { agent, model = "" } = this.#call.declared.agent?.route ?? {};
    const callee = `agent ${agent} ${model}`;
    try {
      const hold = await this.limit.reserve(callee, [this.run.interrupted]);
      // A refusal lasts, so `launch` gives it.
      if (typeof hold !== "string") this.#launch = hold;
    } catch (error) {
      if (!this.run.interrupted.aborted) throw error;
    }
  }

  takeLaunch(): Hold | undefined {
    const hold = this.#launch;
    this.#launch = undefined;
    return hold;
  }

  get agentTools(): AgentTools {
    const { budget } = this.run;
    return {
      launch: () => {
        const refusal = budget.launch();
        return refusal === undefined ? undefined : this.refused(refusal);
      },
      spend: (usage) => this.#turnEnded(usage),
      // An agent would count its played answers against the limit. Its calls pass the meter, which counts only the paid ones.
      costLeft: () => (this.#facts.isResumed ? undefined : budget.costLeft),
    };
  }

  #turnEnded(usage: Usage | undefined): void {
    // An agent cannot tell a played answer from a paid one, so what it reports is counted only once that is known.
    if (usage?.costUsd === undefined || this.#facts.isResumed) return;
    this.#reportedUsd = added(this.#reportedUsd, usage.costUsd);
    this.#countUpTo(this.#reportedUsd);
    this.#releaseLaunch();
  }

  override spend(usage: Usage): void {
    if (usage.costUsd !== undefined) this.#countedUsd = added(this.#countedUsd, usage.costUsd);
    super.spend(usage);
  }

  #countUpTo(totalUsd: number): void {
    if (this.#countedUsd === undefined || totalUsd > this.#countedUsd)
      this.spend({ costUsd: added(totalUsd, -(this.#countedUsd ?? 0)) });
  }

  #releaseLaunch(): void {
    const hold = this.takeLaunch();
    if (hold) this.limit.release(hold, this.#countedUsd || undefined);
  }

  #countAgent(record: Attempt, traffic: TrafficResult): void {
    const reported = agentUsage(this.run, record, traffic);
    const { costUsd } = (this.#facts.isResumed ? paidShare(reported, traffic) : reported) ?? {};
    if (costUsd !== undefined) this.#countUpTo(costUsd);
    this.#checkCounted(record, traffic);
  }

  #checkCounted({ agent, model, usage, stop }: Attempt, traffic: TrafficResult): void {
    if (this.limit.leftUsd === undefined || this.#countedUsd !== undefined || this.run.taskStub) return;
    const { reused, paid } = modelAnswers(traffic);
    const hasTokens = (usage?.inputTokens ?? usage?.outputTokens) !== undefined;
    // The meter has judged the calls that it saw, and a program that failed without using a token has cost nothing.
    if (agent === undefined || reused + paid > 0 || !(hasTokens || isOk(stop) || stop === "invalid_output")) return;
    const unreported = `${agent} reports no cost, and its calls do not pass through flowtape\n  limit it with --max-launches instead`;
    this.cannotCount(hasTokens && model !== undefined ? noPrice(model) : unreported);
  }

  protected override stopped(reason: string, problem: string): void {
    this.#facts.onStop(reason);
    super.stopped(reason, problem);
  }
}
