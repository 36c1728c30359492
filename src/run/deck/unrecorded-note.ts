import { relative } from "node:path";
import { toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { State } from "../../core/state.ts";

/** Holds the misses of the test files that have no deck yet, where `freshness` would not look for them. */
export function unrecordedDirectory(runsDirectory: string): string {
  return new State(runsDirectory).path("used", "unrecorded");
}

/** Every test file asks whether it has such a note, so this is apart from `usage.ts` and its schema. */
export function unrecordedNotePath(deckDirectory: string, runsDirectory: string): string {
  const way = toPosix(relative(runsDirectory, deckDirectory));
  return `${unrecordedDirectory(runsDirectory)}/${sha256(way).slice(0, 32)}.json`;
}
