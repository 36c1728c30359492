import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { messageOf, UsageError } from "../../core/errors.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { parseJson, readTypedFile } from "../../core/fs/typed-file.ts";
import { prettyJson } from "../../core/json.ts";
import { groupBy, total } from "../../core/lists.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import { formatCost, formatDuration } from "../../core/text.ts";
import type { TaskEvent } from "../../core/types/events.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import type { Expectations } from "../load/case-schema.ts";
import { loadCases, stemOf } from "../load/cases.ts";
import type { CaseReport, Measures } from "./report.ts";

const figure = z.number().nonnegative().nullable();
const baselineSchema = z.object({
  format: z.literal(1, "it is of another format; upgrade flowtape"),
  cases: z.array(z.object({ name: z.string(), calls: figure, tokens: figure, cost: figure, time: figure })),
});

/** Time has no default margin, because it differs from run to run. A case may set one. */
const DEFAULT_MARGINS: Expectations["benchmark"] = { calls: "10%", tokens: "10%", cost: "10%" };
const FORMATS = { calls: String, tokens: String, cost: formatCost, time: formatDuration };

export const UNMEASURED: Measures = { calls: null, tokens: null, cost: null, time: null };

/** A task's figures include those of the tasks inside it. */
export function measure(events: readonly TaskEvent[]): Measures {
  const attempts = events.flatMap(({ history }) => history);
  const usage = sumUsage(attempts.map((attempt) => attempt.usage)) ?? {};
  const launches = attempts.map(
    ({ agent, corrections = [], hops = [] }) => (agent ? 1 : 0) + corrections.length + hops.length,
  );
  return {
    calls: total(launches) ?? 0,
    tokens: total([usage.inputTokens, usage.outputTokens, usage.cacheReadTokens, usage.cacheWriteTokens]) ?? null,
    cost: usage.costUsd ?? null,
    time: total(attempts.map(({ durationMs }) => durationMs)) ?? null,
  };
}

export function advise(
  limits: Expectations["benchmark"],
  measures: Measures,
  baseline: Measures | undefined,
): string[] {
  return Object.entries({ ...DEFAULT_MARGINS, ...limits }).flatMap(([key, limit]) => {
    const name = key as keyof Measures;
    const [now, before, format] = [measures[name], baseline?.[name] ?? null, FORMATS[name]];
    const isAsked = limits?.[name] !== undefined;
    if (now === null) return isAsked ? [`${name}: nothing measured it`] : [];
    if (typeof limit === "number") return now > limit ? [`${name}: ${format(now)} is over ${format(limit)}`] : [];
    if (before === null) return isAsked ? [`${name}: there is no baseline; store one: ${FLOWTAPE} baseline`] : [];
    const isOver = now > before * (1 + Number.parseFloat(limit) / 100) * (1 + 1e-9);
    return isOver ? [`${name}: ${format(now)} is more than ${limit} over the baseline's ${format(before)}`] : [];
  });
}

function baselineFileOf(caseFile: string): string {
  return join(dirname(caseFile), `${stemOf(caseFile)}.baseline.json`);
}

export function readBaseline(caseFile: string): Map<string, Measures> {
  const path = baselineFileOf(caseFile);
  if (!existsSync(path)) return new Map();
  try {
    const { data, error } = baselineSchema.safeParse(parseJson(readTypedFile(path, "the baseline")));
    if (error) throw new Error(schemaProblems(baselineSchema, error)[0]);
    return new Map(data.cases.map(({ name, ...measures }) => [name, measures]));
  } catch (error) {
    throw new UsageError(
      "bad_baseline",
      `cannot read the baseline ${shownPath(path)}: ${messageOf(error)}`,
      `restore it from git, or delete it and run: ${FLOWTAPE} baseline`,
    );
  }
}

/**
 * Stores the measures of the cases that ran and did not fail; other cases keep their old ones. Returns the files
 * written.
 */
export function storeBaselines(reports: readonly CaseReport[], project: string): string[] {
  const measured = reports.filter(({ status, measures }) => status !== "fail" && measures.calls !== null);
  return [...groupBy(measured, ({ file }) => file)].map(([shown, own]) => {
    const file = resolve(project, shown);
    const stored = readBaseline(file);
    for (const { name, measures } of own) stored.set(name, measures);
    const cases = loadCases([file], project).flatMap(({ name }) =>
      stored.has(name) ? [{ name, ...stored.get(name) }] : [],
    );
    writeAtomically(baselineFileOf(file), prettyJson({ format: 1, cases }));
    return shownPath(baselineFileOf(file), project);
  });
}
