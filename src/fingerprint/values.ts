import { types } from "node:util";
import stableStringify from "fast-json-stable-stringify";
import { FlowtapeError } from "../core/errors.ts";
import { tryUsersCode } from "../core/fallible.ts";
import { byCodeUnit } from "../core/fs/paths.ts";
import { isObject, type Json, type JsonObject, MAX_DEPTH, ownEntry, pathTo } from "../core/json.ts";

/**
 * Values as JSON. What JSON cannot tell apart becomes `{ "$type": …, "value": … }`, and so does an object that has a
 * `$type` key of its own, so no two values share an encoding.
 */
const TAG = "$type";

const BYTE_VIEWS = {
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
} as Record<string, { new (buffer: ArrayBuffer): unknown; BYTES_PER_ELEMENT?: number }>;

export interface Encoding {
  /** Applied to every string and key. `key` is the name that a string is kept under, and `path` the way to it. */
  text?: (text: string, key?: string, path?: readonly PropertyKey[]) => string;
  bytes?: (bytes: Uint8Array) => Uint8Array;
  /** Applied to the keys of each object and map, and to the members of each set, once `text` has changed them. */
  distinct?: <T>(names: T[]) => T[];
  /** Sorts the keys of objects and the members of maps and sets, for hashing. */
  sorted?: boolean;
  /** Leaves out an array's named fields, as fingerprint version 1 did. */
  itemsOnly?: boolean;
}

/** The canonical text of a JSON value: https://www.rfc-editor.org/rfc/rfc8785 */
export function canonicalJson(value: Json): string {
  return stableStringify(value);
}

/**
 * Encodes a value as JSON. A function, symbol, cycle or class instance throws an error with its path, which starts at
 * `root`.
 */
export function encodeValue(value: unknown, root: string, encoding: Encoding = {}): Json {
  const { text = (plain: string) => plain, bytes = (plain: Uint8Array) => plain, sorted, distinct } = encoding;
  const ancestors = new Set<object>();
  const steps: PropertyKey[] = [];

  const refuse = (what: string): never => {
    const path = steps.slice(0, 12).reduce<string>(pathTo, root);
    throw new FlowtapeError(
      "unstorable_value",
      `${path} is ${what}, which a tape cannot hold`,
      "use plain data: objects, arrays, strings, numbers, Date, Map, Set, BigInt or bytes",
    );
  };
  const at = (step: PropertyKey, item: unknown): Json => {
    steps.push(step);
    const key = typeof step === "string" ? step : undefined;
    const encoded = typeof item === "string" ? text(item, key, steps) : encode(item);
    steps.pop();
    return encoded;
  };
  const members = (items: Json[]) =>
    sorted ? items.sort((a, b) => byCodeUnit(canonicalJson(a), canonicalJson(b))) : items;
  const withDistinctKeys = <Pair extends Json[]>(pairs: Pair[]) => {
    const keys = pairs.length > 1 && distinct ? distinct(pairs.map(([key]) => key as Json)) : [];
    for (const [index, key] of keys.entries()) (pairs[index] as Pair)[0] = key;
    return pairs;
  };
  const base64 = (view: Uint8Array) => Buffer.from(bytes(view)).toString("base64");

  function encode(item: unknown): Json {
    switch (typeof item) {
      case "string":
        return text(item);
      case "boolean":
        return item;
      case "number":
        if (Object.is(item, -0)) return tagged("number", "-0");
        return Number.isFinite(item) ? item : tagged("number", String(item));
      case "bigint":
        return tagged("BigInt", String(item));
      case "undefined":
        return { [TAG]: "undefined" };
      case "object":
        break;
      default:
        return refuse(`a ${typeof item}`);
    }
    if (item === null) return null;
    if (ancestors.has(item)) return refuse("a cycle");
    if (ancestors.size >= MAX_DEPTH) return refuse(`nested deeper than ${MAX_DEPTH} levels`);
    ancestors.add(item);
    const encoded = encodeObject(item);
    ancestors.delete(item);
    return encoded;
  }

  function encodeObject(item: object): Json {
    const prototype: object | null = Object.getPrototypeOf(item);
    // Types are told by prototype depth and constructor name, since a test runner's sandbox has its own Object and
    // Array.
    if (prototype === null || Object.getPrototypeOf(prototype) === null) {
      const symbol = Object.getOwnPropertySymbols(item).find((key) => ({}).propertyIsEnumerable.call(item, key));
      if (symbol) refuse(`an object with the key ${String(symbol)}`);
      const entries = Object.entries(item).map(([key, field]): [string, Json] => [text(key), at(key, field)]);
      withDistinctKeys(entries);
      if (sorted) entries.sort(([a], [b]) => byCodeUnit(a, b));
      return Object.hasOwn(item, TAG) ? tagged("Object", Object.fromEntries(entries)) : Object.fromEntries(entries);
    }
    const name = prototype.constructor?.name;
    if (name === "Array" && Array.isArray(item)) return encodeArray(item);
    if (name === "Set" && types.isSet(item)) {
      const encoded = [...item].map((member, i) => at(i, member));
      return tagged(name, members(distinct?.(encoded) ?? encoded));
    }
    if (name === "Map" && types.isMap(item)) {
      const pairs = [...item].map(([key, member], i) => [at(i, key), at(typeof key === "string" ? key : i, member)]);
      return tagged(name, members(withDistinctKeys(pairs)));
    }
    // Fake timers put a subclass in Date's place.
    if (types.isDate(item)) return tagged("Date", Number.isNaN(item.getTime()) ? null : item.toISOString());
    if (types.isArrayBuffer(item)) return tagged("ArrayBuffer", base64(new Uint8Array(item)));
    if (ArrayBuffer.isView(item) && (name === "Buffer" || Object.hasOwn(BYTE_VIEWS, name))) {
      return tagged(name, base64(new Uint8Array(item.buffer, item.byteOffset, item.byteLength)));
    }
    return refuse(`an instance of ${name || "a class"}`);
  }

  /** An array can have named fields too, as a regular expression's match has `index` and `groups`. */
  function encodeArray(array: unknown[]): Json {
    const items = Array.from(array, (member, index) => at(index, member));
    const keys = encoding.itemsOnly ? [] : Object.keys(array);
    const named = keys
      .slice(keys.findLastIndex((key) => /^(0|[1-9]\d*)$/.test(key)) + 1)
      .map((key) => [key, array[key as never]])
      .filter(([, field]) => typeof field !== "function");
    return named.length > 0 ? { ...tagged("Array", items), fields: encodeObject(Object.fromEntries(named)) } : items;
  }

  return encode(value);
}

