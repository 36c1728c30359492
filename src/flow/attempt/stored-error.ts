/** What a task threw, to and from its form on a tape. */
import { messageOf } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import type { Attempt, StoredError } from "../../tape/format.ts";

const MOST_CAUSES = 10;
const DEEPEST_PARTIAL_FIELD = 3;
const BUILT_IN_ERRORS = [TypeError, RangeError, SyntaxError, ReferenceError, URIError];
/** Errors often have these as a getter, or hidden from `Object.keys`. */
const USUAL_FIELDS = ["status", "statusCode", "errors"];
/** HTTP clients keep the request's settings, and so its login, under these names. No part of one is picked out. */
const REQUEST_SETTINGS = ["config", "options", "request"];

type Fields = Record<string, unknown>;

export function storeError(thrown: unknown, codec: Codec): NonNullable<Attempt["error"]> {
  const chain = [thrown];
  for (let last = thrown; chain.length <= MOST_CAUSES && !isStorable(last); chain.push(last)) {
    last = orNothing(() => Object(last).cause);
    if (last === undefined || chain.includes(last)) break;
  }
  const [error, ...causes] = chain.map((link) => storeOne(link, codec));
  return { ...(error as StoredError), ...(causes.length > 0 && { causes }) };
}

function storeOne(thrown: unknown, codec: Codec): StoredError {
  const source: Fields = Object(thrown);
  const { name, code } = source;
  const error: StoredError = {
    name: typeof name === "string" ? name : "Error",
    message: codec.text(messageOf(thrown)),
  };
  if (typeof code === "string") error.code = codec.text(code);
  else if (Number.isFinite(code)) error.code = code as number;
  const encoded = (value: unknown) => orNothing(() => codec.encode(value, "error"));
  if (isStorable(thrown)) return { ...error, value: encoded(thrown) };

  const known = ["name", "message", "stack", "cause", ...(error.code === undefined ? [] : ["code"])];
  const names = new Set([...Object.keys(source), ...USUAL_FIELDS.filter((field) => field in source)]);
  const omitted: string[][] = [];
  const fields = plainFields(
    source,
    [...names].filter((field) => !known.includes(field)),
    [],
    omitted,
  );
  if (Object.keys(fields).length > 0) error.fields = encoded(fields);
  if (error.fields === undefined) omitted.push(...Object.keys(fields).map((field) => [field]));
  if (omitted.length > 0) error.omitted = omitted.map((path) => path.map((step) => codec.text(step)));
  return error;
}

function isStorable(value: unknown): boolean {
  return orNothing(() => encodeValue(value, "")) !== undefined;
}

/** The fields that a tape can hold, and the like of a plain object that it cannot hold whole. Adds the rest to `omitted`. */
function plainFields(source: Fields, names: string[], path: string[], omitted: string[][]): Fields {
  const entries = names.flatMap((name) => {
    const value = orNothing(() => source[name]);
    if (isStorable(value)) return [[name, value]];
    const isPlain = typeof value === "object" && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? {}) === null;
    if (isPlain && path.length < DEEPEST_PARTIAL_FIELD && !REQUEST_SETTINGS.includes(name))
      return [[name, plainFields(value as Fields, Object.keys(value as Fields), [...path, name], omitted)]];
    omitted.push([...path, name]);
    return [];
  });
  return Object.fromEntries(entries);
}

/** `onOmitted` is called when the flow reads a field that the tape could not hold. */
export function restoreError(
  stored: NonNullable<Attempt["error"]>,
  codec: Codec,
  onOmitted: (path: string) => void,
): unknown {
  return [stored, ...(stored.causes ?? [])].reduceRight<unknown>((cause, link) => {
    if (link.value !== undefined) return codec.decode(link.value);
    const BuiltIn = BUILT_IN_ERRORS.find((type) => type.name === link.name) ?? Error;
    const error = new BuiltIn(codec.places.restore(link.message), cause === undefined ? undefined : { cause });
    if (error.name !== link.name) error.name = link.name;
    const fields = { ...(link.code !== undefined && { code: link.code }), ...Object(codec.decode(link.fields)) };
    Object.defineProperties(error, Object.getOwnPropertyDescriptors(fields));
    for (const path of link.omitted ?? []) watchReads(error, path, () => onOmitted(path.join(".")));
    return error;
  }, undefined);
}

/** It follows own fields only, so that an edited tape cannot lead it into a prototype. */
function watchReads(holder: unknown, [name = "", ...rest]: string[], get: () => void): void {
  if (typeof holder !== "object" || holder === null) return;
  const own = Object.getOwnPropertyDescriptor(holder, name);
  if (rest.length > 0) watchReads(own?.value, rest, get);
  else if (!own) {
    const set = (value: unknown) => Object.defineProperty(holder, name, { value, writable: true, enumerable: true });
    Object.defineProperty(holder, name, { get, set, configurable: true });
  }
}
