import { lazy } from "../../../core/load/on-demand.ts";

export type { ExecOptions, ExecReport } from "./exec.ts";

/**
 * Runs a command behind a proxy that records or replays. It resolves however
 * the command ends, and rejects with a `FlowtapeError` only when it could not start.
 */
export const exec = lazy(async () => (await import("./exec.ts")).exec);
