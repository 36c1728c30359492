import { existsSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { now } from "../../core/clock.ts";
import { messageOf } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { makeIgnoredDirectory } from "../../core/state.ts";
import { clip, plural } from "../../core/text.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { changesBetween, FileIndex, snapshotOf } from "../../workspace/capture/file-index.ts";
import { isOwnOutput } from "../../workspace/disk.ts";
import { gitBytes } from "../../workspace/git.ts";
import { Workspace } from "../../workspace/workspace.ts";
import { acceptGolden, type GoldenDifference } from "../expect/golden.ts";
import { goldenFailures, judge } from "../expect/judge.ts";
import type { Case } from "../load/cases.ts";
import { advise, measure, UNMEASURED } from "../report/baseline.ts";
import type { CaseReport, Measures } from "../report/report.ts";
import type { Evidence } from "./case-child.ts";
import { type CaseSettings, pathProblems, planCase } from "./case-plan.ts";
import { leaveRecords } from "./diagnostics.ts";
import { Sandbox } from "./sandbox.ts";

interface CaseRunOptions extends CaseSettings {
  /** Rewrites the case's golden. */
  accept: boolean;
  /** Paths that must not lie inside its golden, which `accept` rewrites. */
  untouchable: string[];
  baseline?: Measures;
}

/** One try of a case. */
export interface CaseTry {
  report: CaseReport;
  evidence?: Evidence;
  /** A probe found forbidden text, or a security rule was broken. */
  hasViolation?: boolean;
}

/** The report of a case that was not run: failed, if `failures` are given, and else skipped. */
export function notRun(
  subject: Case,
  project: string,
  why: { failures: string[] } | { skipReason: string },
): CaseReport {
  const { name, line, kind, model = null, deck } = subject;
  return {
    ...{ name, file: shownPath(subject.file, project), line, kind, model },
    status: "failures" in why ? "fail" : "skipped",
    ...{ ran: null, failures: [], advice: [], warnings: [], skipReason: null, checks: 0, tries: 0 },
    deck: deck === undefined ? null : shownPath(deck, project),
    ...{ recorded: false, runDir: null, diagnostics: null, accepted: [], tasks: [], haltedAt: null },
    ...{ measures: UNMEASURED, costUsd: null, agents: [], isolation: null },
    ...why,
  };
}

/** Sets a case up, runs and judges it, and cleans up. Whatever goes wrong is a failure of the case. */
export async function runCase(subject: Case, options: CaseRunOptions): Promise<CaseTry> {
  const failures = pathProblems(subject, options.project, options.untouchable);
  const report = notRun(subject, options.project, { failures });
  const caseTry: CaseTry = { report };
  if (failures.length > 0) return caseTry;

  const startedAt = now();
  let sandbox: Sandbox | undefined;
  let endedAt = startedAt;
  try {
    const plan = planCase(subject, options);
    makeIgnoredDirectory(options.runsDirectory, { withParent: false });
    const changedSource = watchSource(plan);
    sandbox = new Sandbox(plan);
    const { root } = sandbox;
    const before = snapshotOf(root);
    const readyAt = now();
    const result = await sandbox.run(subject, options);
    endedAt = now();

    const { evidence, costUsd, pid, childrenJoined } = result;
    const touched = changedSource();
    const ran = howItRan(plan, evidence);
    Object.assign(report, { tries: 1, costUsd, ran, recorded: ran === "live" && plan.deck !== undefined });
    report.isolation = {
      ...{ root, pid, setupMs: readyAt - startedAt, runMs: endedAt - readyAt, cleanupMs: 0 },
      peakMemoryBytes: evidence?.peakMemoryBytes ?? null,
      ...{ childrenJoined, rootRemoved: false, sourceUnchanged: touched.length === 0 },
    };
    if (touched.length > 0)
      failures.push(
        `the project changed while the case ran: ${clip(touched.join(", "), 400)}\n  a task must resolve its paths against its cwd`,
      );
    if (!childrenJoined) failures.push("a process that it started could not be ended");
    if (options.signal?.aborted) failures.push("it was interrupted");

    const changes = changesBetween(before, snapshotOf(root));
    if (evidence) {
      caseTry.evidence = evidence;
      Object.assign(report, factsOf(subject, evidence, options.baseline));
      const judged = judge(subject, options.profile, evidence, root, changes);
      caseTry.hasViolation = judged.hasViolation;
      failures.unshift(...judged.failures);
      report.checks = judged.checks;
      settleGolden(subject, options, judged.golden, report);
    } else failures.unshift(result.failure);
    leaveRecords(subject, report, { plan, root, result, changes });
  } catch (error) {
    report.failures.push(messageOf(error));
  }
  const rootRemoved = sandbox?.remove() ?? true;
  if (!rootRemoved) report.failures.push(`its root ${sandbox?.root} could not be removed`);
  if (report.isolation) Object.assign(report.isolation, { rootRemoved, cleanupMs: now() - endedAt });
  if (report.failures.length > 0) report.skipReason = null;
  else if (report.checks > 0) report.status = "pass";
  else Object.assign(report, { status: "skipped", skipReason: report.skipReason ?? "it checks nothing" });
  return caseTry;
}

/** Surveys the project now, and gives a function that lists what has changed in it since. */
function watchSource({ project, runsDirectory, deck }: Plan): () => string[] {
  const before = new FileIndex(new Workspace(project, { runsDirectory, reserved: deck ? [deck] : [] }));
  return () => {
    // The runner's own output may be going to a file here.
    const changed = before.changedPaths().filter((path) => !path.endsWith(".log") && !isOwnOutput(join(project, path)));
    if (changed.length === 0) return [];
    const ignored = gitBytes(project, ["check-ignore", "-z", "--stdin"], changed.join("\0"))?.toString().split("\0");
    const isProjectIgnored = gitBytes(project, ["check-ignore", "."]) !== undefined;
    return isProjectIgnored ? changed : changed.filter((path) => !ignored?.includes(path));
  };
}

function howItRan({ mode }: Plan, evidence: Evidence | undefined): CaseReport["ran"] {
  if (mode === "stub") return "scripted";
  const wasPlayed = mode === "record-missing" && evidence?.events.every(({ source }) => source !== "live");
  return mode === "replay" || wasPlayed ? "replayed" : "live";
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

function factsOf({ spec }: Case, evidence: Evidence, baseline: Measures | undefined): Partial<CaseReport> {
  const { report: run, events, leftRunning, codedWarnings, doubtfulNames } = evidence;
  const { tasks, haltedAt, costUsd } = run;
  const measures = spec.contract ? UNMEASURED : measure(events.filter(({ parent }) => parent === undefined));
  // A flow of only functions needs no deck, and one that needs a deck fails with its own message.
  const dropped = codedWarnings.filter(({ code }) => code === "no_deck").map(({ message }) => message);
  const warnings = [...run.warnings.filter((warning) => !dropped.includes(warning)), ...doubtfulNames];
  if (leftRunning.length > 0)
    warnings.push(`it left ${plural(leftRunning.length, "process", "processes")} running, which the runner ended`);
  const advice = run.problems.length > 0 ? [] : advise(spec.expect?.benchmark, measures, baseline);
  const agents = events.flatMap(({ key, history }) =>
    history.flatMap(({ process }) => (process ? [{ key, pid: process.pid, methods: process.methods ?? [] }] : [])),
  );
  return { runDir: run.runDir || null, tasks, haltedAt, costUsd, measures, warnings, advice, agents };
}
