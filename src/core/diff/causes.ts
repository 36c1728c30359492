import { sha256 } from "../hash.ts";
import type { Json } from "../json.ts";
import { onDemand } from "../load/on-demand.ts";
import { getOrInsert } from "../memo.ts";
import { anyOf, plural, someOf } from "../text.ts";
import type { Difference } from "../types/fingerprint.ts";
import type { Change } from "./diff.ts";

/** One edit often reaches many tapes. The difference that they then share is their cause. */

const jsdiff = onDemand<typeof import("diff")>("diff");

export interface Cause {
  /** The same for the same edit, on any machine. */
  id: string;
  /** How the first of its tapes differs. */
  why: Difference[];
  tapes: { deck: string; key: string }[];
}

/**
 * Identifies the edit behind these differences. Only what was removed and added counts, and not the text around that or
 * its position. Nor do the `params` of a call, which one edit to a template spells out differently in each tape.
 */
export function causeId(why: readonly Change[], params?: Json): string {
  const words = textsIn(params).filter((word) => word !== "" && word.length <= 200);
  const own = new RegExp(`(?<!\\w)(${anyOf(words)})(?!\\w)`, "g");
  const edits = why.map(({ path, before, after, absent }) => {
    const edit = editedWords(before, after).map((text) => text.replace(own, "\0"));
    return JSON.stringify([path.replace(/\[\d+\]/g, "[]"), absent, edit]);
  });
  return sha256([...new Set(edits)].sort().join("\n")).slice(0, 8);
}

function textsIn(value: Json | undefined): string[] {
  if (typeof value === "object" && value !== null) return Object.values(value).flatMap(textsIn);
  return typeof value === "string" || typeof value === "number" ? [String(value)] : [];
}

function editedWords(before: Json, after: Json): string[] {
  const areTexts = typeof before === "string" && typeof after === "string";
  const runs = areTexts && jsdiff().diffWordsWithSpace(before, after, { maxEditLength: 200 });
  if (!runs) return [JSON.stringify(before), JSON.stringify(after)];
  return runs.filter((run) => run.added || run.removed).map((run) => `${run.added ? "+" : "-"}${run.value}`);
}

/** The causes of those `tapes` that have one, the commonest first. */
export function causesOf(tapes: Iterable<{ deck: string; key: string; why: Difference[]; cause?: string }>): Cause[] {
  const causes = new Map<string, Cause>();
  for (const { deck, key, why, cause: id } of tapes) {
    if (id === undefined) continue;
    getOrInsert(causes, id, () => ({ id, why, tapes: [] })).tapes.push({ deck, key });
  }
  return [...causes.values()].sort((a, b) => b.tapes.length - a.tapes.length);
}

/** Such as `500 tapes share cause 3fa9c1d2: a, b, c, and 497 more`. With `verbose` it names them all. */
export function causeHeading({ id, tapes }: Cause, { verbose = false, quote = (name: string) => name } = {}): string {
  const names = tapes.map(({ key }) => quote(key));
  return `${plural(tapes.length, "tape has", "tapes share")} cause ${quote(id)}: ${someOf(names, verbose ? names.length : 3)}`;
}

/** The causes of several tapes. A tape that shares its cause with no other is shown by itself. */
export function sharedCauses<T extends Cause>(causes: readonly T[]): T[] {
  return causes.filter(({ tapes }) => tapes.length > 1);
}
