import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { now } from "../../core/clock.ts";
import { messageOf } from "../../core/errors.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { prettyJson } from "../../core/json.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { makeIgnoredDirectory } from "../../core/state.ts";
import { clip, plural } from "../../core/text.ts";
import { isOk } from "../../core/types/task-result.ts";
import { readRunInfo, spends } from "../../flow/journal/run-format.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { runScope } from "../../run/run-scope.ts";
import { changesBetween, snapshotOf } from "../../workspace/capture/file-index.ts";
import type { GoldenDifference } from "../expect/golden.ts";
import { acceptGolden } from "../expect/golden.ts";
import { goldenFailures, judge } from "../expect/judge.ts";
import type { Case } from "../load/cases.ts";
import type { Profile } from "../load/profiles.ts";
import { advise, measure, UNMEASURED } from "../report/baseline.ts";
import type { CaseReport, Measures, StressSample } from "../report/report.ts";
import { pathProblems, planCase, type SuiteSettings } from "./case-plan.ts";
import type { FinishedCase } from "./diagnostics.ts";
import { gatherDiagnostics } from "./diagnostics.ts";
import type { DeclaredKind, Evidence } from "./job.ts";
import { Sandbox } from "./sandbox.ts";
import { FEWEST_SAMPLES } from "./soak.ts";
import { watchSource } from "./source-tree.ts";

const FREE_TIMEOUT_MS = 120_000;
const SPENDING_TIMEOUT_MS = 3_600_000;

export interface CaseRunOptions extends SuiteSettings {
  profile: Profile;
  /** Rewrites the case's golden. */
  accept: boolean;
  /** Paths that must not lie inside its golden, which `accept` rewrites. */
  untouchable: string[];
  baseline?: Measures;
  earlierCalls?: Plan["earlierCalls"];
  signal?: AbortSignal;
}

/** One try of a case. */
export interface CaseTry {
  report: CaseReport;
  launches: number;
  earlierCalls?: Plan["earlierCalls"];
  /** Why its run failed, to be matched against the profile's `retryOn`. Empty when only expectations failed. */
  causes: string[];
  /** A probe found forbidden text, or a security rule was broken. */
  hasViolation?: boolean;
  declared: DeclaredKind[];
  reached: string[];
}

/** The result for a case that was not run: failed, if `failures` are given, and else skipped. */
export function notRun(subject: Case, project: string, why: { failures: string[] } | { skipReason: string }): CaseTry {
  const { name, line, kind, model = null, deck } = subject;
  const report: CaseReport = {
    ...{ name, file: shownPath(subject.file, project), line, kind, model },
    status: "failures" in why ? "fail" : "skipped",
    ...{ ran: null, failures: [], advice: [], warnings: [], skipReason: null, checks: 0, tries: 0 },
    deck: deck === undefined ? null : shownPath(deck, project),
    ...{ recorded: false, runDir: null, diagnostics: null, accepted: [], tasks: [], haltedAt: null },
    ...{ measures: UNMEASURED, costUsd: null, agents: [], isolation: null },
    ...why,
  };
  return { report, launches: 0, causes: [], declared: [], reached: [] };
}

