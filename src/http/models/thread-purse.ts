/** While a thread waits in `execSync`, another answers the child. That one must keep the run's `--max-cost` too. */

import type { Prices } from "../../core/config/http-config.ts";
import { getOrInsert } from "../../core/memo.ts";
import { CostLimit, type CostLimitCopy } from "./cost-limit.ts";
import type { Purse } from "./meter.ts";

export interface ThreadLimit {
  limit: CostLimitCopy;
  prices: Prices | undefined;
}

/** The waiting thread counts a child's calls only later, so an owner's limit lasts here from one child to the next. */
const limits = new WeakMap<object, CostLimit>();

/** The options for the traffic of one child of `owner`. `report` is told of each call that is refused. */
export function threadSpending(
  owner: object,
  given: ThreadLimit,
  report: (problem: string) => void,
): { purse: Purse; prices: Prices | undefined } {
  const limit = getOrInsert(limits, owner, () => new CostLimit(given.limit.maxUsd));
  limit.catchUp(given.limit);
  const purse: Purse = {
    limit,
    storedReplies: new Map(),
    objection: () => undefined,
    notePlayed() {},
    spend: ({ costUsd = 0 }) => limit.charge(costUsd),
    refused(reason) {
      report(`a request was not sent: ${reason}`);
      return reason;
    },
    cannotCount(problem) {
      report(`--max-cost cannot be kept: ${problem}`);
      limit.stopUncounted();
    },
  };
  return { purse, prices: given.prices };
}
