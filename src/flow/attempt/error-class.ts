/**
 * Gives a replayed error its class. A tape holds each class by its name and its file, and no code is loaded to find it:
 * the flow hands the class over itself, when it asks `instanceof`.
 */

import { existsSync, readFileSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { toPosix } from "../../core/fs/paths.ts";
import { type Class, classesNamed, fileOfClass } from "../../core/load/inspector.ts";
import { isOwnFile } from "../../core/load/own-files.ts";
import { getOrInsert, memoized } from "../../core/memo.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { processWide, userRealm } from "../../core/scope.ts";
import type { StoredError } from "../../tape/format.ts";

export type StoredClass = NonNullable<StoredError["classes"]>[number];

/** For each replayed error: whether it was an instance of a class. */
const replayed = processWide("replayedErrors", () => new WeakMap<object, (type: Class) => boolean>());

/** The classes of which `thrown` is an instance, its own first, without `Object`. */
export function classesOf(thrown: object): Class[] {
  const classes: Class[] = [];
  for (let at = Object.getPrototypeOf(thrown); at && Object.getPrototypeOf(at); at = Object.getPrototypeOf(at)) {
    const type: unknown = Object.getOwnPropertyDescriptor(at, "constructor")?.value;
    if (typeof type === "function" && type.prototype === at) classes.push(type as Class);
  }
  return classes;
}

/** Whether a class is `Error`, `TypeError`, `DOMException` or their like, of any realm. */
export function isBuiltIn(type: Class): boolean {
  const global = builtInError(type.name);
  return global !== undefined && String(global) === String(type);
}

function builtInError(name: string): Class | undefined {
  const type: unknown = /^(\w*Error|DOMException)$/.test(name) && Reflect.get(userRealm.global, name);
  return typeof type === "function" ? (type as Class) : undefined;
}

export function storeClass(type: Class, places: PathPlaceholders): StoredClass {
  const { name, prototype } = type;
  if (isBuiltIn(type)) return { name };
  const methods = Object.entries(Object.getOwnPropertyDescriptors(prototype))
    .filter(([member, { value }]) => member !== "constructor" && typeof value === "function")
    .map(([member]) => member);
  const stored: StoredClass = { name, from: originOf(type, places) };
  if (methods.length > 0) stored.methods = methods;
  if (!(Object.getPrototypeOf(type).prototype && "captureStackTrace" in type)) stored.detached = true;
  return stored;
}

/** `npm:NAME`, `node`, a project's file under its placeholder, or any other file's name. Empty where not known. */
function originOf(type: Class, places: PathPlaceholders): string {
  const file = fileOfClass(type);
  if (file === undefined) return "";
  if (file.startsWith("node:")) return "node";
  if (isOwnFile(file)) return "npm:flowtape";
  // A package is known by its name alone, since each loader picks another of its builds.
  const name = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(toPosix(file))?.[1];
  if (name !== undefined) return `npm:${name}`;
  const hidden = places.hideAll(file);
  return isAbsolute(hidden) ? basename(file) : toPosix(hidden);
}

/** Whether `type` is the class that was recorded. One of the same name in another package or file is not. */
function isSameClass(type: Class, { name, from }: StoredClass, places: PathPlaceholders): boolean {
  if (type.name !== name) return false;
  if (from === undefined || isBuiltIn(type)) return from === undefined && isBuiltIn(type);
  const origin = originOf(type, places);
  if (origin === from || origin === "" || from === "") return true;
  if (![origin, from].every((place) => isAbsolute(places.restore(place)))) return false;
  const file = places.restore(from);
  // The class has moved to another file if its old one no longer defines it.
  return !existsSync(file) || !definedIn(file).includes(name);
}

function definedIn(file: string): string[] {
  const definitions = readFileSync(file, "utf8").matchAll(/\b(?:class|function)\s+([\w$]+)|([\w$]+)\s*=\s*class\b/g);
  return Array.from(definitions, ([, declared, assigned]) => declared ?? assigned ?? "");
}

/** An error of the nearest built-in class among `classes`, or a plain object if it was no error. */
export function blankError(classes: StoredClass[], message: string): object {
  const base = classes.find(({ from }) => from === undefined);
  if (!base) return {};
  const { Error: UsersError } = userRealm.global;
  return Reflect.construct(UsersError, [message], builtInError(base.name) ?? UsersError);
}

/** Makes a `blankError` an instance of its `classes`. `lacks` is called, and must throw, for what cannot be given back. */
export function restoreClass(
  error: object,
  classes: StoredClass[],
  places: PathPlaceholders,
  lacks: (member: string) => never,
): void {
  const [own] = classes;
  if (own?.from === undefined) return;
  const become = (type: Class) => Reflect.setPrototypeOf(error, type.prototype);
  /** For a flow that needs the class before it has named it. */
  const search = (): Class[] => {
    const found = loadedAs(own, places);
    if (found.length === 1) become(found[0] as Class);
    return found;
  };

  const standIn = Object.defineProperty(() => {}, "name", { value: own.name });
  const prototype = Object.create(Object.getPrototypeOf(error));
  Object.defineProperty(prototype, "constructor", { get: () => search()[0] ?? standIn });
  for (const method of new Set(classes.flatMap(({ methods = [] }) => methods))) {
    const get = () => (search().length === 1 ? Reflect.get(error, method) : lacks(method));
    Object.defineProperty(prototype, method, { get });
  }
  Object.setPrototypeOf(error, prototype);

  hearInstanceOf();
  replayed.set(error, (type) => {
    const recorded = classes.find((one) => isSameClass(type, one, places));
    if (recorded === own) become(type);
    return recorded !== undefined;
  });
  if (classes.some(({ detached }) => detached) && search().length > 1) lacks("class");
}

/** By run, which has one `PathPlaceholders`: what each search found, since a thousand tasks may fail alike. */
const searchesOf = memoized((_: PathPlaceholders) => new Map<string, Class[]>());

function loadedAs(stored: StoredClass, places: PathPlaceholders): Class[] {
  const search = () => classesNamed(stored.name).filter((type) => isSameClass(type, stored, places));
  return getOrInsert(searchesOf(places), `${stored.name} ${stored.from}`, search);
}

/**
 * A class that extends `Error` inherits its static members, so `instanceof` any such class comes here, with the class as
 * `this`: https://tc39.es/ecma262/#sec-instanceofoperator. A class that is `detached` from `Error` does not.
 */
function hearInstanceOf(): void {
  for (const root of [Error, userRealm.global.Error]) {
    if (Object.hasOwn(root, Symbol.hasInstance)) continue;
    Object.defineProperty(root, Symbol.hasInstance, {
      configurable: true,
      writable: true,
      value(this: Class, value: object) {
        return Function.prototype[Symbol.hasInstance].call(this, value) || (replayed.get(value)?.(this) ?? false);
      },
    });
  }
}
