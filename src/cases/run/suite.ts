import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { findConfig } from "../../core/config/find-config.ts";
import { messageOf, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { runProgram } from "../../core/process/child-process.ts";
import { failureLines } from "../../core/process/failure-lines.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { isSealed } from "../../core/scope.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import { clip, formatCost } from "../../core/text.ts";
import { added } from "../../core/types/task-result.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { loadSealedConfig } from "../../run/plan/sealed-config.ts";
import { type Case, findCaseFiles, loadCases, selectCases } from "../load/cases.ts";
import type { CaseOptions } from "../load/options.ts";
import { isInfrastructure, type Profile, resolveProfile } from "../load/profiles.ts";
import { readBaseline } from "../report/baseline.ts";
import type { CaseReport, Measures, SuiteReport } from "../report/report.ts";
import { configOf, pathsOfOthers, type SuiteSettings } from "./case-plan.ts";
import { type CaseTry, notRun, runCase, soakCase } from "./run-case.ts";

/** The cases of one run, with what they share: a profile, a budget, and what they have reached. */
export class Suite {
  readonly files: readonly string[];
  readonly cases: readonly Case[];
  readonly profile: Profile;
  /** Every loaded case, including those that the filters left out. */
  readonly #all: readonly Case[];
  readonly #settings: SuiteSettings;
  readonly #options: CaseOptions;
  readonly #baselines: Map<string, Map<string, Measures>>;
  readonly #flows = new Map<string, Set<string>>();
  readonly #reached = new Set<string>();
  /** The decks and the goldens that a case of this run has written. */
  readonly #written = new Set<string>();
  #launches = 0;
  #earlierCalls: CaseTry["earlierCalls"];
  costUsd: number | null = null;

  /**
   * Loads and checks the cases, configs and profile before any case runs. Refuses a profile that spends unless
   * confirmed.
   */
  static async open(project: string, paths: readonly string[], options: CaseOptions): Promise<Suite> {
    if (options.accept && process.env.CI)
      throw new UsageError(
        "accept_in_ci",
        "--accept is refused where CI is set",
        "accept on your own machine, and commit the result",
      );
    const files = findCaseFiles(project, paths);
    const all = loadCases(files, project);
    const config = options.config === undefined ? undefined : resolve(project, options.config);
    const configs = new Set(
      config ? [config] : [...all.map((one) => configOf(one, project)).reverse(), findConfig(project)],
    );
    const profiles = {};
    // A missing config that only one case names fails that case, not the suite.
    for (const path of [...configs].filter((one) => config || (one && existsSync(one))))
      Object.assign(profiles, (await loadSealedConfig(path, { maySpend: options.confirmProviderUsage })).profiles);
    const named = resolveProfile(options.profile ?? "replay", profiles);
    const profile = {
      ...named,
      allowStale: options.allowStale,
      maxCost: options.maxCost ?? named.maxCost,
      maxLaunches: options.maxLaunches ?? named.maxLaunches,
    };
    if (spends(profile.mode) && !options.confirmProviderUsage) {
      throw new UsageError(
        "unconfirmed_spending",
        `the profile ${profile.name} runs real agents, which costs money`,
        "to go ahead, add --confirm-provider-usage",
      );
    }
    if (spends(profile.mode) && isSealed()) {
      throw new UsageError(
        "sealed",
        `the profile ${profile.name} spends, and this process is replaying`,
        `run it with ${FLOWTAPE} test, or with FLOWTAPE_MODE=live`,
      );
    }
    const filters = [options.case ?? []].flat();
    const cases = selectCases(all, { filters, shard: options.shard, models: profile.models });
    const settings = { project, config, runsDirectory: runsDirectoryOf(project, options.runsDir) };
    return new Suite({ files, cases, profile }, all, settings, options);
  }

  private constructor(
    found: Pick<Suite, "files" | "cases" | "profile">,
    all: Case[],
    settings: SuiteSettings,
    options: CaseOptions,
  ) {
    this.files = found.files;
    this.cases = found.cases;
    this.profile = found.profile;
    this.#all = all;
    this.#settings = settings;
    this.#options = options;
    this.#baselines = new Map(found.files.map((file) => [file, readBaseline(file)]));
  }

  /** Cases that spend share a budget, and those that accept write to the project: they must run one at a time. */
  get isSerial(): boolean {
    return spends(this.profile.mode) || this.#options.accept === true;
  }

  async run(subject: Case, signal = this.#options.signal): Promise<CaseReport> {
    const { project } = this.#settings;
    const { skip } = subject.spec;
    if (skip || signal?.aborted) {
      const skipReason = !skip ? "the run was interrupted" : skip === true ? "it is marked skip" : skip;
      return notRun(subject, project, { skipReason }).report;
    }
    const warnings: string[] = [];
    let costUsd: number | null = null;
    for (let tries = 1; ; tries++) {
      const { report, causes, hasViolation } = await this.#try(subject, signal);
      if (report.costUsd !== null) costUsd = added(costUsd, report.costUsd);
      const mayRetry =
        report.status === "fail" && report.ran === "live" && tries <= this.profile.retries && !signal?.aborted;
      // A leak or a violation must be reported even if the infrastructure failed afterwards.
      const retries =
        mayRetry &&
        !hasViolation &&
        causes.length > 0 &&
        causes.every((cause) => isInfrastructure(this.profile, cause));
      const resetFailure = retries ? await this.#reset(signal) : undefined;
      if (resetFailure) report.failures.push(resetFailure);
      if (!retries || resetFailure)
        return { ...report, costUsd, tries: tries - 1 + report.tries, warnings: [...warnings, ...report.warnings] };
      warnings.push(`try ${tries} met a failure of the infrastructure: ${clip(causes[0] ?? "", 200)}`);
    }
  }

  /** Repeats the flow of the case at `index` in one process. Gives its samples, or why there are none. */
  soak(index: number, ms: number): ReturnType<typeof soakCase> {
    const options = { ...this.#settings, profile: this.profile, signal: this.#options.signal };
    return soakCase(this.cases[index] as Case, options, ms);
  }

  async #try(subject: Case, signal: AbortSignal | undefined): Promise<CaseTry> {
    const { project } = this.#settings;
    const { deck, expected, flowFile, file, name } = subject;
    const { maxCost, maxLaunches } = this.profile;
    const profile: Profile = {
      ...this.profile,
      // A deck that cases share is paid for once.
      ...(deck !== undefined && this.#written.has(deck) && { mode: "record-missing" }),
      // A fault must not reach a recording.
      ...(subject.spec.faults && { mode: "replay" }),
      maxCost: maxCost === undefined ? undefined : added(maxCost, -(this.costUsd ?? 0)),
      maxLaunches: maxLaunches === undefined ? undefined : maxLaunches - this.#launches,
    };
    const reached =
      (profile.maxCost ?? 1) <= 0
        ? `the cost cap of ${formatCost(maxCost)}`
        : (profile.maxLaunches ?? 1) <= 0 && `the cap of ${maxLaunches} launches`;
    if (reached && deck !== undefined && spends(profile.mode))
      return notRun(subject, project, {
        failures: [`it was not run: ${reached} is reached\n  raise it, or select fewer cases`],
      });

    // Of cases that share a golden, as the models of a matrix do, the first rewrites it and the others are compared.
    const accept = this.#options.accept === true && expected !== undefined && !this.#written.has(expected);
    const caseTry = await runCase(subject, {
      ...this.#settings,
      profile,
      accept,
      earlierCalls: this.#earlierCalls,
      untouchable: [this.#settings.runsDirectory, join(project, ".git"), ...pathsOfOthers(subject, this.#all)],
      signal,
      baseline: this.#baselines.get(file)?.get(name),
    });
    this.#launches += caseTry.launches;
    if (deck !== undefined) this.#earlierCalls = caseTry.earlierCalls ?? this.#earlierCalls;
    if (caseTry.report.costUsd !== null) this.costUsd = added(this.costUsd, caseTry.report.costUsd);
    if (caseTry.report.status !== "fail") {
      if (deck !== undefined && profile.mode === "record") this.#written.add(deck);
      if (expected !== undefined) this.#written.add(expected);
    }
    const flow = shownPath(flowFile, project);
    for (const { kind, file: declaredIn } of caseTry.declared) {
      const id = `${kind} ${declaredIn}`;
      this.#flows.set(flow, (this.#flows.get(flow) ?? new Set<string>()).add(id));
      if (caseTry.reached.includes(kind)) this.#reached.add(id);
    }
    return caseTry;
  }

  /** Runs the profile's reset command. Returns why it failed, if it did. */
  async #reset(signal: AbortSignal | undefined): Promise<string | undefined> {
    const command = this.profile.reset;
    if (!command) return undefined;
    try {
      const { code, stderr } = await runProgram({ command, cwd: this.#settings.project, signal });
      return code === 0
        ? undefined
        : `it was not tried again, since the reset command failed: ${clip(failureLines(stderr), 400) || `exit code ${code}`}`;
    } catch (error) {
      return `it was not tried again: ${messageOf(error)}`;
    }
  }

  unreached(): SuiteReport["unreached"] {
    return [...this.#flows].flatMap(([flow, ids]) => {
      const kinds = [...ids].filter((id) => !this.#reached.has(id)).map((id) => id.slice(0, id.indexOf(" ")));
      return kinds.length > 0 ? [{ flow, kinds }] : [];
    });
  }
}
