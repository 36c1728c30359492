import { asBuffer } from "../../core/bytes.ts";
import type { VolatileKind } from "../../core/config/http-config.ts";
import { getOrInsert } from "../../core/memo.ts";
import { changeBody } from "../body/clean-body.ts";
import type { Answer, Header } from "../exchange.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import type { Normalize } from "./normalize.ts";
import type { RequestView } from "./request-view.ts";
import type { VolatileKinds } from "./volatile-kinds.ts";

/** A request's volatile values, by the field that holds them. */
type Found = Map<string, { value: string; kind: VolatileKind }[]>;
type Pair = { recorded: string; today: string; kind: VolatileKind };

/** Which of today's values stands for which recorded one, over all the requests of an owner. */
export class VolatileValues {
  readonly #kinds: VolatileKinds;
  readonly #reader: ExchangeReader;
  readonly #normalize: Normalize;
  readonly #recorded = new Map<number, Found>();
  /** By recorded value. */
  readonly #todays = new Map<string, string>();
  /** The ids that are the same in every run: those that an answer handed out, or that were sent as recorded. */
  readonly #fixed = new Set<string>();

  /** `normalize` must leave the volatile values in. */
  constructor(kinds: VolatileKinds, reader: ExchangeReader, normalize: Normalize) {
    this.#kinds = kinds;
    this.#reader = reader;
    this.#normalize = normalize;
  }

  /** The tests for a recorded request that may answer `view`, best first: it has the same values, or ones that line up. */
  testsFor(view: RequestView): ((position: number) => boolean)[] {
    const found = this.#find(view);
    const isSame = ({ recorded, today }: Pair) => (this.#todays.get(recorded) ?? recorded) === today;
    return [(at) => this.#pairs(at, found).every(isSame), (at) => this.#linesUp(this.#pairs(at, found))];
  }

  /** Notes that the exchange at `position` answers `view`, and returns its outcome with today's values. */
  played(position: number, view: RequestView, outcome: Answer): Answer {
    const pairs = this.#pairs(position, this.#find(view));
    for (const { recorded, today } of pairs) this.#todays.set(recorded, today);
    for (const { recorded, today } of pairs) if (recorded === today) this.#fixed.add(today);
    const { response } = outcome;
    if (!response) return outcome;
    const echo = (text: string) =>
      this.#kinds.inText(text, (value) => {
        if (!this.#todays.has(value)) this.#fixed.add(value);
        return this.#todays.get(value) ?? value;
      });
    const headers = response.headers.map(([name, value]): Header => [name, echo(value)]);
    const body = changeBody({ body: asBuffer(response.body), chunks: response.chunks ?? [] }, echo);
    return { ...outcome, response: { ...response, ...body, headers } };
  }

  /** A request with the recorded values in place of today's, as the answers on its tape still have them. */
  asRecorded(view: RequestView): RequestView {
    const recorded = new Map([...this.#todays].map(([then, today]) => [today, then]));
    return this.#kinds.inRequest(view, (value) => recorded.get(value) ?? value);
  }

  #linesUp(pairs: Pair[]): boolean {
    const [forward, back] = [new Map<string, string>(), new Map<string, string>()];
    return pairs.every(({ recorded, today, kind }) => {
      // Two readings of a clock are equal in one run and not in the next.
      if (kind === "timestamp" || recorded.includes(":") || today.includes(":")) return true;
      if ((forward.get(recorded) ?? today) !== today || (back.get(today) ?? recorded) !== recorded) return false;
      forward.set(recorded, today);
      back.set(today, recorded);
      if (kind === "date" || recorded === today) return true;
      const known = this.#todays.get(recorded);
      return known === undefined ? !this.#fixed.has(recorded) && !this.#fixed.has(today) : known === today;
    });
  }

  #pairs(position: number, found: Found): Pair[] {
    const recorded = getOrInsert(this.#recorded, position, () => this.#find(this.#reader.request(position)));
    return [...recorded].flatMap(([place, values]) => {
      const todays = found.get(place) ?? [];
      // Where the numbers differ, one of today's is a secret, which the tape has as a mark.
      if (todays.length !== values.length) return [];
      return values.map(({ value, kind }, at) => ({ recorded: value, today: todays[at]?.value ?? value, kind }));
    });
  }

  #find(view: RequestView): Found {
    const found: Found = new Map();
    this.#kinds.inRequest(this.#normalize(view), (value, kind, place) => {
      getOrInsert(found, place, () => []).push({ value, kind });
      return value;
    });
    return found;
  }
}
