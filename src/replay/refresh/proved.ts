import stableStringify from "fast-json-stable-stringify";
import type { TaskCall } from "../../context/task-backend.ts";
import { flag, shellCommand } from "../../core/process/shell.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { answerCount, finalAttempt, finalStates } from "../../tape/contents.ts";
import type { FileState, Tape } from "../../tape/format.ts";
import { gitOutline } from "../../tape/git-record.ts";
import { contentKey } from "../../workspace/file-state.ts";
import type { RefreshRequest } from "../choose/policy.ts";

export type RefreshOutcome = "same" | "updated" | "diverged" | "failed" | "unprovable";

/** What running a task against its recorded answers showed. */
export interface Proved {
  outcome: RefreshOutcome;
  problem?: string;
  /** For `updated`: what is different now, such as "its output". */
  updated?: string[];
  /** For `diverged`: how many of its answers still fitted. */
  reused?: number;
  /** A setting mends it, and a new recording may not: a base URL or a generated value differs, or something is absent. */
  needsSetting?: boolean;
  /** For a tape that is `unprovable` until the user agrees: what its task would start. */
  starts?: string[];
  /** Under `accept`: the tape with today's requests, the blobs that the deck lacks, and how those requests differ. */
  mended?: { tape: Tape; blobs: Uint8Array[]; requestChanges: Difference[] };
}

export function isRequested({ all, keys, kinds }: RefreshRequest, tape: Tape, isStale: boolean): boolean {
  if (keys.length + kinds.length > 0) return keys.includes(tape.key) || kinds.includes(tape.kind);
  return all || isStale;
}

/** Why running a task against this tape would prove nothing. */
export function whyUnrepeatable(tape: Tape): string | undefined {
  const { stop } = finalAttempt(tape);
  const untaped = tape.attempts.find((attempt) => attempt.untaped !== undefined)?.untaped;
  if (tape.imported) return "it was imported, and holds only for the call that it was made from";
  if (untaped !== undefined) return `its agent's model traffic is not on the tape: ${untaped}`;
  if (tape.type === "agent" && answerCount(tape) === 0) return "its agent's model traffic is not on the tape";
  if (["cancelled", "timeout", "deferred"].includes(stop))
    return `its recording ended ${stop}, which cannot be repeated at will`;
  return undefined;
}

/** As `whyUnrepeatable`, or why running the task could do harm. Naming its key accepts the harm. */
export function whyUnprovable(tape: Tape, call: TaskCall, isNamed: boolean): string | undefined {
  const unrepeatable = whyUnrepeatable(tape);
  if (isNamed || unrepeatable !== undefined) return unrepeatable;
  const unless = `to run it all the same, add ${shellCommand(...flag("--key", tape.key))}`;
  if (!call.declared.mayRefresh) return `it has refresh: false; ${unless}`;
  const reached = tape.observed?.untaped;
  return reached && `it would reach ${reached.join(", ")} again, for real; ${unless}`;
}

/** The agents and programs that a tape shows its task to start, with those of the tasks inside it. Empty if it starts none. */
export function programsOf(tape: Tape): string[] {
  const agents = tape.attempts.flatMap(({ agent }) => (agent === undefined ? [] : `the agent ${agent}`));
  const hasPrograms = tape.observed?.earlier !== undefined;
  const nested = tape.attempts.flatMap(({ tasks = [] }) => tasks.flatMap(programsOf));
  return [...new Set([...agents, ...(hasPrograms ? (tape.blindSpots ?? ["a program"]) : []), ...nested])];
}

export function needsConsent(starts: string[]): Proved {
  return {
    outcome: "unprovable",
    problem: `it really starts programs, so it needs your consent: ${starts.join("; ")}`,
    starts,
  };
}

export const OUTPUT = "its output";
export const HISTORY = "what it does in git";

/** What differs between the results of two recordings of a task. Empty if they did the same. */
export function resultDifferences(before: Tape, after: Tape): string[] {
  // Git gives a file other line ends in another checkout, and a result may quote the file.
  const textOf = (value: unknown) =>
    JSON.stringify(value, (_, item) => (typeof item === "string" ? item.replaceAll("\r\n", "\n") : item));
  const differs = (part: (tape: Tape) => unknown) => textOf(part(before)) !== textOf(part(after));
  const [old, current] = [finalStates(before), finalStates(after)];
  const contentOf = (state: FileState | null | undefined) =>
    state === undefined || state?.type === "directory"
      ? ""
      : `${contentKey(state)} ${state?.type === "file" && state.executable}`;
  const paths = [...new Set([...old.keys(), ...current.keys()])];
  const ending = (tape: Tape) => {
    const { stop, reason, output } = finalAttempt(tape);
    return [stop, reason, output];
  };
  const notes = ({ attempts }: Tape) => attempts.flatMap(({ logs = [], saves = [] }) => [...logs, ...saves]);
  const history = ({ attempts }: Tape) => attempts.map(({ git }) => stableStringify(gitOutline(git)));
  return [
    differs(ending) && OUTPUT,
    ...paths.filter((path) => contentOf(old.get(path)) !== contentOf(current.get(path))),
    differs(notes) && "what it logs or saves",
    differs(history) && HISTORY,
    differs(answerCount) && "the number of its requests",
  ].filter((part) => part !== false);
}
