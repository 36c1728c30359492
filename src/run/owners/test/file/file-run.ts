import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../../../core/config/config.ts";
import { FlowtapeError } from "../../../../core/errors.ts";
import { unlessError } from "../../../../core/fallible.ts";
import { pathWithin } from "../../../../core/fs/paths.ts";
import { shellCommand } from "../../../../core/process/shell.ts";
import { redactCommand } from "../../../../core/redact/arguments.ts";
import { Redactor } from "../../../../core/redact/redactor.ts";
import { runIn } from "../../../../core/scope.ts";
import { spends } from "../../../../flow/journal/run-format.ts";
import { scopeDirectory, trafficId } from "../../../../tape/names.ts";
import type { RunHooks } from "../../../create-run.ts";
import type { Plan, ScopedSubject } from "../../../plan/plan.ts";
import type { EndedRun } from "../../../run.ts";
import type { RunScope } from "../../../run-scope.ts";
import { inMode, type TapeMode } from "../mode.ts";
import { underRerecord } from "../rerecording.ts";
import { planScope } from "../with-tape.ts";
import { deckOfFile } from "./file-deck.ts";
import { FileResults, type Outcome } from "./file-results.ts";
import { type OpenRun, openRun, problemsOf, tapeFailure } from "./open-run.ts";
import { decksOf, type FilePlace, type TestFile } from "./test-file.ts";
import {
  type DeclaredTest,
  FILE_SCOPE,
  generatedIdHider,
  nameTests,
  redactedName,
  storableName,
} from "./test-names.ts";

/** One try of a test, from before its first `beforeEach` hook until after its last `afterEach` hook. */
export interface TestTry {
  /** In which the test's function and its hooks must run. */
  scope: RunScope;
  /**
   * Keeps the recording if the try passed. Gives the error that the runner must fail the test with, if there is one.
   * `partial` says that part of the test was left out, so that the answers which that part needs stay on its tape.
   */
  end(outcome: Outcome, options?: { partial?: boolean }): Promise<FlowtapeError | undefined>;
}

export interface FileEnding {
  /** The file did not load, or one of its `beforeAll` or `afterAll` hooks failed. */
  broken: boolean;
  /** The titles of the suites whose tests were never declared. No titles at all stand for the whole file. */
  skippedSuites?: string[][];
}

type Told = Pick<ScopedSubject, "caller" | "command" | "remedy" | "fromStart">;

/** The run of `exec` around a test file. */
export interface EnclosingCommand {
  mode: TapeMode;
  config: Config;
  scope: RunScope;
  /** How the tests are recorded, less the secrets that are known by now. */
  told(): Told;
  hooks: RunHooks;
  /** Hears how each try ended. */
  onTry(result: EndedRun): void;
}

/**
 * One run of a test file, under any runner. Each try of a test is a run of its own, inside the file's run for the calls
 * outside any test.
 */
export class FileRun {
  readonly #plan: Plan;
  readonly #subject: ScopedSubject;
  readonly #redactor: Redactor;
  readonly #hideIds: (title: string) => string;
  readonly #results: FileResults;
  readonly #command: EnclosingCommand | undefined;
  readonly #tries = new Set<TestTry>();
  readonly #hasTitleFilter: boolean;
  /**
   * Set while the file's own answers are being replaced. The tests' requests may be made from those, so their tapes wait
   * here and are written with the file's. After a kill the deck is as it was, and the paid answers are in their logs.
   */
  #heldWrites: (() => void)[] | undefined;
  #names = new Map<object, string>();
  #run!: OpenRun;
  #closed: Promise<FlowtapeError | undefined> | undefined;

