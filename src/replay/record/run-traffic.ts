/** How a run's settings reach the traffic of one owner, and what that owner used. */
import type { RunContext } from "../../context/run-context.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import type { Purse } from "../../http/models/meter.ts";
import { priced } from "../../http/models/prices.ts";
import type { TrafficOptions, TrafficResult } from "../../http/traffic-contract.ts";
import { tapeUsage } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { RunPurse } from "../resume/run-purse.ts";

/** The options that every owner of traffic in a run shares. */
export function trafficOptions(
  run: RunContext,
  owner: string,
  remedy: () => string,
): TrafficOptions & { purse: Purse } {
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
    purse: new RunPurse(run, owner),
  };
}

/** What an agent reports. Where neither that nor its traffic has a cost, as when it was not taped, its tokens give one. */
export function agentUsage(run: RunContext, { usage, model }: Attempt, traffic: TrafficResult): Usage | undefined {
  const hasTokens = (usage?.inputTokens ?? usage?.outputTokens) !== undefined;
  const hasCost = (usage?.costUsd ?? traffic.usage?.costUsd) !== undefined;
  return usage && hasTokens && !hasCost ? priced(usage, model, run.config.prices) : usage;
}

interface Counting {
  /** It is an agent's, and could spend. */
  isLiveAgent: boolean;
  nested: readonly Tape[];
}

/** All that an attempt used, with the answers that it was given again and the tasks inside it. */
export function attemptUsage(
  run: RunContext,
  record: Attempt,
  traffic: TrafficResult,
  counting: Counting,
): Usage | undefined {
  const reported = counting.isLiveAgent ? agentUsage(run, record, traffic) : record.usage;
  return sumUsage([
    { ...sumUsage([traffic.usage, traffic.playedUsage]), ...reported },
    ...counting.nested.map(tapeUsage),
  ]);
}