/** Sets a case up, runs and judges it, and cleans up. Whatever goes wrong is a failure of the case. */
export async function runCase(subject: Case, options: CaseRunOptions): Promise<CaseTry> {
  const caseTry = notRun(subject, options.project, {
    failures: pathProblems(subject, options.project, options.untouchable),
  });
  const { report } = caseTry;
  if (report.failures.length > 0) return caseTry;
  const startedAt = now();
  let sandbox: Sandbox | undefined;
  let endedAt = startedAt;
  try {
    // A case must not inherit the mode or deck of a run or test that is going on around it.
    const plan = runScope.with({ run: undefined }, () => planCase(subject, options, options.profile));
    plan.earlierCalls = options.earlierCalls;
    makeIgnoredDirectory(options.runsDirectory, { withParent: false });
    const changedSource = watchSource(plan);
    sandbox = new Sandbox(plan);
    const { root } = sandbox;
    const before = snapshotOf(root);
    const readyAt = now();
    const timeoutMs =
      subject.spec.timeoutMs ??
      options.profile.timeoutMs ??
      (spends(plan.mode) ? SPENDING_TIMEOUT_MS : FREE_TIMEOUT_MS);
    const result = await sandbox.run(subject, { timeoutMs, passEnv: options.profile.passEnv, signal: options.signal });
    endedAt = now();
    const { evidence } = result;
    const touched = changedSource();
    Object.assign(report, { tries: 1, costUsd: result.costUsd, ran: howItRan(plan, evidence) });
    report.recorded = report.ran === "live" && plan.deck !== undefined;
    report.isolation = {
      ...{ root, pid: result.pid, setupMs: readyAt - startedAt, runMs: endedAt - readyAt, cleanupMs: 0 },
      peakMemoryBytes: evidence?.peakMemoryBytes ?? null,
      ...{ childrenJoined: result.childrenJoined, rootRemoved: false, sourceUnchanged: touched.length === 0 },
    };
    if (touched.length > 0)
      report.failures.push(
        `the project changed while the case ran: ${clip(touched.join(", "), 400)}\n  a task must resolve its paths against its cwd`,
      );
    if (!result.childrenJoined) report.failures.push("a process that it started could not be ended");
    if (options.signal?.aborted) report.failures.push("it was interrupted");
    conclude(subject, options, { plan, root, result, changes: changesBetween(before, snapshotOf(root)) }, caseTry);
  } catch (error) {
    report.failures.push(messageOf(error));
  }
  const rootRemoved = sandbox?.remove() ?? true;
  if (!rootRemoved) report.failures.push(`its root ${sandbox?.root} could not be removed`);
  if (report.isolation) Object.assign(report.isolation, { rootRemoved, cleanupMs: now() - endedAt });
  report.status = report.failures.length > 0 ? "fail" : report.checks > 0 ? "pass" : "skipped";
  report.skipReason = report.status === "skipped" ? (report.skipReason ?? "it checks nothing") : null;
  return caseTry;
}

/** Repeats a case's flow in one process for `soakMs`. Gives that process's samples, or why there are none. */
export async function soakCase(
  subject: Case,
  options: Omit<CaseRunOptions, "accept" | "untouchable">,
  soakMs: number,
): Promise<StressSample[] | string> {
  const { profile, signal } = options;
  const timeoutMs = soakMs + (FEWEST_SAMPLES + 1) * (subject.spec.timeoutMs ?? profile.timeoutMs ?? FREE_TIMEOUT_MS);
  const sandbox = new Sandbox(runScope.with({ run: undefined }, () => planCase(subject, options, profile)));
  try {
    const { evidence, failure } = await sandbox.run(subject, { timeoutMs, passEnv: profile.passEnv, signal, soakMs });
    return evidence ? (evidence.faults[0] ?? evidence.samples ?? []) : failure;
  } finally {
    sandbox.remove();
  }
}

function howItRan({ mode }: Plan, evidence: Evidence | undefined): CaseReport["ran"] {
  const wasPlayed = mode === "record-missing" && evidence?.events.every(({ source }) => source !== "live");
  return mode === "stub" ? "scripted" : mode === "replay" || wasPlayed ? "replayed" : "live";
}

