import { asBuffer } from "../../core/bytes.ts";
import { isObject, type Json } from "../../core/json.ts";
import { anyOf } from "../../core/text.ts";
import { changeBody } from "../body/clean-body.ts";
import type { Answer } from "../exchange.ts";

/** A number is known as an id only where it is used as one. */
const NUMBER_IN_USE = String.raw`(?<=\b(?:pid|PID|session_id|kill(?: -\w+)*|ps -p)\W{1,4})\d+`;
const NUMBER_FIELD = /"\w+": ?\d+/g;

/**
 * The ids and paths that an agent program makes up for its subagents, background commands and saved outputs. They do not count
 * in a request, and a recorded answer that uses one is given today's.
 */
export class GeneratedIds {
  readonly #issued: RegExp;
  /** All that a request has held, recorded or today's. After a compaction one may turn up with nothing to tell it by. */
  readonly #known = new Set<string>();
  #anyKnown: RegExp;
  /** By recorded value. */
  readonly #todays = new Map<string, string>();

  /** Each pattern finds an id where the program tells the model of it. */
  constructor(patterns: readonly string[]) {
    this.#issued = new RegExp(patterns.join("|") || "(?!)", "g");
    this.#anyKnown = this.#issued;
  }

  mask(body: Json): Json {
    this.#learn(body);
    return this.#known.size === 0 ? body : mapTexts(body, (text) => this.#change(text, () => "<generated>"));
  }

  /** Notes which of today's values stand where the recorded ones do. The two bodies must be equal once masked. */
  pair(recorded: Json, today: Json): void {
    const before = this.#found(recorded);
    const after = this.#found(today);
    for (const [place, values] of before) {
      const todays = after.get(place) ?? [];
      if (todays.length === values.length)
        for (const [at, value] of values.entries()) this.#todays.set(value, todays[at] ?? value);
    }
  }

  get isInUse(): boolean {
    return this.#known.size > 0;
  }

  /** A recorded outcome with today's values. */
  echo(outcome: Answer): Answer {
    const { response } = outcome;
    if (!response || this.#todays.size === 0) return outcome;
    const change = (text: string) => this.#change(text, (value) => this.#todays.get(value) ?? value);
    const changed = changeBody({ body: asBuffer(response.body), chunks: response.chunks ?? [] }, change);
    const text = asBuffer(changed.body).toString("latin1");
    const numbered = text.replace(NUMBER_FIELD, change);
    if (numbered === text) return { ...outcome, response: { ...response, ...changed } };
    return { ...outcome, response: { ...response, body: Buffer.from(numbered, "latin1"), chunks: [numbered.length] } };
  }

  #learn(body: Json): void {
    const { size } = this.#known;
    mapTexts(body, (text) => {
      for (const value of text.match(this.#issued) ?? []) this.#known.add(value);
      return text;
    });
    if (this.#known.size === size) return;
    const words = [...this.#known].filter((value) => /\D/.test(value));
    this.#anyKnown = new RegExp([anyOf(words), this.#issued.source, NUMBER_IN_USE].join("|"), "g");
  }

  #change(text: string, change: (value: string) => string): string {
    return text.replace(this.#anyKnown, (value) => (this.#known.has(value) ? change(value) : value));
  }

  #found(body: Json): Map<string, string[]> {
    const found = new Map<string, string[]>();
    mapTexts(body, (text, place) =>
      this.#change(text, (value) => {
        found.set(place, [...(found.get(place) ?? []), value]);
        return value;
      }),
    );
    return found;
  }
}

/** Changes each string. A number is offered as `key:number`, and stays a number unless that text is changed. */
function mapTexts(value: Json, change: (text: string, place: string) => string, place = ""): Json {
  if (typeof value === "string") return change(value, place);
  if (typeof value === "number") {
    const text = `${place.slice(place.lastIndexOf(".") + 1)}:${value}`;
    const changed = change(text, place);
    return changed === text ? value : changed;
  }
  if (Array.isArray(value)) return value.map((item, at) => mapTexts(item, change, `${place}.${at}`));
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, mapTexts(item, change, `${place}.${key}`)]);
  return Object.fromEntries(entries);
}
