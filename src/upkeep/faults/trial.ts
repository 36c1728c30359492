/** What passes between a sweep and the processes that run its trials. */

import type { FaultLog, FaultPlan } from "../../context/faults.ts";
import type { Config } from "../../core/config/config.ts";
import type { Change } from "../../core/diff/diff.ts";
import type { Json } from "../../core/json.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { Traces } from "../../workspace/copy/reusable-copy.ts";

/** What is run again and again: the replay of a flow, or of a command. */
export interface Swept {
  plan: Pick<Plan, "project" | "fixture" | "git" | "copy" | "copied"> & { deck: string };
  flow?: Plan;
  command?: readonly string[];
  config?: string;
  redact?: Config["redact"];
}

export type ToTrialProcess = { swept: Swept } | { faults: FaultPlan };

/** How one run went. */
export interface Ran extends FaultLog {
  ending: "well" | "failed" | "hung";
  /** What it failed with, or waited for. */
  error?: string;
  /** What flowtape could not answer, such as a new request. */
  problems: string[];
  hasStruck: boolean;
  result: Traces & { value?: Json; haltedAt?: string | null; output?: string };
  /** By key, what the calls of the task that really ran have returned. */
  outputs: Record<string, Json>;
  /** How the first task that met a stale tape differs from it. */
  staleness: Change[];
  /** The process cannot serve another run. */
  isSpent?: boolean;
  cpuMs: number;
}

export function unfinished(ending: Ran["ending"], error: string): Ran {
  const log = { sites: [], tasks: [], effects: {}, starts: [], unwritten: [], written: [] };
  const nothing = {
    problems: [],
    result: { files: {}, before: {}, commits: [] },
    outputs: {},
    staleness: [],
    cpuMs: 0,
  };
  return { ...log, ...nothing, ending, error, hasStruck: true, isSpent: true };
}
