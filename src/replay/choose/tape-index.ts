import type { TaskCall } from "../../context/task-backend.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { getOrInsert } from "../../core/memo.ts";
import type { Tape } from "../../tape/format.ts";
import { familyId, numbered, splitId } from "../../tape/names.ts";

/** A tape, and what this run has done with it. */
export interface IndexedTape {
  id: string;
  /** The number in its key: 2 for `review~2`, and 1 for `review`. */
  ordinal: number;
  tape: Tape | FlowtapeError;
  /** A call has matched it exactly, so no other call can. */
  taken: boolean;
  takenBy?: TaskCall["fingerprint"];
  played: boolean;
}

export type ReadableTape = IndexedTape & { tape: Tape };

export function isReadable(indexed: IndexedTape): indexed is ReadableTape {
  return !(indexed.tape instanceof FlowtapeError);
}

export type Choice =
  | { match: "exact" | "stale" | "borrowed"; indexed: ReadableTape }
  | { match: "corrupt"; indexed: IndexedTape & { tape: FlowtapeError } }
  | { match: "missing"; indexed?: undefined };

/** The tapes that one flow, test or attempt can play, and the rules by which a call gets one. */
export class TapeIndex {
  readonly #families = new Map<string, Map<number, IndexedTape>>();
  readonly #scope: string | undefined;

  constructor(tapes: Iterable<[id: string, tape: Tape | FlowtapeError]>, scope?: string) {
    this.#scope = scope;
    for (const [id, tape] of tapes) {
      const { family, call } = splitId(id);
      getOrInsert(this.#families, family, () => new Map()).set(call, {
        id,
        ordinal: call,
        tape,
        taken: false,
        played: false,
      });
    }
  }

  /** Every tape that can be read. */
  get tapes(): Tape[] {
    const all = [...this.#families.values()].flatMap((members) => [...members.values()]);
    return all.filter(isReadable).map((indexed) => indexed.tape);
  }

  familyIdOf(call: TaskCall): string {
    return familyId({ kind: call.kind, key: call.family, scope: this.#scope });
  }

  hasFamily(kind: string, family: string): boolean {
    return this.#families.has(familyId({ kind, key: family, scope: this.#scope }));
  }

  /** The id of the tape that bears the call's own key. */
  ownId(call: TaskCall): string {
    return numbered(this.familyIdOf(call), call.call);
  }

  at(call: TaskCall, number: number): IndexedTape | undefined {
    return this.#families.get(this.familyIdOf(call))?.get(number);
  }

  /** Marks the tape that it gives as played, and an exact match as taken. `matches` tells an exact match. */
  choose(call: TaskCall, matches: (tape: Tape) => boolean, { borrow }: { borrow: "any" | "same" | "none" }): Choice {
    const choice = this.#choose(call, matches, borrow);
    if (choice.indexed) choice.indexed.played = true;
    if (choice.match === "exact") choice.indexed.taken = true;
    return choice;
  }

  #choose(call: TaskCall, matches: (tape: Tape) => boolean, borrow: "any" | "same" | "none"): Choice {
    const members = this.#families.get(this.familyIdOf(call));
    if (!members) return { match: "missing" };
    const same = (indexed: ReadableTape) => matches(indexed.tape);
    const own = members.get(call.call);
    if (own && !isReadable(own)) return corrupt(own);
    if (own && !own.taken && same(own)) return { match: "exact", indexed: own };

    const family = [...members.values()].sort((a, b) => a.ordinal - b.ordinal);
    // An imported tape answers only the call that has its key.
    const lendable = family.filter(isReadable).filter((indexed) => !indexed.tape.imported);
    const exact = lendable.find((indexed) => !indexed.taken && same(indexed));
    if (exact) return { match: "exact", indexed: exact };
    // A tape that cannot be read may be the exact match, so it is reported before any other is used.
    const unreadable = family.find((indexed) => !isReadable(indexed) && !indexed.played);
    if (unreadable && borrow !== "none") return corrupt(unreadable);
    if (own && !same(own)) return { match: "stale", indexed: own };

    if (borrow === "none" || call.call === 1) return { match: "missing" };
    const offered = borrow === "same" ? lendable.filter(same) : lendable;
    const unplayed = offered.filter((indexed) => indexed.ordinal > 1 && !indexed.played);
    const lent =
      unplayed.find((indexed) => indexed.ordinal > call.call) ??
      unplayed[0] ??
      offered.find((indexed) => indexed.ordinal === 1);
    return lent ? { match: "borrowed", indexed: lent } : { match: "missing" };
  }
}

function corrupt(indexed: IndexedTape): Choice {
  return { match: "corrupt", indexed: indexed as IndexedTape & { tape: FlowtapeError } };
}
