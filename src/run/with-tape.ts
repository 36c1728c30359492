import { basename, resolve } from "node:path";
import { z } from "zod";
import { currentScope } from "../core/context.ts";
import { FlowtapeError, UsageError } from "../core/errors.ts";
import { findConfig } from "../core/load-config.ts";
import { suggest } from "../core/nearest.ts";
import { checkOptions, type RunOptions, runOptionsSchema } from "./options.ts";
import { narrowed, type Plan, projectOf, type ScopedSubject } from "./plan.ts";
import { runSession, type SessionResult } from "./session.ts";

export const TAPE_MODES = ["replay", "record", "record-missing", "live"] as const;
export type TapeMode = (typeof TAPE_MODES)[number];

const SHARED = [
  "config",
  "cwd",
  "execute",
  "keepFailures",
  "maxCost",
  "maxLaunches",
  "onEvent",
  "pace",
  "runsDir",
  "signal",
  "strict",
  "stubAgent",
] as const;

export interface TapeOptions extends Pick<RunOptions, (typeof SHARED)[number]> {
  /** The deck's directory. */
  deck: string;
  /** Names this body's tapes within the deck. */
  name: string;
  /** Default: `FLOWTAPE_MODE`, or else a strict `replay`. */
  mode?: TapeMode;
}

export const tapeOptionsSchema = z.strictObject({
  ...Object.fromEntries(SHARED.map((name) => [name, runOptionsSchema.shape[name]])),
  deck: z.string().min(1),
  name: z.string().min(1),
  mode: z.enum(TAPE_MODES).optional(),
});

export function modeFromEnvironment(): TapeMode {
  const mode = process.env.FLOWTAPE_MODE?.trim() || "replay";
  if (TAPE_MODES.includes(mode as TapeMode)) return mode as TapeMode;
  throw new UsageError(
    "bad_mode",
    `FLOWTAPE_MODE is "${mode}"${suggest(mode, TAPE_MODES)}\n  set it to one of ${TAPE_MODES.join(", ")}`,
  );
}

/**
 * Tapes every HTTP call, task and flow that `body` makes. A recording is kept only if `body` passes, and a miss fails
 * it even if it caught the error.
 */
export async function withTape<T>(options: TapeOptions, body: () => T | Promise<T>): Promise<T> {
  checkOptions(tapeOptionsSchema, options, "withTape");
  if (currentScope()?.inspector) return body();
  const remedy = "run it again with FLOWTAPE_MODE=record-missing";
  return outcomeOf(
    await runSession(planScope(options, { type: "test", scope: options.name, remedy }), options, () => body()),
  ) as T;
}

export function planScope(options: TapeOptions, subject: ScopedSubject): Plan {
  const project = projectOf(options);
  const mode = narrowed(options.mode ?? modeFromEnvironment());
  const { config = findConfig(project), maxCost, maxLaunches, keepFailures, pace, strict = true } = options;
  return {
    ...{ mode, project, subject, strict, maxCost, maxLaunches, keepFailures, pace },
    name: basename(options.deck),
    runsDirectory: resolve(project, options.runsDir ?? "runs"),
    deck: mode === "live" ? undefined : resolve(project, options.deck),
    config: typeof config === "string" ? resolve(project, config) : config,
    execute: [options.execute ?? []].flat(),
    scratch: false,
  };
}

/** The body's value. A miss comes before what the body threw, which it has usually caused. */
export function outcomeOf({ ending, report }: SessionResult): unknown {
  if (report.problems.length > 0) {
    const cause = "thrown" in ending ? { cause: ending.thrown } : undefined;
    throw new FlowtapeError("tape_failed", report.problems.join("\n\n"), cause);
  }
  if ("thrown" in ending) throw ending.thrown;
  if ("aborted" in ending) throw new FlowtapeError("interrupted", "it was interrupted before it ended");
  return "value" in ending ? ending.value : undefined;
}
