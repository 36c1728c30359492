import { causeHeading, sharedCauses } from "../../src/core/diff/causes.ts";
import { describeDifferences } from "../../src/core/diff/diff-text.ts";
import { firstLine, formatBytes, formatCost, indent, joinLines, plural, tally } from "../../src/core/text.ts";
import { isOk } from "../../src/core/types/task-result.ts";
import type { DecidedCall } from "../../src/replay/choose/decided-call.ts";
import type { Recorded } from "../../src/replay/record/recorder.ts";
import type { RunReport } from "../../src/run/report.ts";
import { isOwnError } from "../../src/run/report.ts";
import { complain, warningLine } from "./output.ts";

const MOST_PROBLEMS = 20;

/**
 * Prints why a run failed, each cause once. The stale tapes among `calls` that share a cause are shown together. An SDK
 * or the flow may quote a problem in an error of its own, so only the text shows that one repeats another.
 */
export function explainFailure(report: RunReport, calls: readonly DecidedCall[] = []): void {
  const { problems, error, tasks, interrupted } = report;
  const grouped = explainCauses(report, calls);
  const own = problems.filter((problem) => !grouped.problems.has(problem));
  const printed = [...problems, error?.message ?? ""].join("\n");
  // What is left are the failures that the flow caught, or that came after the one that ended it.
  const others = tasks.filter(
    ({ key, stop, source, reason }) =>
      !isOk(stop) &&
      !grouped.keys.has(key) &&
      stop !== "cancelled" &&
      source !== "stub" &&
      !printed.includes(firstLine(reason ?? "")),
  );
  for (const { key, reason } of others) process.stderr.write(warningLine(`${key}: ${reason}`));
  // Past the first few, a problem gets one line, which still names its task.
  for (const [index, problem] of own.entries()) complain(index < MOST_PROBLEMS ? problem : firstLine(problem));
  const reason = tasks.find((task) => task.key === error?.key)?.reason?.split("\n")[0];
  const isRepeated = (problem: string) => (reason && problem.includes(reason)) || error?.message.includes(problem);
  if (error && !problems.some(isRepeated)) {
    complain(
      isOwnError(error)
        ? error.message
        : `the flow threw ${error.name}: ${error.message}${error.at ? ` (${error.at})` : ""}`,
    );
  }
  if (interrupted) complain("interrupted; every task that had finished is kept");
}

/** Gives the keys and the problems of the tapes that it has told of. */
function explainCauses({ causes, problems }: RunReport, calls: readonly DecidedCall[]) {
  const isProblem = new Set(problems);
  const failing = calls.filter(({ staleProblem = "" }) => isProblem.has(staleProblem));
  const told = sharedCauses(causes).flatMap((cause) => {
    const members = failing.filter((call) => call.cause === cause.id);
    const lines = joinLines(describeDifferences(cause.why), members[0]?.stepsForCause);
    if (members.length > 0) complain(`stale: ${causeHeading(cause)}\n${indent(lines)}`);
    return members;
  });
  return { keys: new Set(told.map(({ key }) => key)), problems: new Set(told.map(({ staleProblem }) => staleProblem)) };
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
