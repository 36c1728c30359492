import { fork } from "node:child_process";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { showPathsFrom } from "../../core/fs/paths.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import type { RunEvent } from "../../core/types/events.ts";
import { makeRepository } from "../../workspace/copy/repository.ts";
import { copyFixture, copyProject, type Scratch } from "../../workspace/copy/scratch.ts";
import { printWarnings } from "../findings.ts";
import { runFlowBody } from "../owners/flow/flow-body.ts";
import type { Flow } from "../plan/entry.ts";
import type { Plan } from "../plan/plan.ts";
import type { RunResult } from "../report.ts";
import type { RunHooks } from "../run.ts";

export interface LaunchHooks extends RunHooks {
  /** Where a child process's own output goes. Default: this process's stdout and stderr. */
  output?: "stderr" | "ignore";
  /** This process exists for the run alone, so it can move into the scratch copy itself and save starting a child. */
  ownsProcess?: boolean;
}

export type ToChild = { plan: Plan; userDirectory: string } | { interrupt: true };
export type FromChild =
  { events: RunEvent[] } | { result: RunResult } | { failure: { usage: boolean; code: string; message: string } };

/**
 * Carries out a flow's plan. In a scratch copy, a flow that is named by its file runs in a child process started there,
 * so that relative paths stay inside; one given as a function, or with a stub agent, has
 * only its tasks' `cwd` to go by.
 */
export async function launch(plan: Plan, hooks: LaunchHooks, flow?: Flow<unknown>): Promise<RunResult> {
  const scratch = !plan.scratch
    ? undefined
    : plan.fixture === undefined
      ? copyProject(plan.project)
      : copyFixture(plan.project, plan.fixture);
  try {
    if (scratch && plan.git) makeRepository(scratch.root);
    const placed = { ...plan, copy: scratch?.root };
    if (scratch && hooks.ownsProcess) moveInto(scratch);
    else if (scratch && !flow && !hooks.stubAgent) return await inChild(placed, scratch.root, hooks);
    return await runFlowBody(placed, hooks, flow);
  } finally {
    scratch?.remove();
  }
}

/** It never moves back: a task that timed out may still be writing to relative paths. */
function moveInto(scratch: Scratch): void {
  showPathsFrom(process.cwd());
  process.chdir(scratch.root);
  process.env.PWD = process.cwd();
  process.once("exit", scratch.remove);
}

function inChild(
  plan: Plan,
  cwd: string,
  { signal, onEvent = printWarnings, output }: LaunchHooks,
): Promise<RunResult> {
  const child = fork(builtProgram("run/isolate/scratch-child.js"), {
    cwd,
    env: { ...process.env, PWD: cwd },
    execArgv: [],
    serialization: "advanced",
    stdio: ["ignore", output === "stderr" ? 2 : (output ?? 1), output === "ignore" ? "ignore" : 2, "ipc"],
  });
  const send = (message: ToChild) => child.send(message, () => {});
  const interrupt = () => send({ interrupt: true });
  send({ plan, userDirectory: process.cwd() });
  if (signal?.aborted) interrupt();
  signal?.addEventListener("abort", interrupt);
  return new Promise<RunResult>((resolve, reject) => {
    let last: Exclude<FromChild, { events: unknown }> | undefined;
    child.on("message", (message: FromChild) => {
      if ("events" in message) for (const event of message.events) onEvent(event);
      else last = message;
    });
    child.on("error", reject);
    child.on("close", (code, killedBy) => {
      if (last && "result" in last) return resolve(last.result);
      if (last)
        return reject(new (last.failure.usage ? UsageError : FlowtapeError)(last.failure.code, last.failure.message));
      const how = killedBy ? `was ended by ${killedBy}` : `exited with code ${code}`;
      reject(
        new FlowtapeError(
          "run_died",
          `the flow's process ${how} before the run ended\n  finished tapes are kept; a flow must not call process.exit`,
        ),
      );
    });
  }).finally(() => signal?.removeEventListener("abort", interrupt));
}
