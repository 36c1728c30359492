import { callerFrames } from "../../fingerprint/code/source-files.ts";
import type { Flow } from "../plan/entry.ts";
import type { CheckOptions } from "./check.ts";
import type { CheckReport } from "./report.ts";

export type { CheckOptions } from "./check.ts";
export type { CheckedKind, CheckProblem, CheckReport } from "./report.ts";

/**
 * Runs a flow until it waits for a task, and reports all that is wrong with it, its kinds and its config. It starts no
 * task and writes no file. It rejects with a `FlowtapeError` only when the flow or the config cannot be loaded.
 */
export async function check<Kwargs>(
  flow: Flow<Kwargs> | string,
  kwargs?: NoInfer<Kwargs>,
  options: CheckOptions = {},
): Promise<CheckReport> {
  const caller = callerFrames(check).at(-1);
  return (await import("./check.ts")).checkFlow(flow as Flow<unknown> | string, kwargs, options, caller);
}
