/** Takes secrets and this machine's directories out of a response's body, and puts the directories back. */

import { asBuffer } from "../../core/bytes.ts";
import { changesAny, isObject, type Json, mapStrings, splitAtStrings } from "../../core/json.ts";
import { getOrInsert } from "../../core/memo.ts";
import { isSignedName } from "../../core/redact/opaque.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import type { ExchangeResponse } from "../exchange.ts";
import { awsEventLines, awsEventsOf } from "./aws-events.ts";
import { jsonOf, parseExactJson, textOf } from "./body.ts";
import { findEvents, type StreamEvent } from "./events.ts";
import { align, carrySizes, changeJoined, type Stretch } from "./rewrite.ts";

interface TextCleaner {
  redactor: Pick<Redactor, "text" | "at" | "json">;
  hide: (text: string, key?: string) => string;
}

interface ChunkedBody {
  body: Uint8Array;
  chunks: number[];
}

/** The fields in which model APIs send one text a piece at a time. */
const DELTA_FIELD =
  /^(content|text|delta|partial_json|arguments|thinking|reasoning|reasoning_content|refusal|response|completion|transcript|data)$/;
/** The fields that say which text a piece belongs to. */
const POSITION_FIELDS = ["index", "output_index", "content_index", "summary_index", "contentBlockIndex"];

/** Redacts a body and hides its directories. The number of chunks stays the same, though some may become empty. */
export function cleanBody(
  { body, chunks = [] }: Pick<ExchangeResponse, "body" | "chunks">,
  cleaner: TextCleaner,
): ChunkedBody {
  const aws = changeAwsEvents({ body, chunks }, (part) => cleanBody(part, cleaner));
  if (aws) return aws;
  const end = endOfText(body);
  const encoding = end === undefined ? "latin1" : "utf8";
  const text = asBuffer(body).toString(encoding, 0, end);
  const stretches = end === undefined ? align(text, cleaner.redactor.text(text)) : cleanText(text, cleaner);
  if (stretches.every(([before, after]) => before === after)) return { body, chunks };
  const tail = body.subarray(end ?? body.length);
  const padding = " ".repeat(tail.length);
  return {
    body: Buffer.concat([Buffer.from(stretches.map(([, after]) => after).join(""), encoding), tail]),
    chunks: carrySizes(chunks, [...stretches, [padding, padding]], (part) => Buffer.byteLength(part, encoding)),
  };
}

const NO_REDACTION: TextCleaner["redactor"] = { text: (text) => text, at: (text) => text, json: (value) => value };

/** Changes each text of a body, also one that a stream sends in pieces. Other binary content than events is left alone. */
export function changeBody(given: ChunkedBody, change: (text: string) => string): ChunkedBody {
  const changed = cleanBody(given, { hide: change, redactor: NO_REDACTION });
  return changed.body.length === given.body.length ? { body: changed.body, chunks: given.chunks } : changed;
}

/** Applies `change` to the events of an AWS stream, as lines of JSON. If that changes any, each becomes one chunk. */
function changeAwsEvents(given: ChunkedBody, change: (part: ChunkedBody) => ChunkedBody): ChunkedBody | undefined {
  const { events, rest } = awsEventsOf(given.body) ?? {};
  if (!events || !rest) return undefined;
  const changed = (body: Buffer) => asBuffer(change({ body, chunks: [] }).body);
  const lines = changed(Buffer.from(awsEventLines(events)))
    .toString()
    .split("\n");
  const frames = [
    ...events.map((event, at) => event.frameWith(lines[at] ?? "")),
    ...(rest.length > 0 ? [changed(rest)] : []),
  ];
  const body = Buffer.concat(frames);
  return body.equals(given.body) ? given : { body, chunks: frames.map((frame) => frame.length) };
}

/**
 * The length of the body's valid text; undefined for binary content. A stream cut inside a character is text up to that
 * character.
 */
function endOfText(body: Uint8Array): number | undefined {
  const ends = [0, 1, 2, 3].map((cut) => Math.max(0, body.length - cut));
  return ends.find((end) => textOf(body.subarray(0, end)) !== undefined);
}

function cleanText(text: string, cleaner: TextCleaner): Stretch[] {
  const json = jsonOf(text);
  if (json !== undefined) {
    // Gemini streams an array of replies.
    const isStream = Array.isArray(json) && isObject(json[0]) && "candidates" in json[0];
    const clean = isStream ? cleanDeltas(json, cleaner) : cleaner.redactor.json(mapStrings(json, cleaner.hide));
    return align(text, reprint(text, json, clean, cleaner));
  }
  const events = findEvents(text);
  return events ? cleanEvents(text, events, cleaner) : align(text, cleanPlain(text, cleaner));
}

function cleanPlain(text: string, { redactor, hide }: TextCleaner): string {
  return redactor.text(hide(text));
}

/**
 * Prints `clean`, the redacted form of `value`, in the layout of `source`, the JSON text of `value`. Spacing and
 * numbers stay as written.
 */
function reprint(source: string, value: Json, clean: Json, { redactor }: TextCleaner): string {
  const before = JSON.stringify(value);
  const after = clean === value ? before : JSON.stringify(clean);
  if (before === source) return after;
  if (before === after && redactor.text(source) === source) return source;
  const [written, parsed, changed] = [splitAtStrings(source), splitAtStrings(before), splitAtStrings(after)];
  const linesUp =
    written.length === changed.length &&
    written.every(
      (piece, at) => at % 2 === 0 || piece === parsed[at] || JSON.stringify(JSON.parse(piece)) === parsed[at],
    );
  if (linesUp) return written.map((piece, at) => (at % 2 && parsed[at] !== changed[at] ? changed[at] : piece)).join("");
  // Parsing dropped duplicate keys or reordered keys, so `source` may hold a secret that `value` lacks.
  return parseExactJson(source) === undefined ? redactor.text(source) : after;
}

