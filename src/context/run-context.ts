import type { Config } from "../core/config/config.ts";
import type { Difference, Fingerprinted } from "../core/types/fingerprint.ts";
import type { Codec } from "../fingerprint/codec.ts";
import type { Deck } from "../tape/deck.ts";
import type { Playback } from "../workspace/apply/playback.ts";
import type { UndeclaredWatch } from "../workspace/capture/undeclared.ts";
import type { Snapshots } from "../workspace/capture/watch.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Budget } from "./budget.ts";

/** What playing and recording need of a run. */
export interface Stage {
  readonly config: Config;
  readonly codec: Codec;
  readonly workspace: Workspace;
  readonly snapshots: Snapshots;
  readonly undeclared?: UndeclaredWatch;
  readonly budget: Budget;
  /** The deck that is played or recorded. */
  readonly deck?: Deck;
  /** Present when the run plays tapes. */
  readonly playback?: Playback;
  readonly pace?: number;
  /** Commands that run as printed. */
  readonly remedies: { again(key: string): string; missing(): string; goOn(): string };
  warn(message: string): void;
  /** Fails the run, even if the flow catches its task's error. */
  fail(message: string): void;
  /** Fails the run and ends it now. */
  abort(message: string): void;
}

/** How a run treats tapes. The modes are made of these. */
export interface Policy {
  plays: boolean;
  /** A task that is not played runs live. */
  spends: boolean;
  strict: boolean;
  /** Whether a kind really runs, against its recorded exchanges. */
  executes(kind: string, type: "agent" | "function"): boolean;
  /** Records broken and stale tapes again, and these by id, but not the calls whose fingerprint is spared. */
  redo?: { ids: ReadonlySet<string>; spared: ReadonlySet<string> };
}

/** What became of one call: the raw material of `freshness`, `rerecord` and `accept`. */
export interface Decision {
  key: string;
  kind: string;
  /** The tape that it reached, or the one that it lacks. */
  id: string;
  /** The tape that bears its own key. */
  ownId: string;
  match: "exact" | "stale" | "borrowed" | "missing" | "corrupt" | "unplayable";
  action: "played" | "executed" | "live" | "refused";
  fingerprint: string;
  /** Today's whole fingerprint, where it is not the tape's. */
  today?: Fingerprinted;
  why: Difference[];
  /** Why the tape could not be played. */
  problem?: string;
  /** The played output no longer passes the task's schema or validators. */
  refusedOutput?: string;
  /** Counts of the run's starts and ends, which order them. */
  started: number;
  ended?: number;
}
