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
