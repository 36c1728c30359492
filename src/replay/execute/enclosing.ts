import type { Difference } from "../../core/types/fingerprint.ts";

import type { MemoryBlobs } from "../../tape/blobs.ts";
import type { Tape } from "../../tape/format.ts";
import type { HistoryWatch } from "../../workspace/history/workspace-history.ts";
import type { Patterns } from "../../workspace/patterns.ts";
import type { WriteTrace } from "../effects/write-trace.ts";
import { Observation } from "../observe/observation.ts";
import type { ReplayContext } from "../observe/observer.ts";
import type { Proved } from "../refresh/proved.ts";

/** Why a task that ran belongs on no tape. */
export interface Untapeable {
  problem: string;
  /** The problem has failed the run already. */
  isReported?: boolean;
  /** It also tells why the task failed. */
  isFailure?: boolean;
}

/** An attempt, as the tasks that are called inside it see it. */
export interface Enclosing {
  readonly blobs: MemoryBlobs;
  readonly tapes: Tape[];
  /** Under `accept`: how the requests that took over an answer differ from the recorded ones. */
  readonly requestChanges: Difference[];
  /** Makes these paths the attempt's changes too. */
  watch(patterns: Patterns): Promise<void>;
  keepOffTape(why: Untapeable): void;
  /** Absent where the attempt makes no tape. */
  readonly observation?: Observation;
  readonly trace?: WriteTrace;
  readonly historyWatch?: HistoryWatch;
  /** Tells the attempt whether a task inside it was given recorded answers, and whether it spent. */
  noteAnswers(answers: { hasReused?: boolean; hasPaid?: boolean }): void;
  /** Under `refresh`: a task inside the attempt could not be proved. */
  disprove(proved: Proved): void;
}

/** An attempt as the tasks in one of its forks see it. What they change is not the attempt's until it is merged. */
export function enclosingInFork(enclosing: Enclosing, fork: ReplayContext): Enclosing {
  const observation = enclosing.observation && new Observation(fork, enclosing.observation);
  return { ...enclosing, observation, trace: undefined, historyWatch: undefined, watch: async () => {} };
}
