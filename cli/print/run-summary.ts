import { causeHeading, sharedCauses } from "../../src/core/diff/causes.ts";
import { describeDifferences } from "../../src/core/diff/diff-text.ts";
import { firstLine, formatBytes, formatCost, indent, joinLines, plural, tally } from "../../src/core/text.ts";
import { isOk } from "../../src/core/types/task-result.ts";
import type { DecidedCall } from "../../src/replay/choose/decided-call.ts";
import type { Recorded } from "../../src/replay/record/recorder.ts";
import { isOwnError, type RunReport } from "../../src/run/report.ts";
import { complain, warningLine } from "./output.ts";

const MOST_PROBLEMS = 20;

/** Prints why a run failed, each cause once. The stale tapes among `calls` that share a cause are shown together. */
export function explainFailure(report: RunReport, calls: readonly DecidedCall[] = []): void {
  const { problems, error, tasks, causes, interrupted } = report;
  const untold = new Set(problems);
  for (const cause of sharedCauses(causes)) {
    const members = calls.filter((call) => call.cause === cause.id && untold.delete(call.staleProblem ?? ""));
    const lines = joinLines(describeDifferences(cause.why), members[0]?.stepsForCause);
    if (members.length > 0) complain(`stale: ${causeHeading(cause)}\n${indent(lines)}`);
  }

  // A task's failure that no problem explains is a warning: the flow caught it, or had ended before it.
  const explained = new Set(report.explained);
  for (const { key, stop, source, reason } of tasks) {
    const isLeft =
      !isOk(stop) && stop !== "cancelled" && source !== "stub" && !explained.has(key) && key !== error?.key;
    if (isLeft) process.stderr.write(warningLine(`${key}: ${reason}`));
  }
  // Past the first few, a problem gets one line, which still names its task.
  for (const [index, problem] of [...untold].entries()) complain(index < MOST_PROBLEMS ? problem : firstLine(problem));
  if (error && !isOwnError(error))
    complain(`the flow threw ${error.name}: ${error.message}${error.at ? ` (${error.at})` : ""}`);
  else if (error && !explained.has(error.key ?? "") && !problems.includes(error.message)) complain(error.message);
  if (interrupted) complain("interrupted; every task that had finished is kept");
}

/** Each task of a dry run: how it ended, and the line that created it. */
function listTasks({ tasks }: RunReport): string[] {
  const widest = tasks.reduce((most, { key }) => Math.max(most, Math.min(key.length, 40)), 0);
  return tasks.map(({ key, stop, source, at = "–", failedChecks }) => {
    const notes = [source === "executed" && "executed", failedChecks && `refused by ${failedChecks.join(", ")}`];
    return [key.padEnd(widest), stop.padEnd(14), at, ...notes].filter(Boolean).join("  ").replaceAll("\n", " ");
  });
}

/** The line that says what resuming saved, if anything. */
export function answersText({ reused, paid }: RunReport["answers"]): string {
  return reused > 0 ? `reused ${plural(reused, "recorded answer")}, and paid for ${paid || "none"}` : "";
}

/** The closing lines: what ran, and what was recorded. */
export function summarize(report: RunReport): string {
  const { tasks, mode, recorded } = report;
  const labels = tasks.flatMap(({ source, tape, stale, borrowed, stop }) => [
    (source !== "played" || tape) && source,
    stale && source === "played" && "stale",
    borrowed && "borrowed",
    !isOk(stop) && "failed",
  ]);
  const counts = tally(["live", "played", "executed", "stub", "stale", "borrowed", "failed"], labels);
  const ending = report.haltedAt === null ? "ok" : `ok, halted at ${report.haltedAt}`;
  const spent = mode === "replay" || mode === "stub" ? "nothing spent" : `cost ${formatCost(report.costUsd)}`;
  return joinLines(
    mode === "stub" && listTasks(report),
    `${mode} ${report.ok ? ending : "failed"}: ${plural(tasks.length, "task")}${counts && ` (${counts})`}, ${spent}, in ${report.runDir}`,
    answersText(report.answers),
    recorded && recordedText(recorded, report.deck),
  );
}

function recordedText(
  { tapes, files, bytes, deckBytes, hashOnly, unreplayable }: Recorded,
  deck: string | null,
): string {
  const parts = [
    files > 0 && `${plural(files, "file")} of ${formatBytes(bytes)}`,
    hashOnly.length > 0 && `${hashOnly.length} by hash only`,
    unreplayable.length > 0 && `${plural(unreplayable.length, "task")} can't be replayed as run`,
  ];
  const facts = parts.filter(Boolean).join(", ");
  return joinLines(
    `recorded ${plural(tapes.length, "tape")} in ${deck}${facts && `: ${facts}`}${deckBytes ? `; the deck takes ${formatBytes(deckBytes)}` : ""}`,
    unreplayable.map(({ key, reason }) => `  ${key}: ${reason}`),
  );
}
