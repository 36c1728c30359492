import { relative, resolve } from "node:path";
import type { RunnerTask, RunnerTestCase, RunnerTestFile } from "vitest";
import type { Config } from "../../core/config/config.ts";
import { findConfig } from "../../core/config/load-config.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { pathWithin, shownPath, toPosix } from "../../core/fs/paths.ts";
import { shellCommand } from "../../core/process/shell.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { currentScope, processState } from "../../core/scope.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { intercept } from "../../http/intercept/intercept.ts";
import type { Undo } from "../../http/patch.ts";
import { seal } from "../../http/seal/seal.ts";
import { wayToProject } from "../../run/deck/open-deck.ts";
import { tallyUsed, writeUsage } from "../../run/deck/usage.ts";
import {
  inMode,
  modeFromEnvironment,
  planScope,
  runScope,
  storableName,
  type TapeMode,
} from "../../run/owners/test/with-tape.ts";
import type { Plan, ScopedSubject } from "../../run/plan/plan.ts";
import { loadSealedConfig } from "../../run/plan/sealed-config.ts";
import type { EndedRun } from "../../run/run.ts";
import { Deck, isDeck } from "../../tape/deck.ts";
import { deckOfFile } from "./file-deck.ts";
import type { Settings } from "./settings.ts";
import { aHookFailed, everyTestPassed, FILE_SCOPE, insistOnFailure, nameTests, tryPassed } from "./tasks.ts";

/**
 * Thrown to end a session without keeping its recording. It is not reported, since Vitest already has the test's
 * failure.
 */
const NOT_KEPT = new Error("it did not pass");

/**
 * The file that was opened last. It is kept on `process`, because the `vm` pools give each file its own `globalThis`.
 */
const LAST_FILE = Symbol.for("flowtape.vitest.file");
const worker = process as { [LAST_FILE]?: TapedFile };

/** Begins to tape a test file, before any of its code has loaded. */
export async function openFile(file: RunnerTestFile, settings: Settings): Promise<TapedFile> {
  const mode = modeFromEnvironment();
  const { options, root } = settings;
  const path = options.config === undefined ? findConfig(root) : resolve(root, options.config);
  const config = await loadSealedConfig(path, { maySpend: spends(mode) });
  // Vitest runs no hook of a file that it skips or cannot load, so the last one may still be open.
  await worker[LAST_FILE]?.close({ keep: false });
  worker[LAST_FILE]?.release();
  const taped = new TapedFile(file, settings, mode, config);
  worker[LAST_FILE] = taped;
  await taped.open();
  return taped;
}

/**
 * One run of a test file. Each try of a test gets its own session, inside the file's session for calls outside any
 * test.
 */
export class TapedFile {
  readonly #file: RunnerTestFile;
  readonly #plan: Plan;
  readonly #subject: ScopedSubject;
  readonly #planOf: (subject: ScopedSubject, mode?: TapeMode) => Plan;
  /** The tests of which a try has been kept. A further try of one is a repeat. */
  readonly #kept = new WeakSet<RunnerTestCase>();
  readonly #redactor: Redactor;
  readonly #undos: Undo[];
  #names: Map<RunnerTask, string> | undefined;
  #run: Promise<EndedRun> | undefined;
  #end: ((keep: boolean) => void) | undefined;
  #used: (() => string[]) | undefined;

