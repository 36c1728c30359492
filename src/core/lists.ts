import { getOrInsert } from "./memo.ts";

/** What `Map.groupBy` does, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) getOrInsert(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** The sum of the figures that were measured. Undefined if none was. */
export function total(figures: readonly (number | null | undefined)[]): number | undefined {
  const measured = figures.filter((figure) => typeof figure === "number");
  return measured.length > 0 ? measured.reduce((sum, figure) => sum + figure) : undefined;
}
