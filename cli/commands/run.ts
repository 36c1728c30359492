import type { Command } from "commander";
import { UsageError } from "../../src/core/errors.ts";
import { FLOWTAPE } from "../../src/core/process/shell.ts";
import type { RunOptions } from "../../src/run/plan/options.ts";
import { exitCodeOf, print, printJson, wantsJson } from "../print/output.ts";
import "../../src/index.ts";
import { plainJson } from "../../src/fingerprint/values.ts";
import { launch } from "../../src/run/isolate/launch.ts";
import { guardProcess } from "../../src/run/isolate/process-guard.ts";
import { planRun } from "../../src/run/owners/flow/run-flow.ts";
import { amount, readKwargs, repeated, withRecordingFlags, withSpendingLimits } from "../flags.ts";
import { Progress } from "../print/progress.ts";
import { explainFailure, summarize } from "../print/run-summary.ts";

export function define(command: Command): void {
  command
    .usage("[options] <flow>")
    .argument("[flow]", "the flow, as file.ts:export")
    .option("--kwargs <json>", "the flow's argument, or @file (default: the deck's)")
    .option("--record [dir]", "run live and write the tapes (default: tapes/<flow>)")
    .option("--replay [dir]", "play the tapes; nothing is spent")
    .option("--record-missing [dir]", "play what can be played, and record the rest")
    .option("--stub", "give every task its example; nothing is spent")
    .option("--verbose", "list every task and stale tape; with --stub, show each launch that an example stands in for")
    .option("--strict", "do not play a stale tape; with --record-missing, record it again")
    .option("--allow-stale", "play a stale tape with a warning, and do not fail for it")
    .option("--execute <kind>", "really run this kind against its recorded exchanges; repeats, takes globs", repeated)
    .option(
      "--fault <key#n=fault>",
      "in a replay, make a task's n-th call fail so; key=fault fails its first attempt; repeats",
      repeated,
    )
    .option("--scratch", "run in a scratch copy of the workspace")
    .option("--workspace <dir|git:ref>", "give the tasks a scratch copy of a fixture or a commit")
    .option("--config <file>", "default: flowtape.config.ts, .js, .json or .toml")
    .option("--agent <name>", "use this agent for every agent task")
    .option("--model <name>", "use this model for every agent task")
    .option("--pace <factor>", "1 plays exchanges at their recorded speed", amount)
    .option("--runs-dir <dir>", "where run directories go (default: runs)");
  withSpendingLimits(withRecordingFlags(command)).action(run);
}

type Flags = RunOptions & { kwargs?: string };

/** In `run --replay flow.ts:docs`, the parser takes the flow for the flag's optional directory. This moves it back. */
function separate(flow: string | undefined, flags: Flags): [string, Flags] {
  if (flow !== undefined) return [flow, flags];
  for (const name of ["record", "replay", "recordMissing"] as const) {
    const value = flags[name];
    if (typeof value === "string" && /\.[cm]?[jt]sx?(:[^:/\\]+)?$/.test(value))
      return [value, { ...flags, [name]: true }];
  }
  throw new UsageError(
    "no_such_flow",
    "missing required argument 'flow'",
    `name it as file.ts:export: ${FLOWTAPE} run flow.ts:docs --replay`,
  );
}

async function run(named: string | undefined, flags: Flags) {
  const [flow, { kwargs, ...options }] = separate(named, flags);
  const plan = planRun(flow, readKwargs(kwargs), options);
  const guard = guardProcess();
  const progress = new Progress({ explainsLater: true, verbose: options.verbose });
  const hooks = {
    signal: guard.signal,
    onEvent: progress.onEvent,
    ownsProcess: process.platform !== "win32",
    output: wantsJson() ? ("stderr" as const) : undefined,
  };
  const result = await launch(plan, hooks).finally(() => progress.close());
  if (plan.strict && !result.report.ok) {
    const { addLaterStaleTapes } = await import("../../src/run/owners/flow/later-stale.ts");
    await addLaterStaleTapes(plan, result, guard.signal);
  }
  const report = guard.amend(result.report);
  const value = plainJson(report.value);
  explainFailure(report, options.verbose ? [] : result.decisions);
  if (!wantsJson() && value !== null) print(typeof value === "string" ? value : JSON.stringify(value, null, 2));
  print(summarize(report));
  await printJson({ ...report, value });
  await guard.exit(exitCodeOf(report));
}
