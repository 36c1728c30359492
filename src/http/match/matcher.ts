import stableStringify from "fast-json-stable-stringify";
import { sha256 } from "../../core/hash.ts";
import { agree } from "../../core/json.ts";
import { getOrInsert, lazy } from "../../core/memo.ts";
import { addsToSecret, fitsRedacted, hasRedaction, restsOnOldGuess, VERSION_1_MARK } from "../../core/redact/marks.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import type { Normalize } from "./normalize.ts";
import type { RequestView } from "./request-view.ts";
import { differingHeaders, type Variant, variantOf } from "./variant.ts";

/** Recorded requests that are equal, but for their `Variant`. */
interface Group {
  positions: number[];
  /** Every position before this one has been played. */
  next: number;
}

export interface Match {
  position: number;
  /** How many times the last answer has now been given again; 0 for one that was not played before. */
  repeats: number;
}

type Test = (position: number) => boolean;
const NO_TESTS: Test[] = [() => true];

/** Identifies a request without its `Variant`. */
export function requestKey({ headers, ...normal }: RequestView): string {
  return sha256(stableStringify(normal));
}

/** Identifies a request with its `Variant`. */
export function variantKey(normal: RequestView): string {
  return requestKey(normal) + JSON.stringify(variantOf(normal));
}

/** Finds the recorded answer to a request, under one set of normalisers. */
export class Matcher {
  readonly #reader: ExchangeReader;
  readonly #normalize: Normalize;
  readonly #used: Set<number>;
  readonly #groups = new Map<string, Group>();
  readonly #redacted = new Map<Group, RequestView>();
  readonly #variants = new Map<number, Variant>();
  readonly #listed: readonly string[] | undefined;
  readonly #repeats = new Map<number, number>();
  /** The requests that hold a format 1 mark, by position. */
  readonly #oldMarks = new Map<number, RequestView>();
  #indexed = false;
  #firstUnused = 0;
  /** What `nextIfIdentical` gave last, and from where. */
  #verbatim: { view: RequestView; position: number } | undefined;

  /** `used` holds the positions that are played already, or ruled out. A tape's matchers share it. `listed` is `http.headers`. */
  constructor(reader: ExchangeReader, normalize: Normalize, used: Set<number>, listed?: readonly string[]) {
    this.#listed = listed;
    this.#reader = reader;
    this.#normalize = normalize;
    this.#used = used;
  }

  /**
   * The next recorded request, if a request with this `head` and JSON `body` is that one byte for byte. Then it need not
   * be parsed, and `take` need not compare it.
   */
  nextIfIdentical(head: RequestView, body: string): RequestView | undefined {
    const position = this.#nextPosition();
    if (position === undefined) return undefined;
    const view = this.#reader.request(position);
    const { json, ...storedHead } = view;
    if (typeof json !== "object" || json === null || !agree(storedHead, head) || JSON.stringify(json) !== body)
      return undefined;
    this.#verbatim = { view, position };
    return view;
  }

  #nextPosition(): number | undefined {
    while (this.#used.has(this.#firstUnused)) this.#firstUnused++;
    return this.#firstUnused < this.#reader.length ? this.#firstUnused : undefined;
  }

  /**
   * Finds the answer to a request and marks it as played. `redact` gives the request as it would be stored today.
   * A recorded request must also pass one of `tests`, of which an earlier one is preferred.
   */
  take(view: RequestView, redact: () => RequestView, tests = NO_TESTS): Match | undefined {
    const position = this.#nextPosition();
    const verbatim = this.#verbatim;
    if (view === verbatim?.view && position === verbatim.position && tests[0]?.(position)) return this.#play(position);
    const normal = this.#normalize(view);
    // Most replays ask in the recorded order, and then nothing needs hashing.
    if (position !== undefined) {
      const next = this.#normal(position);
      if (agree(next, normal) && agree(variantOf(next), variantOf(normal)) && tests[0]?.(position))
        return this.#play(position);
    }
    let exhausted: number | undefined;
    for (const [group, fits] of this.#searches(normal, redact, tests)) {
      const unused = this.#nextUnused(group, fits);
      if (unused !== undefined) return this.#play(unused);
      exhausted ??= group.positions.findLast(fits);
    }
    return exhausted === undefined ? undefined : this.#play(exhausted);
  }

