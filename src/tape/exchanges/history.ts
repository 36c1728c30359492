/**
 * Stores once what the requests of a conversation repeat. In a request's JSON, outside any array's items:
 *
 *   { "@same": 2 }                    the value at this path in the request two calls before this one
 *   { "@same": 1, "items": [0, 6] }   as an item of an array: items 0 to 5 of the array at this path, one call before
 *   { "@same": 1, "but": { … } }      as an agent's whole request: the one before, with these fields replaced
 *
 * The runs of one array come from one call, in order and without overlap, so no tape can expand beyond its own size.
 */

import { sha256 } from "../../core/hash.ts";
import { isObject, isTooDeep, type Json, type JsonObject, MAX_DEPTH } from "../../core/json.ts";
import type { BlobSink, BlobSource } from "../blobs.ts";
import { packAgentsValue, packTools } from "./agent-parts.ts";
import { corruptExchanges, isMarker, packKey, packValue, unpackItems, unpackKey, unpackValue } from "./values.ts";

/** A value shorter than this is stored again, since it reads better than a `@same` reference. */
const SHORTEST_SHARED = 160;
const LARGEST_INLINE = 4 * 1024 * 1024;
/**
 * The deepest body that is stored in the tape itself; a deeper one becomes a blob. This leaves room for the tape's own
 * nesting.
 */
export const DEEPEST_INLINE = 64;
const SOURCES_TRIED = 8;

interface Run {
  at: number;
  from: number;
  to: number;
}

export class HistoryWriter {
  readonly #blobs: BlobSink;
  /** By path and content, the latest call that held a value or an array's item. */
  readonly #holders = new Map<string, number>();
  /** By call and path, the contents of an array's items. Each text is held once, however many calls repeat it. */
  readonly #arrays = new Map<string, string[]>();
  readonly #contents = new Map<string, string>();
  /** By the names of its fields, an agent's latest request, with a hash of each field. */
  readonly #latest = new Map<string, { call: number; hashes: string[] }>();
  #isAgents = false;

  constructor(blobs: BlobSink) {
    this.#blobs = blobs;
  }

  /** Packs the JSON of the request at position `call`; positions must rise. `isAgents` says that an agent program sent it. */
  pack(body: Json, call: number, isAgents = false): Json {
    this.#isAgents = isAgents;
    if (!isTooDeep(body, DEEPEST_INLINE)) {
      const whole = this.#pack(body, "", call);
      const packed = isAgents && isObject(body) ? this.#changedFields(body, whole as JsonObject, call) : whole;
      if ([packed, body].some((one) => JSON.stringify(one).length <= LARGEST_INLINE)) return packed;
    }
    return { "@json": this.#blobs.put(JSON.stringify(body)) };
  }

  /** An agent sends its settings with each request, and only its messages change. */
  #changedFields(body: JsonObject, packed: JsonObject, call: number): Json {
    const names = JSON.stringify(Object.keys(body));
    const hashes = Object.values(body).map((field) => sha256(JSON.stringify(field)));
    const earlier = this.#latest.get(names);
    this.#latest.set(names, { call, hashes });
    if (!earlier) return packed;
    const changed = Object.entries(packed).filter((_, at) => hashes[at] !== earlier.hashes[at]);
    return { "@same": call - earlier.call, but: Object.fromEntries(changed) };
  }

  #pack(value: Json, path: string, call: number): Json {
    if (isObject(value)) {
      const inner = ([key, item]: [string, Json]) => [
        packKey(key),
        this.#pack(item, `${path}.${JSON.stringify(key)}`, call),
      ];
      return Object.fromEntries(Object.entries(value).map(inner));
    }
    if (Array.isArray(value)) return this.#packArray(value, path, call);
    if (typeof value !== "string" || value.length < SHORTEST_SHARED) return packValue(value, this.#blobs);
    const content = `${path}=${sha256(JSON.stringify(value))}`;
    const holder = this.#holders.get(content);
    this.#holders.set(content, call);
    return holder === undefined ? this.#packNew(value, path) : { "@same": call - holder };
  }

