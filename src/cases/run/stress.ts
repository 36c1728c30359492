import { now } from "../../core/clock.ts";
import { formatBytes } from "../../core/text.ts";
import type { Case } from "../load/cases.ts";
import type { CaseReport, StressReport, StressSample } from "../report/report.ts";
import { type CaseSettings, planCase } from "./case-plan.ts";
import { Sandbox } from "./sandbox.ts";

/** Memory that grows by less than this, in all or for each run, is no leak: compiled code and caches take as much. */
const MEMORY_SLACK = { inAll: 2 * 2 ** 20, perRun: 128 * 2 ** 10 };

/** Gives the samples of the case at `index`, repeated for so long in one process; or why there are none. */
type Soak = (index: number, ms: number) => Promise<StressSample[] | string>;

/**
 * For half of the time, repeats the cases as they normally run, until a round fails. For the other half, watches each for
 * leaks. Also returns the last round's reports.
 */
export async function stress(
  seconds: number,
  round: () => Promise<CaseReport[]>,
  signal: AbortSignal | undefined,
  soak: Soak,
): Promise<{ cases: CaseReport[]; report: StressReport }> {
  const startedAt = now();
  const half = seconds * 500;
  let cases: CaseReport[];
  let rounds = 0;
  let failures: string[];
  do {
    cases = await round();
    rounds++;
    failures = cases.filter(({ status }) => status === "fail").map(({ name }) => `${name} failed in round ${rounds}`);
  } while (now() - startedAt < half && !signal?.aborted && cases.some(({ ran }) => ran) && failures.length === 0);

  const samples: StressSample[] = [];
  const watched = failures.length > 0 ? [] : [...cases.entries()].filter(([, { ran }]) => ran);
  for (const [index, { name }] of watched) {
    const offset = now() - startedAt;
    const taken = signal?.aborted ? [] : await soak(index, half / watched.length);
    if (typeof taken === "string") failures.push(`${name} could not be repeated in one process: ${taken}`);
    else {
      for (const sample of taken) samples.push({ ...sample, atMs: offset + sample.atMs });
      failures.push(...leaks(taken).map((leak) => `${name} leaks: ${leak}`));
    }
  }
  return { cases, report: { ok: failures.length === 0, rounds, samples, failures } };
}

/** A figure leaks when it keeps growing: the last third of its samples lie above the middle, and those above the first. */
export function leaks(samples: StressSample[]): string[] {
  const third = Math.floor(samples.length / 3);
  const memorySlack = Math.max(MEMORY_SLACK.inAll, MEMORY_SLACK.perRun * samples.length);
  const figures = [
    { key: "memoryBytes", name: "memory", slack: memorySlack, format: formatBytes },
    { key: "fileDescriptors", name: "open files", slack: 0, format: String },
    { key: "children", name: "child processes", slack: 0, format: String },
  ] as const;
  return figures.flatMap(({ key, name, slack, format }) => {
    const values = samples.map((taken) => taken[key] ?? 0);
    const parts = [values.slice(0, third), values.slice(third, -third), values.slice(-third)];
    // The lowest of each part is compared, so that one late clean-up is not taken for growth.
    const [early = 0, middle = 0, late = 0] = parts.map((part) => part.reduce((a, b) => Math.min(a, b), Infinity));
    return third >= 1 && middle > early && late > middle && late - early > slack
      ? [`${name} grew from ${format(values[0] ?? 0)} to ${format(values.at(-1) ?? 0)}`]
      : [];
  });
}

/** Repeats a case's flow in one process for `soakMs`. Gives that process's samples, or why there are none. */
export async function soakCase(subject: Case, settings: CaseSettings, soakMs: number): ReturnType<Soak> {
  const sandbox = new Sandbox(planCase(subject, settings));
  const { evidence, failure } = await sandbox.run(subject, settings, soakMs).finally(() => sandbox.remove());
  return evidence ? (evidence.faults[0] ?? evidence.samples ?? []) : failure;
}
