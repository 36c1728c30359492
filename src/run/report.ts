import type { FaultLog } from "../context/faults.ts";
import type { WarningCode } from "../context/run-context.ts";
import { type Cause, causesOf } from "../core/diff/causes.ts";
import type { Json } from "../core/json.ts";
import type { TaskEvent, TaskReport } from "../core/types/events.ts";
import type { Mode } from "../flow/journal/run-format.ts";
import type { EarlierCalls } from "../http/models/cost-limit.ts";
import type { DecidedCall } from "../replay/choose/decided-call.ts";
import type { Recorded } from "../replay/record/recorder.ts";
import type { UndeclaredChanges } from "../tape/format.ts";
import type { TrafficSummary } from "./deck/root-traffic.ts";

/** What `runFlow` resolves to, and `flowtape run --json` prints. */
export interface RunReport<Value = unknown> {
  ok: boolean;
  mode: Mode;
  /** Relative to the project. */
  runDir: string;
  deck: string | null;
  /** What the flow returned; null when it threw or halted. */
  value: Value | null;
  /** What this run spent. Null when nothing reported a cost; played usage is not spent. */
  costUsd: number | null;
  /** In the order of their calls. */
  tasks: TaskReport[];
  haltedAt: string | null;
  interrupted: boolean;
  /** What the flow threw. `key` is there when that was a task's failure; `at` is a place in the flow's own code. */
  error: { name: string; message: string; key?: string; at?: string } | null;
  /** What fails the run whether or not the flow caught it: misses, stale or refused tapes, limits that were reached. */
  problems: string[];
  /** The keys of the tasks whose failure is one of those. */
  explained: string[];
  warnings: string[];
  /** The stale tapes, by the difference that they share. */
  causes: Cause[];
  /** How many times an agent was started. */
  launches: number;
  /** How many requests of live work were given a recorded answer again, and how many went to the network. */
  answers: { reused: number; paid: number };
  recorded: Recorded | null;
  /** Null when no task really ran. */
  undeclared: UndeclaredChanges | null;
}

/** A report, and what the commands that are built on runs need besides. */
export interface RunResult {
  report: RunReport;
  /** By deck, the runs inside this one that inherited its mode. */
  inner: Record<string, RunResult>;
  decisions: DecidedCall[];
  events: TaskEvent[];
  earlierCalls: EarlierCalls;
  codedWarnings: { code: WarningCode; message: string }[];
  /** For a run of `flowtape faults`. */
  swept?: FaultLog & { hasStruck: boolean; hasStalled: boolean; outputs: Map<string, Json | undefined> };
  /** The exchanges that the flow's body, the test or the command made itself. */
  traffic: TrafficSummary;
}

export function taskReport(event: TaskEvent): TaskReport {
  const { key, kind, unit, stop, reason, attempts, source, tape, stale, borrowed, fingerprint } = event;
  const { failedChecks } = event.history.at(-1) ?? {};
  const more = {
    ...(event.fork !== undefined && { fork: event.fork }),
    ...(event.at && { at: event.at }),
    ...(failedChecks && { failedChecks }),
  };
  return { key, kind, unit, stop, reason, attempts, source, tape, stale, borrowed, fingerprint, ...more };
}

/** The causes of the tapes that a run has played stale, or refused for that. */
export function staleCauses(deck: string, decisions: readonly DecidedCall[]): Cause[] {
  return causesOf(decisions.filter(({ staleProblem }) => staleProblem).map((call) => ({ ...call, deck })));
}

/** Whether flowtape made the error that ended a run, so that its message explains itself. */
export function isOwnError({ key, name }: NonNullable<RunReport["error"]>): boolean {
  return key !== undefined || name === "FlowtapeError" || name === "UsageError";
}