/** Judges the case, accepts its golden and saves diagnostics: all the steps that need the case's root to exist. */
function conclude(subject: Case, options: CaseRunOptions, finished: FinishedCase, caseTry: CaseTry): void {
  const { plan, root, result, changes } = finished;
  const { report } = caseTry;
  const { evidence } = result;
  if (evidence) {
    describe(subject, options, evidence, caseTry);
    const { failures, golden, checks, hasViolation } = judge(subject, options.profile, evidence, root, changes);
    report.failures.unshift(...failures);
    report.checks = checks;
    caseTry.hasViolation = hasViolation;
    settleGolden(subject, options, golden, report);
  } else report.failures.unshift(result.failure);

  const redactor = new Redactor(evidence?.redact ?? []);
  for (const list of ["failures", "accepted"] as const) report[list] = report[list].map((text) => redactor.text(text));
  if (spends(plan.mode) && report.runDir !== null) noteInRun(resolve(options.project, report.runDir), report);
  const directory = join(options.runsDirectory, "_diagnostics", subject.runName);
  rmSync(directory, { recursive: true, force: true });
  if (report.failures.length === 0) return;
  gatherDiagnostics(directory, finished, report.failures, redactor);
  report.diagnostics = shownPath(directory, options.project);
}

function settleGolden(subject: Case, options: CaseRunOptions, golden: GoldenDifference[], report: CaseReport): void {
  const { expected } = subject;
  if (!expected || golden.length === 0) return;
  if (options.accept && report.failures.length === 0) {
    let backup: string | undefined;
    acceptGolden(expected, golden, () => (backup ??= mkdtempSync(join(options.runsDirectory, "_replaced-goldens-"))));
    report.accepted = golden.map(({ message }) => message);
  } else if (report.recorded && !existsSync(expected)) {
    // A golden's first recording has nothing to be compared with yet.
    report.checks = 0;
    report.skipReason = `it is recorded, and ${goldenFailures(subject, golden).join()}`;
  } else report.failures.push(...goldenFailures(subject, golden));
}

function describe(subject: Case, options: CaseRunOptions, evidence: Evidence, caseTry: CaseTry): void {
  const { report: run, events, calls, leftRunning, declared } = evidence;
  const measures = subject.spec.contract ? UNMEASURED : measure(events.filter(({ parent }) => parent === undefined));
  // This warning is dropped: a flow of only functions needs no deck, and one that needs a deck fails with its own
  // message.
  const dropped = evidence.codedWarnings.filter(({ code }) => code === "no_deck").map(({ message }) => message);
  const warnings = run.warnings.filter((warning) => !dropped.includes(warning));
  warnings.push(...evidence.doubtfulNames);
  if (leftRunning.length > 0)
    warnings.push(`it left ${plural(leftRunning.length, "process", "processes")} running, which the runner ended`);
  Object.assign(caseTry.report, {
    runDir: run.runDir || null,
    tasks: run.tasks,
    haltedAt: run.haltedAt,
    costUsd: run.costUsd,
    measures,
    warnings,
    advice: run.problems.length > 0 ? [] : advise(subject.spec.expect?.benchmark, measures, options.baseline),
    agents: events.flatMap(({ key, history }) =>
      history.flatMap(({ process }) => (process ? [{ key, pid: process.pid, methods: process.methods ?? [] }] : [])),
    ),
  } satisfies Partial<CaseReport>);
  const failed = events.filter(({ stop }) => !isOk(stop) && stop !== "cancelled");
  const thrown = run.error && run.error.key === undefined ? [run.error.message] : [];
  caseTry.causes = [
    ...failed.map(({ stop, reason }) => `${stop}: ${reason}`),
    ...thrown,
    ...run.problems,
    ...evidence.faults,
  ];
  caseTry.earlierCalls = evidence.earlierCalls;
  Object.assign(caseTry, { launches: run.launches, declared, reached: calls.map(({ kind }) => kind) });
}

/**
 * Writes the case's deck and any failure into `run.json`, so that `promote` knows the deck and refuses a failed case's
 * run.
 */
function noteInRun(directory: string, { deck, failures: [failure], name }: CaseReport): void {
  const failed = failure !== undefined && { ok: false, error: `its case ${name} failed: ${failure}` };
  writeAtomically(join(directory, "run.json"), prettyJson({ ...readRunInfo(directory), deck, ...failed }));
}
