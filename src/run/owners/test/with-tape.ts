import { basename, resolve } from "node:path";
import { isMainThread } from "node:worker_threads";
import { z } from "zod";
import type { Budget } from "../../../context/budget.ts";
import { findConfig } from "../../../core/config/find-config.ts";
import { badOptions, FlowtapeError } from "../../../core/errors.ts";
import { shownPath } from "../../../core/fs/paths.ts";
import { FLOWTAPE, shellCommand } from "../../../core/process/shell.ts";
import { Redactor } from "../../../core/redact/redactor.ts";
import { runsDirectoryOf } from "../../../core/state.ts";
import { RELAY_VARIABLE } from "../../../core/types/relay.ts";
import { callerFrames } from "../../../fingerprint/code/source-files.ts";
import { spends } from "../../../flow/journal/run-format.ts";
import { intercept } from "../../../http/intercept/intercept.ts";
import { isUnderAccept } from "../../accept/accepting-tests.ts";
import { leaveOffers, underAccept } from "../../accept/under-accept.ts";
import type { RunHooks } from "../../create-run.ts";
import { KEEP_FAILURES_VARIABLE } from "../../deck/root-traffic.ts";
import { noteUsed } from "../../deck/usage.ts";
import { checkOptions, type RunOptions, runOptionsSchema } from "../../plan/options.ts";
import { narrowed, type Plan, projectOf, type ScopedSubject } from "../../plan/plan.ts";
import { configOf, type EndedRun, startRun } from "../../run.ts";
import { runScope } from "../../run-scope.ts";
import { storableName } from "./file/test-names.ts";
import { inMode, modeFromEnvironment, TAPE_MODES, type TapeMode } from "./mode.ts";
import { followOwnServers } from "./own-servers.ts";
import { logForRerecord, underRerecord } from "./rerecording.ts";

/** The options of a run that a test runner's integration takes too. */
export const RUNNER_OPTIONS = [
  "execute",
  "keepFailures",
  "maxCost",
  "maxLaunches",
  "pace",
  "runsDir",
  "strict",
] as const;
const SHARED = [...RUNNER_OPTIONS, "config", "cwd", "onEvent", "signal", "stubAgent"] as const;

export interface TapeOptions extends Pick<RunOptions, (typeof SHARED)[number]> {
  /** The deck's directory. */
  deck: string;
  /** Names this body's tapes within the deck. */
  name: string;
  /** Default: that of the test around it, or `FLOWTAPE_MODE`, or else a strict `replay`. */
  mode?: TapeMode;
}

const tapeOptionsSchema = z.strictObject({
  ...Object.fromEntries(SHARED.map((name) => [name, runOptionsSchema.shape[name]])),
  deck: z.string().min(1),
  name: z.string().min(1),
  mode: z.enum(TAPE_MODES).optional(),
});

/**
 * Tapes every HTTP call, task and flow that `body` makes. A recording is kept only if `body` passes, and a miss fails
 * it even if it caught the error.
 */
export async function withTape<T>(options: TapeOptions, body: () => T | Promise<T>): Promise<T> {
  checkOptions(tapeOptionsSchema, options, "withTape");
  if (typeof body !== "function")
    throw badOptions("withTape was given no function", "write: withTape({ deck, name }, async () => { … })");
  if (runScope.current()?.inspector) return body();
  // Interception rests on the internals of Node's sockets and of undici, which Bun replaces with its own.
  if (process.versions.bun) {
    // `exec` tapes the whole process from outside.
    if (process.env[RELAY_VARIABLE]) return body();
    const remedy = `tape the whole command, with no change to its code: ${FLOWTAPE} exec --record tapes/bun -- bun test`;
    throw badOptions("withTape cannot tape calls under Bun", remedy);
  }
  // Jest's preset and environment load flowtape outside the sandbox, so only a copy without them finds itself inside.
  if (Symbol.for("jest-native-promise") in globalThis) {
    const problem = "inside Jest, withTape alone misses the calls of a client that was made before it";
    throw badOptions(problem, 'add preset: "flowtape" to the Jest config');
  }
  const caller = callerFrames(withTape)[0]?.path;
  const subject: ScopedSubject = { type: "test", scope: options.name, caller, ...remediesFor(options) };
  const plan = planScope(options, subject);
  // The config is the user's code too, and may make a client.
  const stopIntercepting = intercept();
  try {
    const scope = storableName(options.name, new Redactor((await configOf(plan)).redact));
    const named = { ...plan, subject: { ...subject, scope } };
    return outcomeOf(await runScoped(options.mode ? named : underRerecord(named), options, body)) as T;
  } finally {
    stopIntercepting();
  }
}

