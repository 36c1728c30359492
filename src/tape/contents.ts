import { FlowtapeError } from "../core/errors.ts";
import { orError } from "../core/fallible.ts";
import { parseJson } from "../core/fs/typed-file.ts";
import { formatBytes } from "../core/text.ts";
import { sumUsage, type Usage } from "../core/types/task-result.ts";
import { type TranscriptEvent, transcriptEventSchema } from "../core/types/transcript.ts";
import { type BlobSource, parseBlob } from "./blobs.ts";
import { exchangeBlobs } from "./exchanges/format.ts";
import type { Attempt, FileChange, FileState, Tape } from "./format.ts";
import { committedFiles } from "./git-record.ts";
import { observedBlobs } from "./observed.ts";

/** Questions about what a tape holds. */

export function finalAttempt(tape: Tape): Attempt {
  return tape.attempts.at(-1) as Attempt;
}

/** The tape, and those of all the tasks inside it. */
export function withInner(tape: Tape): Tape[] {
  return [tape, ...tape.attempts.flatMap(({ tasks = [] }) => tasks.flatMap(withInner))];
}

export function tapeUsage(tape: Tape): Usage | undefined {
  return sumUsage(tape.attempts.map((attempt) => attempt.usage));
}

/** How many exchanges a tape holds, with those of the tasks inside it. */
export function answerCount({ attempts }: Tape): number {
  return requestUrls(attempts).length;
}

/** The URL of each request of these attempts, and of the tasks inside them. */
export function requestUrls(attempts: readonly Attempt[]): string[] {
  return attempts.flatMap(({ exchanges, tasks = [] }) => [
    ...(exchanges?.calls.map(({ request }) => request.url) ?? []),
    ...tasks.flatMap((tape) => requestUrls(tape.attempts)),
  ]);
}

export function tapeChanges(tape: Tape): FileChange[] {
  return tape.attempts.flatMap((attempt) => attempt.files ?? []);
}

/** Whether the tape's task made this path without the tape holding it, as with a cache that git ignores. */
export function leftUnkept({ attempts }: Tape, path: string): boolean {
  return attempts.some(({ unkept = [] }) => unkept.some((one) => path === one.path || path.startsWith(`${one.path}/`)));
}

/** The state in which a tape leaves each path that it changes. */
export function finalStates(tape: Tape | undefined): Map<string, FileState | null> {
  return new Map((tape ? tapeChanges(tape) : []).map(({ path, after }) => [path, after]));
}

export function instructionsOf({ definition: { instructions } }: Tape): string | undefined {
  return Array.isArray(instructions) ? instructions.join("\n") : undefined;
}

/** The blob that holds a state's content, if the deck keeps one. */
export function blobOf(state: FileState | null): string | undefined {
  return state?.type === "file" && !state.hashOnly ? state.hash : undefined;
}

interface HashOnlyFile {
  path: string;
  size: number;
  why: "size" | "secret";
}

/** The written files that the tape knows by hash only, which make it unplayable. */
export function hashOnlyFiles(tape: Tape): HashOnlyFile[] {
  const written = tapeChanges(tape).flatMap(({ path, after }) =>
    after?.type === "file" && after.hashOnly ? [{ path, size: after.size, why: after.hashOnly }] : [],
  );
  for (const { path, size = 0, hashOnly } of tape.attempts.flatMap(({ git }) => committedFiles(git)))
    if (hashOnly && !written.some((file) => file.path === path)) written.push({ path, size, why: hashOnly });
  return written;
}

export function whyHashOnly({ path, size, why }: HashOnlyFile): string {
  const cause = why === "size" ? "is over the size cap (--record-max-file-mb)" : "holds a secret";
  return `${path} (${formatBytes(size)}) ${cause}`;
}

/** Every blob that a tape needs, once each. */
export function tapeBlobs(tape: Tape): string[] {
  const hashes = tape.attempts.flatMap((attempt) => [
    ...(attempt.files ?? []).flatMap(({ before, after }) => [blobOf(before), blobOf(after)]),
    ...committedFiles(attempt.git).map(({ hash, hashOnly }) => (hashOnly ? undefined : hash)),
    attempt.transcript,
    ...(attempt.exchanges ? exchangeBlobs(attempt.exchanges) : []),
    ...(attempt.tasks ?? []).flatMap(tapeBlobs),
  ]);
  return [...new Set([...hashes, ...observedBlobs(tape.observed)])].filter((hash) => hash !== undefined);
}

/** What is wrong with the first of a tape's blobs that is missing or altered. */
export function blobProblem(tape: Tape, blobs: BlobSource): FlowtapeError | undefined {
  const problem = orError(() => tapeBlobs(tape).map((hash) => blobs.get(hash).length));
  return problem instanceof FlowtapeError ? problem : undefined;
}

export function readTranscript(hash: string, blobs: BlobSource): TranscriptEvent[] {
  return parseBlob(hash, blobs, "a transcript", (text) => {
    const lines = text.split("\n").filter(Boolean);
    return lines.map((line) => upgradeEvent(transcriptEventSchema.parse(parseJson(line))));
  });
}

/** Before notices had the field `denied`, a tape stored a denial in these words alone. */
function upgradeEvent(event: TranscriptEvent): TranscriptEvent {
  const isOldDenial =
    event.type === "notice" && event.text.endsWith("was denied; the agent's allowedTools can permit it");
  return isOldDenial ? { ...event, denied: true } : event;
}
