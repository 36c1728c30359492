/** The parts of Jest 29 and 30 that flowtape uses. Jest is no dependency, so its own types cannot be imported. */

export interface GlobalHooks {
  globalSetup?: string | null;
  globalTeardown?: string | null;
}

export interface JestProject extends GlobalHooks {
  id: string;
  rootDir: string;
  roots: string[];
  cwd: string;
  testMatch: string[];
  testRegex: (string | RegExp)[];
  testPathIgnorePatterns: string[];
  runtime?: string;
  setupFiles: string[];
  displayName?: { name: string };
  testEnvironmentOptions: { flowtape?: object };
}

export interface JestRun extends GlobalHooks {
  testNamePattern?: string;
  nonFlagArgs?: string[];
  rootDir: string;
  projects: unknown[];
}

export interface JestTransformer {
  _config: JestProject;
  requireAndTranspileModule(this: JestTransformer, ...args: unknown[]): Promise<unknown>;
}

export interface JestEnvironment {
  global: typeof globalThis;
  setup(): Promise<void>;
  teardown(): Promise<void>;
  exportConditions?(): string[];
  handleTestEvent?(event: CircusEvent, state: CircusState): unknown;
}

export interface CircusEvent {
  name: string;
  test?: CircusTest;
  hook?: CircusHook;
}

export interface CircusState {
  rootDescribeBlock: CircusSuite;
  unhandledErrors: unknown[];
}

export type UserFunction = (...args: unknown[]) => unknown;

export interface CircusSuite {
  type: "describeBlock";
  name: string;
  children: (CircusSuite | CircusTest)[];
}

export interface CircusTest {
  type: "test";
  name: string;
  fn: UserFunction;
  errors: unknown[];
}

export interface CircusHook {
  type: "beforeAll" | "afterAll" | "beforeEach" | "afterEach";
  fn: UserFunction;
}

/** What code in the sandbox finds under `Symbol.for("flowtape.jest")`. */
export interface Bridge {
  /** Resolves when the test file is being taped. */
  open(): Promise<void>;
  /** One of flowtape's modules, by its path under `src`, from the copy that runs outside the sandbox. */
  load(path: string): unknown;
}
