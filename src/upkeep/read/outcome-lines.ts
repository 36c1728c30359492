import { groupBy } from "../../core/lists.ts";
import { escapeRegExp, firstLine, formatCost, plural, someOf } from "../../core/text.ts";
import { added } from "../../core/types/task-result.ts";
import type { TapeDiff } from "./diff.ts";
import { type Outcome, wordOutcomes } from "./outcome-words.ts";

/** One line for each tape that differs, or for all that differ alike. What got lost comes first. */
function outcomeLines(diffs: readonly TapeDiff[]) {
  const groups = groupBy(diffs, (diff) => JSON.stringify([diff.status, forAnyUnit(diff), hasOnlyDetails(diff)]));
  const lines = [...groups.values()].map((members) => {
    const { status, outcomes } = members[0] as TapeDiff;
    const isLoss = status === "corrupt" || status === "removed" || Boolean(outcomes?.lost.length);
    return { keys: members.map(({ key }) => key), isLoss, text: summaryOf(members) };
  });
  return lines.sort((a, b) => Number(b.isLoss) - Number(a.isLoss));
}

/** What these tapes, which differ alike, have in common. */
export function summaryOf(members: TapeDiff[]): string {
  const first = members[0] as TapeDiff;
  const { status, problem = "", outcomes } = first;
  const isAlone = members.length === 1;
  if (status === "corrupt") return `corrupt${isAlone ? "" : "; the first"}: ${firstLine(problem)}`;
  if (!outcomes) return status;
  const { lost, changed } = wordOutcomes(isAlone ? outcomes.found : forAnyUnit(first));
  const phrases = [
    ...lost,
    ...changed,
    outcomes.found.length === 0 && (hasOnlyDetails(first) ? "same result, with other details" : "same result"),
    totals("turns", members, ({ outcomes }) => outcomes?.turns),
    totals("tokens", members, ({ outcomes }) => outcomes?.tokens),
    totals("cost", members, ({ costUsd }) => [costUsd.before, costUsd.after]),
  ];
  return phrases.filter(Boolean).join("; ");
}

function hasOnlyDetails({ outcomes, asked, conversations }: TapeDiff): boolean {
  return outcomes?.found.length === 0 && asked.length + conversations.length === 0;
}

/** Tapes of one kind name their own unit in their files and commands. An index in brackets is no unit. */
function forAnyUnit({ outcomes, unit }: TapeDiff): Outcome[] {
  const found = outcomes?.found ?? [];
  if (!unit) return found;
  const ownUnit = new RegExp(`(?<![\\w[])${escapeRegExp(unit)}(?![\\w\\]])`, "g");
  return found.map((outcome) => ({ ...outcome, name: outcome.name?.replace(ownUnit, "{unit}") }));
}

/** Undefined where the figure has not changed, or was never measured. */
function totals(name: string, diffs: TapeDiff[], pairOf: (diff: TapeDiff) => (number | null)[] | undefined) {
  const format = name === "cost" ? formatCost : String;
  const [before, after] = [0, 1].map((side) => {
    const known = diffs.flatMap((diff) => pairOf(diff)?.[side] ?? []);
    return known.length > 0 ? format(known.reduce((sum, figure) => added(sum, figure))) : "–";
  });
  return before === after ? undefined : `${name} ${before} → ${after}`;
}

/** `most` counts only the lines that tell of no loss. */
export function outcomeRows(
  diffs: readonly TapeDiff[],
  { most = 12, quote = (text: string) => text, names = 3, lost = "lost   " } = {},
): string[] {
  const lines = outcomeLines(diffs);
  const shown = lines.slice(0, lines.filter(({ isLoss }) => isLoss).length + most);
  const rows = shown.map(({ keys, isLoss, text }) => {
    const named = someOf(keys.map(quote), names);
    return `${isLoss ? lost : "changed"} ${keys.length > 1 ? `${keys.length} tapes (${named})` : named}: ${quote(text)}`;
  });
  const rest = lines.slice(shown.length).flatMap(({ keys }) => keys).length;
  return rest > 0 ? [...rows, `and ${plural(rest, "more tape")} that lost nothing`] : rows;
}
