import type { Agent } from "../agents/agent.ts";
import type { Route, Router } from "../agents/routes.ts";
import type { Config } from "../core/config/config.ts";
import type { Json } from "../core/json.ts";
import type { State } from "../core/state.ts";
import type { RunEvent } from "../core/types/events.ts";
import type { Codec } from "../fingerprint/codec.ts";
import type { Deck } from "../tape/deck.ts";
import type { Playback } from "../workspace/apply/playback.ts";
import type { UndeclaredWatch } from "../workspace/capture/file-index.ts";
import type { Snapshots } from "../workspace/capture/watch.ts";
import type { WorkspaceHistory } from "../workspace/history/workspace-history.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Budget } from "./budget.ts";
import type { RunFaults } from "./faults.ts";

/** The config, workspace, deck and journal that every task of one run shares. `createRun` builds it from the plan. */
export interface RunContext {
  readonly config: Config;
  /** Converts values to and from the form in which a tape stores them. */
  readonly codec: Codec;

  /** The directory in which tasks run: the project, or a scratch copy. */
  readonly workspace: Workspace;
  /** The user's own project directory, also when the tasks run in a copy. */
  readonly projectRoot: string;
  /** Where `sources` and plugins are read: the workspace, or the project when the workspace is a fixture. */
  readonly sources: Workspace;
  /** The project's, also when the tasks run in a copy. */
  readonly state: State;
  readonly snapshots: Snapshots;
  readonly history: WorkspaceHistory;
  /** Present in the context of a fork's tasks. `name` is as in `outer/inner`. */
  readonly fork?: { name: string; caller: RunContext };
  /** Finds the changes that no task declared. Absent where other runs share the workspace. */
  readonly undeclared?: UndeclaredWatch;

  /** The deck that is played or recorded. Absent in a live run and a stub run. */
  readonly deck?: Deck;
  /** Writes recorded file changes into the workspace. Present when the run has a deck. */
  readonly playback?: Playback;
  /** 1 plays exchanges at their recorded speed. */
  readonly pace?: number;
  readonly remedies: Remedies;
  /** Absent for a task that is called outside any run. */
  readonly journal?: TaskJournal;

  /** By key and in finishing order, the stored output of each task that the flow has called. */
  readonly outputs: Map<string, Json | undefined>;

  readonly faults: RunFaults;
  readonly budget: Budget;
  /** Absent where the user has set none. */
  readonly concurrency?: number;
  readonly router: Router;
  /** These replace the agent and the model of every agent task's first route. */
  readonly agent?: string;
  readonly model?: string;
  /** Set when the run was given a `stubAgent`. */
  readonly taskStub?: Scripts;
  agentFor(name: string): Agent;
  /** Called before each launch of an agent. With `--preflight` it probes the routes that have not been probed yet. */
  beforeLaunch?(kind: string, routes: Route[]): Promise<void>;
  /** Resolves when these services are up. */
  requireServices(names: readonly string[], signal: AbortSignal): Promise<void>;

  /** Aborts when the run is interrupted, which ends the tasks that are running. */
  readonly interrupted: AbortSignal;
  emit(event: RunEvent): void;
  /** Tells the user something that needs no action. */
  say(message: string): void;
  /** Each message is passed on once. `code` lets a command such as `freshness` pick out the warning. */
  warn(message: string, code?: WarningCode): void;
  /** Fails the run, even if the flow catches its task's error. `ends` is the key of the task that fails for this reason. */
  fail(message: string, ends?: string): void;
  /** Reports a stale tape that was played. That fails the run at its end, unless stale tapes are allowed. */
  playedStale(message: string, cause?: string): void;
  /** Fails the run and ends it now. */
  abort(message: string): void;
}

export interface Scripts {
  /** Whether the stub has a script for this function task. */
  scripts(task: { kind: string; key: string }): boolean;
}

export type WarningCode = "unchecked" | "unsteady" | "no_deck";

/** The commands that a message proposes. Each runs as printed. */
export interface Remedies {
  /** Records the tape with this key again, or all the stale ones. */
  again(key?: string): string;
  /** Proves the stale tapes. Undefined where flowtape cannot repeat this run by itself. */
  prove?(): string | undefined;
  /** Records the calls that have no tape. */
  missing(): string;
  /** Records a test again, with no answer reused. */
  fromStart?: string;
  /** Records the stale and missing tapes of the runs inside this one. */
  inside(): string;
  /** As `inside`, with a place for the flow's kwargs. Absent where the command takes none. */
  withKwargs?(): string;
  /** Continues a recording that a limit has stopped. */
  goOn(): string;
}

/** For a run in which the same step mends everything. */
export function oneRemedy(remedy: () => string): Remedies {
  return { again: remedy, missing: remedy, inside: remedy, goOn: remedy };
}

/** Writes what tasks produce to the run directory. Values are in their stored form. */
export interface TaskJournal {
  log(name: string, row: Json): void;
  save(name: string, value: Json): void;
  forkDiff(name: string, diff: Uint8Array | string): void;
  transcript(key: string, attempt: number, lines: string): void;
  output(key: string, value: Json | undefined, parent?: string): void;
}
