import { groupBy } from "../../core/lists.ts";
import { escapeRegExp, firstLine, formatCost, plural, someOf } from "../../core/text.ts";
import { added } from "../../core/types/task-result.ts";
import type { TapeDiff } from "./diff.ts";

/** One line for each tape that differs, or for all that differ alike. What got lost comes first. */

export function outcomeLines(diffs: readonly TapeDiff[]) {
  const groups = groupBy(diffs, (diff) => alike(phrasesOf(diff), diff));
  const lines = [...groups].map(([shared, members]) => {
    const first = members[0] as TapeDiff;
    const figures = [
      totals("turns", members, ({ outcomes }) => outcomes?.turns),
      totals("tokens", members, ({ outcomes }) => outcomes?.tokens),
      totals("cost", members, ({ costUsd }) => [costUsd.before, costUsd.after]),
    ];
    const isLoss = first.status === "corrupt" || first.status === "removed" || Boolean(first.outcomes?.lost.length);
    const text = [members.length > 1 ? shared : phrasesOf(first), ...(first.status === "changed" ? figures : [])];
    return { keys: members.map(({ key }) => key), isLoss, text: text.filter(Boolean).join("; ") };
  });
  return lines.sort((a, b) => Number(b.isLoss) - Number(a.isLoss));
}

function phrasesOf({ status, problem, outcomes, asked, conversations }: TapeDiff): string {
  if (!outcomes) return status === "corrupt" ? `corrupt: ${firstLine(problem ?? "")}` : status;
  const phrases = [...outcomes.lost, ...outcomes.changed];
  if (phrases.length > 0) return phrases.join("; ");
  return asked.length + conversations.length > 0 ? "same result" : "same result, with other details";
}

/** Tapes of one kind name their own unit in their files and commands. */
function alike(phrases: string, { unit }: TapeDiff): string {
  return unit
    ? phrases.replace(new RegExp(`(?<![\\w[])${escapeRegExp(unit)}(?![\\w\\]]| turns| →)`, "g"), "{unit}")
    : phrases;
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
