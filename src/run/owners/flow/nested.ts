import { join } from "node:path";
import { sumUsage } from "../../../core/types/task-result.ts";
import { INNER_RUNS_DIRECTORY, portableName } from "../../../tape/names.ts";
import { describeEnding, endedWell, FlowInvocation } from "../../flow-invocation.ts";
import type { Flow } from "../../plan/entry.ts";
import { checkOptions, type RunOptions, runOptionsSchema } from "../../plan/options.ts";
import { type Plan, projectOf } from "../../plan/plan.ts";
import { askedMode } from "../../plan/plan-flow.ts";
import { type RunReport, taskReport } from "../../report.ts";
import { runScope } from "../../run-scope.ts";

/** Runs that start inside a run, a test or a task. */

/** A nested `runFlow` that is given only these options joins the run around it, since they do not affect its tasks. */
const JOINABLE = ["name", "signal", "onEvent", "cwd"];

export function joinsOuterRun(options: RunOptions): boolean {
  const { group, run, inspector } = runScope.current() ?? {};
  if (inspector) return true;
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== false);
  const isElsewhere =
    options.cwd !== undefined && ![run?.project, group?.run.workspace.root].includes(projectOf(options));
  return group !== undefined && !isElsewhere && given.every(([name]) => JOINABLE.includes(name));
}

/** Gives each run inside `plan` that inherits its mode a deck of its own, inside the plan's. */
export function innerDecks({ deck, subject }: Plan): (name: string) => string | undefined {
  const calls = new Map<string, number>();
  return (name) => {
    calls.set(name, (calls.get(name) ?? 0) + 1);
    const words = [subject.scope ?? [], name, calls.get(name)].flat();
    return deck && join(deck, INNER_RUNS_DIRECTORY, portableName(words.join("-")));
  };
}

/**
 * Fails the outer run for each problem of an inner one. The exception is a test that chose the inner run's mode
 * itself: it reads the report, and may expect those problems.
 */
export function passOnProblems(plan: Plan, options: RunOptions, { problems }: RunReport): void {
  const outer = runScope.current()?.run;
  const isTestsOwn = outer?.subject.scope !== undefined && (askedMode(options) === plan.mode || options.stubAgent);
  if (!isTestsOwn) for (const problem of problems) outer?.fail(problem);
}

/** A nested run that names no mode is part of the run, test or task around it, and its tasks go on those tapes. */
export async function runJoined(flow: Flow<unknown>, kwargs: unknown, options: RunOptions): Promise<RunReport> {
  checkOptions(runOptionsSchema, options, "the run");
  const outer = runScope.current()?.run;
  const invocation = new FlowInvocation({ joins: true });
  const launchesBefore = outer?.budget.launches ?? 0;
  const answers = outer?.budget.answers ?? { reused: 0, paid: 0 };
  const before = { ...answers };
  const ending = await invocation.run(() => flow(kwargs), options.signal);
  const { tasks } = invocation;
  const refused = tasks.filter((task) => task.source === "played" && task.tape === null && task.stop === "error");
  const spent = tasks.flatMap((task) => (task.source === "live" ? task.history.map((attempt) => attempt.usage) : []));
  return {
    ok: endedWell(ending) && refused.length === 0,
    mode: outer?.mode ?? "live",
    runDir: outer?.runDir() ?? "",
    deck: outer?.deck ?? null,
    ...describeEnding(ending),
    costUsd: sumUsage(spent)?.costUsd ?? null,
    tasks: tasks.map(taskReport),
    interrupted: "aborted" in ending,
    problems: refused.map((task) => `${task.key}: ${task.reason}`),
    explained: refused.map(({ key }) => key),
    warnings: [],
    causes: [],
    launches: (outer?.budget.launches ?? 0) - launchesBefore,
    answers: { reused: answers.reused - before.reused, paid: answers.paid - before.paid },
    recorded: null,
    undeclared: null,
  };
}
