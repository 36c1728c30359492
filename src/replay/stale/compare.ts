/** Whether a tape is stale for a call, and why. */

import type { TaskCall } from "../../context/task-backend.ts";
import { lazy, memoized } from "../../core/memo.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { Difference, Fingerprinted } from "../../core/types/fingerprint.ts";
import { differences as fingerprintDifferences, sameFingerprint } from "../../fingerprint/compare.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { Tape } from "../../tape/format.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { DIVERGED, hasDiverged } from "../refresh/divergence.ts";
import { codeDifferences, hasCodeChanged } from "./changed-code.ts";
import { type Check, changedUses } from "./changed-uses.ts";
import { withUnreachedEdits } from "./unreached-edits.ts";

/** One call's comparison with the tapes that it might get. `plays` is false in a whole recording. */
export function compareWithTapes(
  call: TaskCall,
  today: Fingerprinted,
  run: ReplayContext,
  { plays }: { plays: boolean },
) {
  const mayBePlayed = plays && !call.alwaysRun;

  const asksTheSame = (tape: Tape): boolean => {
    if (sameFingerprint(tape, today)) return true;
    const edited = withUnreachedEdits(tape, call, today);
    return edited !== undefined && sameFingerprint(edited, today);
  };
  const isDiverged = (tape: Tape) => mayBePlayed && unobserved(() => hasDiverged(tape, run));

  /** Undefined if the tape has no `observed`, observing is off, or the tape will not be played. */
  const observedOn = memoized((tape: Tape) => {
    if (!tape.observed || !mayBePlayed || !run.observer.observes(call)) return undefined;
    const ignored = run.observer.ignoredFor(call);
    const blobs = run.deck?.blobs as BlobSource;
    const check: Check = { tape, observed: tape.observed, call, run, ignored, blobs, unchecked: [], absent: [] };
    return { check, changedUses: lazy(() => unobserved(() => changedUses(check))) };
  });

  return {
    /** True for a fresh tape. */
    matches(tape: Tape): boolean {
      if (!asksTheSame(tape)) return false;
      const observed = observedOn(tape);
      if (observed && (hasCodeChanged(observed.check) || observed.changedUses().length > 0)) return false;
      return !isDiverged(tape);
    },

    /** Why a tape is stale. */
    differences(tape: Tape): Difference[] {
      const observed = observedOn(tape);
      const changed = observed ? [...codeDifferences(observed.check), ...observed.changedUses()] : [];
      return [
        ...(asksTheSame(tape) ? [] : fingerprintDifferences(tape, today)),
        ...changed.map((found) => ({ part: "observed" as const, ...found })),
        ...(isDiverged(tape) ? [DIVERGED] : []),
      ];
    },

    /** The variables and files that the comparison so far could not make in this checkout. */
    unchecked: (tape: Tape): string[] => observedOn(tape)?.check.unchecked ?? [],
    absent: (tape: Tape): string[] => [...new Set(observedOn(tape)?.check.absent)],
  };
}
