/**
 * A command's exchanges lie on several tapes, its parts, which play as one. A recording puts new requests on a new
 * part, so that two git branches that each record change no file in common.
 */
import { finalAttempt } from "../contents.ts";
import type { Tape } from "../format.ts";
import type { StoredExchanges } from "./format.ts";

export function exchangeCount(tape: Tape): number {
  return finalAttempt(tape).exchanges?.calls.length ?? 0;
}

export function joinExchanges(parts: readonly Tape[]): StoredExchanges | undefined {
  return inSequence(parts.flatMap((tape) => finalAttempt(tape).exchanges ?? []));
}

/** Several lists of exchanges as one. A request refers to an earlier one by distance, so none changes. */
export function inSequence(all: readonly StoredExchanges[]): StoredExchanges | undefined {
  if (all.length < 2) return all[0];
  return { calls: all.flatMap(({ calls }) => calls), sidecars: all.flatMap(({ sidecars }) => sidecars) };
}

/** Turns positions among the joined exchanges into positions on each part. */
export function positionsByPart(parts: readonly Tape[], positions: readonly number[]): number[][] {
  let end = 0;
  return parts.map((tape) => {
    const start = end;
    end += exchangeCount(tape);
    return positions.filter((at) => at >= start && at < end).map((at) => at - start);
  });
}
