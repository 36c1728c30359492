import stableStringify from "fast-json-stable-stringify";
import { sha256 } from "../../core/hash.ts";
import { agree } from "../../core/json.ts";
import { addsToSecret, fitsRedacted, hasRedaction, restsOnOldGuess, VERSION_1_MARK } from "../../core/redact/marks.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import type { Normalize } from "./normalize.ts";
import type { RequestView } from "./request-view.ts";
import { mayBeClientsDoing, type SelectingHeaders } from "./selecting-headers.ts";

/** Recorded requests that are equal, but for their headers. */
interface Group {
  positions: number[];
  /** Every position before this one has been played. */
  next: number;
}

export interface Match {
  position: number;
  /** How many times the last answer has now been given again; 0 for one that was not played before. */
  repeats: number;
  /** For a near match: the headers in which the request differs from the recorded one. */
  otherHeaders?: string[];
}

const NO_TESTS: ((position: number) => boolean)[] = [() => true];

/** Identifies a request without its headers. */
export function requestKey({ headers, ...normal }: RequestView): string {
  return sha256(stableStringify(normal));
}

/** Finds the recorded answer to a request, under one set of normalisers. */
export class Matcher {
  readonly #reader: ExchangeReader;
  readonly #normalize: Normalize;
  readonly #used: Set<number>;
  readonly #groups = new Map<string, Group>();
  readonly #redacted = new Map<Group, RequestView>();
  readonly #headers = new Map<number, SelectingHeaders>();
  readonly #repeats = new Map<number, number>();
  /** The requests that hold a format 1 mark, by position. */
  readonly #oldMarks = new Map<number, RequestView>();
  #indexed = false;
  #firstUnused = 0;

  /** `used` holds the positions that have been played. All matchers of one tape share it. */
  constructor(reader: ExchangeReader, normalize: Normalize, used: Set<number>) {
    this.#reader = reader;
    this.#normalize = normalize;
    this.#used = used;
  }

  /**
   * Finds the answer to a request and marks it as played. `redact` gives the request as it would be stored today.
   * `orNear` also accepts one whose headers differ only as those of two versions of a client do. A recorded request
   * must also pass one of `tests`, of which an earlier one is preferred.
   */
  take(
    view: RequestView,
    redact: (view: RequestView) => RequestView,
    { orNear = false, tests = NO_TESTS } = {},
  ): Match | undefined {
    const normal = this.#normalize(view);
    // Most replays ask in the recorded order, and then nothing needs hashing.
    while (this.#used.has(this.#firstUnused)) this.#firstUnused++;
    if (
      this.#firstUnused < this.#reader.length &&
      agree(this.#normal(this.#firstUnused), normal) &&
      tests[0]?.(this.#firstUnused)
    ) {
      return this.#play(this.#firstUnused);
    }
    this.#index();
    let clean: RequestView | undefined;
    const redacted = () => {
      clean ??= this.#normalize(redact(view));
      return clean;
    };
    /** The names of the selecting headers in which the request differs from a recorded one. */
    const differing = (position: number) => {
      const stored = this.#headers.get(position) ?? {};
      return Object.keys({ ...stored, ...normal.headers }).filter(
        (name) =>
          !agree(stored[name], normal.headers?.[name], fitsRedacted) &&
          !agree(stored[name], redacted().headers?.[name], fitsRedacted),
      );
    };
    let exhausted: number | undefined;
    const groups: Group[] = [];
    for (const group of this.#candidates(normal, redacted)) {
      const byHeaders = [(at: number) => differing(at).length === 0, (at: number) => !this.#reader.matchesHeaders(at)];
      const fits = byHeaders.flatMap((first) => tests.map((test) => (at: number) => first(at) && test(at)));
      for (const fit of fits) {
        const position = this.#nextUnused(group, fit);
        if (position !== undefined) return this.#play(position);
      }
      for (const fit of fits) exhausted ??= group.positions.findLast(fit);
      groups.push(group);
    }
    if (exhausted !== undefined) return this.#play(exhausted);
    const [group] = groups;
    const mayBeNear = orNear && group?.positions.every((at) => tests.some((test) => test(at)));
    return group && mayBeNear ? this.#nearMatch(group, normal, differing) : undefined;
  }

  /** Whether a request matched `position` by a format 1 mark, at a place where it has no known secret. */
  restsOnOldGuess(position: number, redact: () => RequestView): boolean {
    const stored = this.#oldMarks.get(position);
    if (!stored) return false;
    const { headers, ...clean } = this.#normalize(redact());
    return !agree(stored, clean, (old, text) => !restsOnOldGuess(old, text));
  }

  /** Plays an answer to the same request from another version of the client, unless there are several to choose from. */
  #nearMatch(group: Group, normal: RequestView, differing: (position: number) => string[]): Match | undefined {
    const last = group.positions.at(-1) as number;
    const [recorded, otherHeaders] = [this.#headers.get(last), differing(last)];
    if (!mayBeClientsDoing(otherHeaders, recorded, normal.headers)) return undefined;
    if (!group.positions.every((position) => agree(this.#headers.get(position), recorded))) return undefined;
    return { ...this.#play(this.#nextUnused(group, () => true) ?? last), otherHeaders };
  }

  #nextUnused(group: Group, fits: (position: number) => boolean): number | undefined {
    const { positions } = group;
    while (this.#used.has(positions[group.next] ?? -1)) group.next++;
    for (let index = group.next; index < positions.length; index++) {
      const position = positions[index] as number;
      if (!this.#used.has(position) && fits(position)) return position;
    }
    return undefined;
  }

  #play(position: number): Match {
    if (this.#used.has(position)) this.#repeats.set(position, (this.#repeats.get(position) ?? 0) + 1);
    this.#used.add(position);
    return { position, repeats: this.#repeats.get(position) ?? 0 };
  }

  /**
   * The groups that match a request, by the first rule that finds any: equal as sent, equal once redacted, or equal
   * where each redaction mark fits what stands in its place.
   */
  *#candidates({ headers, ...normal }: RequestView, redacted: () => RequestView): Iterable<Group> {
    const exact = this.#groups.get(requestKey(normal)) ?? this.#groups.get(requestKey(redacted()));
    if (exact) return yield exact;
    const { headers: _, ...clean } = redacted();
    for (const [group, stored] of this.#redacted) {
      // The request as sent is tried too, since the tape may hold in clear what is redacted today.
      const fitsAsSent = () =>
        agree(stored, normal, fitsRedacted) && agree(stored, clean, (old, text) => !addsToSecret(old, text));
      if (agree(stored, clean, fitsRedacted) || fitsAsSent()) yield group;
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
      const { headers, ...normal } = this.#normal(position);
      if (headers) this.#headers.set(position, headers);
      const text = stableStringify(normal);
      const key = sha256(text);
      const group = this.#groups.get(key) ?? { positions: [], next: 0 };
      group.positions.push(position);
      this.#groups.set(key, group);
      if (hasRedaction(text)) this.#redacted.set(group, normal);
      if (text.includes(VERSION_1_MARK)) this.#oldMarks.set(position, normal);
    }
  }
}
