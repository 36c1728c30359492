export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type JsonObject = { [key: string]: Json };

/** The deepest nesting that flowtape reads or stores. */
export const MAX_DEPTH = 512;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Looks up a name that a user chose, which may be `constructor` or `__proto__`. */
export function ownEntry<T>(table: Readonly<Record<string, T>> | undefined, name: string): T | undefined {
  return table && Object.hasOwn(table, name) ? table[name] : undefined;
}

/** Scans JSON text, without parsing it, for nesting past `limit`. */
export function nestsTooDeep(text: string, limit = MAX_DEPTH): boolean {
  // Each level of valid JSON takes two brackets.
  if (text.length <= 2 * limit) return false;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === 0x22) {
      at = closingQuote(text, at);
      if (at < 0) return false;
    } else if (char === 0x5b || char === 0x7b) {
      if (++depth > limit) return true;
    } else if (char === 0x5d || char === 0x7d) depth--;
  }
  return false;
}

/** As `nestsTooDeep`, for a value that is parsed already. */
export function isTooDeep(value: unknown, limit: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (limit === 0) return true;
  for (const item of Array.isArray(value) ? value : Object.values(value))
    if (typeof item === "object" && isTooDeep(item, limit - 1)) return true;
  return false;
}

/** Cuts the text of valid JSON so that every second piece is a string, with its quotes. */
export function splitAtStrings(text: string): string[] {
  const pieces: string[] = [];
  let at = 0;
  for (let opening = text.indexOf('"'); opening >= 0; opening = text.indexOf('"', at)) {
    const end = closingQuote(text, opening) + 1 || text.length;
    pieces.push(text.slice(at, opening), text.slice(opening, end));
    at = end;
  }
  return [...pieces, text.slice(at)];
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let slashes = 0;
    while (text.charCodeAt(at - 1 - slashes) === 0x5c) slashes++;
    if (slashes % 2 === 0) return at;
  }
  return -1;
}

/** Whether two JSON values are equal, with strings that differ compared by `fits`. */
export function agree(stored: unknown, actual: unknown, fits?: (stored: string, actual: string) => boolean): boolean {
  if (stored === actual) return true;
  if (typeof stored === "string") return typeof actual === "string" && fits?.(stored, actual) === true;
  if (Array.isArray(stored)) {
    if (!Array.isArray(actual) || stored.length !== actual.length) return false;
    return stored.every((item, index) => agree(item, actual[index], fits));
  }
  if (!isObject(stored) || !isObject(actual)) return false;
  const keys = Object.keys(stored);
  if (keys.length !== Object.keys(actual).length) return false;
  return keys.every((key) => Object.hasOwn(actual, key) && agree(stored[key], actual[key], fits));
}

/** Copies a JSON value with every string, keys included, passed through `change`. */
export function mapStrings<T>(value: T, change: (text: string, key?: string) => string, key?: string): T {
  if (typeof value === "string") return change(value, key) as T;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change, key)) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, item]) => [change(name), mapStrings(item, change, name)]),
  ) as T;
}

/** Whether `mapStrings` would change anything. It makes no copy. `path` has the names that lead to a string. */
export function changesAny(
  value: unknown,
  change: (text: string, key?: string, path?: readonly string[]) => string,
  path: string[] = [],
): boolean {
  if (typeof value === "string") return change(value, path.at(-1), path) !== value;
  if (typeof value !== "object" || value === null) return false;
  if (Array.isArray(value)) return value.some((item) => changesAny(item, change, path));
  return Object.keys(value).some((name) => {
    path.push(name);
    const changes = change(name) !== name || changesAny(value[name as keyof object], change, path);
    path.pop();
    return changes;
  });
}

/** Extends a path such as `messages[3]` by one step. */
export function pathTo(parent: string, step: PropertyKey): string {
  if (typeof step === "number") return `${parent}[${step}]`;
  const name = String(step);
  if (!/^[\p{L}_$][\p{L}\p{N}_$-]*$/u.test(name)) return `${parent}[${JSON.stringify(name)}]`;
  return parent ? `${parent}.${name}` : name;
}

export function prettyJson(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}
