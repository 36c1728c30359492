import type { FaultSite } from "../../context/faults.ts";
import type { Config } from "../../core/config/config.ts";
import { describeDifferences } from "../../core/diff/diff-text.ts";
import { flag } from "../../core/process/shell.ts";
import { indent } from "../../core/text.ts";
import { type FaultName, formatStrike, type Strike } from "../../core/types/fault.ts";
import type { Selection } from "../selection.ts";
import type { FaultsOptions } from "./faults.ts";
import { type FaultsReport, type FaultTrial, findingsOf, placeOf } from "./report.ts";
import { isFinding, judge, outputChanges, type Ran, resultChanges, type Swept } from "./trial.ts";
import { TrialPool } from "./trial-pool.ts";

/** How many more clean runs must agree before a finding is believed. */
const CONFIRMING_RUNS = 6;

const FIRST_RUN_MS = 10 * 60_000;

/** What is swept of one deck. */
export interface Target {
  deck: string;
  swept: Swept;
  /** The command that repeats a trial, given its `--fault` flag. */
  commandFor(fault: string[]): string;
}

/** What the sweeps of all decks share. Each adds to the `report`, to `known` and to the count of trials. */
export interface Shared {
  options: FaultsOptions;
  selection: Selection;
  faults: readonly FaultName[];
  report: FaultsReport;
  /** What `--key` and `--kind` can name. */
  known: { key: string; kind: string }[];
  done: number;
  total: number;
}

/** What trials are held against: the clean replay in which `executes` alone really runs. */
interface Baseline {
  executes?: string;
  kind: string;
  clean: Ran;
}

type Planned = FaultSite & { kind: string; baseline: Baseline; fault: FaultName };

/** The sweep of one deck. */
export class Sweep {
  readonly #pool: TrialPool;
  readonly #target: Target;
  readonly #allowed: string[];
  readonly #shared: Shared;

  constructor(target: Target, { redact, faults }: Config, shared: Shared) {
    const { timeout } = shared.options;
    const limitMs = timeout ? Math.max(timeout * 1000, 60_000) : FIRST_RUN_MS;
    this.#pool = new TrialPool({ ...target.swept, redact }, { ...shared.options, limitMs });
    this.#target = target;
    this.#allowed = faults?.allow ?? [];
    this.#shared = shared;
  }

