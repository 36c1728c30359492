import type { Change } from "../../src/core/diff/diff.ts";
import { describeDifferences } from "../../src/core/diff/diff-text.ts";
import { formatCost, indent, joinLines, plural } from "../../src/core/text.ts";
import { code } from "../../src/upkeep/markdown.ts";
import type { DiffReport, TapeDiff } from "../../src/upkeep/read/diff.ts";
import { outcomeRows } from "../../src/upkeep/read/outcome-lines.ts";

/** The details of this many tapes fit on a screen. */
const MOST_DETAILED = 3;

/** The outcomes, and under them the details of a few tapes. Conversations are shown only on request. */
export function diffsText(tapes: DiffReport["tapes"], { verbose, key }: { verbose?: boolean; key?: unknown }): string {
  const isFull = verbose === true || key !== undefined;
  const isHiding =
    !isFull && (tapes.length > MOST_DETAILED || tapes.some(({ conversations }) => conversations.length > 0));
  return joinLines(
    outcomeRows(tapes, verbose ? { most: tapes.length, names: tapes.length } : {}),
    (isFull || tapes.length <= MOST_DETAILED) && tapes.map((tape) => tapeDiffText(tape, isFull)),
    isHiding && "--verbose shows every difference and the conversations",
  );
}

export function diffsMarkdown({ tapes }: DiffReport): string {
  if (tapes.length === 0) return "## flowtape: no tape differs";
  const rows = outcomeRows(tapes, { quote: code, most: 30, lost: "**lost**" }).map((row) => `- ${row}`);
  return `## flowtape: ${plural(tapes.length, "tape differs", "tapes differ")}\n\n${rows.join("\n")}`;
}

export function tapeDiffText(tape: TapeDiff & { deck: string }, withConversations: boolean): string {
  const { before, after } = tape.costUsd;
  const described = (changes: Change[]) => describeDifferences(changes, { most: 20 });
  const lines = joinLines(
    tape.problem,
    described(tape.asked),
    described(tape.outcome),
    tape.files.map(({ path, diff }) => `${path}\n${indent(diff)}`),
    described(tape.details),
    tape.conversations.map(({ name, partsAt, changes, repeats }) => [
      `${name}: they part at turn ${partsAt}`,
      withConversations && !repeats && indent(describeDifferences(changes, { most: 10 })),
    ]),
    before !== after && `cost ${formatCost(before)} → ${formatCost(after)}`,
  );
  return joinLines(`${tape.status} ${tape.key} (${tape.deck})`, indent(lines));
}

export function changedPaths(changes: Change[]): string[] {
  return [...new Set(changes.map(({ path }) => path))];
}