  /** For a file whose tests run in this process. Call `open` next. */
  static inProcess(file: TestFile, mode: TapeMode, config: Config): FileRun {
    const { root, cwd, filter = [] } = file;
    // A deck outside its project does not store the project's path, so its command is written for the user's directory.
    const words = file.command(pathWithin(root, decksOf(file)) === undefined ? cwd : root, []);
    return new FileRun(file, mode, config, {
      caller: file.path,
      command: [...inMode("record"), ...redactCommand(words, new Redactor(config.redact))],
      remedy: shellCommand(...inMode("record-missing"), ...file.command(cwd, filter)),
      fromStart: shellCommand(...inMode("record"), ...file.command(cwd, filter)),
    });
  }

  /** Begins to tape a file whose tests run in the processes of a command. Its run lies inside the command's. */
  static async openInCommand(file: FilePlace, command: EnclosingCommand): Promise<FileRun> {
    const run = new FileRun(file, command.mode, command.config, command.told(), command);
    const { refusal } = runIn(command.scope, () => run.open());
    if (refusal) throw await refusal();
    return run;
  }

  private constructor(file: FilePlace, mode: TapeMode, config: Config, told: Told, command?: EnclosingCommand) {
    this.#command = command;
    this.#redactor = new Redactor(config.redact);
    this.#hideIds = generatedIdHider(file.path, this.#redactor);
    this.#subject = { type: "test", scope: FILE_SCOPE, ...told, sealedAlready: true, lastsUntilExit: true };
    const deck = deckOfFile(file, { records: spends(mode) });
    const plan = planScope({ ...file.options, deck, cwd: file.root, mode, config }, this.#subject);
    this.#plan = underRerecord(plan, { anyTest: true });
    this.#results = new FileResults(this.#plan, file.path, { isInCommand: command !== undefined });
    this.#hasTitleFilter = Boolean(file.filter?.length);
  }

  /** It reads the file, which a replay need not do. */
  #isFiltered(): boolean {
    return this.#hasTitleFilter || /\.only[(.]|\bf(it|describe)\(/.test(this.#results.sourceText());
  }