function remediesFor({ mode }: TapeOptions): Pick<ScopedSubject, "remedy" | "fromStart"> {
  if (mode !== undefined) return { remedy: 'give withTape the mode "record-missing"' };
  const { remedy: outer, run } = runScope.current() ?? {};
  if (outer !== undefined) return { remedy: outer, fromStart: run?.remedies.fromStart };
  const [, script, ...words] = process.argv;
  const flags = process.execArgv.filter((flag) => !flag.startsWith("--test"));
  const runIn = (next: TapeMode) =>
    // A test runner's worker was not started by a command that a person could type.
    !script || !isMainThread || process.send
      ? `run it again with FLOWTAPE_MODE=${next}`
      : shellCommand(...inMode(next), "node", ...flags, shownPath(script), ...words);
  return { remedy: runIn("record-missing"), fromStart: runIn("record") };
}

/** Runs one test's body, and notes which tapes it used. */
export async function runScoped(plan: Plan, hooks: RunHooks, body: () => unknown): Promise<EndedRun> {
  const stopFollowing = followOwnServers();
  let budget: Budget | undefined;
  try {
    const result = await startRun(plan, hooks, async ({ run }) => {
      budget = run.budget;
      try {
        return await runScope.with({ remedy: run.remedies.missing() }, body);
      } finally {
        // The body may have loaded a `.env` file.
        if (spends(plan.mode)) run.codec.redactor.learn();
      }
    });
    leaveOffers(plan, result, result.report.ok ? undefined : "its test fails on the old answers");
    if (plan.deck !== undefined) noteUsed(plan.deck, result);
    if (plan.deck !== undefined && budget) logForRerecord(plan.deck, budget.outermost, result.report);
    return result;
  } finally {
    stopFollowing();
  }
}

export function planScope(options: Omit<TapeOptions, "name">, subject: ScopedSubject): Plan {
  const project = projectOf(options);
  const isInTest = runScope.current()?.remedy !== undefined;
  const outer = TAPE_MODES.find((mode) => isInTest && mode === runScope.current()?.run?.mode);
  const mode = isUnderAccept() ? "replay" : narrowed(options.mode ?? outer ?? modeFromEnvironment());
  const { config = findConfig(project), maxCost, maxLaunches, pace, strict = true } = options;
  const keepFailures = options.keepFailures || process.env[KEEP_FAILURES_VARIABLE] === "1";
  return underAccept({
    ...{ mode, project, subject, strict, maxCost, maxLaunches, keepFailures, pace },
    allowStale: !strict,
    name: basename(options.deck),
    runsDirectory: runsDirectoryOf(project, options.runsDir),
    deck: mode === "live" ? undefined : resolve(project, options.deck),
    config: typeof config === "string" ? resolve(project, config) : config,
    execute: [options.execute ?? []].flat(),
    scratch: false,
  });
}

/** Gives the body's value, or throws. A miss is thrown in place of the body's own error, which it has usually caused. */
function outcomeOf({ ending, report }: EndedRun): unknown {
  if (report.problems.length > 0) {
    const cause = "thrown" in ending ? { cause: ending.thrown } : undefined;
    throw new FlowtapeError("tape_failed", report.problems.join("\n\n"), undefined, cause);
  }
  if ("thrown" in ending) throw ending.thrown;
  if ("aborted" in ending) throw new FlowtapeError("interrupted", "it was interrupted before it ended");
  return "value" in ending ? ending.value : undefined;
}
