import { resolve } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { type LaunchHooks, launch } from "../../run/isolate/launch.ts";
import type { RunOptions } from "../../run/plan/options.ts";
import type { RunReport } from "../../run/report.ts";
import type { DeckRun } from "../../tape/format.ts";
import { requireDecks } from "../decks.ts";
import { diffTapes, type TapeDiff } from "../read/diff.ts";
import { snapshotOf } from "../read/snapshot.ts";
import { listOf, requireKnown } from "../selection.ts";
import { ownCommand } from "../survey/freshness.ts";
import { needsFetching } from "../survey/needs.ts";
import { hasEntry, planDeckRun, type Survey, type SurveyOptions, surveyDeck } from "../survey/survey.ts";
import { DeckPlan, describePlans, type RerecordPlan, totalCost } from "./rerecord-plan.ts";

export interface RerecordOptions
  extends SurveyOptions,
    Pick<
      RunOptions,
      "maxCost" | "maxLaunches" | "concurrency" | "recordMaxFileMb" | "keepFailures" | "preflight" | "onEvent"
    > {
  /** The tapes to record again, fresh or not. Default: all that are changed, expired, missing or broken. */
  key?: string | readonly string[];
  kind?: string | readonly string[];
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
  /** The decks that could not be replayed, and so not planned. */
  problems: string[];
}

/** Replays the decks under `directory` (default `tapes`) in scratch, with only the tasks that need it live. */
export function rerecord(directory?: string, options: RerecordOptions = {}): Promise<RerecordReport> {
  return rerecordWith(directory, options, {});
}

export async function rerecordWith(
  directory: string | undefined,
  options: RerecordOptions,
  hooks: LaunchHooks,
): Promise<RerecordReport> {
  const surveys: Survey[] = [];
  // A deck with a Git LFS pointer is left out, since its replay cannot tell what else is due.
  const unfetched: string[] = [];
  for (const deck of requireDecks(directory, options)) {
    const survey = await surveyDeck(deck, options);
    const pointer = survey.findings.find(needsFetching);
    if (pointer) unfetched.push(`nothing was recorded in ${survey.shown}: ${pointer.problem}`);
    else surveys.push(survey);
  }
  if (surveys.length === 0) throw new FlowtapeError("not_fetched", unfetched.join("\n"));
  const selection = { keys: listOf(options.key), kinds: listOf(options.kind) };
  const findings = surveys.flatMap((survey) => survey.findings);
  const problems = surveys.flatMap(({ shown, problem, replay }) =>
    problem === undefined || (replay && selection.keys.length > 0) ? [] : [`${shown}: ${problem}`],
  );
  problems.push(...unfetched);
  if (problems.length === 0) {
    requireKnown(
      "key",
      selection.keys,
      findings.map(({ key }) => key),
    );
    requireKnown(
      "kind",
      selection.kinds,
      findings.map(({ kind }) => kind),
    );
  }
  const unused = selection.keys.find((key) =>
    findings.every((finding) => finding.key !== key || finding.status === "unused"),
  );
  if (unused !== undefined && problems.length === 0) {
    throw new UsageError(
      "no_such_tape",
      `${unused} is unused: its flow no longer calls it\n  remove it: flowtape prune`,
    );
  }

  const everyPlan = surveys.map((survey) => new DeckPlan(survey, selection));
  if (!options.dryRun) for (const plan of everyPlan) plan.finishEarlier();
  const all = everyPlan.filter((plan) => plan.chosen.length > 0);
  const plans = all.filter(({ survey }) => survey.replay);
  const commands = all.flatMap(({ survey }) =>
    hasEntry(survey.manifest?.run) ? [] : (ownCommand(survey, options) ?? []),
  );
  const plan = describePlans(plans, commands);
  const report: RerecordReport = {
    ok: problems.length === 0,
    plan,
    ran: false,
    runs: [],
    recorded: [],
    changes: [],
    costUsd: null,
    launches: 0,
    problems,
  };
  if (plans.length === 0 || options.dryRun || (options.confirm && !(await options.confirm(plan)))) return report;

  report.ran = true;
  for (const deckPlan of plans) {
    if (options.signal?.aborted) break;
    const { shown: deck, snapshot, deck: stored } = deckPlan.survey;
    const run = await carryOut(deckPlan, options, report, hooks);
    report.runs.push(run);
    report.recorded.push(...(run.recorded?.tapes ?? []).map((key) => ({ deck, key })));
    report.changes.push(...diffTapes(snapshot, snapshotOf(stored)).map((change) => ({ deck, ...change })));
    report.costUsd = totalCost(report.runs);
    report.launches += run.launches;
  }
  report.ok &&= report.runs.length === plans.length && report.runs.every(succeeded);
  return report;
}

/** A flow may catch the failure of a task that was to be recorded, whose old tape then stays. */
function succeeded(run: RunReport): boolean {
  return run.ok && run.recorded?.unreplayable.length === 0;
}

/** The limits hold for the whole command, so each deck gets what the earlier ones have left. */
async function carryOut(
  plan: DeckPlan,
  options: RerecordOptions,
  soFar: RerecordReport,
  hooks: LaunchHooks,
): Promise<RunReport> {
  const { manifest, project, deck } = plan.survey;
  const { maxCost, maxLaunches, concurrency, recordMaxFileMb, keepFailures, preflight, signal, onEvent } = options;
  const runPlan = planDeckRun(manifest?.run as DeckRun & { entry: string }, project, {
    ...{ concurrency, recordMaxFileMb, keepFailures, preflight },
    recordMissing: deck.directory,
    strict: false,
    config: options.config && resolve(options.cwd ?? ".", options.config),
    maxCost: maxCost && Math.max(0, maxCost - (soFar.costUsd ?? 0)),
    maxLaunches: maxLaunches && Math.max(0, maxLaunches - soFar.launches),
  });
  if (runPlan.mode === "replay") {
    throw new UsageError("sealed", "rerecord was called inside a replay, which cannot spend\n  call it outside");
  }
  plan.begin();
  const { report } = await launch({ ...runPlan, redo: plan.redo }, { signal, onEvent, ...hooks });
  if (succeeded(report)) plan.end();
  return report;
}