function tagged(type: string, value: Json): JsonObject {
  return { [TAG]: type, value };
}

/** The inverse of `encodeValue`. Throws a `FlowtapeError` for a tag that it did not write. */
export function decodeValue(encoded: Json | undefined, text = (stored: string) => stored): unknown {
  const fields = (object: JsonObject) =>
    Object.fromEntries(Object.entries(object).map(([key, field]) => [text(key), decode(field)]));

  function decode(item: Json | undefined): unknown {
    if (typeof item === "string") return text(item);
    if (Array.isArray(item)) return item.map(decode);
    if (!isObject(item)) return item;
    if (!Object.hasOwn(item, TAG)) return fields(item);
    return decodeTagged(item);
  }

  function decodeTagged(item: JsonObject): unknown {
    const { [TAG]: type, value } = item;
    if (type === "undefined") return undefined;
    if (type === "Object" && isObject(value)) return fields(value);
    if (type === "Array" && Array.isArray(value)) {
      const named = Object.entries(Object.getOwnPropertyDescriptors({ ...Object(decode(item.fields)) }));
      return Object.defineProperties(value.map(decode), Object.fromEntries(named.filter(([key]) => key !== "length")));
    }
    if (type === "Set" && Array.isArray(value)) return new Set(value.map(decode));
    if (type === "Map" && Array.isArray(value) && value.every(Array.isArray)) {
      return new Map(value.map(([key, member]) => [decode(key), decode(member)]));
    }
    if (type === "Date" && value === null) return new Date(Number.NaN);
    const decoded = typeof type === "string" && typeof value === "string" ? fromText(type, value) : undefined;
    if (decoded !== undefined) return decoded;
    throw new FlowtapeError(
      "corrupt_tape",
      `a stored value has a ${TAG} of ${JSON.stringify(type)} that cannot be read`,
    );
  }

  return decode(encoded);
}

/** A value that is stored as one text. Undefined if no such type is, or the text does not fit it. */
function fromText(type: string, text: string): unknown {
  if (type === "Date") return new Date(text);
  if (type === "number") return Number(text);
  if (type === "BigInt") return /^-?\d+$/.test(text) ? BigInt(text) : undefined;
  if (type === "Buffer") return Buffer.from(text, "base64");
  const { buffer } = new Uint8Array(Buffer.from(text, "base64"));
  if (type === "ArrayBuffer") return buffer;
  const View = ownEntry(BYTE_VIEWS, type);
  return View && buffer.byteLength % (View.BYTES_PER_ELEMENT ?? 1) === 0 ? new View(buffer) : undefined;
}

/** A value for readers that expect ordinary JSON: tagged only where JSON would lose it whole, and null if it has a cycle. */
export function plainJson(value: unknown): Json {
  const needsTag = (item: unknown) => typeof item === "bigint" || types.isMap(item) || types.isSet(item);
  const text = tryUsersCode(() => JSON.stringify(value, (_, item) => (needsTag(item) ? encodeValue(item, "") : item)));
  return JSON.parse(text ?? "null");
}