function cleanEvents(text: string, events: StreamEvent[], cleaner: TextCleaner): Stretch[] {
  const values = events.map(({ data }) => jsonOf(data));
  const cleaned = cleanDeltas(
    events.map(({ data }, index) => values[index] ?? { data }),
    cleaner,
  );
  const stretches: Stretch[] = [];
  let at = 0;
  const addFraming = (end: number) => stretches.push([text.slice(at, end), cleanPlain(text.slice(at, end), cleaner)]);
  for (const [index, { data, start, end }] of events.entries()) {
    const [value, clean = null] = [values[index], cleaned[index]];
    const after = value === undefined ? Object.values(clean ?? {}).join("") : reprint(data, value, clean, cleaner);
    const source = text.slice(start, end);
    addFraming(start);
    stretches.push([source, after === data ? source : after.replaceAll("\n", "\ndata: ")]);
    at = end;
  }
  addFraming(text.length);
  return stretches;
}

interface Slot {
  holder: Record<string, Json>;
  key: string;
}

/**
 * Cleans a stream's events. The pieces of each text are joined first, so that a secret split across events is still
 * found.
 */
function cleanDeltas(events: Json[], cleaner: TextCleaner): Json[] {
  const { redactor } = cleaner;
  const joined = changedPieces(events, cleaner).length > 0 ? mapStrings(events, (text) => text) : events;
  if (joined !== events) for (const [{ holder, key }, piece] of changedPieces(joined, cleaner)) holder[key] = piece;
  const hide = (text: string, _?: string, path?: readonly string[]) => redactor.at(text, path);
  return joined.map((event) => (changesAny(event, hide) ? redactor.json(event) : event));
}

/** The slots whose pieces change, with their new texts. */
function changedPieces(events: Json[], { redactor, hide }: TextCleaner): [Slot, string][] {
  const channels = new Channels();
  for (const event of events) channels.add(event);
  return channels.all.flatMap((slots) => {
    const key = slots[0]?.key ?? "";
    // Each signature is a value of its own. Joined, the end of one and the start of the next could look like a secret.
    if (isSignedName(key)) return [];
    const pieces = slots.map(({ holder, key }) => holder[key] as string);
    const isRepeated = pieces.every((piece) => piece === pieces[0]);
    if (isRepeated && !DELTA_FIELD.test(key) && hide(pieces[0] as string, key) === pieces[0]) return [];
    const clean = DELTA_FIELD.test(key)
      ? changeJoined(pieces, (text) => redactor.text(hide(text)))
      : changeJoined(
          pieces.map((piece) => hide(piece, key)),
          (text) => (isRepeated ? text : redactor.text(text)),
        );
    return slots.flatMap((slot, at): [Slot, string][] =>
      clean[at] === pieces[at] ? [] : [[slot, clean[at] as string]],
    );
  });
}

/** Sorts the strings of a stream's events by where they stand. Those in one place are the pieces of one text. */
class Channels {
  /** The slots of every place in this stream. */
  readonly all: Slot[][];
  readonly #inner = new Map<string, Channels>();
  #slots: Slot[] | undefined;

  constructor(all: Slot[][] = []) {
    this.all = all;
  }

  add(value: Json): void {
    if (typeof value !== "object" || value === null) return;
    const holder = value as Record<string, Json>;
    let base: Channels = this;
    for (const field of POSITION_FIELDS)
      if (typeof holder[field] === "number") base = base.#at(`#${field}${holder[field]}`);
    for (const key of Object.keys(holder)) {
      const item = holder[key] as Json;
      if (typeof item !== "string" && typeof item !== "object") continue;
      const place = Array.isArray(value) ? this : base.#at(key);
      if (typeof item === "string") place.#addSlot({ holder, key });
      else place.add(item);
    }
  }

  #at(step: string): Channels {
    return getOrInsert(this.#inner, step, () => new Channels(this.all));
  }

  #addSlot(slot: Slot): void {
    if (this.#slots) this.#slots.push(slot);
    else {
      this.#slots = [slot];
      this.all.push(this.#slots);
    }
  }
}

const OPENING = Buffer.from("{{flowtape:");

export function restoreBody(
  { body, chunks = [] }: Pick<ExchangeResponse, "body" | "chunks">,
  places: PathPlaceholders,
): ChunkedBody {
  const aws = changeAwsEvents({ body, chunks }, (part) => restoreBody(part, places));
  if (aws) return aws;
  if (!asBuffer(body).includes(OPENING) || endOfText(body) === undefined) return { body, chunks };
  const text = asBuffer(body).toString("latin1");
  const isJson = /^\s*[[{]\s*["[{]|^data: ?\{"/m.test(text);
  const stretches = text.split(/(\{\{flowtape:(?::|[\w:]+\}\}))/).map((piece, index): Stretch => {
    if (index % 2 === 0) return [piece, piece];
    const path = places.restore(piece);
    return [piece, Buffer.from(isJson ? JSON.stringify(path).slice(1, -1) : path).toString("latin1")];
  });
  return {
    body: Buffer.from(stretches.map(([, after]) => after).join(""), "latin1"),
    chunks: carrySizes(chunks, stretches, (part) => part.length),
  };
}
