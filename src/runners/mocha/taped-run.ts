import { AsyncResource } from "node:async_hooks";
import { shownPath } from "../../core/fs/paths.ts";
import { getOrInsert } from "../../core/memo.ts";
import { processState, runIn } from "../../core/scope.ts";
import type { Outcome } from "../../run/owners/test/file/file-results.ts";
import type { TestTry } from "../../run/owners/test/file/file-run.ts";
import type { DeclaredTest } from "../../run/owners/test/file/test-names.ts";
import { type MochaFiles, onceHooksOf } from "./files.ts";
import type { Callback, MochaModule, Runnable, Runner, Suite } from "./mocha-types.ts";

const RESULT_EVENTS = ["pass", "fail", "pending", "retry", "test end"];

interface CurrentTry {
  test: Runnable;
  attempt: TestTry;
  /** Mocha reports a test before its `afterEach` hooks, and a miss is known only after them. So its events wait here. */
  held: [event: string, ...args: unknown[]][];
  hasFailedHook: boolean;
}

/** One run of Mocha's runner. It runs one test at a time. */
export class TapedRun {
  readonly #runner: Runner;
  readonly #files: MochaFiles;
  readonly #Mocha: MochaModule;
  readonly #tests = new Map<string, DeclaredTest[]>();
  readonly #broken = new Set<string>();
  #current: CurrentTry | undefined;

  constructor(runner: Runner, files: MochaFiles, Mocha: MochaModule) {
    this.#runner = runner;
    this.#files = files;
    this.#Mocha = Mocha;
    // The tests are listed before `.only` removes some. Under `--delay`, they are declared only just before that.
    const root = runner.suite;
    if (runner._opts.delay) root.prependOnceListener("run", () => this.#list(root));
    else this.#list(root);
    const { emit } = runner;
    runner.emit = (event, ...args) => this.#holds(event, args) || emit.call(runner, event, ...args);
  }

  #list(suite: Suite): void {
    const testsBeside = (runnable: Runnable) => getOrInsert(this.#tests, this.#files.pathOf(runnable), () => []);
    for (const hook of onceHooksOf(suite)) testsBeside(hook);
    for (const test of suite.tests) testsBeside(test).push([test, test.titlePath()]);
    for (const inner of suite.suites) this.#list(inner);
  }

  #holds(event: string, args: unknown[]): boolean {
    const subject = args[0] as Runnable | undefined;
    const current = this.#current;
    if (event === "fail" && subject?.type === "hook") {
      if (current) current.hasFailedHook = true;
      else this.#broken.add(this.#files.pathOf(subject));
    }
    if (!current || subject !== current.test || !RESULT_EVENTS.includes(event)) return false;
    current.held.push([event, ...args]);
    return true;
  }

  runRoot(runSuite: (ended: Callback) => void, done: Callback): void {
    this.#openFiles().then(
      () => runSuite((...args) => this.#goOnAfter(this.#closeFiles(), () => done(...args))),
      (error) => {
        this.#failOutsideTests("flowtape", error);
        done();
      },
    );
  }

  /** In watch mode Mocha loads its files synchronously, so they are not open yet. */
  async #openFiles(): Promise<void> {
    for (const [path, tests] of this.#tests) (await this.#files.open(path)).declare(tests);
  }

  async #closeFiles(): Promise<void> {
    await this.#endTry();
    for (const [path, file] of this.#files.takeAll()) {
      const failure = await file.close({ broken: this.#broken.has(path) || this.#runner._opts.dryRun === true });
      if (failure) this.#failOutsideTests(shownPath(path), failure);
    }
    // A global teardown belongs to no file.
    processState.ambient = undefined;
  }

  #failOutsideTests(title: string, error: unknown): void {
    this.#runner.fail(Object.assign(new this.#Mocha.Hook(title, () => {}), { parent: this.#runner.suite }), error);
  }

  /** A fault of flowtape's own fails the run, and Mocha still reaches its end. */
  #goOnAfter(work: Promise<void>, next: () => void): void {
    work.catch((error) => this.#failOutsideTests("flowtape", error)).then(next);
  }

  beginTry(next: () => void): void {
    this.#goOnAfter(this.#beginTry(this.#runner.test as Runnable), next);
  }

  async #beginTry(test: Runnable): Promise<void> {
    await this.#endTry();
    const declared = test.retriedTest?.() ?? test;
    const path = this.#files.pathOf(declared);
    const file = await this.#files.open(path);
    if (!file.hasDeclared(declared)) {
      // A `before` hook has added it to its suite.
      this.#tests.set(path, [...(this.#tests.get(path) ?? []), [declared, declared.titlePath()]]);
      file.declare(this.#tests.get(path) as DeclaredTest[]);
    }
    file.makeAmbient();
    this.#current = { test, attempt: file.beginTry(declared), held: [], hasFailedHook: false };
  }

  endTry(next: () => void): void {
    this.#goOnAfter(this.#endTry(), next);
  }

  async #endTry(): Promise<void> {
    const current = this.#current;
    if (!current) return;
    const { test, held } = current;
    const failure = await current.attempt.end(outcomeOf(current));
    this.#current = undefined;
    const has = (name: string) => held.some(([event]) => event === name);
    if (failure && !has("fail") && !has("retry")) {
      test.pending = false;
      this.#runner.fail(test, failure, true);
      this.#runner.emit("test end", test);
      return;
    }
    // A miss is reported in place of the test's own error, which it has usually caused.
    for (const [event, ...args] of held)
      this.#runner.emit(event, ...(failure && event === "fail" ? [test, failure] : args));
  }

  /** Runs a test or a hook in its scope. `done` goes on with the whole run, so it is called outside that scope. */
  enter(runnable: Runnable, start: (ended: Callback) => unknown, done: Callback): unknown {
    const file = this.#files.of(runnable);
    const owner = this.#current?.attempt ?? file;
    if (!this.#current) file?.makeAmbient();
    const ended = AsyncResource.bind(done);
    return owner ? runIn(owner.scope, () => start(ended)) : start(done);
  }
}

function outcomeOf({ test, hasFailedHook }: CurrentTry): Outcome {
  if (hasFailedHook) return "failed";
  if (test.state === "pending") return "skipped";
  return test.state === "passed" ? "passed" : "failed";
}
