import type { Config } from "../../../../core/config/config.ts";
import type { FlowtapeError } from "../../../../core/errors.ts";
import { getOrInsert } from "../../../../core/memo.ts";
import { watchActivity } from "../../../../core/process/watch-activity.ts";
import { processState, runIn } from "../../../../core/scope.ts";
import { intercept } from "../../../../http/intercept/intercept.ts";
import type { Undo } from "../../../../http/patch.ts";
import { seal } from "../../../../http/seal/seal.ts";
import { isUnderAccept } from "../../../accept/accepting-tests.ts";
import { testEnvironment } from "../../../deck/replay-environment.ts";
import type { RunScope } from "../../../run-scope.ts";
import { knownConfig } from "../known-config.ts";
import { canRequireLibrary, importLibrary, library } from "../library.ts";
import { modeFromEnvironment, type TapeMode } from "../mode.ts";
import { followOwnServers } from "../own-servers.ts";
import { dormantScope } from "./dormant-scope.ts";
import type { FileEnding, FileRun, TestTry } from "./file-run.ts";
import type { OpenRun } from "./open-run.ts";
import { configPathOf, decksOf, hasUnrecordedNote, storedDeckOf, type TestFile } from "./test-file.ts";
import type { DeclaredTest } from "./test-names.ts";

/** By their directory of decks, the one seal that the open files with no deck share. Mocha has all its files open at once. */
const sharedSeals = new Map<string, { users: number; undo: Undo }>();

/**
 * A test file, as a runner drives it. It is intercepted and sealed before its first line. If it replays and has no deck,
 * it most likely makes no call, so its `FileRun` is started only when its code needs one.
 */
export class TapedFile {
  readonly #file: TestFile;
  readonly #mode: TapeMode;
  readonly #config: Config;
  readonly #undos: Undo[] = [];
  #tests = new Map<object, string[]>();
  #scope: RunScope;
  #started: { run: FileRun; opened: Omit<OpenRun, "close"> } | undefined;
  /** Why code outside the tests could not start the run. That code may have caught the error. */
  #failure: FlowtapeError | undefined;
  #closed: Promise<FlowtapeError | undefined> | undefined;

  /** Begins to tape a file, before any of its code has loaded. Calls outside any scope are then the file's. */
  static async open(file: TestFile): Promise<TapedFile> {
    const [mode, configPath, deck] = [modeFromEnvironment(), configPathOf(file), storedDeckOf(file)];
    const startsNow = mode !== "replay" || deck !== undefined || isUnderAccept() || hasUnrecordedNote(file);
    // Another file may be open, and this one is no part of it.
    processState.ambient = undefined;
    const known = startsNow || file.isInVm || !canRequireLibrary ? undefined : knownConfig(configPath);
    if (!known) await importLibrary();
    const config = known ?? (await loadConfig(configPath, mode));
    const taped = new TapedFile(file, mode, config);
    const run = startsNow ? taped.#newRun() : undefined;
    watchActivity();
    // These stay in place after the file's run ends, so that a timer that a test left behind cannot spend either.
    taped.#undos.push(intercept(), followOwnServers());
    if (!run?.maySpend) taped.#undos.push(sealFor(file, config, deck));
    if (run) await taped.#startNow(run);
    taped.makeAmbient();
    return taped;
  }

  private constructor(file: TestFile, mode: TapeMode, config: Config) {
    this.#file = file;
    this.#mode = mode;
    this.#config = config;
    this.#scope = dormantScope(
      config.http,
      () => this.#start().opened.scope,
      (error) => (this.#failure ??= error),
    );
    // Promises carry a scope only once one has been entered. Before that, a scope that a runner enters would leak to its hooks.
    runIn(this.#scope, () => {});
  }

  #newRun(): FileRun {
    return outsideScopes(() => library().FileRun.inProcess(this.#file, this.#mode, this.#config));
  }

  async #startNow(run: FileRun): Promise<void> {
    const { scope, refusal } = this.#start(run).opened;
    this.#scope = scope;
    if (!refusal) return;
    this.release();
    throw await refusal();
  }

  #start(made?: FileRun): { run: FileRun; opened: Omit<OpenRun, "close"> } {
    if (this.#started) return this.#started;
    const run = made ?? this.#newRun();
    this.#started = { run, opened: outsideScopes(() => run.open()) };
    run.declare([...this.#tests]);
    if (this.#closed) endAtOnce(this.#started.opened.scope, () => run.close({ broken: true }));
    return this.#started;
  }

  /** Gives this file the calls that are made outside any scope. It is for a runner that has several files open. */
  makeAmbient(): void {
    processState.ambient = this.#scope;
  }

  /** In which a `beforeAll` or `afterAll` hook must run. */
  get scope(): RunScope {
    return this.#scope;
  }

  /** Takes all the tests that the file has declared so far, skipped ones too. */
  declare(tests: DeclaredTest[]): void {
    this.#tests = new Map(tests);
    this.#started?.run.declare(tests);
  }

  hasDeclared(test: object): boolean {
    return this.#tests.has(test);
  }

  /** `test` must have been declared. */
  beginTry(test: object): TestTry {
    if (this.#started) return this.#started.run.beginTry(test);
    let real: TestTry | undefined;
    let failure: FlowtapeError | undefined;
    let hasEnded = false;
    const start = () => {
      const begun = this.#start().run.beginTry(test);
      if (hasEnded || this.#closed) endAtOnce(begun.scope, () => begun.end("failed"));
      else real = begun;
      return begun.scope;
    };
    return {
      scope: dormantScope(this.#config.http, start, (error) => (failure ??= error)),
      async end(...ending) {
        hasEnded = true;
        return (await real?.end(...ending)) ?? failure;
      },
    };
  }

  /** Gives the error for what went wrong outside the tests. */
  close(ending: FileEnding): Promise<FlowtapeError | undefined> {
    this.#closed ??= Promise.resolve(this.#started?.run.close(ending)).then((failure) => failure ?? this.#failure);
    return this.#closed;
  }

  /** Takes interception and the seal away, once nothing of the file can run any more. */
  release(): void {
    if (processState.ambient === this.#scope) processState.ambient = undefined;
    for (const undo of this.#undos.splice(0)) undo();
  }
}

function loadConfig(path: string | undefined, mode: TapeMode): Promise<Config> {
  const { loadAndKeepConfig, loadSealedConfig } = library();
  return path !== undefined && mode === "replay" ? loadAndKeepConfig(path) : loadSealedConfig(path, { maySpend: true });
}

function sealFor(file: TestFile, { http }: Config, deck: string | undefined): Undo {
  const decks = decksOf(file);
  const place = () => seal(http, { recorded: testEnvironment(file.root, decks, deck) });
  if (deck !== undefined) return place();
  const shared = getOrInsert(sharedSeals, decks, () => ({ users: 0, undo: place() }));
  shared.users++;
  return () => {
    if (--shared.users === 0 && sharedSeals.delete(decks)) shared.undo();
  };
}

function outsideScopes<T>(work: () => T): T {
  const { ambient, scopes } = processState;
  processState.ambient = undefined;
  try {
    return scopes.run(undefined as never, work);
  } finally {
    processState.ambient = ambient;
  }
}

/** For a run that is first needed after its end, as by a timer. Its closed traffic makes the late call fail what is still open. */
function endAtOnce({ traffic }: RunScope, end: () => Promise<unknown>): void {
  void traffic?.close();
  void end();
}
