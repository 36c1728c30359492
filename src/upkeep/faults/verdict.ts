/** How a run with a fault is judged against a clean one. */
import { byLine, type Change, diffValues } from "../../core/diff/diff.ts";
import { firstLine, plural } from "../../core/text.ts";
import type { Ran } from "./trial.ts";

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
