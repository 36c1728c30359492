import type { Usage } from "../../core/types/task-result.ts";
import type { TrafficResult } from "../../http/traffic-contract.ts";

/** An agent that goes on from recorded answers reports them as if it had paid for them again. */

/** The part of what an agent reports that went to the network. Undefined where no figure is known. */
export function paidShare(reported: Usage | undefined, traffic: TrafficResult): Usage | undefined {
  const { usage, playedUsage } = traffic;
  const { reused: played, paid: sent } = modelAnswers(traffic);
  if (played === 0) return { ...usage, ...reported };
  if (sent === 0) return reported?.costUsd === undefined ? undefined : { costUsd: 0 };
  if (reported?.costUsd === undefined) return usage;
  const arePriced = usage?.costUsd !== undefined && playedUsage?.costUsd !== undefined;
  const [paid = 0, reused = 0] = [usage, playedUsage].map((part) => (arePriced ? part?.costUsd : weightOf(part)));
  const share = paid > 0 && reused > 0 ? paid / (paid + reused) : sent / (sent + played);
  return { ...usage, costUsd: reported.costUsd * share };
}

/** Tokens, weighed by what providers commonly charge for each kind against a plain input token. */
function weightOf({
  inputTokens = 0,
  outputTokens = 0,
  cacheReadTokens = 0,
  cacheWriteTokens = 0,
}: Usage = {}): number {
  return inputTokens + 5 * outputTokens + cacheReadTokens / 10 + 1.25 * cacheWriteTokens;
}

/** How many requests were played and how many were sent, without the MCP messages. */
export function modelAnswers({ played, sent, mcp }: TrafficResult): { reused: number; paid: number } {
  return { reused: played - (mcp?.played ?? 0), paid: sent - (mcp?.sent ?? 0) };
}
