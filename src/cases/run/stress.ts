import { existsSync, readdirSync } from "node:fs";
import { now } from "../../core/clock.ts";
import { descendants } from "../../core/process/process-tree.ts";
import { formatBytes } from "../../core/text.ts";
import type { CaseReport, StressReport } from "../report/report.ts";

/** Memory growth below this is not a leak: a heap grows this much between garbage collections. */
const MEMORY_SLACK = 256 * 2 ** 20;

/**
 * Repeats the cases after their first round, until the time is up or a round fails. Also returns the last round's
 * reports.
 */
export async function stress(
  seconds: number,
  round: () => Promise<CaseReport[]>,
  signal: AbortSignal | undefined,
): Promise<{ cases: CaseReport[]; report: StressReport }> {
  const startedAt = now();
  const samples: StressReport["samples"] = [];
  let cases: CaseReport[];
  do {
    cases = await round();
    samples.push({ atMs: now() - startedAt, ...sample() });
  } while (
    now() - startedAt < seconds * 1000 &&
    !signal?.aborted &&
    cases.some(({ ran }) => ran) &&
    cases.every(({ status }) => status !== "fail")
  );
  const failed = cases
    .filter(({ status }) => status === "fail")
    .map(({ name }) => `${name} failed in round ${samples.length}`);
  const failures = [...failed, ...leaks(samples)];
  return { cases, report: { ok: failures.length === 0, rounds: samples.length, samples, failures } };
}

function sample(): Omit<StressReport["samples"][number], "atMs"> {
  const list = ["/proc/self/fd", "/dev/fd"].find((directory) => existsSync(directory));
  return {
    memoryBytes: process.memoryUsage.rss(),
    fileDescriptors: list ? readdirSync(list).length : null,
    children: process.platform === "win32" ? null : descendants().length,
  };
}

/** A figure leaks when all of the later half of its samples lie above all of the earlier half. */
export function leaks(samples: StressReport["samples"]): string[] {
  const half = Math.floor(samples.length / 2);
  const figures = [
    { key: "memoryBytes", name: "memory", slack: MEMORY_SLACK, format: formatBytes },
    { key: "fileDescriptors", name: "open files", slack: 0, format: String },
    { key: "children", name: "child processes", slack: 0, format: String },
  ] as const;
  return figures.flatMap(({ key, name, slack, format }) => {
    const values = samples.map((taken) => taken[key] ?? 0);
    const [early, late] = [Math.max(...values.slice(0, half)), Math.min(...values.slice(half))];
    return half >= 2 && late > early + slack
      ? [`${name} grew from ${format(values[0] ?? 0)} to ${format(values.at(-1) ?? 0)}`]
      : [];
  });
}
