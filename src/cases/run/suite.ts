import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { findConfig } from "../../core/config/find-config.ts";
import { messageOf, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { getOrInsert } from "../../core/memo.ts";
import { runProgram } from "../../core/process/child-process.ts";
import { failureLines } from "../../core/process/failure-lines.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import { clip, formatCost } from "../../core/text.ts";
import { added, isOk } from "../../core/types/task-result.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { type Case, findCaseFiles, loadCases, selectCases } from "../load/cases.ts";
import type { CaseOptions } from "../load/options.ts";
import { loadProfile, type Profile } from "../load/profiles.ts";
import { readBaseline } from "../report/baseline.ts";
import type { CaseReport, Measures, SuiteReport } from "../report/report.ts";
import type { Evidence } from "./case-child.ts";
import { type CaseSettings, configOf, pathsOfOthers } from "./case-plan.ts";
import { type CaseTry, notRun, runCase } from "./run-case.ts";

/** The cases of one run, with what they share: a profile, a budget, and what they have reached. */
export class Suite {
  readonly files: readonly string[];
  readonly cases: readonly Case[];
  readonly settings: CaseSettings;
  /** Every loaded case, including those that the filters left out. */
  readonly #all: readonly Case[];
  readonly #accepts: boolean;
  readonly #baselines: Map<string, Map<string, Measures>>;
  /** By flow, the kinds that it declares. A kind is known by its name and its file. */
  readonly #flows = new Map<string, Map<string, string>>();
  readonly #reached = new Set<string>();
  /** The decks and the goldens that a case of this run has written. */
  readonly #written = new Set<string>();
  #launches = 0;
  costUsd: number | null = null;

  /** Loads and checks the cases, configs and profile before any case runs. */
  static async open(project: string, paths: readonly string[], options: CaseOptions): Promise<Suite> {
    if (options.accept && process.env.CI)
      throw new UsageError(
        "accept_in_ci",
        "--accept is refused where CI is set",
        "accept on your own machine, and commit the result",
      );
    const files = findCaseFiles(project, paths);
    const all = loadCases(files, project);
    const config = options.config && resolve(project, options.config);
    const own = () => [...all.map((one) => configOf(one, project)).reverse(), findConfig(project)];
    // A missing config that only one case names fails that case, not the suite.
    const profile = await loadProfile(config ? [config] : own().filter((path) => path && existsSync(path)), options);
    const runsDirectory = runsDirectoryOf(project, options.runsDir);
    return new Suite(files, all, { project, config, runsDirectory, profile, signal: options.signal }, options);
  }

  private constructor(
    files: string[],
    all: Case[],
    settings: CaseSettings,
    { case: filters = [], shard, accept }: CaseOptions,
  ) {
    this.files = files;
    this.cases = selectCases(all, { filters: [filters].flat(), shard, models: settings.profile.models });
    this.settings = settings;
    this.#all = all;
    this.#accepts = accept === true;
    this.#baselines = new Map(files.map((file) => [file, readBaseline(file)]));
  }

  /** Cases that spend share a budget, and those that accept write to the project: they must run one at a time. */
  get isSerial(): boolean {
    return spends(this.settings.profile.mode) || this.#accepts;
  }

  async run(subject: Case, signal = this.settings.signal): Promise<CaseReport> {
    const { project, profile } = this.settings;
    const { skip } = subject.spec;
    if (skip) return notRun(subject, project, { skipReason: skip === true ? "it is marked skip" : skip });
    if (signal?.aborted) return notRun(subject, project, { skipReason: "the run was interrupted" });
    const warnings: string[] = [];
    let costUsd: number | null = null;
    for (let tries = 1; ; tries++) {
      const { report, evidence, hasViolation } = await this.#try(subject, signal);
      if (report.costUsd !== null) costUsd = added(costUsd, report.costUsd);
      const mayRetry =
        report.status === "fail" && report.ran === "live" && tries <= profile.retries && !signal?.aborted;
      // A leak or a violation must be reported even if the infrastructure failed afterwards.
      const cause = mayRetry && !hasViolation && evidence && infrastructureFailure(profile, evidence);
      const resetFailure = cause && (await reset(this.settings, signal));
      if (resetFailure) report.failures.push(resetFailure);
      if (!cause || resetFailure)
        return { ...report, costUsd, tries: tries - 1 + report.tries, warnings: [...warnings, ...report.warnings] };
      warnings.push(`try ${tries} met a failure of the infrastructure: ${clip(cause, 200)}`);
    }
  }

  async #try(subject: Case, signal: AbortSignal | undefined): Promise<CaseTry> {
    const {
      project,
      runsDirectory,
      profile: { maxCost, maxLaunches },
    } = this.settings;
    const { deck, expected, file, name } = subject;
    const profile: Profile = {
      ...this.settings.profile,
      // A deck that cases share is paid for once.
      ...(deck !== undefined && this.#written.has(deck) && { mode: "record-missing" }),
      // A fault must not reach a recording.
      ...(subject.spec.faults && { mode: "replay" }),
      maxCost: maxCost && added(maxCost, -(this.costUsd ?? 0)),
      maxLaunches: maxLaunches && maxLaunches - this.#launches,
    };
    const reached =
      (profile.maxCost ?? 1) <= 0
        ? `the cost cap of ${formatCost(maxCost)}`
        : (profile.maxLaunches ?? 1) <= 0 && `the cap of ${maxLaunches} launches`;
    if (reached && deck !== undefined && spends(profile.mode)) {
      const failures = [`it was not run: ${reached} is reached\n  raise it, or select fewer cases`];
      return { report: notRun(subject, project, { failures }) };
    }
    const caseTry = await runCase(subject, {
      ...this.settings,
      profile,
      signal,
      // Of cases that share a golden, as the models of a matrix do, the first rewrites it and the others are compared.
      accept: this.#accepts && expected !== undefined && !this.#written.has(expected),
      untouchable: [runsDirectory, join(project, ".git"), ...pathsOfOthers(subject, this.#all)],
      baseline: this.#baselines.get(file)?.get(name),
    });
    const { report, evidence } = caseTry;
    if (report.costUsd !== null) this.costUsd = added(this.costUsd, report.costUsd);
    if (report.status !== "fail" && deck !== undefined && profile.mode === "record") this.#written.add(deck);
    if (report.status !== "fail" && expected !== undefined) this.#written.add(expected);
    if (evidence) this.#count(subject, evidence);
    return caseTry;
  }

  #count({ deck, flowFile }: Case, { report, earlierCalls, declared, calls }: Evidence): void {
    this.#launches += report.launches;
    if (deck !== undefined) this.settings.earlierCalls = earlierCalls;
    const kinds = getOrInsert(this.#flows, shownPath(flowFile, this.settings.project), () => new Map());
    for (const { kind, file } of declared) {
      kinds.set(`${kind} ${file}`, kind);
      if (calls.some((call) => call.kind === kind)) this.#reached.add(`${kind} ${file}`);
    }
  }

  unreached(): SuiteReport["unreached"] {
    return [...this.#flows].flatMap(([flow, declared]) => {
      const kinds = [...declared].flatMap(([id, kind]) => (this.#reached.has(id) ? [] : kind));
      return kinds.length > 0 ? [{ flow, kinds }] : [];
    });
  }
}

/** The first reason why a run failed, if all of them match the profile's `retryOn`. A string pattern ignores case. */
function infrastructureFailure({ retryOn }: Profile, { events, report, faults }: Evidence): string | undefined {
  const failed = events.filter(({ stop }) => !isOk(stop) && stop !== "cancelled");
  const thrown = report.error && report.error.key === undefined ? [report.error.message] : [];
  const causes = [...failed.map(({ stop, reason }) => `${stop}: ${reason}`), ...thrown, ...report.problems, ...faults];
  const patterns = retryOn.map((pattern) => (typeof pattern === "string" ? new RegExp(pattern, "i") : pattern));
  return causes.every((cause) => patterns.some((pattern) => cause.search(pattern) >= 0)) ? causes[0] : undefined;
}

/** Runs the profile's reset command. Returns why it failed, if it did. */
async function reset({ profile, project }: CaseSettings, signal: AbortSignal | undefined): Promise<string | undefined> {
  if (!profile.reset) return undefined;
  try {
    const { code, stderr } = await runProgram({ command: profile.reset, cwd: project, signal });
    if (code === 0) return undefined;
    return `it was not tried again, since the reset command failed: ${clip(failureLines(stderr), 400) || `exit code ${code}`}`;
  } catch (error) {
    return `it was not tried again: ${messageOf(error)}`;
  }
}
