/** All that decides what becomes of a task's call. */
export interface Facts {
  /** What the search for the call's tape found. */
  match: "exact" | "stale" | "borrowed" | "missing" | "corrupt";
  type: "agent" | "function";

  /** The run plays tapes. */
  plays?: boolean;
  /** This call is allowed to go live. */
  maySpend?: boolean;
  strict?: boolean;
  /** The run is a `rerecord`. */
  rerecords?: boolean;
  /** The user asked for this very tape to be recorded again. */
  forced?: boolean;
  /** The task really runs in a replay, by `alwaysRun` or `--execute`. */
  executes?: boolean;

  /** `refresh` wants the tape proved, and it can be. */
  proves?: boolean;

  /** A newer flowtape wrote the tape. */
  isNewerFormat?: boolean;
  isImported?: boolean;
  /** The tape holds a file by hash only. */
  isUnplayable?: boolean;
  lacksBlobs?: boolean;
  /** The tape ends on a rate limit, which says nothing about the task. */
  wasRateLimited?: boolean;
  /** The tape's failure ended its recording. */
  hasFailed?: boolean;
  /** Another call of this run has matched the tape, or will be recorded over it. */
  belongsToAnother?: boolean;
}

/**
 * `play`, `stale` and `borrow` all play a tape: the call's own, its own though out of date, or another call's.
 * `execute` runs the task against its recorded exchanges, `prove` also compares the result with the tape, and `record`
 * runs it live.
 */
export type Decision =
  | { action: "play" | "stale" | "borrow" | "execute" | "prove" | "record" }
  | { action: "refuse"; because: "corrupt" | "missing" | "unplayable" | "stale" };

/** Which tape plays, and whether a call goes live. It has no effects: `TapeBackend` carries out the decision. */
export function decide(facts: Facts): Decision {
  const { match, plays, maySpend, rerecords, executes } = facts;
  if (match === "corrupt") {
    const mayReplace = maySpend && (rerecords || !plays) && !facts.isNewerFormat;
    return mayReplace ? { action: "record" } : { action: "refuse", because: "corrupt" };
  }
  if (!plays || facts.forced) return { action: "record" };
  if (facts.proves) return { action: "prove" };
  if (match === "missing") {
    if (maySpend) return { action: "record" };
    return executes && facts.type === "function" ? { action: "execute" } : { action: "refuse", because: "missing" };
  }
  if (maySpend && needsNewRecording(facts)) return { action: "record" };
  if (executes) return { action: "execute" };
  if (facts.isUnplayable) return { action: "refuse", because: "unplayable" };
  if (match === "stale") return refusesStale(facts) ? { action: "refuse", because: "stale" } : { action: "stale" };
  return { action: match === "borrowed" ? "borrow" : "play" };
}

/** An imported tape holds for the one call that it was made from, so it is never played stale. */
function refusesStale({ strict, isImported }: Facts): boolean {
  return Boolean(strict || isImported);
}

function needsNewRecording(facts: Facts): boolean {
  const { rerecords } = facts;
  if (facts.match === "stale" && (rerecords || refusesStale(facts) || facts.belongsToAnother)) return true;
  if (facts.hasFailed || (facts.isUnplayable && !facts.executes)) return true;
  return Boolean(rerecords ? facts.lacksBlobs : facts.wasRateLimited);
}
