/** Finds a request that a recording went without an answer to. What its code made of that is no result to tape. */

import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import type { Answer } from "../exchange.ts";
import { variantKey } from "../match/matcher.ts";
import type { RequestView } from "../match/request-view.ts";
import { providerUrl } from "../models/providers.ts";
import { ExchangeReader } from "../play/exchange-reader.ts";
import type { Playable } from "../traffic-contract.ts";
import { asksModel, outageOf } from "./failure.ts";

/** A request with what became of it. */
export interface Asked {
  /** Without its query. */
  address: string;
  /** The request as it is compared. It is made on demand, since most recordings have no failure. */
  view(): RequestView;
  /** What came in place of an answer. */
  failure?: { how: string; isOutage: boolean };
}

export function asked(url: string, outcome: Answer, view: () => RequestView): Asked {
  const address = providerUrl(url).split("?")[0] as string;
  const outage = outageOf(address, outcome);
  if (outage) return { address, view, failure: { how: outage, isOutage: true } };
  const status = outcome.response?.status ?? 0;
  // To any other server, a status such as 404 is an answer.
  if (status < 400 || !asksModel(address)) return { address, view };
  return { address, view, failure: { how: `the status ${status}`, isOutage: false } };
}

export function askedOn(tape: Playable | undefined, normalize = (view: RequestView) => view): Asked[] {
  if (!tape) return [];
  const reader = new ExchangeReader(tape.exchanges, tape.blobs);
  return tape.exchanges.calls.map(({ request }, position) =>
    asked(request.url, reader.answer(position), () => normalize(reader.request(position))),
  );
}

/**
 * Says what came in place of an answer, if that must fail the recording. `readEarlier` gives the requests of the tape
 * that it would replace. A failure which that tape holds too was taped on purpose, and is allowed again: also for an
 * edited request to the same address, unless the tape `isShared` with runs that make other requests.
 */
export function unanswered(current: Asked[], readEarlier: () => Asked[], { isShared = false } = {}) {
  if (!current.some(({ failure }) => failure)) return undefined;
  const before = orError(() => lastOfEach(readEarlier()));
  const earlier = before instanceof FlowtapeError ? new Map<string, Asked>() : before;
  const latest = lastOfEach(current);
  const meant = isShared ? [] : [...earlier].flatMap(([key, one]) => (latest.has(key) ? [] : one));

  for (const [key, { address, failure }] of latest) {
    if (!failure) continue;
    const same = earlier.get(key);
    if (same && !same.failure) return failure.how;
    if (same?.failure?.how === failure.how) continue;
    const edited = meant.findIndex((one) => one.address === address && one.failure?.how === failure.how);
    const isAnswered = (one: Asked) => one.address === address && !one.failure;
    if (edited >= 0) meant.splice(edited, 1);
    else if (failure.isOutage) return failure.how;
    // A model's refusal of a request is an answer, unless it takes the place of all that the model used to give.
    else if ([...earlier.values()].some(isAnswered) && !current.some(isAnswered)) return failure.how;
  }
  return undefined;
}

/** By request, its last try. A failure that a retry mended is therefore left out. */
function lastOfEach(requests: Asked[]): Map<string, Asked> {
  return new Map(requests.map((one) => [variantKey(one.view()), one]));
}