  constructor(file: RunnerTestFile, settings: Settings, mode: TapeMode, config: Config) {
    const { options, root, decks, vitest } = settings;
    const path = toPosix(relative(root, file.filepath)).replace(/(?<=^|\/)\.\.(?=\/)/g, "_up");
    const again = (how: TapeMode, from: string) => [
      ...[...inMode(how), "npx", "vitest", "run", shownPath(file.filepath, vitest.root), ...vitest.flags],
      ...(vitest.root === from ? [] : ["--root", toPosix(relative(from, vitest.root))]),
    ];
    this.#file = file;
    this.#redactor = new Redactor(config.redact);
    this.#subject = {
      type: "test",
      scope: FILE_SCOPE,
      // A deck outside its project does not store the project's path, so its command is written for the user's
      // directory.
      command: again("record", pathWithin(root, decks) === undefined ? vitest.cwd : root),
      remedy: shellCommand(...again("record-missing", vitest.cwd)),
      sealedAlready: true,
    };
    const deck = deckOfFile(settings, path, { records: spends(mode) });
    this.#planOf = (subject, how = mode) => planScope({ ...options, deck, cwd: root, mode: how, config }, subject);
    this.#plan = this.#planOf(this.#subject);
    // These stay in place after the file's session ends, so that a timer that a test left behind cannot spend either.
    this.#undos = [intercept(), ...(spends(mode) ? [] : [seal(config.http)])];
  }

  open(): Promise<unknown> {
    const { deck } = this.#plan;
    if (deck !== undefined) this.#used = tallyUsed(deck);
    this.#noteUsage(false, []);
    return new Promise((opened, failed) => {
      this.#run = runScope(this.#plan, {}, () => {
        processState.ambient = currentScope();
        opened(undefined);
        return new Promise((pass, fail) => {
          this.#end = (keep) => (keep ? pass(undefined) : fail(NOT_KEPT));
        });
      });
      this.#run.catch(failed);
    });
  }

  async run(runTests: () => Promise<void>): Promise<void> {
    await runTests();
    // The hooks' recording is kept even if some tests failed, because the tests that passed need it.
    const keep = !aHookFailed(this.#file);
    const whole = keep && everyTestPassed(this.#file);
    this.#subject.partial = !whole;
    const problems = await this.close({ keep });
    if (whole && spends(this.#plan.mode)) this.#noteCommand();
    this.#noteUsage(whole && problems.length === 0, this.#used?.() ?? []);
    if (problems.length > 0) throw failure(problems);
  }

  async runTest(test: RunnerTestCase, runTry: () => Promise<void>): Promise<void> {
    this.#names ??= nameTests(this.#file);
    const scope = storableName(this.#names.get(test) ?? test.name, this.#redactor);
    // A repeat gets the first run's answers, as it will in a replay. Recording it afresh would pay for them and drop them.
    const isRepeat = this.#plan.mode === "record" && this.#kept.has(test);
    const plan = this.#planOf({ ...this.#subject, scope }, isRepeat ? "record-missing" : undefined);
    const abandon = new AbortController();
    let running: Promise<void> | undefined;
    const problems = await runScope(plan, { signal: abandon.signal }, async () => {
      running = runTry();
      await running;
      if (tryPassed(test)) return;
      // Cancel tasks that are still running, as after a timeout, or they would hold up the next test.
      if (currentScope()?.group?.running) abandon.abort();
      throw NOT_KEPT;
    }).then(problemsOf, (error) => {
      if (error instanceof FlowtapeError) return [error.message];
      throw error;
    });
    await running;
    if (problems.length === 0 && tryPassed(test)) this.#kept.add(test);
    if (problems.length === 0) return;
    insistOnFailure(test);
    throw failure(problems);
  }

  /** Ends the file's session. Returns the problems that arose outside the tests. */
  async close({ keep }: { keep: boolean }): Promise<string[]> {
    this.#end?.(keep);
    return this.#end && this.#run ? problemsOf(await this.#run) : [];
  }

  release(): void {
    processState.ambient = undefined;
    for (const undo of this.#undos.splice(0)) undo();
  }

  #noteUsage(whole: boolean, tapes: string[]): void {
    const { deck, runsDirectory } = this.#plan;
    if (deck !== undefined) writeUsage(deck, runsDirectory, { whole, tapes }, this.#file.filepath);
  }

  /** Updates the deck's record command, since the file and its deck may have been moved. */
  #noteCommand(): void {
    const deck = this.#plan.deck === undefined ? undefined : new Deck(this.#plan.deck);
    const manifest = deck && isDeck(deck.directory) ? deck.manifest() : undefined;
    const { command } = this.#subject;
    if (manifest?.type === "test" && String(manifest.command) !== String(command)) {
      deck?.writeManifest({ ...manifest, command, root: wayToProject(deck.directory, this.#plan.project) });
    }
  }
}

function problemsOf({ report, traffic }: EndedRun): string[] {
  return [...new Set([...report.problems, ...(report.interrupted ? traffic.misses : [])])];
}

/** An error with no stack: the stack would only point into flowtape. */
function failure(problems: string[]): FlowtapeError {
  const error = new FlowtapeError("tape_failed", problems.join("\n\n"));
  error.stack = `${error.name}: ${error.message}`;
  return error;
}