  /** For a value that no earlier request holds. */
  #packNew(value: Json, path: string): Json {
    return this.#isAgents
      ? packAgentsValue(value, path.split('"')[1] ?? "", this.#blobs)
      : packValue(value, this.#blobs);
  }

  #packArray(items: Json[], path: string, call: number): Json {
    const areAgentsTools = this.#isAgents && path === '."tools"';
    const pack = (some: Json[]) =>
      areAgentsTools ? packTools(some, this.#blobs) : some.map((item) => this.#packNew(item, path));
    if (items.some((item) => typeof item === "number")) return pack(items);
    const texts = items.map((item) => JSON.stringify(item));
    const contents = texts.map((text) => {
      const content = `${path}[${text.length > 64 ? sha256(text) : text}`;
      if (!this.#contents.has(content)) this.#contents.set(content, content);
      return this.#contents.get(content) as string;
    });
    const sizeOf = (run: Run) => texts.slice(run.at, run.at + run.to - run.from).reduce((n, t) => n + t.length, 0);
    const sources = new Set(contents.flatMap((content) => this.#holders.get(content) ?? []).reverse());
    let best = { source: 0, runs: [] as Run[], saved: 0 };
    for (const source of [...sources].slice(0, SOURCES_TRIED)) {
      const earlier = this.#arrays.get(`${source}${path}`) ?? [];
      const runs = sharedRuns(contents, earlier).filter((run) => sizeOf(run) >= SHORTEST_SHARED);
      const saved = runs.reduce((sum, run) => sum + sizeOf(run), 0);
      if (saved > best.saved) best = { source, runs, saved };
    }
    for (const content of contents) this.#holders.set(content, call);
    this.#arrays.set(`${call}${path}`, contents);

    const pieces: Json[][] = [];
    let next = 0;
    for (const { at, from, to } of best.runs) {
      pieces.push(pack(items.slice(next, at)), [{ "@same": call - best.source, items: [from, to] }]);
      next = at + to - from;
    }
    return [...pieces, pack(items.slice(next))].flat();
  }
}

function sharedRuns(items: string[], earlier: string[]): Run[] {
  const firstAt = new Map(earlier.map((item, index) => [item, index] as const).reverse());
  const runs: Run[] = [];
  let taken = 0;
  for (const [at, item] of items.entries()) {
    const from = earlier[taken] === item ? taken : (firstAt.get(item) ?? -1);
    if (from < taken) continue;
    const last = runs.at(-1);
    if (last?.to === from && last.at + last.to - last.from === at) last.to++;
    else runs.push({ at, from, to: from + 1 });
    taken = from + 1;
  }
  return runs;
}

/**
 * Unpacks a request's JSON. `earlier(n)` gives the unpacked JSON of the request n calls before, and the result shares
 * objects with it.
 */
export function unpackHistory(packed: unknown, earlier: (back: number) => Json | undefined, blobs: BlobSource): Json {
  const referred = (back: unknown, path: string[]): Json => {
    let value = Number.isInteger(back) && (back as number) > 0 ? earlier(back as number) : undefined;
    for (const key of path) value = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
    if (value === undefined) throw corruptExchanges(`"@same" at ${path.join(".")} names nothing in an earlier call`);
    return value;
  };

  const unpackArray = (items: unknown[], path: string[]): Json => {
    const first = items.find(isReference);
    if (!first) return unpackValue(items, blobs, path.length);
    const source = referred(first["@same"], path);
    let taken = 0;
    return items.flatMap((item) => {
      if (!isReference(item)) return unpackItems(item, blobs, path.length + 1);
      const [from, to] = Array.isArray(item.items) && item.items.every(Number.isInteger) ? item.items : [];
      const fits = Array.isArray(source) && taken <= from && from < to && to <= source.length;
      if (!fits || item["@same"] !== first["@same"]) {
        throw corruptExchanges(`"@same" at ${path.join(".")} names items that the earlier call lacks`);
      }
      taken = to;
      return source.slice(from, to);
    });
  };

  const unpack = (value: unknown, path: string[]): Json => {
    if (Array.isArray(value)) return unpackArray(value, path);
    if (!isObject(value) || isMarker(value) || path.length > MAX_DEPTH) return unpackValue(value, blobs, path.length);
    if (isReference(value)) {
      const same = referred(value["@same"], path);
      return isObject(same) && isObject(value.but) ? { ...same, ...(unpack(value.but, path) as JsonObject) } : same;
    }
    const inner = ([key, item]: [string, unknown]) => [unpackKey(key), unpack(item, [...path, unpackKey(key)])];
    return Object.fromEntries(Object.entries(value).map(inner));
  };
  return unpack(packed, []);
}

function isReference(value: unknown): value is Record<string, unknown> {
  return isObject(value) && "@same" in value;
}
