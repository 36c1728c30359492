/** How a run's settings reach the traffic of one owner, and how what that traffic spent reaches the run's budget. */
import type { RunContext } from "../../context/run-context.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import { priced } from "../../http/models/prices.ts";
import type { TrafficOptions, TrafficResult } from "../../http/traffic-contract.ts";
import { tapeUsage } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { paidShare } from "../resume/paid-share.ts";

/** The options that every owner of traffic in a run shares. */
export function trafficOptions(run: RunContext, owner: string, remedy: () => string): TrafficOptions {
  const { codec, config, pace, warn } = run;
  return {
    owner,
    remedy: run.deck ? () => `record it: ${remedy()}` : remedy,
    isForDeck: run.deck !== undefined,
    redactor: codec.redactor,
    places: codec.places,
    http: config.http,
    prices: config.prices,
    pace,
    warn,
    onUncounted: (reason) => warnOfUncounted(run, reason),
  };
}

function warnOfUncounted({ budget, warn }: RunContext, reason: string): void {
  if (budget.costLeft !== undefined) warn(`--max-cost cannot count all that is spent: ${reason}`);
}

interface Counting {
  type: TaskCall["type"];
  /** It ran against recorded exchanges, and so spent nothing. */
  isExecuted: boolean;
  isResumedAgent: boolean;
  /** Why some of an agent's replies have no cost. */
  uncounted: Iterable<string>;
  nested: readonly Tape[];
}

/** Gives all that an attempt used, and charges the budget for what was not counted as it ran. */
export function countUsage(
  run: RunContext,
  record: Attempt,
  sent: TrafficResult,
  { type, isExecuted, isResumedAgent, uncounted, nested }: Counting,
): Usage | undefined {
  const { budget } = run;
  let { usage } = record;
  if (type === "agent" && usage?.costUsd === undefined) {
    // Where its traffic gave no cost, as when it was not taped, the tokens that the agent reports give one.
    const hasTokens = (usage?.inputTokens ?? usage?.outputTokens) !== undefined;
    if (usage && hasTokens && !isExecuted && sent.usage?.costUsd === undefined)
      usage = priced(usage, record.model, run.config.prices);
    if (sent.usage?.costUsd !== undefined) for (const reason of uncounted) warnOfUncounted(run, reason);
    if (!isResumedAgent) budget.spend({ ...sent.usage, ...usage });
  }
  if (isResumedAgent) budget.spend(paidShare(usage, sent));
  usage = sumUsage([{ ...sumUsage([sent.usage, sent.playedUsage]), ...usage }, ...nested.map(tapeUsage)]);
  if (
    type === "agent" &&
    !isExecuted &&
    budget.costLeft !== undefined &&
    record.agent &&
    usage?.costUsd === undefined
  ) {
    run.warn(
      `${record.agent} reports no cost, so --max-cost cannot stop it; give prices in the config, or use --max-launches`,
    );
  }
  return usage;
}
