/** What the page and its server agree on. The page shares this file, so it imports nothing. */

/** An address such as `tape?deck=…&id=…` names both a view in the page (after `#`) and its data (after `/api/`). */

export type Query = Record<string, string | undefined>;

/** The same name and query always give the same text. */
export function address(name: string, query: Query = {}): string {
  const pairs = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined);
  const search = new URLSearchParams(pairs);
  search.sort();
  return pairs.length > 0 ? `${name}?${search.toString().replaceAll("%2F", "/").replaceAll("%7E", "~")}` : name;
}

export function parseAddress(text: string): { name: string; query: Query } {
  const [name = "", ...search] = text.split("?");
  return { name, query: Object.fromEntries(new URLSearchParams(search.join("?"))) };
}

/** Text of any length. A long text is sent as its start, its end, and the address at which to load all of it. */
export type Field = string | { start: string; end: string; bytes: number; address: string };

/** Sent in place of anything that could not be read. */
export interface Problem {
  problem: string;
}

export function isProblem(value: unknown): value is Problem {
  return typeof value === "object" && value !== null && "problem" in value;
}

/** Whether a value has arrived, and could be read. */
export function isLoaded<T>(value: T | Problem | undefined): value is T {
  return value !== undefined && !isProblem(value);
}
