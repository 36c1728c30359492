import type { Difference, Fingerprinted } from "../../core/types/fingerprint.ts";
import type { Restated } from "../observe/store.ts";
import type { Proved } from "../refresh/proved.ts";

/** What became of one call. `freshness`, `rerecord` and `accept` are worked out from these. */
export interface DecidedCall {
  key: string;
  kind: string;
  fork?: string;
  /** The tape that the call was given, or the one that it lacks. */
  id: string;
  /** The tape that bears the call's own key. */
  ownId: string;
  match: "exact" | "stale" | "borrowed" | "missing" | "corrupt" | "unplayable";
  action: "played" | "executed" | "live" | "refused";
  fingerprint: string;
  /** Today's whole fingerprint, where it is not the tape's. */
  today?: Fingerprinted;
  why: Difference[];
  /** For a stale tape: the id that it shares with the others which the same edit has reached. */
  cause?: string;
  /** The ids of the tapes that gave it a mark in place of a secret. It can run live only if they do. */
  marksFrom?: string[];
  /** Why the tape could not be played. */
  problem?: string;
  /** For a stale tape: how it differs and what mends it, and what mends all the tapes of its cause. */
  staleProblem?: string;
  stepsForCause?: string[];
  /** Why the played output no longer passes the task's schema or validators. */
  refusedOutput?: string;
  /** Under `refresh`: the variables and files that its recording used, and that this checkout lacks. */
  absent?: string[];
  /** False for a task with `refresh: false`. */
  mayRefresh: boolean;
  /** Under `refresh`: what proving its tape showed. */
  proof?: Proved;
  /** `accept` has chosen its tape. */
  isAccepted?: boolean;
  /** Under `accept`: what the tape would hold if its task had used the same things today. */
  restated?: Restated;
  /** The files that playing it replaced, and whose content the deck has never seen. A replay in the user's own workspace refuses that. */
  unseen?: string[];
  /** Positions in one count of all the run's starts and ends, which tell whether a call began after another ended. */
  started: number;
  ended?: number;
}