  /** The unplayed positions that pass `test` and would answer a redacted request, in the order in which they would. */
  answersTo(view: RequestView, test: Test): number[] {
    for (const [group, fits] of this.#searches(this.#normalize(view), () => view, [test])) {
      const positions = group.positions.filter((at) => !this.#used.has(at) && fits(at));
      if (positions.length > 0) return positions;
    }
    return [];
  }

  /** Where a request's answer may be, best first: a group, and a test for its members. */
  *#searches(normal: RequestView, redact: () => RequestView, tests: Test[]): Iterable<[Group, Test]> {
    this.#index();
    const variant = variantOf(normal);
    const redacted = lazy(() => this.#normalize(redact()));
    for (const group of this.#candidates(normal, redacted)) {
      const asksTheSame = (at: number, { headers = {} }: RequestView) =>
        this.#differing(at, headers, group).length === 0;
      const isEqual: Test = (at) => agree(this.#variants.get(at), variant);
      const isEquivalent: Test = (at) =>
        agree(this.#variants.get(at)?.order, variant.order) && (asksTheSame(at, normal) || asksTheSame(at, redacted()));
      const takesAnyVariant: Test = (at) => !this.#reader.matchesHeaders(at);
      for (const fitsVariant of [isEqual, isEquivalent, takesAnyVariant])
        for (const test of tests) yield [group, (at) => fitsVariant(at) && test(at)];
    }
  }

  /** Lets every answer be played again. The caller has emptied `used`. */
  rewind(): void {
    this.#firstUnused = 0;
    this.#repeats.clear();
    for (const group of this.#groups.values()) group.next = 0;
  }

  get length(): number {
    return this.#reader.length;
  }

  /** A recorded request, to show beside `sent`. Where one of its headers fits that of `sent`, it has that value. */
  asComparedWith({ headers: sent = {} }: RequestView, position: number): RequestView {
    this.#index();
    const normal = this.#normal(position);
    const differing = this.#differing(position, sent);
    const entries = [
      ...Object.entries(sent).filter(([name]) => !differing.includes(name)),
      ...Object.entries(normal.headers ?? {}).filter(([name]) => differing.includes(name)),
    ];
    return { ...normal, headers: Object.fromEntries(entries) };
  }

  #differing(position: number, sent: Variant["headers"], group?: Group): string[] {
    const { headers } = this.#variants.get(position) as Variant;
    return differingHeaders(headers, sent, {
      url: this.#reader.urlOf(position),
      hasAllHeaders: this.#reader.hasAllHeaders(position),
      listed: this.#listed,
      isAlone: () => group?.positions.every((at) => agree(this.#variants.get(at)?.headers, headers)) === true,
    });
  }

  /** Whether a request matched `position` by a format 1 mark, at a place where it has no known secret. */
  restsOnOldGuess(position: number, redact: () => RequestView): boolean {
    const stored = this.#oldMarks.get(position);
    if (!stored) return false;
    const { headers, ...clean } = this.#normalize(redact());
    return !agree(stored, clean, (old, text) => !restsOnOldGuess(old, text));
  }

  #nextUnused(group: Group, fits: Test): number | undefined {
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
      this.#variants.set(position, variantOf({ headers, ...normal }));
      const text = stableStringify(normal);
      const group = getOrInsert(this.#groups, sha256(text), () => ({ positions: [], next: 0 }));
      group.positions.push(position);
      if (hasRedaction(text)) this.#redacted.set(group, normal);
      if (text.includes(VERSION_1_MARK)) this.#oldMarks.set(position, normal);
    }
  }
}
