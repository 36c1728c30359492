import { badOptions, UsageError } from "../core/errors.ts";
import { suggest } from "../core/nearest.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import type { Deck } from "../tape/deck.ts";
import type { Tape } from "../tape/format.ts";
import { CONDITIONS, type Condition } from "./survey/statuses.ts";

/** The value of a flag that may be repeated. */
export type Names = string | readonly string[];

export function listOf(given: Names | undefined): string[] {
  return [given ?? []].flat().map((name) => name.normalize("NFC"));
}

/** Refuses a `--key` or `--kind` that names nothing, which would otherwise pass as work done. */
export function requireKnown(
  what: "key" | "kind" | "name" | "cause",
  names: readonly string[],
  known: readonly string[],
): void {
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new UsageError(
    "no_such_tape",
    `no tape has the ${what} "${unknown}"${suggest(unknown, new Set(known))}`,
    what === "cause" ? `list the causes: ${FLOWTAPE} freshness` : `list the tapes: ${FLOWTAPE} show`,
  );
}

/** The tapes that `--key` and `--kind` name. */
export class Selection {
  readonly keys: string[];
  readonly kinds: string[];
  /** Either flag was given. */
  readonly isNarrowed: boolean;

  constructor({ key, kind }: { key?: Names; kind?: Names }) {
    this.keys = listOf(key);
    this.kinds = listOf(kind);
    this.isNarrowed = this.keys.length + this.kinds.length > 0;
  }

  names({ key, kind }: Named): boolean {
    return this.keys.includes(key) || this.kinds.includes(kind);
  }

  requireAmong(tapes: readonly Named[]): void {
    const known = (what: keyof Named) => tapes.map((tape) => tape[what]);
    requireKnown("key", this.keys, known("key"));
    requireKnown("kind", this.kinds, known("kind"));
  }

  requireIn(decks: readonly Deck[]): void {
    if (this.isNarrowed) this.requireAmong(decks.flatMap((deck) => [...deck.readable().values()]));
  }
}

type Named = Pick<Tape, "key" | "kind">;

/** Reads a flag such as `--fail-on changed,missing`. */
export function parseStatuses(given: Names, flagName: string, allowed: readonly Condition[] = CONDITIONS): Condition[] {
  const names = [given].flat().flatMap((list) => list.split(",").map((name) => name.trim()));
  return names
    .filter((name) => name !== "" && name !== "none")
    .map((name) => {
      if (allowed.includes(name as Condition)) return name as Condition;
      throw badOptions(
        `${flagName} names "${name}", which is no status${allowed === CONDITIONS ? "" : " that it takes"}${suggest(name, allowed)}`,
        `list some of ${allowed.join(",")}, or none`,
      );
    });
}
