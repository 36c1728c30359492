import { rmSync } from "node:fs";
import { join } from "node:path";
import { orError, unlessError } from "../../core/fallible.ts";
import { entriesOf } from "../../core/fs/access.ts";
import { sha256 } from "../../core/hash.ts";
import { groupBy } from "../../core/lists.ts";
import type { State } from "../../core/state.ts";
import { blobProblem } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import { type Tape, tapeSchema } from "../../tape/format.ts";
import { familyId, familyOf } from "../../tape/names.ts";
import { readStored } from "../../tape/stored-json.ts";

/**
 * Tapes that a recording has overwritten with another fingerprint. A later call of their family may still match one,
 * so they are kept outside the deck until a run has ended whole.
 */
export class OverwrittenTapes {
  readonly #deck: Deck;
  readonly #state: State;
  readonly #directory: string;
  /** The tapes that earlier runs overwrote, by family. Those that this run overwrites are still in its `TapeIndex`. */
  readonly #earlier: Map<string, Tape[]>;

  constructor(deck: Deck, state: State, scope: string | undefined) {
    this.#deck = deck;
    this.#state = state;
    this.#directory = state.path("parked", sha256(JSON.stringify([deck.directory, scope])).slice(0, 16));
    const names = entriesOf(this.#directory);
    const tapes = names.flatMap(
      (name) => unlessError(orError(() => readStored(join(this.#directory, name), tapeSchema))) ?? [],
    );
    this.#earlier = groupBy(tapes, (tape) => familyId(familyOf(tape)));
  }

  add(tape: Tape): void {
    this.#state.write(join(this.#directory, `${sha256(JSON.stringify(tape)).slice(0, 16)}.json`), tape);
  }

  /** A matching tape whose blobs are still in the deck. It is given once. */
  take(family: string, matches: (tape: Tape) => boolean): Tape | undefined {
    const { blobs } = this.#deck;
    const tapes = this.#earlier.get(family) ?? [];
    const isWhole = (tape: Tape) => blobProblem(tape, blobs) === undefined;
    const index = tapes.findIndex((tape) => !tape.imported && matches(tape) && isWhole(tape));
    return index < 0 ? undefined : tapes.splice(index, 1)[0];
  }

  clear(): void {
    rmSync(this.#directory, { recursive: true, force: true });
  }
}
