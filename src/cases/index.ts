import type { CaseOptions } from "./load/options.ts";
import type { SuiteReport } from "./report/report.ts";
import type { BaselineOptions, BaselineReport } from "./run/run-cases.ts";

export type { CaseReport, SuiteReport } from "./report/report.ts";
export type { BaselineOptions, BaselineReport, CaseOptions };

// The runner is loaded at its first use, since every flow imports flowtape and few run cases.

/**
 * Runs the cases in these files and directories; by default, all of the project's. It resolves to the report whether
 * or not they pass, and rejects with a `FlowtapeError` only when it could not start.
 */
export async function runCases(
  files: string | readonly string[] = [],
  options: CaseOptions = {},
): Promise<SuiteReport> {
  return (await import("./run/run-cases.ts")).runCases(files, options);
}

/**
 * Runs cases and stores the calls, tokens, cost and time of each that does not fail, as the baseline for its
 * benchmarks.
 */
export async function baseline(
  files: string | readonly string[] = [],
  options: BaselineOptions = {},
): Promise<BaselineReport> {
  return (await import("./run/run-cases.ts")).baseline(files, options);
}
