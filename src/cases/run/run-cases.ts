import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { now } from "../../core/clock.ts";
import { badOptions, UsageError } from "../../core/errors.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { Limiter } from "../../flow/call/limiter.ts";
import { checkOptions } from "../../run/plan/options.ts";
import { projectOf } from "../../run/plan/plan.ts";
import { guardCases } from "../guard/guard.ts";
import type { Case } from "../load/cases.ts";
import { type CaseOptions, caseOptionsSchema } from "../load/options.ts";
import { storeBaselines } from "../report/baseline.ts";
import { checkReportPath, junitOf } from "../report/junit.ts";
import type { CaseReport, SuiteReport } from "../report/report.ts";
import { soakCase, stress } from "./stress.ts";
import { Suite } from "./suite.ts";

export async function runCases(
  files: string | readonly string[] = [],
  options: CaseOptions = {},
): Promise<SuiteReport> {
  checkOptions(caseOptionsSchema, options, "the cases");
  const startedAt = now();
  const project = projectOf(options);
  const paths = [files].flat();
  const { guard: ref, neutral = false, signal } = options;
  if (neutral && ref === undefined) throw badOptions("--neutral needs a revision", "add --guard REF");
  if (options.stressRuns !== undefined && options.stress === undefined)
    throw badOptions("--stress-runs needs a time", "add one, as in --stress 90s");
  if (options.junit !== undefined) checkReportPath(resolve(project, options.junit));
  const suite = await Suite.open(project, paths, options);
  if (options.stress !== undefined && suite.isSerial)
    throw badOptions(
      "--stress repeats cases, so it goes with neither --accept nor a profile that spends",
      "leave one out",
    );
  const scope = (paths.length > 0 ? paths : ["."]).map((path) => resolve(project, path));
  const guarded = () => (ref === undefined ? null : guardCases({ project, ref, neutral, files: suite.files, scope }));
  // The guard runs first, so that a mistyped revision is reported before anything is spent.
  const guard = guarded();
  if (suite.files.length === 0 && guard?.ok !== false && !guard?.testFiles) throw noCases(scope);

  const round = (onCase?: CaseOptions["onCase"]) =>
    options.stressRuns === undefined
      ? runRound(suite, suite.cases, options.concurrency, onCase)
      : runCrowdedRound(suite, options.stressRuns);
  const soak = (index: number, ms: number) => soakCase(suite.cases[index] as Case, suite.settings, ms);
  const stressed = options.stress === undefined ? undefined : await stress(options.stress, round, signal, soak);
  const cases = stressed?.cases ?? (await round(options.onCase));
  for (const one of stressed?.cases ?? []) options.onCase?.(one);

  const having = (status: string) => cases.filter((one) => one.status === status).length;
  const report: SuiteReport = {
    ok: false,
    profile: suite.settings.profile.name,
    cases,
    counts: { pass: having("pass"), fail: having("fail"), skipped: having("skipped") },
    unreached: suite.unreached(),
    costUsd: suite.costUsd,
    durationMs: now() - startedAt,
    interrupted: signal?.aborted === true,
    guard: options.accept ? guarded() : guard,
    stress: stressed?.report ?? null,
  };
  report.ok =
    report.counts.fail === 0 && !report.interrupted && report.guard?.ok !== false && report.stress?.ok !== false;
  if (options.junit !== undefined) writeAtomically(resolve(project, options.junit), junitOf(report));
  return report;
}

export function noCases(scope: string[]): UsageError {
  const where = scope.map((path) => shownPath(path)).join(", ");
  return new UsageError(
    "no_cases",
    `there is no *.cases.yaml under ${where}`,
    `how to write one: ${FLOWTAPE} docs cases`,
  );
}

/** A round with `atOnce` runs at a time. A case that runs several times is reported by a run that failed, if any did. */
async function runCrowdedRound(suite: Suite, atOnce: number): Promise<CaseReport[]> {
  const runnable = suite.cases.filter(({ spec }) => !spec.skip);
  const repeats = Array.from({ length: runnable.length > 0 ? atOnce - runnable.length : 0 }, (_, index) => {
    const subject = runnable[index % runnable.length] as Case;
    // Its own name gives it its own run directory and diagnostics.
    return { ...subject, runName: `${subject.runName}~${index + 2}` };
  });
  const reports = await runRound(suite, [...suite.cases, ...repeats], atOnce);
  const failed = reports.filter(({ status }) => status === "fail");
  return reports
    .slice(0, suite.cases.length)
    .map((own) => failed.find(({ name, file }) => name === own.name && file === own.file) ?? own);
}

async function runRound(
  suite: Suite,
  cases: readonly Case[],
  concurrency: number | undefined,
  onCase?: CaseOptions["onCase"],
): Promise<CaseReport[]> {
  const limiter = new Limiter(suite.isSerial ? 1 : (concurrency ?? Math.min(availableParallelism(), 8)));
  const running = cases.map(async (subject) => {
    const slot = limiter.request();
    await slot.ready;
    return suite.run(subject).finally(slot.release);
  });
  const tell = async () => {
    for (const report of running) onCase?.(await report);
  };
  const [reports] = await Promise.all([Promise.all(running), tell()]);
  return reports;
}

export type BaselineOptions = Omit<CaseOptions, "accept" | "guard" | "neutral" | "stress" | "stressRuns" | "junit">;

/** `stored` lists the baseline files that were written. */
export type BaselineReport = SuiteReport & { stored: string[] };

export async function baseline(
  files: string | readonly string[] = [],
  options: BaselineOptions = {},
): Promise<BaselineReport> {
  const report = await runCases(files, options);
  return { ...report, stored: storeBaselines(report.cases, projectOf(options)) };
}
