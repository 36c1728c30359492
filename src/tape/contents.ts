import { FlowtapeError } from "../core/errors.ts";
import { sumUsage, type Usage } from "../core/task-result.ts";
import { type TranscriptEvent, transcriptEventSchema } from "../core/transcript.ts";
import { parseJson } from "../core/typed-file.ts";
import type { BlobSource } from "./blobs.ts";
import { RESTORE_ADVICE } from "./damage.ts";
import { exchangeBlobs } from "./exchange.ts";
import type { Attempt, FileChange, FileState, Tape } from "./format.ts";

/** Questions about what a tape holds. */

export function finalAttempt(tape: Tape): Attempt {
  return tape.attempts.at(-1) as Attempt;
}

export function tapeUsage(tape: Tape): Usage | undefined {
  return sumUsage(tape.attempts.map((attempt) => attempt.usage));
}

export function tapeChanges(tape: Tape): FileChange[] {
  return tape.attempts.flatMap((attempt) => attempt.files ?? []);
}

/** The blob that holds a state's content, if the deck keeps one. */
export function blobOf(state: FileState | null): string | undefined {
  return state?.type === "file" && !state.hashOnly ? state.hash : undefined;
}

/** The written files that the tape knows by hash only, which make it unplayable. */
export function hashOnlyFiles(tape: Tape): { path: string; size: number; why: "size" | "secret" }[] {
  return tapeChanges(tape).flatMap(({ path, after }) =>
    after?.type === "file" && after.hashOnly ? [{ path, size: after.size, why: after.hashOnly }] : [],
  );
}

/** Every blob that a tape needs, once each. */
export function tapeBlobs(tape: Tape, blobs: BlobSource): string[] {
  const hashes = tape.attempts.flatMap((attempt) => [
    ...(attempt.files ?? []).flatMap(({ before, after }) => [blobOf(before), blobOf(after)]),
    attempt.transcript,
    ...(attempt.exchanges ? exchangeBlobs(attempt.exchanges, blobs) : []),
    ...(attempt.tasks ?? []).flatMap((nested) => tapeBlobs(nested, blobs)),
  ]);
  return [...new Set(hashes)].filter((hash) => hash !== undefined);
}

export function readTranscript(hash: string, blobs: BlobSource): TranscriptEvent[] {
  const lines = blobs.get(hash).toString().split("\n").filter(Boolean);
  try {
    return lines.map((line) => transcriptEventSchema.parse(parseJson(line)));
  } catch {
    throw new FlowtapeError("corrupt_tape", `the blob ${hash} is not a transcript\n  ${RESTORE_ADVICE}`);
  }
}