  /** False in a replay, and for a file that `rerecord` leaves alone. */
  get maySpend(): boolean {
    return spends(this.#plan.mode);
  }

  /** Starts the run of the calls that belong to no test. */
  open(): Omit<OpenRun, "close"> {
    const mayReplace = this.maySpend && this.#hasTape(FILE_SCOPE);
    // The tests that a filter leaves out go on needing the file's old answers.
    const reuses = mayReplace && this.#isFiltered();
    const plan: Plan = reuses ? { ...this.#plan, mode: "record-missing", redo: undefined } : this.#plan;
    if (mayReplace && plan.mode === "record") this.#heldWrites = [];
    const scheduleWrite = (write: () => void) => {
      this.#writeHeld();
      write();
    };
    this.#run = openRun(plan, { ...this.#command?.hooks, scheduleWrite });
    return this.#run;
  }

  #writeHeld(): void {
    for (const write of this.#heldWrites?.splice(0) ?? []) write();
  }

  /** Takes all the tests that the file has declared so far, skipped ones too. */
  declare(tests: DeclaredTest[]): void {
    this.#names = new Map();
    this.declareMore(tests);
  }

  /** Takes a list that is named by itself, such as the one of another process that runs the same file. */
  declareMore(tests: DeclaredTest[]): void {
    const steady = nameTests(tests.map(([test, titles]) => [test, titles.map(this.#hideIds)]));
    for (const [test, whole] of nameTests(tests)) {
      // A tape that bears the whole title goes on playing. Its id has turned out to be the same in each run.
      const keepsWhole = steady.get(test) === whole || this.#hasTape(storableName(whole, this.#redactor));
      this.#names.set(test, storableName(keepsWhole ? whole : (steady.get(test) as string), this.#redactor));
    }
  }

  #hasTape(name: string): boolean {
    const { deck } = this.#plan;
    if (deck === undefined) return false;
    return [`${trafficId(name)}.json`, scopeDirectory(name)].some((path) => existsSync(join(deck, path)));
  }

  /** The name of a declared test's tape. */
  nameOf(test: object): string {
    return this.#names.get(test) as string;
  }

  hasTape(test: object): boolean {
    return this.#hasTape(this.nameOf(test));
  }

  /** Stands for a whole try that made no call. It counts only for a test of which nothing else is known. */
  noteWithoutCalls(test: object, outcome: Outcome): void {
    if (!this.#results.hasRun(this.nameOf(test))) this.#results.note(this.nameOf(test), outcome, undefined);
  }

  /** `test` must have been declared. */
  beginTry(test: object): TestTry {
    const scope = this.nameOf(test);
    const plan = this.#planOfTry(scope);
    // A repeat reads the first run's tape.
    if (this.#results.hasPassed(scope)) this.#writeHeld();
    const held = this.#heldWrites;
    const hooks: RunHooks = { ...this.#command?.hooks, scheduleWrite: held && ((write) => held.push(write)) };
    const run = runIn(this.#run.scope, () => openRun(plan, hooks));
    let ended: Promise<FlowtapeError | undefined> | undefined;
    const end = async (outcome: Outcome, partial: boolean) => {
      this.#tries.delete(attempt);
      Object.assign(plan.subject, this.#command?.told(), { partial });
      const closed = await run.close(outcome === "passed");
      const [result, problems] = [unlessError(closed), problemsOf(closed)];
      const counted = problems.length > 0 && outcome !== "todo" ? "failed" : outcome;
      this.#results.note(scope, counted, result);
      if (result) this.#command?.onTry(result);
      return counted === "failed" && problems.length > 0 ? tapeFailure(problems) : undefined;
    };
    const attempt: TestTry = {
      scope: run.scope,
      end: (outcome, { partial = false } = {}) => (ended ??= end(outcome, partial)),
    };
    this.#tries.add(attempt);
    return attempt;
  }

  #planOfTry(scope: string): Plan {
    const plan = { ...this.#plan, subject: { ...this.#subject, scope, lastsUntilExit: false } };
    if (!spends(plan.mode) || plan.mode === "live") return plan;
    const allowed = underRerecord(plan);
    // A command's test has no code in this process to seal.
    const sealedAlready = this.#command !== undefined;
    if (!spends(allowed.mode)) return { ...allowed, subject: { ...plan.subject, sealedAlready } };
    // A repeat gets the first run's answers, as it will in a replay. Recording it afresh would pay for them and drop them.
    return this.#results.hasPassed(scope) ? { ...plan, mode: "record-missing", redo: undefined } : allowed;
  }

  /**
   * Ends the file's run, and gives the error for what went wrong outside the tests. Unless the file is `broken`, the
   * recording of its hooks is kept even if some tests failed, because the tests that passed need it.
   */
  close({ broken, skippedSuites = [] }: FileEnding): Promise<FlowtapeError | undefined> {
    this.#closed ??= this.#close(broken, skippedSuites);
    return this.#closed;
  }

  async #close(broken: boolean, skippedSuites: string[][]): Promise<FlowtapeError | undefined> {
    await Promise.all([...this.#tries].map((attempt) => attempt.end("failed")));
    const tests = [...this.#names.values()];
    const spellings = skippedSuites.flatMap((titles) => [titles, titles.map(this.#hideIds)]);
    const suites = spellings.map((titles) => titles.map((title) => redactedName(title, this.#redactor)));
    this.#subject.partial = broken || suites.length > 0 || !tests.every((name) => this.#results.hasPassed(name));
    Object.assign(this.#subject, this.#command?.told());
    const result = await this.#run.close(!broken);
    if (result instanceof FlowtapeError) return result;
    const problems = problemsOf(result);
    this.#results.note(FILE_SCOPE, broken || problems.length > 0 ? "failed" : "passed", result);
    const hasNewAnswers = this.#heldWrites !== undefined && Boolean(result.report.recorded?.tapes.length);
    this.#results.finish(tests, suites, result.report, { hasNewAnswers });
    return problems.length > 0 ? tapeFailure(problems) : undefined;
  }
}