  async run(): Promise<void> {
    try {
      for (const trial of await this.#try(await this.#plan())) this.#shared.report.trials.push(trial);
    } finally {
      await this.#pool.close();
    }
  }

  /** Makes the clean runs, which show where faults can strike. */
  async #plan(): Promise<Planned[]> {
    const { options, selection, faults, report, known } = this.#shared;
    const startedAt = performance.now();
    const played = await this.#baseline({ kind: options.command ? "command" : "flow" });
    if (!played) return [];
    this.#pool.limitMs = options.timeout ? options.timeout * 1000 : 20_000 + 5 * (performance.now() - startedAt);

    const isChosen = (task: { key: string; kind: string }) => !selection.isNarrowed || selection.names(task);
    const sitesOf = (baseline: Baseline) =>
      baseline.clean.sites
        .filter(({ within }) => within === baseline.executes)
        .map((site) => ({ ...site, kind: site.kind ?? baseline.kind, baseline }))
        .sort((a, b) => (a.key === b.key ? (a.call ?? 0) - (b.call ?? 0) : 0));
    known.push(...played.clean.tasks, ...sitesOf(played));
    const tasks = played.clean.tasks.filter(isChosen);
    for (const { key, obstacle } of tasks)
      if (obstacle) report.skipped.push({ deck: this.#target.deck, key, reason: obstacle });
    const runnable = tasks.filter(({ obstacle }) => obstacle === undefined);
    const executed = await Promise.all(runnable.map(({ key, kind }) => this.#baseline({ executes: key, kind })));
    const sites = [...sitesOf(played).filter(isChosen), ...executed.flatMap((one) => (one ? sitesOf(one) : []))];
    return sites.flatMap((site) =>
      site.faults.filter((fault) => faults.includes(fault)).map((fault) => ({ ...site, fault })),
    );
  }

  /** With `isAlone`, it runs in a new process. */
  #runOnce(executes: string | undefined, { strikes = [] as Strike[], isAlone = false } = {}): Promise<Ran> {
    const {
      options,
      selection: { keys },
    } = this.#shared;
    const isNamed = executes !== undefined && keys.includes(executes);
    const mayStartPrograms = options.yes === true || options.command !== undefined || isNamed;
    return this.#pool.run({ strikes, sweep: { executes, keys, mayStartPrograms } }, isAlone);
  }

  /** Undefined, with the reason in the report, unless two clean runs end well and agree. */
  async #baseline({ executes, kind }: Omit<Baseline, "clean">): Promise<Baseline | undefined> {
    const wasIsolated = this.#pool.isolates;
    const clean = await this.#runOnce(executes);
    if (this.#lacksConsent(executes, clean)) return undefined;
    const problem = failureOf(clean) ?? unsteadiness(clean, await this.#runOnce(executes));
    if (problem === undefined) return { executes, kind, clean };
    if (!wasIsolated && clean.ending !== "hung") {
      // An earlier run may have left state in a package or a global, which a new process does not have.
      const alone = () => this.#runOnce(executes, { isAlone: true });
      const [first, second] = await Promise.all([alone(), alone()]);
      if ((failureOf(first) ?? unsteadiness(first, second)) === undefined) {
        this.#pool.isolates = true;
        return { executes, kind, clean: first };
      }
    }
    this.#noteProblem(executes, problem);
    return undefined;
  }

  #noteProblem(executes: string | undefined, problem: string): void {
    const what = executes === undefined ? "its clean replay" : `when ${executes} really runs, its clean replay`;
    this.#shared.report.problems.push(`${this.#target.deck}: ${what} ${problem}`);
  }

  #lacksConsent(executes: string | undefined, ran: Ran): boolean {
    const starts = [...new Set(ran.starts)];
    const { skipped } = this.#shared.report;
    const { deck } = this.#target;
    const key = executes ?? null;
    const reason = `it really starts programs, so it needs your consent: ${starts.join("; ")}`;
    const isTold = skipped.some((one) => one.deck === deck && one.key === key && one.starts);
    if (starts.length > 0 && !isTold) skipped.push({ deck, key, reason, starts });
    return starts.length > 0;
  }

  /** Gives the trials that can be believed. */
  async #try(planned: Planned[]): Promise<FaultTrial[]> {
    const shared = this.#shared;
    shared.total += planned.length;
    shared.options.onProgress?.(shared.done, shared.total);
    const count = () => {
      shared.done++;
      shared.options.onProgress?.(shared.done, shared.total);
    };
    const tried = await Promise.all(planned.map((one) => this.#trial(one).finally(count)));
    const planOf = new Map(tried.map((trial, at) => [trial, planned[at]]));
    const planFor = (trial: FaultTrial) => planOf.get(trial) as Planned;
    const trials = tried.filter((trial) => trial !== undefined);
    const findings = findingsOf(trials);

    const unsteady = new Set<Baseline>();
    const baselines = new Set(findings.flat().map((trial) => planFor(trial).baseline));
    await Promise.all(
      [...baselines].map(async (baseline) => (await this.#isSteady(baseline)) || unsteady.add(baseline)),
    );
    const believed = trials.filter((trial) => !unsteady.has(planFor(trial).baseline));
    if (this.#pool.isolates) return believed;

    // A finding that a new process does not repeat is owed to what an earlier trial left behind.
    const doubtful = findings
      .map(([first]) => first)
      .filter((trial) => believed.includes(trial) && trial.outcome !== "hung" && trial.kind !== "command");
    const again = await Promise.all(doubtful.map((trial) => this.#trial(planFor(trial), true)));
    if (again.every((trial, at) => trial?.outcome === doubtful[at]?.outcome)) return believed;
    this.#pool.isolates = true;
    return this.#try(believed.map(planFor));
  }

  async #isSteady({ executes, clean }: Baseline): Promise<boolean> {
    for (let run = 0; run < CONFIRMING_RUNS; run++) {
      const problem = unsteadiness(clean, await this.#runOnce(executes));
      if (problem === undefined) continue;
      this.#noteProblem(executes, problem);
      return false;
    }
    return true;
  }

  async #trial(
    { baseline, key, kind, call, request, fault }: Planned,
    isAlone = false,
  ): Promise<FaultTrial | undefined> {
    const { deck, commandFor } = this.#target;
    const strike = { key, call, fault };
    const ran = await this.#runOnce(baseline.executes, { strikes: [strike], isAlone });
    if (this.#lacksConsent(baseline.executes, ran)) return undefined;
    const command = commandFor(flag("--fault", formatStrike(strike)));
    if (!ran.hasStruck) {
      this.#shared.report.problems.push(
        `${deck}: its calls differ from run to run, so this fault struck nothing\n  ${command}`,
      );
      return undefined;
    }
    const trial = { deck, key, kind, call: call ?? null, request, fault, ...judge(baseline.clean, ran), command };
    const rules = [kind, key, placeOf(trial), "*"].flatMap((name) => [`${name}=${fault}`, `${name}=*`]);
    const isAllowed = isFinding(trial.outcome) && rules.some((rule) => this.#allowed.includes(rule));
    return isAllowed ? { ...trial, allowed: true } : trial;
  }
}

function failureOf({ ending, error, problems: [problem] }: Ran): string | undefined {
  if (ending === "well" && problem === undefined) return undefined;
  return `fails, so there is no right result to hold a trial against\n${indent(problem ?? error ?? "")}`;
}

function unsteadiness(clean: Ran, again: Ran): string | undefined {
  const calls = ({ sites }: Ran) => `${sites.length} calls`;
  const changes = [...outputChanges(clean, again), ...resultChanges(clean, again)];
  const difference =
    changes.length > 0
      ? describeDifferences(changes, { most: 3 })
      : (failureOf(again) ?? (calls(clean) !== calls(again) && `${calls(clean)}, then ${calls(again)}`));
  if (!difference) return undefined;
  return `differs from run to run, so no fault can be judged\n${indent(difference)}\n  keep times and random values out of the result, or get them from a task of their own`;
}
