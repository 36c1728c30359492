import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { FLOWTAPE, flag, flowtapeCommand } from "../../core/process/shell.ts";
import type { EarlierCalls } from "../../http/models/cost-limit.ts";
import { type LaunchHooks, launch } from "../../run/isolate/launch.ts";
import type { RunOptions } from "../../run/plan/options.ts";
import type { RunReport, RunResult } from "../../run/report.ts";
import { requireDecks } from "../decks.ts";
import { diffDeck, type TapeDiff } from "../read/diff.ts";
import { listOf, type Names, type Selection } from "../selection.ts";
import { givenConfig, planDeckRun, type RepeatableRun, resultFor } from "../survey/deck-run.ts";
import { recordingCommand } from "../survey/next-commands.ts";
import { type Finding, type Survey, type SurveyOptions, surveyDecks } from "../survey/survey.ts";
import {
  choiceOf,
  DeckPlan,
  joinRedos,
  mayGoAhead,
  plannedReport,
  type RerecordPlan,
  recordingOptions,
  sealedRefusal,
  totalCost,
} from "./rerecord-plan.ts";
import { rerecordTests } from "./rerecord-tests.ts";

export interface RerecordOptions
  extends SurveyOptions,
    Pick<
      RunOptions,
      "maxCost" | "maxLaunches" | "concurrency" | "recordMaxFileMb" | "keepFailures" | "preflight" | "onEvent"
    > {
  /** The tapes to record again, fresh or not. Default: all that are changed, failed, expired, missing or broken. */
  key?: Names;
  kind?: Names;
  /** Only the tapes with these statuses. Unless `expired` is among them, an answer is reused whatever its age. */
  only?: Names;
  /** No recorded answer is given again. */
  fromStart?: boolean;
  /** Each chosen tape keeps the answers before this one, counted from 1, and no others. */
  fromCall?: number;
  /**
   * The program and arguments that run the project's tests. With it, the tests' decks are recorded again, and no flow's.
   * The tests pay for the requests that differ, known beforehand or not.
   */
  command?: readonly string[];
  /** Stops at the plan. */
  dryRun?: boolean;
  /** Asked before anything is spent. Without it, the call itself is the consent. */
  confirm?: (plan: RerecordPlan) => boolean | Promise<boolean>;
}

export interface RerecordReport {
  ok: boolean;
  plan: RerecordPlan;
  /** False for an empty plan, a dry run, and a plan that was declined. */
  ran: boolean;
  runs: RunReport[];
  /** The tapes that were written, and how those that now say something else differ. */
  recorded: { deck: string; key: string }[];
  changes: (TapeDiff & { deck: string })[];
  costUsd: number | null;
  launches: number;
  answers: RunReport["answers"];
  /** The decks that could not be replayed, and so not planned. With a `command`: why it failed. */
  problems: string[];
}

/** Replays the decks in scratch, with only the tasks that need it live. `hooks` is for the command line. */
export async function rerecord(
  directory?: string,
  options: RerecordOptions = {},
  hooks: LaunchHooks = {},
): Promise<RerecordReport> {
  if (options.command !== undefined) return rerecordTests(directory, options.command, options, hooks);
  const choice = choiceOf(options);
  const surveys: Survey[] = [];
  // A deck with a Git LFS pointer is left out, since its replay cannot tell what else is due.
  const unfetched: string[] = [];
  for (const survey of await surveyDecks(requireDecks(directory, options), options)) {
    const pointer = survey.findings.find(({ needsFetching }) => needsFetching);
    if (pointer) unfetched.push(`nothing was recorded in ${survey.deck.shown}: ${pointer.problem}`);
    else surveys.push(survey);
  }
  if (surveys.length === 0) throw new FlowtapeError("not_fetched", unfetched.join("\n"));

  const findings = surveys.flatMap((survey) => survey.findings);
  const problems = surveys.flatMap(({ deck, problem, replay }) =>
    problem === undefined || (replay && choice.selection.keys.length > 0) ? [] : `${deck.shown}: ${problem}`,
  );
  problems.push(...unfetched);
  if (problems.length === 0) requireRecordable(choice.selection, findings);

  const everyPlan = surveys.map((survey) => new DeckPlan(survey, choice));
  if (!options.dryRun) for (const plan of everyPlan) plan.finishEarlier();
  const all = everyPlan.filter((plan) => plan.chosen.length > 0);
  const plans = all.filter(({ survey }) => survey.replay);
  const commands = all.flatMap(({ survey, chosen }) =>
    survey.repeatable ? [] : (recordingCommand(survey, chosen, options) ?? []),
  );
  const report = plannedReport(plans, commands, problems);
  // Only their tests can record these, so the command has not done what it was asked.
  const isLeft = ({ survey, chosen }: DeckPlan) =>
    !survey.repeatable && chosen.some(({ status }) => status !== "expired");
  report.ok &&= options.dryRun === true || !all.some(isLeft);
  if (plans.length === 0 || !(await mayGoAhead(report, options))) return report;

  report.ran = true;

  // One run records its own deck and those of the runs inside it.
  const runOf = ({ survey }: DeckPlan) => survey.repeatable?.deck.directory;
  const groups = [...new Set(plans.map(runOf))].map((run) => everyPlan.filter((one) => runOf(one) === run));
  await recordFlows(groups, report, options, hooks, withoutLimits(directory, options));
  report.ok &&= report.runs.length === groups.length;
  return report;
}

