import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { orNothing } from "./fallible.ts";
import { shownPath } from "./fs/paths.ts";
import { onDemand } from "./load/on-demand.ts";

const levenshtein = onDemand<typeof import("fastest-levenshtein")>("fastest-levenshtein");

/** The candidate that `word` most likely is a misspelling of. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = word.toLowerCase().slice(0, 200);
  let best: string | undefined;
  let least = Math.max(2, Math.floor(typed.length / 2)) + 1;
  for (const candidate of candidates) {
    const known = candidate.toLowerCase().slice(0, 200);
    const distance = Math.min(
      levenshtein().distance(typed, known),
      known.startsWith(typed) || typed.startsWith(known) ? 2 : least,
    );
    if (distance < least) [best, least] = [candidate, distance];
  }
  return best;
}

/** A suffix for an error about a path that does not exist: the entry beside it whose name is one or two slips away. */
export function suggestPath(path: string, cwd?: string): string {
  const [name, parent] = [basename(path), dirname(path)];
  const likely = nearest(name, orNothing(() => readdirSync(parent)) ?? []);
  const isSlip = likely !== undefined && likely !== name && levenshtein().distance(name, likely) <= 2;
  return isSlip ? `; did you mean ${shownPath(join(parent, likely), cwd)}?` : "";
}

/** A suffix for an error about `word`: the likely spelling, or else the choices. */
export function suggest(word: string, candidates: Iterable<string>): string {
  const choices = [...candidates];
  const likely = nearest(word, choices);
  if (likely !== undefined) return `; did you mean "${likely}"?`;
  return choices.length === 0 ? "" : `; known: ${choices.slice(0, 24).join(", ")}${choices.length > 24 ? ", …" : ""}`;
}
