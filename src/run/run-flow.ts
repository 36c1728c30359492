import { currentScope } from "../core/context.ts";
import { UsageError } from "../core/errors.ts";
import { sumUsage } from "../core/task-result.ts";
import { callerFrames } from "../fingerprint/source-files.ts";
import { type Flow, flowNameOf, loadFlow, parseEntry } from "./entry.ts";
import { describeThrow, Frame } from "./frame.ts";
import { launch } from "./launch.ts";
import { checkOptions, type RunOptions, runOptionsSchema } from "./options.ts";
import { askedMode, type Plan, planFlow, projectOf } from "./plan.ts";
import { type RunReport, taskReport } from "./report.ts";

/**
 * Runs a flow, given as a function or as `file.ts:export`. It resolves to the report whether or not the run is ok, and
 * rejects with a `FlowtapeError` only when it could not start. Without kwargs, a run takes those of its deck.
 */
export async function runFlow<Kwargs, Value>(
  flow: Flow<Kwargs, Value> | string,
  kwargs?: NoInfer<Kwargs>,
  options: RunOptions = {},
): Promise<RunReport<Awaited<Value>>> {
  if (typeof flow !== "function" && typeof flow !== "string") {
    throw new UsageError(
      "no_such_flow",
      `runFlow was given ${typeof flow} as its flow\n  pass a function, or "file.ts:export"`,
    );
  }
  const given = typeof flow === "string" ? undefined : (flow as Flow<unknown>);
  const isOwnRun = askedMode(options) || options.stubAgent || options.scratch || options.workspace !== undefined;
  const joins = currentScope()?.inspector || (currentScope()?.group && !isOwnRun);
  const report = joins
    ? await runJoined(given ?? (await loadFlow(parseEntry(flow as string, projectOf(options)))), kwargs ?? {}, options)
    : (await launch(planRun(flow, kwargs, options, callerFrames(runFlow)[0]?.path), options, given)).report;
  return report as RunReport<Awaited<Value>>;
}

export function planRun(flow: Flow | string, kwargs: unknown, options: RunOptions, caller?: string): Plan {
  checkOptions(runOptionsSchema, options, "the run");
  const project = projectOf(options);
  const entry = typeof flow === "string" ? parseEntry(flow, project) : undefined;
  const name = options.name ?? (entry ? flowNameOf(entry) : (flow as Flow).name || "flow");
  return planFlow(
    name,
    project,
    { type: "flow", entry, caller, kwargs: kwargs === undefined ? undefined : { value: kwargs } },
    options,
  );
}

/** A nested run that names no mode is part of the run, test or task around it, and its tasks go on those tapes. */
async function runJoined(flow: Flow<unknown>, kwargs: unknown, options: RunOptions): Promise<RunReport> {
  checkOptions(runOptionsSchema, options, "the run");
  const outer = currentScope()?.run;
  const frame = new Frame({ joins: true });
  const launchesBefore = outer?.budget.launches ?? 0;
  const ending = await frame.run(() => flow(kwargs), options.signal);
  const { tasks } = frame;
  const refused = tasks.filter((task) => task.source === "played" && task.tape === null && task.stop === "error");
  const spent = tasks.flatMap((task) => (task.source === "live" ? task.history.map((attempt) => attempt.usage) : []));
  return {
    ok: ("value" in ending || "haltedAt" in ending) && refused.length === 0,
    mode: outer?.mode ?? "live",
    runDir: outer?.runDir() ?? "",
    deck: outer?.deck ?? null,
    value: "value" in ending ? ending.value : null,
    costUsd: sumUsage(spent)?.costUsd ?? null,
    tasks: tasks.map(taskReport),
    haltedAt: "haltedAt" in ending ? ending.haltedAt : null,
    interrupted: "aborted" in ending,
    error: "thrown" in ending ? describeThrow(ending.thrown) : null,
    problems: refused.map((task) => `${task.key}: ${task.reason}`),
    warnings: [],
    launches: (outer?.budget.launches ?? 0) - launchesBefore,
    recorded: null,
    undeclared: null,
  };
}
