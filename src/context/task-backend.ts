import type { z } from "zod";
import type { Awaitable } from "../core/awaitable.ts";
import type { Fingerprinted } from "../core/types/fingerprint.ts";
import type { OpenRelay } from "../core/types/relay.ts";
import type { Source, Stop, Usage } from "../core/types/task-result.ts";
import type { Attempt } from "../tape/format.ts";

/** Where a flow's tasks meet whatever answers them: a live run, a recording, a replay or a stub. */
export interface TaskBackend {
  /** No task will be played, so each may wait for a free slot before its inputs are hashed. */
  readonly alwaysLive: boolean;
  /** Whether a task that has no fingerprint may still run (`optional`), or is never given one (`none`). */
  readonly fingerprints: "required" | "optional" | "none";
  /** The source of a task that fails before it is opened, where that is not `live` or `played`. */
  readonly source?: Source;
  /** Holds played tasks back while a task that may be due before them gets ready. Gives its release. */
  hold(): () => void;
  open(call: TaskCall): OpenTask;
}

export interface TaskCall {
  type: "agent" | "function";
  kind: string;
  unit: string | null;
  /** The key without `~n`, and the n. */
  family: string;
  call: number;
  key: string;
  /** A string says why there is none. */
  fingerprint: Fingerprinted | string;
  changes: readonly string[];
  alwaysRun: boolean;
}

export interface OpenTask {
  readonly source: Source;
  readonly tape?: { key: string; id: string; stale: boolean; borrowed: boolean };
  /** For a task that does not really run: resolves when it is due. */
  readonly turn?: Promise<void>;
  attempt(number: number, work: Work): Promise<Outcome>;
  /** `interrupted` says that the run, not the flow, cancelled the task. */
  close(end: { stop: Stop; interrupted: boolean }): Promise<Closed>;
}

export interface Closed {
  /** Why the task must fail after all: its tape could not be stored. */
  failure?: string;
  uncaptured?: string;
}

/** The things that a backend can have done for an attempt. */
export interface Work {
  /** Really runs the task, and checks its output. */
  live(tools: LiveTools): Promise<Outcome>;
  /** Takes an attempt from elsewhere through the task's schema and validators. */
  adopt(record: Attempt, inner: TaskBackend, transcript?: string): Awaitable<Outcome>;
  /** Takes an output that is made from the task's schema through that schema and its validators. */
  supply(make: MakeOutput, inner: TaskBackend): Promise<Outcome>;
}

export type MakeOutput = (
  schema: z.core.$ZodType | undefined,
  call: { kind: string; unit: string; key: string; params: unknown; cwd: string },
) => unknown;

export interface LiveTools {
  /** Answers the tasks that are called inside this attempt. */
  inner: TaskBackend;
  relay?: OpenRelay;
  /** The attempt whose exchanges answer this one, which then must not spend. */
  against?: Attempt;
  /** Counts a launch of an agent. Text that comes back refuses it. */
  launch(): string | undefined;
  /** Notes what an agent's turn used. */
  spend(usage: Usage | undefined): void;
  costLeft(): number | undefined;
}

export interface Outcome {
  /** In its stored form. The backend adds files, exchanges and the like. */
  record: Attempt;
  /** The parsed output of an ok attempt. */
  value?: unknown;
  cause?: unknown;
  /** Redacted JSON lines. */
  transcript?: string;
  process?: { pid: number; methods?: string[] };
  /** Why this says nothing about the task, and so belongs on no tape: a missing program, an output that cannot be stored. */
  unfit?: string;
}
