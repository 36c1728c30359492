import stableStringify from "fast-json-stable-stringify";
import { sha256 } from "../../core/hash.ts";
import { agree } from "../../core/json.ts";
import { fitsRedacted, hasRedaction } from "../../core/redact/redactor.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import type { Normalize } from "./normalize.ts";
import type { RequestView } from "./request-view.ts";

/** Recorded requests that are equal. */
interface Group {
  positions: number[];
  /** Every position before this one has been played. */
  next: number;
  repeats: number;
}

interface Match {
  position: number;
  /** How many times the last answer has now been given again; 0 for one that was not played before. */
  repeats: number;
}

export function requestKey(normal: RequestView): string {
  return sha256(stableStringify(normal));
}

/** Finds the recorded answer to a request, under one set of normalisers. */
export class Matcher {
  readonly #reader: ExchangeReader;
  readonly #normalize: Normalize;
  readonly #used: Set<number>;
  readonly #groups = new Map<string, Group>();
  readonly #redacted = new Map<Group, RequestView>();
  #indexed = false;
  #firstUnused = 0;

  /** `used` holds the positions that have been played. All matchers of one tape share it. */
  constructor(reader: ExchangeReader, normalize: Normalize, used: Set<number>) {
    this.#reader = reader;
    this.#normalize = normalize;
    this.#used = used;
  }

  /** Finds the answer to a request and marks it as played. `redact` gives the request as it would be stored today. */
  take(view: RequestView, redact: (view: RequestView) => RequestView): Match | undefined {
    const normal = this.#normalize(view);
    // Most replays ask in the recorded order, and then nothing needs hashing.
    while (this.#used.has(this.#firstUnused)) this.#firstUnused++;
    if (this.#firstUnused < this.#reader.length && agree(this.#normal(this.#firstUnused), normal)) {
      return this.#play(this.#firstUnused);
    }
    this.#index();
    let exhausted: Group | undefined;
    for (const group of this.#candidates(normal, () => this.#normalize(redact(view)))) {
      while (this.#used.has(group.positions[group.next] ?? -1)) group.next++;
      const position = group.positions[group.next];
      if (position !== undefined) return this.#play(position);
      exhausted ??= group;
    }
    return exhausted && { position: exhausted.positions.at(-1) as number, repeats: ++exhausted.repeats };
  }

  #play(position: number): Match {
    this.#used.add(position);
    return { position, repeats: 0 };
  }

  /**
   * The groups that match a request, by the first rule that finds any: equal as sent, equal once redacted, or equal
   * with redaction marks as wildcards.
   */
  *#candidates(normal: RequestView, redacted: () => RequestView): Iterable<Group> {
    const exact = this.#groups.get(requestKey(normal)) ?? this.#groups.get(requestKey(redacted()));
    if (exact) return yield exact;
    for (const [group, stored] of this.#redacted) {
      if (agree(stored, normal, fitsRedacted)) yield group;
    }
  }

  #normal(position: number): RequestView {
    return this.#normalize(this.#reader.request(position));
  }

  #index(): void {
    if (this.#indexed) return;
    // Unpack every request first. Only that can throw, and a throw in the loop below would leave half an index.
    if (this.#reader.length > 0) this.#reader.request(this.#reader.length - 1);
    this.#indexed = true;
    for (let position = 0; position < this.#reader.length; position++) {
      const normal = this.#normal(position);
      const text = stableStringify(normal);
      const key = sha256(text);
      const group = this.#groups.get(key) ?? { positions: [], next: 0, repeats: 0 };
      group.positions.push(position);
      this.#groups.set(key, group);
      if (hasRedaction(text)) this.#redacted.set(group, normal);
    }
  }
}