function requireRecordable(selection: Selection, findings: Finding[]): void {
  selection.requireAmong(findings);
  const unused = selection.keys.find((key) => findings.every((one) => one.key !== key || one.status === "unused"));
  if (unused === undefined) return;
  throw new UsageError(
    "no_such_tape",
    `${unused} is unused: its flow no longer calls it`,
    `remove it: ${FLOWTAPE} prune`,
  );
}

/** The command that was given, without its limits on spending. */
function withoutLimits(directory: string | undefined, options: RerecordOptions): string {
  return flowtapeCommand(
    "rerecord",
    directory,
    (["key", "kind", "only"] as const).map((name) => listOf(options[name]).map((value) => flag(`--${name}`, value))),
    options.fromStart && "--from-start",
    flag("--from-call", options.fromCall),
    flag("--max-age", options.maxAge),
    flag("--config", options.config),
    flag("--record-max-file-mb", options.recordMaxFileMb),
    options.keepFailures && "--keep-failures",
  );
}

/** A flow may catch the failure of a task that was to be recorded, whose old tape then stays. */
function succeeded(result: RunResult): boolean {
  return (
    result.report.ok &&
    [result, ...Object.values(result.inner)].every(({ report }) => !report.recorded?.unreplayable.length)
  );
}

/** Adds each run to the report. The limits hold for the whole command, so each gets what the earlier ones have left. */
async function recordFlows(
  groups: DeckPlan[][],
  report: RerecordReport,
  options: RerecordOptions,
  hooks: LaunchHooks,
  command: string,
) {
  const { maxCost, maxLaunches, signal, onEvent } = options;
  let earlierCalls: EarlierCalls | undefined;
  for (const plans of groups) {
    if (signal?.aborted) return;
    const repeatable = plans[0]?.survey.repeatable as RepeatableRun;
    const runPlan = planDeckRun(repeatable.run, repeatable.deck.project, {
      ...recordingOptions(options),
      recordMissing: repeatable.deck.directory,
      // The stale tapes that were not asked for still have to play.
      allowStale: true,
      config: givenConfig(options),
      maxCost: maxCost && Math.max(0, maxCost - (report.costUsd ?? 0)),
      maxLaunches: maxLaunches && Math.max(0, maxLaunches - report.launches),
    });
    if (runPlan.mode === "replay") throw sealedRefusal();
    for (const plan of plans) plan.begin();
    const redo = { ...joinRedos(plans), command };
    const result = await launch({ ...runPlan, redo, earlierCalls }, { signal, onEvent, ...hooks });
    if (succeeded(result)) for (const plan of plans) plan.end();
    else report.ok = false;

    earlierCalls = result.earlierCalls;
    for (const { deck, snapshot } of plans.map(({ survey }) => survey)) {
      const keys = resultFor(deck, repeatable, result)?.report.recorded?.tapes ?? [];
      report.recorded.push(...keys.map((key) => ({ deck: deck.shown, key })));
      report.changes.push(...diffDeck(deck, snapshot));
    }
    report.runs.push(result.report);
    report.costUsd = totalCost(report.runs);
    report.launches += result.report.launches;
    report.answers.reused += result.report.answers.reused;
    report.answers.paid += result.report.answers.paid;
  }
}
