import { existsSync, readFileSync } from "node:fs";
import { orNothing, unlessError } from "../../../../core/fallible.ts";
import { shownPath } from "../../../../core/fs/paths.ts";
import { lazy } from "../../../../core/memo.ts";
import { unobserved } from "../../../../core/process/activity.ts";
import { flag, flowtapeCommand } from "../../../../core/process/shell.ts";
import { formatCost, plural, printable, someOf } from "../../../../core/text.ts";
import { spends } from "../../../../flow/journal/run-format.ts";
import { Deck, isDeck } from "../../../../tape/deck.ts";
import { TRAFFIC_KIND, trafficId } from "../../../../tape/names.ts";
import { wayToProject } from "../../../deck/open-deck.ts";
import { type Miss, missesOf, readUsage, tallyUsed, writeUsage } from "../../../deck/usage.ts";
import type { Plan, ScopedSubject } from "../../../plan/plan.ts";
import type { RunReport, RunResult } from "../../../report.ts";
import { FILE_SCOPE, likelyOldNames, mayBeDeclared, TITLE_SEPARATOR } from "./test-names.ts";

/** `todo` is for a test that its runner lets fail. It is not recorded, and a miss does not count against it. */
export type Outcome = "passed" | "failed" | "skipped" | "todo";

/** What one run of a test file learns about its deck. It is left under `runs/` for `freshness` and `prune`. */
export class FileResults {
  readonly #plan: Plan;
  readonly #source: string;
  readonly #isInCommand: boolean;
  /** A live run has none. */
  readonly #deck: Deck | undefined;
  readonly #used: (() => string[]) | undefined;
  /** By test, how its last try ended. */
  readonly #outcomes = new Map<string, Outcome>();
  /** An earlier run's miss stands until its test passes or misses again, so that a filter does not hide it. */
  #misses: Miss[];
  /** The tests that made no call in a recording, perhaps for lack of a key. Only a replay tells that they need no tape. */
  readonly #idle = new Set<string>();
  /** Of each try. A tape that is written later is added to its report then. */
  readonly #recordings: RunReport["recorded"][] = [];
  /** Empty for a deck that has no file. */
  readonly sourceText = lazy(() => orNothing(() => unobserved(() => readFileSync(this.#source, "utf8"))) ?? "");

  /** `isInCommand` says that the file runs under `exec`, whose command may run other files too, or a part of this one. */
  constructor(plan: Plan, source: string, { isInCommand }: { isInCommand: boolean }) {
    this.#isInCommand = isInCommand;
    this.#plan = plan;
    this.#source = source;
    this.#deck = plan.deck === undefined ? undefined : new Deck(plan.deck);
    this.#used = plan.deck === undefined ? undefined : tallyUsed(plan.deck);
    this.#misses = (this.#deck && readUsage(this.#deck.directory, plan.runsDirectory)?.misses) ?? [];
    // A run that is killed leaves no claim that a tape is unused.
    this.#write(false, []);
  }

  get #recorded(): number {
    return this.#recordings.flatMap((recording) => recording?.tapes ?? []).length;
  }

  hasRun(test: string): boolean {
    return this.#outcomes.has(test);
  }

  hasPassed(test: string): boolean {
    return this.#outcomes.get(test) === "passed";
  }

  note(test: string, outcome: Outcome, result: RunResult | undefined): void {
    this.#outcomes.set(test, outcome);
    if (result?.report.recorded) this.#recordings.push(result.report.recorded);
    if (result && spends(this.#plan.mode) && isIdle(result)) this.#idle.add(test);
    const misses = result && outcome !== "todo" ? missesOf(test, result) : [];
    if (result?.traffic.needsFromStart) for (const miss of misses) miss.recordWith = this.#plan.subject.command;
    if (outcome === "passed" || misses.length > 0)
      this.#misses = [...this.#misses.filter(({ scope }) => scope !== test), ...misses];
  }

  /**
   * `tests` names all that the file declares. `report` is that of the file's run, which counts its tests' answers too.
   * `hasNewAnswers` says that the file's own answers have been replaced.
   */
  finish(tests: string[], skippedSuites: string[][], report: RunReport, { hasNewAnswers = false }): void {
    const deck = this.#deck;
    if (!deck) return;
    const prefixes = skippedSuites.map((titles) => titles.map((title) => title + TITLE_SEPARATOR).join(""));
    const declared = new Set([FILE_SCOPE, ...tests]);
    const exists = (test: string) =>
      declared.has(test) ||
      prefixes.some((prefix) => test.startsWith(prefix)) ||
      mayBeDeclared(test, tests, this.sourceText());
    const isLoaded = this.hasPassed(FILE_SCOPE);
    if (isLoaded) this.#misses = this.#misses.filter(({ scope }) => exists(scope));

    const used = this.#used?.() ?? [];
    const unreached = unreachedTapes(deck, new Set(used));
    const gone = unreached.flatMap(({ test }) => (test === undefined || exists(test) ? [] : test));
    if (isLoaded) this.#noteRenames(deck, gone);
    const isSkipped = (test: string) => exists(test) && !this.hasPassed(test);
    const leftOut = unreached.flatMap(({ test }) => (test && (isSkipped(test) || this.#idle.has(test)) ? test : []));
    if (hasNewAnswers) this.#noteOutdated(leftOut.filter((test) => test !== FILE_SCOPE));

    const hasSkipped = prefixes.length > 0 || [...tests, ...leftOut].some(isSkipped);
    // A skipped test that calls `withTape` may own a tape of any name.
    const mayOwnAny = hasSkipped && this.sourceText().includes("withTape");
    const isWhole = ![...this.#outcomes.values()].includes("failed") && !mayOwnAny;
    // The hooks of a skipped suite did not run either, so the file's own tapes may still be needed.
    const mayBeNeeded = (test = FILE_SCOPE) => leftOut.includes(test) || (hasSkipped && test === FILE_SCOPE);
    const spared = isWhole ? unreached.filter(({ test }) => mayBeNeeded(test)).map(({ id }) => id) : [];
    const mayBeFiltered = this.#isInCommand && (spared.length > 0 || this.#recorded === 0);
    if (isWhole && spends(this.#plan.mode) && !mayBeFiltered) this.#updateCommand(deck);
    this.#write(isWhole, [...used, ...spared]);
    if (!this.#isInCommand) this.#summarize(deck, report);
  }

  #noteRenames(deck: Deck, gone: string[]): void {
    const lacking = this.#misses.filter(({ scope, id }) => scope !== FILE_SCOPE && !existsSync(deck.pathOf(id)));
    const renames = likelyOldNames([...new Set(lacking.map(({ scope }) => scope))], [...new Set(gone)]);
    for (const miss of this.#misses) miss.renamedFrom = renames.get(miss.scope);
    for (const [name, old] of renames) {
      const command = flowtapeCommand("mv", shownPath(deck.directory), flag("--name", old), flag("--to", name));
      process.stderr.write(`flowtape: if this test was only renamed, keep its tape: ${command}\n`);
    }
  }

  /** These tests' tapes may hold requests that were made from the file's old answers. The file's next run tells. */
  #noteOutdated(tests: string[]): void {
    const names = [...new Set(tests)];
    if (names.length === 0) return;
    const left = `${someOf(names, 3)} ${names.length === 1 ? "was" : "were"} not recorded with them`;
    const { remedy } = this.#plan.subject as ScopedSubject;
    const problem = `the file's hooks have new answers, and ${left}\n  record what then differs: ${remedy}`;
    const id = trafficId(FILE_SCOPE);
    this.#misses.push({ scope: FILE_SCOPE, id, key: FILE_SCOPE, kind: TRAFFIC_KIND, why: [], problem });
    process.stderr.write(`flowtape: warning: ${printable(`${shownPath(this.#source)}: ${problem}`)}\n`);
  }

  #write(whole: boolean, tapes: string[]): void {
    const command = this.#isInCommand ? undefined : this.#plan.subject.command;
    const usage = { whole, tapes, misses: this.#misses, command };
    if (this.#deck) writeUsage(this.#deck.directory, this.#plan.runsDirectory, usage, this.#source);
  }

  /** The file and its deck may have been moved, or the project may have changed its runner. */
  #updateCommand(deck: Deck): void {
    const manifest = isDeck(deck.directory) ? deck.manifest() : undefined;
    const { command } = this.#plan.subject;
    if (manifest?.type === "test" && String(manifest.command) !== String(command))
      deck.writeManifest({ ...manifest, command, root: wayToProject(deck.directory, this.#plan.project) });
  }

  #summarize(deck: Deck, { answers, costUsd }: RunReport): void {
    if (this.#recorded + answers.paid === 0) return;
    const counts = `recorded ${plural(this.#recorded, "tape")}; paid for ${plural(answers.paid, "answer")}, reused ${answers.reused}`;
    const cost = costUsd === null ? "" : `, cost ${formatCost(costUsd)}`;
    process.stderr.write(`flowtape: ${printable(shownPath(deck.directory))}: ${counts}${cost}\n`);
  }
}

function isIdle({ traffic, decisions, events }: RunResult): boolean {
  return traffic.played + traffic.sent + decisions.length + events.length === 0;
}

/** The other tapes than those `used`, each with its test. A tape that cannot be read may be any test's. */
function unreachedTapes(deck: Deck, used: Set<string>): { id: string; test?: string }[] {
  return deck.ids().flatMap((id) => {
    if (used.has(id)) return [];
    const tape = unlessError(deck.tryRead(id));
    return { id, test: tape?.scope ?? tape?.key };
  });
}
