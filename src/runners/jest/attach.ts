/**
 * flowtape runs outside Jest's sandbox, once in each worker. The sandbox shares Node's own modules and `fetch` with it,
 * so those calls are intercepted as anywhere else. Its `process.env` and `require("flowtape")` are joined up here.
 */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { badOptions } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { userRealm } from "../../core/scope.ts";
import { intercept } from "../../http/intercept/intercept.ts";
import { once, patch, type Undo } from "../../http/patch.ts";
import { sealIfReplaying } from "../../run/owners/test/early-seal.ts";
import { TapedFile } from "../../run/owners/test/file/taped-file.ts";
import { type ProjectSettings, storedDeckOf, type TestFile } from "../../run/owners/test/file/test-file.ts";
import { checkRunnerOptions } from "../../run/owners/test/library.ts";
import { modeFromEnvironment } from "../../run/owners/test/mode.ts";
import { circusListener } from "./circus-listener.ts";
import { jestCommand } from "./command.ts";
import { docblockRefusal } from "./docblocks.ts";
import type { Bridge, JestEnvironment, JestProject, JestRun } from "./jest-types.ts";
import { shareEnvironment } from "./sandbox-variables.ts";

const BRIDGE = Symbol.for("flowtape.jest");
/** With this condition, the `exports` of package.json lead to modules that hand out the outer copy. */
const EXPORT_CONDITION = "flowtape-jest";

interface Subject {
  project: JestProject;
  run: JestRun;
  path: string;
}

// It stays for the life of the worker, so that a timer that a test left behind cannot spend after its file has ended.
intercept();

/** Jest does not tear an environment down if a setup file throws, so the next file does. */
let releaseLast: Undo | undefined;

/** Tapes the test file that `environment` was made for. Call it before any setup file runs. */
export function attach(environment: JestEnvironment, subject: Subject): void {
  if (BRIDGE in environment.global) return;
  releaseLast?.();
  refuseUnsealedHooks(subject);
  userRealm.global = environment.global as unknown as typeof globalThis;
  const described = describeFile(subject);

  const variables = shareEnvironment(environment.global.process);
  const unseal = sealIfReplaying(described, storedDeckOf(described));
  variables.passToThreads();
  let file: TapedFile | undefined;
  let listener: JestEnvironment["handleTestEvent"];
  const release = once(() => {
    unseal();
    file?.release();
    variables.undo();
  });
  releaseLast = release;

  const open = async () => {
    if (file) return;
    unseal();
    file = await TapedFile.open(described);
    variables.passToThreads();
    listener = circusListener(file);
  };
  const bridge: Bridge = { open, load: (path) => onDemand(builtProgram(path as `${string}.js`))() };
  Object.defineProperty(environment.global, BRIDGE, { get: () => ({ ...bridge }) });

  patch(environment, "exportConditions", (own) => () => [EXPORT_CONDITION, ...(own?.call(environment) ?? [])]);
  patch(environment, "setup", (own) => async () => {
    await open();
    await own.call(environment);
  });
  patch(environment, "handleTestEvent", (own) => {
    // Jest does not wait for the events that it sends as a file declares its tests, so those must stay synchronous.
    return (event, state) => {
      const theirs = own?.call(environment, event, state);
      const ours = () => listener?.(event, state);
      return theirs ? Promise.resolve(theirs).then(ours) : ours();
    };
  });
  patch(environment, "teardown", (own) => async () => {
    try {
      // It is still open only if it did not load.
      await file?.close({ broken: true });
    } finally {
      release();
      await own.call(environment);
    }
  });
}

/** Jest runs its global hooks before it loads a runtime or an environment. A recording fails too, so no replay gets to spend. */
function refuseUnsealedHooks({ project, run }: Subject): void {
  const hook = project.globalSetup ?? project.globalTeardown ?? run.globalSetup ?? run.globalTeardown;
  if (!hook || process.env.FLOWTAPE_SEALS_JEST_HOOKS || modeFromEnvironment() === "live") return;
  throw badOptions(
    `flowtape cannot keep ${shownPath(hook)} from spending in a replay, since only its preset loads early enough`,
    'require or import "flowtape/jest-preset" at the top of jest.config.js',
  );
}

/** For `testEnvironment: "flowtape/jest"`. */
export function attachAsEnvironment(environment: JestEnvironment, subject: Subject): void {
  const refusal = docblockRefusal(subject.project);
  if (refusal) {
    // This seal is never lifted, so that the untaped file cannot spend if this worker goes on to run it.
    sealProject(subject.project);
    throw refusal;
  }
  attach(environment, subject);
}

/** For code that belongs to no test file. */
export function sealProject(project: JestProject): Undo {
  return sealIfReplaying(settingsOf(project));
}

function settingsOf({ rootDir, testEnvironmentOptions }: JestProject): ProjectSettings {
  const options = testEnvironmentOptions.flowtape ?? {};
  checkRunnerOptions(options, "testEnvironmentOptions.flowtape");
  return { root: packageOf(rootDir), options };
}

function describeFile({ project, run, path }: Subject): TestFile {
  const { root, options } = settingsOf(project);
  const name = project.displayName?.name;
  const sharesDecks = run.projects.length > 1 && root === packageOf(run.rootDir);
  const command = (from: string, flags: string[]) => [...jestCommand(project, run, path, from), ...flags];
  const filter = run.testNamePattern ? ["-t", run.testNamePattern] : [];
  return { path, root, cwd: project.cwd, options, command, filter, project: name ? { name, sharesDecks } : undefined };
}

/** Many projects set `rootDir` to `src`, where neither the config nor the tapes belong. */
function packageOf(rootDir: string): string {
  for (let directory = rootDir; directory !== dirname(directory); directory = dirname(directory)) {
    if (existsSync(join(directory, "package.json"))) return directory;
  }
  return rootDir;
}
