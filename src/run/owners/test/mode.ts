import { UsageError } from "../../../core/errors.ts";
import { suggest } from "../../../core/nearest.ts";
import { isUnderAccept } from "../../accept/accepting-tests.ts";

export const TAPE_MODES = ["replay", "record", "record-missing", "live"] as const;
export type TapeMode = (typeof TAPE_MODES)[number];

export function modeFromEnvironment(): TapeMode {
  if (isUnderAccept()) return "replay";
  const mode = process.env.FLOWTAPE_MODE?.trim() || "replay";
  if (TAPE_MODES.includes(mode as TapeMode)) return mode as TapeMode;
  throw new UsageError(
    "bad_mode",
    `FLOWTAPE_MODE is "${mode}"${suggest(mode, TAPE_MODES)}`,
    `set it to one of ${TAPE_MODES.join(", ")}`,
  );
}

/** The words that go before a command to run it in a mode. */
export function inMode(mode: TapeMode): string[] {
  return ["env", `FLOWTAPE_MODE=${mode}`];
}
