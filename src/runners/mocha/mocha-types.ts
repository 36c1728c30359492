/** The parts of Mocha 10 to 12 that flowtape uses. Mocha is no dependency, so its own types cannot be imported. */

export type Callback = (...args: unknown[]) => void;

export interface Runnable {
  type: "test" | "hook";
  title: string;
  file?: string;
  parent?: Suite;
  state?: "passed" | "failed" | "pending";
  pending?: boolean;
  titlePath(): string[];
  /** On a retry, the test that this is a copy of. */
  retriedTest?(): Runnable | undefined;
  run(this: Runnable, done: Callback): unknown;
}

export interface Suite {
  root: boolean;
  tests: Runnable[];
  suites: Suite[];
  getHooks(name: string): Runnable[];
  prependOnceListener(event: string, listener: Callback): unknown;
}

export interface Runner {
  suite: Suite;
  test?: Runnable;
  _opts: { delay?: boolean; dryRun?: boolean };
  run(this: Runner, ...args: unknown[]): unknown;
  runSuite(this: Runner, suite: Suite, done: Callback): void;
  hookDown(this: Runner, name: string, done: Callback): void;
  hookUp(this: Runner, name: string, done: Callback): void;
  fail(runnable: Runnable, error: unknown, force?: boolean): void;
  emit(event: string, ...args: unknown[]): boolean;
}

export interface Mocha {
  files: string[];
  suite: Suite;
  loadFilesAsync(this: Mocha, ...args: unknown[]): Promise<void>;
}

export interface MochaModule {
  prototype: Mocha;
  Runner: { prototype: Runner };
  Runnable: { prototype: Runnable };
  Hook: new (title: string, fn: () => void) => Runnable;
}
