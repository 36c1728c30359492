/** The ways in which flowtape can make a provider fail, and how a user writes them. */

import { UsageError } from "../errors.ts";
import { suggest } from "../nearest.ts";
import { FLOWTAPE } from "../process/shell.ts";

export const FAULTS = [
  "rate_limit",
  "overloaded",
  "server_error",
  "disconnect",
  "timeout",
  "truncate",
  "length",
  "refusal",
  "empty",
  "malformed",
] as const;
export type FaultName = (typeof FAULTS)[number];
/** `say:TEXT` is an answer of the user's own. */
export type Fault = FaultName | `say:${string}`;

/** Those that can strike a task as a whole. */
export const TASK_FAULTS: readonly FaultName[] = ["rate_limit", "timeout", "server_error", "malformed"];

export interface Strike {
  /** A task, or the name of the exchanges that are in no task. Absent for whichever first makes that call. */
  key?: string;
  /** From 1. Absent where the fault is for the task as a whole. */
  call?: number | "next";
  fault: Fault;
}

const HELP = `the faults: ${FLOWTAPE} docs faults`;

export function parseFaultName(text: string): FaultName {
  if (FAULTS.includes(text as FaultName)) return text as FaultName;
  throw new UsageError("bad_fault", `there is no fault "${text}"${suggest(text, FAULTS)}`, HELP);
}

export function parseFault(text: string): Fault {
  if (text === "say") throw new UsageError("bad_fault", "say needs a text", "write: say:TEXT");
  return text.startsWith("say:") ? (text as Fault) : parseFaultName(text);
}

/** Reads `KEY#N=FAULT` or `KEY=FAULT`. With an `owner`, the key may be left out, as in `2=truncate`. */
export function parseStrike(text: string, owner?: string): Strike {
  const [, place = "", written = ""] = /^(.*?)=(say:.*|[^=]*)$/s.exec(text) ?? [];
  const [, named = place, number] =
    (owner !== undefined && /^()(\d+)$/.exec(place)) || /^(.*)#(\d+)$/s.exec(place) || [];
  const key = named.normalize("NFC") || owner;
  if (place === "" || key === undefined || Number(number) === 0) {
    const form =
      owner === undefined
        ? "KEY#N=FAULT for a task's N-th call, or KEY=FAULT for its first attempt"
        : "N=FAULT for the N-th call";
    throw new UsageError(
      "bad_fault",
      `"${text}" does not say which call a fault strikes`,
      `write ${form}; calls count from 1`,
    );
  }
  return checkStrike({
    key,
    call: number === undefined ? undefined : Number(number),
    fault: parseFault(written.trimStart()),
  });
}

export function checkStrike(strike: Strike): Strike {
  const { call, fault } = strike;
  if (call !== undefined || TASK_FAULTS.includes(fault as FaultName)) return strike;
  throw new UsageError(
    "bad_fault",
    `${fault} strikes one call, and a task as a whole takes only ${TASK_FAULTS.join(", ")}`,
    `name the call: ${formatStrike({ ...strike, call: 1 })}`,
  );
}

export function formatStrike({ key = "", call, fault }: Strike): string {
  return `${key}${call === undefined ? "" : `#${call}`}=${fault}`;
}
