/** What a task threw, to and from its form on a tape. */
import { messageOf } from "../../core/errors.ts";
import { tryUsersCode } from "../../core/fallible.ts";
import { agree } from "../../core/json.ts";
import type { Class } from "../../core/load/inspector.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import type { Attempt, StoredError } from "../../tape/format.ts";
import { blankError, classesOf, isBuiltIn, restoreClass, type StoredClass, storeClass } from "./error-class.ts";

const MOST_CAUSES = 10;
const DEEPEST_PARTIAL_FIELD = 3;
const BUILT_IN_ERRORS = ["TypeError", "RangeError", "SyntaxError", "ReferenceError", "URIError"];
/** How a field is named on a tape if its key is a `Symbol.for`, by which some SDKs know their errors. */
const SYMBOL_FIELD = /^Symbol\((.*)\)$/s;
/** HTTP clients keep the request's settings, and so its login, under these names. No part of one is picked out. */
const REQUEST_SETTINGS = ["config", "options", "request"];

type Fields = Record<string, unknown>;

export function storeError(thrown: unknown, codec: Codec): NonNullable<Attempt["error"]> {
  const chain = [thrown];
  for (let last = thrown; chain.length <= MOST_CAUSES && !isStorable(last); chain.push(last)) {
    last = tryUsersCode(() => Object(last).cause);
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
  const encoded = (value: unknown) => tryUsersCode(() => codec.encode(value, "error"));
  if (isStorable(thrown)) return { ...error, value: encoded(thrown) };

  const classes = classesOf(source);
  const known = classes.some(isBuiltIn) ? ["name", "message", "stack", "cause"] : ["cause"];
  if (error.code !== undefined) known.push("code");
  const names = fieldNames(source, classes).filter((field) => !known.includes(field));
  const omitted: string[][] = [];
  const fields = plainFields(source, names, [], omitted);
  if (Object.keys(fields).length > 0) error.fields = encoded(fields);
  if (error.fields === undefined) omitted.push(...Object.keys(fields).map((field) => [field]));
  if (omitted.length > 0) error.omitted = omitted.map((path) => path.map((step) => codec.text(step)));
  const isListed = (field: string) => Object.getOwnPropertyDescriptor(source, keyOf(field))?.enumerable;
  const hidden = Object.keys(fields).filter((field) => !isListed(field));
  if (error.code !== undefined && !isListed("code")) hidden.push("code");
  if (error.name !== classes.find(isBuiltIn)?.name && !isListed("name")) hidden.push("name");
  if (hidden.length > 0) error.hidden = hidden.map((field) => codec.text(field));
  const stored = classes.map((type) => storeClass(type, codec.places));
  if (!agree(stored, classesByName(error.name))) error.classes = stored;
  return error;
}

/**
 * Its own fields, and those members of its classes that a replayed instance could not work out: getters, and methods that
 * use a private field. Only a constructor can set one of those, and a replay runs none.
 */
function fieldNames(source: Fields, classes: Class[]): string[] {
  const keys = Reflect.ownKeys(source);
  for (const { prototype } of classes.filter((type) => !isBuiltIn(type))) {
    for (const key of Reflect.ownKeys(prototype)) {
      const { get, value } = Object.getOwnPropertyDescriptor(prototype, key) as PropertyDescriptor;
      const isMethod = typeof value === "function";
      if (key !== "constructor" && (get || !isMethod || String(value).includes("this.#"))) keys.push(key);
    }
  }
  const nameable = keys.filter((key) => typeof key === "string" || Symbol.keyFor(key) !== undefined);
  return [...new Set(nameable.map(String))];
}

function keyOf(field: string): string | symbol {
  const description = SYMBOL_FIELD.exec(field)?.[1];
  return description === undefined ? field : Symbol.for(description);
}

/** The classes of an error whose tape lists none. */
function classesByName(name: string): StoredClass[] {
  return BUILT_IN_ERRORS.includes(name) ? [{ name }, { name: "Error" }] : [{ name: "Error" }];
}

export function isStorable(value: unknown): boolean {
  return tryUsersCode(() => encodeValue(value, "")) !== undefined;
}

/** The fields that a tape can hold, and the like of a plain object that it cannot hold whole. Adds the rest to `omitted`. */
function plainFields(source: Fields, names: string[], path: string[], omitted: string[][]): Fields {
  const entries = names.flatMap((name) => {
    const value = tryUsersCode(() => Reflect.get(source, keyOf(name)));
    if (isStorable(value)) return [[name, value]];
    const isPlain = typeof value === "object" && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? {}) === null;
    // zod's errors answer `instanceof` by a set inside this field.
    if ((isPlain || name === "_zod") && path.length < DEEPEST_PARTIAL_FIELD && !REQUEST_SETTINGS.includes(name))
      return [[name, plainFields(value as Fields, Object.keys(value as Fields), [...path, name], omitted)]];
    omitted.push([...path, name]);
    return [];
  });
  return Object.fromEntries(entries);
}

/** `lacks` is called, and must throw, when the flow reads what the tape could not hold. */
export function restoreError(
  stored: NonNullable<Attempt["error"]>,
  codec: Codec,
  lacks: (path: string) => never,
): unknown {
  return [stored, ...(stored.causes ?? [])].reduceRight<unknown>((cause, link) => {
    if (link.value !== undefined) return codec.decode(link.value);
    const { classes = classesByName(link.name), hidden = [] } = link;
    const error = blankError(classes, codec.places.restore(link.message));
    const base = classes.find(({ from }) => from === undefined);
    const fields: Fields = {
      ...(base && base.name !== link.name && { name: link.name }),
      ...(link.code !== undefined && { code: link.code }),
      ...Object(codec.decode(link.fields)),
      ...(cause !== undefined && { cause }),
    };
    for (const [field, value] of Object.entries(fields)) {
      const enumerable = field !== "cause" && !hidden.includes(field);
      Object.defineProperty(error, keyOf(field), { value, enumerable, writable: true, configurable: true });
    }
    for (const path of link.omitted ?? []) watchReads(error, path, () => lacks(path.join(".")));
    restoreClass(error, classes, codec.places, lacks);
    return error;
  }, undefined);
}

/** It follows own fields only, so that an edited tape cannot lead it into a prototype. */
function watchReads(holder: unknown, [field = "", ...rest]: string[], get: () => void): void {
  const name = keyOf(field);
  if (typeof holder !== "object" || holder === null) return;
  const own = Object.getOwnPropertyDescriptor(holder, name);
  if (rest.length > 0) watchReads(own?.value, rest, get);
  else if (!own) {
    const set = (value: unknown) => Object.defineProperty(holder, name, { value, writable: true, enumerable: true });
    Object.defineProperty(holder, name, { get, set, configurable: true });
  }
}
