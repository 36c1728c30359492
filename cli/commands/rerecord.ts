import type { Command } from "commander";
import { causeHeading, sharedCauses } from "../../src/core/diff/causes.ts";
import { describeDifferences } from "../../src/core/diff/diff-text.ts";
import { UsageError } from "../../src/core/errors.ts";
import { formatCost, indent, joinLines, plural, someOf } from "../../src/core/text.ts";
import { type RerecordOptions, type RerecordReport, rerecord } from "../../src/upkeep/change/rerecord.ts";
import type { PlannedTape, RerecordPlan } from "../../src/upkeep/change/rerecord-plan.ts";
import {
  count,
  repeated,
  splitArguments,
  withDecksAndCommand,
  withMaxAge,
  withRecordingFlags,
  withSpendingLimits,
} from "../flags.ts";
import { diffsText } from "../print/diff-text.ts";
import { askToGoAhead, complain, print, wantsJson } from "../print/output.ts";
import { Progress } from "../print/progress.ts";
import { respond } from "../print/respond.ts";
import { answersText, explainFailure } from "../print/run-summary.ts";

type Flags = RerecordOptions & { yes?: boolean; verbose?: boolean };

export function define(command: Command): void {
  withMaxAge(withDecksAndCommand(command, "after --: what runs your tests, to record their decks again"))
    .option("--key <key>", "this tape, fresh or not; repeats", repeated)
    .option("--kind <kind>", "every tape of this kind; repeats", repeated)
    .option("--only <statuses>", "only tapes with these statuses, such as changed,failed or accepted", repeated)
    .option("--from-start", "reuse no recorded answer")
    .option("--from-call <n>", "keep only the answers before the n-th", count)
    .option("--yes", "do not ask; needed without a terminal")
    .option("--verbose", "list every tape, with its differences and conversations")
    .option("--dry-run", "print the plan and stop");
  withSpendingLimits(withRecordingFlags(command)).action((_directory, _words, flags: Flags) => {
    const { directory, tests } = splitArguments(command);
    return respond(
      (signal) => run(directory, { ...flags, command: tests }, signal),
      (report) => describe(report, flags),
    );
  });
}

async function run(directory: string | undefined, { yes, verbose, ...options }: Flags, signal: AbortSignal) {
  const progress = new Progress({ verbose });
  let isDeclined = false;
  const confirm = async (plan: RerecordPlan) => {
    print(planText(plan, verbose));
    isDeclined = !yes && !(await ask(signal));
    return !isDeclined;
  };
  const report = await rerecord(
    directory,
    { ...options, signal, confirm, onEvent: progress.onEvent },
    { output: wantsJson() ? "stderr" : undefined },
  ).finally(() => progress.close());
  if (options.dryRun && (report.plan.tapes.length > 0 || report.plan.tests)) print(planText(report.plan, verbose));
  return isDeclined ? { ...report, ok: false } : report;
}

const MOST_ROWS = 12;

function planText({ tapes, causes, mayFollow, leastUsd, mostUsd, tests }: RerecordPlan, verbose = false): string {
  const running = `runs ${tests}, and pays for every request that has no recorded answer`;
  if (tests && tapes.length === 0) return `no tape is known to be due\n${running}`;
  const unpriced = tapes.filter(({ costUsd }) => costUsd === null).length;
  const row = ({ deck, key, status, costUsd, reusable, accepted }: PlannedTape) =>
    `  ${(accepted && status === "fresh" ? "accepted" : status).padEnd(10)} ${key} (${deck}, cost ${formatCost(costUsd)}${reusable > 0 ? `, may reuse ${plural(reusable, "answer")}` : ""})`;
  const shared = sharedCauses(causes);
  const rows = (listed: PlannedTape[]) => {
    const own = listed.filter(({ cause }) => verbose || !shared.some(({ id }) => id === cause));
    const shown = verbose ? own : own.slice(0, MOST_ROWS);
    return [
      shown.map(row),
      own.length > shown.length && `  and ${own.length - shown.length} more; --verbose lists them`,
    ];
  };
  const expired = tapes.filter(({ status }) => status === "expired");
  const others = tapes.filter(({ status }) => status !== "expired");
  const only = [...new Set(others.map(({ status }) => status))].join(",");
  const later = mayFollow.map(({ key }) => key);
  const withoutFigure = unpriced > 0 ? ` (${plural(unpriced, "tape")} without a figure)` : "";
  return joinLines(
    `to record again: ${plural(tapes.length, "tape")}`,
    shared.map((cause) => indent(`${causeHeading(cause)}\n${indent(describeDifferences(cause.why))}`)),
    rows(others),
    expired.length > 0 &&
      only &&
      `${expired.length} of them only for their age; to leave those alone, add --only ${only}`,
    rows(expired),
    later.length > 0 && `and, only if they are then stale: ${someOf(later, 20)}`,
    mostUsd === null
      ? "no cost was recorded for these, so there is no estimate"
      : `estimate, by the recorded figures: at least ${formatCost(leastUsd)}, at most ${formatCost(mostUsd)}${withoutFigure}`,
    tests && running,
  );
}

async function ask(signal: AbortSignal): Promise<boolean> {
  if (process.stdin.isTTY) return askToGoAhead(signal);
  throw new UsageError("needs_consent", "rerecord spends, and there is no terminal to ask on", "add --yes to go ahead");
}

/** A test that fails on its new answers would be given them again. */
const AFTER_MENDING = "mend what failed, as by adding -u for a snapshot; the next rerecord then";

function describe(
  { plan, ran, runs, recorded, changes, costUsd, launches, answers, problems }: RerecordReport,
  flags: Flags,
): string {
  complain(...problems);
  for (const run of runs) explainFailure(run);
  const elsewhere = plan.commands.map(
    (command) => `only their own command can record the stale tapes of tests or of exec: ${command}`,
  );
  if (!ran && (plan.tapes.length > 0 || plan.tests)) return joinLines(elsewhere, "nothing was launched");
  if (!ran) return problems.length + elsewhere.length > 0 ? joinLines(elsewhere) : "nothing to record again";
  const answered = changes.filter(({ outcomes }) => !outcomes || outcomes.found.length > 0);
  const left = runs
    .flatMap((report) => report.recorded?.unreplayable ?? [])
    .map(({ key, reason }) => `not recorded: ${key}: ${reason}`);
  const isUnfinished = left.length > 0 || runs.some((report) => !report.ok) || (plan.tests && problems.length > 0);
  // A limit that stops a flow names the way to go on by itself.
  const mayBeStopped = !plan.tests && (flags.maxCost ?? flags.maxLaunches) !== undefined;
  return joinLines(
    diffsText(changes, flags),
    left,
    elsewhere,
    answersText(answers) || (answers.paid > 0 && `paid for ${plural(answers.paid, "answer")}`),
    `recorded ${plural(recorded.length, "tape")} again, ${answered.length} with a changed answer; ${plural(launches, "launch", "launches")}, cost ${formatCost(costUsd)}`,
    isUnfinished && !mayBeStopped && `${plan.tests ? AFTER_MENDING : "the same command"} pays only for what is left`,
  );
}
