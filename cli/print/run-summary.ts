import { formatBytes, formatCost, plural } from "../../src/core/text.ts";
import { isOk } from "../../src/core/types/task-result.ts";
import type { RunReport } from "../../src/run/report.ts";
import { diffsOnce } from "./diffs-once.ts";
import { caution, complain } from "./output.ts";

const MOST_PROBLEMS = 20;

/** Prints why a run failed, each cause once. */
export function explainFailure({ problems, error, tasks, interrupted }: RunReport): void {
  const once = diffsOnce();
  const told = [...problems, error?.message ?? ""].join("\n");
  // What is left are the failures that the flow caught, or that came after the one that ended it.
  const others = tasks.filter(
    ({ stop, source, reason }) =>
      !isOk(stop) && stop !== "cancelled" && source !== "stub" && !told.includes(reason?.split("\n")[0] ?? ""),
  );
  for (const { key, reason } of others) caution(once(`${key}: ${reason}`));
  // Past the first few, a problem gets one line, which still names its task.
  for (const [index, problem] of problems.entries())
    complain(index < MOST_PROBLEMS ? once(problem) : (problem.split("\n")[0] as string));
  const reason = tasks.find((task) => task.key === error?.key)?.reason?.split("\n")[0];
  const isTold = (problem: string) => (reason && problem.includes(reason)) || error?.message.includes(problem);
  if (error && !problems.some(isTold)) {
    const isOwn = error.key !== undefined || error.name === "FlowtapeError" || error.name === "UsageError";
    complain(
      isOwn ? error.message : `the flow threw ${error.name}: ${error.message}${error.at ? ` (${error.at})` : ""}`,
    );
  }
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
export function answersText({ reused, paid }: RunReport["answers"]): string[] {
  return reused > 0 ? [`reused ${plural(reused, "recorded answer")}, and paid for ${paid === 0 ? "none" : paid}`] : [];
}

/** The closing lines: what ran, and what was recorded. */
export function summarize(report: RunReport): string {
  const { tasks, recorded } = report;
  const tally = (label: string, count: number) => (count > 0 ? [`${count} ${label}`] : []);
  const counts = [
    ...["live", "played", "executed", "stub"].flatMap((source) =>
      tally(source, tasks.filter((task) => task.source === source && (source !== "played" || task.tape)).length),
    ),
    ...tally("stale", tasks.filter((task) => task.stale && task.source === "played").length),
    ...tally("borrowed", tasks.filter((task) => task.borrowed).length),
    ...tally("failed", tasks.filter((task) => !isOk(task.stop)).length),
  ];
  const verdict = !report.ok ? "failed" : report.haltedAt === null ? "ok" : `ok, halted at ${report.haltedAt}`;
  const spent =
    report.mode === "replay" || report.mode === "stub" ? "nothing spent" : `cost ${formatCost(report.costUsd)}`;
  const lines = [
    `${report.mode} ${verdict}: ${plural(tasks.length, "task")}${counts.length > 0 ? ` (${counts.join(", ")})` : ""}, ${spent}, in ${report.runDir}`,
  ];
  if (report.mode === "stub") lines.unshift(...listTasks(report));
  lines.push(...answersText(report.answers));
  if (recorded) {
    const { tapes, files, bytes, hashOnly, unreplayable } = recorded;
    const parts = [
      ...(files > 0 ? [plural(files, "file")] : []),
      ...(bytes > 0 ? [formatBytes(bytes)] : []),
      ...tally("by hash only", hashOnly.length),
      ...(unreplayable.length > 0 ? [`${plural(unreplayable.length, "task")} can't be replayed as run`] : []),
    ];
    lines.push(
      `recorded ${plural(tapes.length, "tape")} in ${report.deck}${parts.length > 0 ? `: ${parts.join(", ")}` : ""}`,
      ...unreplayable.map(({ key, reason }) => `  ${key}: ${reason}`),
    );
  }
  return lines.join("\n");
}
