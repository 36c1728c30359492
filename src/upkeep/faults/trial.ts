/** What a sweep asks of the processes that run its trials, what they answer, and how that is judged. */

import type { FaultLog, FaultPlan } from "../../context/faults.ts";
import type { Config } from "../../core/config/config.ts";
import { byLine, type Change, diffValues } from "../../core/diff/diff.ts";
import type { Json } from "../../core/json.ts";
import { firstLine, plural } from "../../core/text.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { Traces } from "../../workspace/copy/reusable-copy.ts";

export const OUTCOMES = ["recovered", "failed", "wrong", "repeated", "hung", "unrecorded"] as const;
type TrialOutcome = (typeof OUTCOMES)[number];

export interface Verdict {
  outcome: TrialOutcome;
  /** For `wrong`: how the result differs from the clean one. */
  why: Change[];
  /** What was repeated, waited for, asked anew, or failed with. */
  problem?: string;
}

export function isFinding(outcome: TrialOutcome): boolean {
  return outcome === "wrong" || outcome === "repeated" || outcome === "hung";
}

export function resultChanges(clean: Ran, other: Ran): Change[] {
  const { files, before, ...rest } = clean.result;
  const { files: otherFiles, before: otherBefore, ...otherRest } = other.result;
  const untouched = { ...before, ...otherBefore };
  const paths = Object.keys({ ...files, ...otherFiles });
  const [ends, otherEnds] = [files, otherFiles].map((changed) => ({ ...untouched, ...changed }));
  return [
    ...Object.entries(rest).flatMap(([name, part]) =>
      diffValues(name, part, otherRest[name as keyof typeof otherRest]),
    ),
    ...paths.flatMap((path) =>
      diffValues(`the file ${path}`, ends?.[path] ?? undefined, otherEnds?.[path] ?? undefined),
    ),
  ].flatMap(byLine);
}

/** Empty where the flow has called the task again, and so has not relied on its first output. */
export function outputChanges(clean: Ran, other: Ran): Change[] {
  const outputs = Object.entries(other.outputs);
  if (outputs.some(([key]) => !Object.hasOwn(clean.outputs, key))) return [];
  return outputs
    .flatMap(([key, output]) => diffValues(`the output of ${key}`, clean.outputs[key], output))
    .flatMap(byLine);
}

export function judge(clean: Ran, trial: Ran): Verdict {
  const { ending, error, problems } = trial;
  if (ending === "hung") return { outcome: "hung", why: [], problem: error };
  const repeated = repeatedIn(clean, trial);
  if (repeated !== undefined) return { outcome: "repeated", why: [], problem: repeated };
  const outputs = outputChanges(clean, trial);
  if (problems.length > 0) {
    // Later tasks have no tape for another output, or for other files.
    const hasEndedWell = Object.keys(trial.outputs).length > 0;
    const why = outputs.length > 0 || !hasEndedWell ? outputs : trial.staleness;
    return why.length > 0 ? { outcome: "wrong", why } : { outcome: "unrecorded", why, problem: problems[0] };
  }
  if (ending === "failed") return { outcome: "failed", why: [], problem: firstLine(error ?? "") };
  const results = [...resultChanges(clean, trial), ...omittedIn(clean, trial)];
  const why = results.length > 0 ? results : outputs;
  return { outcome: why.length > 0 ? "wrong" : "recovered", why };
}

function omittedIn(clean: Ran, trial: Ran): Change[] {
  return Object.entries(clean.effects).flatMap(([effect, { count }]) =>
    diffValues(`how often it made ${effect}`, count, trial.effects[effect]?.count ?? 0),
  );
}

function repeatedIn(clean: Ran, trial: Ran): string | undefined {
  for (const [effect, { count, isKeyed }] of Object.entries(trial.effects)) {
    // A task that was played has made its requests too, though they were not seen.
    const usual = clean.effects[effect]?.count;
    if (usual === undefined && !isKeyed) return `${effect} was made again`;
    if (usual !== undefined && count > usual)
      return `${effect} was made ${plural(count, "time")}, and ${usual} without the fault`;
  }
  const countIn = ({ result }: Ran, subject: string) => result.commits.filter((one) => one === subject).length;
  const twice = trial.result.commits.find((subject) => countIn(trial, subject) > Math.max(1, countIn(clean, subject)));
  return twice && `the commit "${twice}" was made ${countIn(trial, twice)} times`;
}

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
