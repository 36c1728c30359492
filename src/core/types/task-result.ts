export const STOPS = [
  "completed",
  "partial",
  "error",
  "timeout",
  "rate_limited",
  "invalid_input",
  "invalid_output",
  "cancelled",
  "deferred",
] as const;

/** How an attempt or a task ended. `completed` and `partial` are ok. */
export type Stop = (typeof STOPS)[number];

export function isOk(stop: Stop): stop is "completed" | "partial" {
  return stop === "completed" || stop === "partial";
}

/** Where a task's result came from. */
export type Source = "live" | "played" | "executed" | "stub";

/** A figure that nothing measured is absent, never 0. `inputTokens` leaves out the cached ones. */
export interface Usage {
  inputTokens?: number;
  outputTokens?: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  turns?: number;
  costUsd?: number;
}

/** Adds a figure to a total, rounding off floating-point error so that ten times $0.10 reaches a limit of $1. */
export function added(total: number | null | undefined, figure: number): number {
  return Math.round(((total ?? 0) + figure) * 1e9) / 1e9;
}

export function sumUsage(parts: Iterable<Usage | undefined>): Usage | undefined {
  let total: Usage | undefined;
  for (const part of parts) {
    for (const [name, figure] of Object.entries(part ?? {}) as [keyof Usage, number | undefined][]) {
      if (figure === undefined) continue;
      total ??= {};
      total[name] = added(total[name], figure);
    }
  }
  return total;
}

/** What `kind.settle()` resolves to. */
export type TaskResult<Output = unknown> = { key: string; attempts: number; source: Source } & (
  | { ok: true; stop: "completed" | "partial"; reason: string | null; output: Output; cause?: undefined }
  | { ok: false; stop: Exclude<Stop, "completed" | "partial">; reason: string; output?: undefined; cause?: unknown }
);
