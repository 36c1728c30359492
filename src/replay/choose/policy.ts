import { isOk } from "../../core/types/task-result.ts";
import { finalAttempt } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";

/** How a run treats tapes. Each mode, such as `--replay` or `--record-missing`, is one setting of these fields. */
export interface Policy {
  plays: boolean;
  /** A task that is not played runs live. */
  spends: boolean;
  strict: boolean;
  /** Whether a kind really runs, against its recorded exchanges. */
  executes(kind: string, type: "agent" | "function"): boolean;
  /** Set by `rerecord`: broken and stale tapes are recorded again. */
  redo?: {
    /** The tape is recorded again even if it matches. */
    isForced(id: string): boolean;
    /** The fingerprints of calls that were not asked for, and must not spend. */
    notAsked: ReadonlySet<string>;
    /** How many of a tape's answers its task may be given again. */
    answersKept(id: string, tape: Tape): number;
  };
  /** Set by `refresh`: these tapes are proved. */
  refresh?: RefreshRequest;
  /** Set by `accept`, together with `refresh`. */
  accepts?: AcceptRequest;
  /** A tape that ends in a failure is not played. */
  redoesFailures?: boolean;
}

/** The tapes that are to take today's requests: those with one of these keys or causes. With neither, all that differ. */
export interface AcceptRequest {
  keys: readonly string[];
  causes: readonly string[];
}

export function isChosen({ keys, causes }: AcceptRequest, key: string, cause: string | undefined): boolean {
  return keys.length + causes.length === 0 || keys.includes(key) || (cause !== undefined && causes.includes(cause));
}

export interface RefreshRequest {
  /** Every tape, and not only the stale ones. */
  all: boolean;
  /** If either is given, only these tapes, stale or not. */
  keys: readonly string[];
  kinds: readonly string[];
  /** Nothing is written. */
  check: boolean;
  /** The user has agreed that tasks start their programs and agents. Naming a key agrees for that task. */
  mayStartPrograms: boolean;
}

/** For the tasks inside a task that goes on from `tape`. */
export function resumingInside(tape: Tape): Policy {
  return { ...LIVE, plays: true, strict: true, redoesFailures: !isOk(finalAttempt(tape).stop) };
}

/** Every task runs live. */
export const LIVE: Policy = { plays: false, spends: true, strict: false, executes: () => false };
