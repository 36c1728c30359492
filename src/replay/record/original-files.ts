import type { RunContext } from "../../context/run-context.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { ownEntry } from "../../core/json.ts";
import { isOk } from "../../core/types/task-result.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { isIntact } from "../../tape/blobs.ts";
import { blobOf, tapeChanges } from "../../tape/contents.ts";
import type { FileChange, FileState, Tape } from "../../tape/format.ts";
import { ABSENT, PRESENT } from "../../tape/observed.ts";
import { contentKey, lookAt } from "../../workspace/file-state.ts";

/**
 * A second recording often starts in a workspace that still holds the first one's output. Its tapes would then say
 * that the run starts from that output. This class puts the first recording's starting content back into them, along
 * with the deletions of files that were already gone the second time.
 */
export class OriginalFiles {
  readonly #run: RunContext;
  readonly #blobs: BlobSource;
  readonly #written = new Set<string>();
  /** The paths that the deck's tapes create. */
  readonly #paths = new Set<string>();

  /** `tapes` and `blobs` are the deck's, from before this recording. */
  constructor(run: RunContext, tapes: readonly Tape[], blobs: BlobSource) {
    this.#run = run;
    this.#blobs = blobs;
    for (const { path, before, after } of tapes.flatMap(tapeChanges)) {
      this.#written.add(`${contentKey(after)} ${path}`);
      if (!before) this.#paths.add(path);
    }
  }

  /** Call it only while every task of the run has matched its old tape, which shows that none read the old output. */
  restoredIn(tape: Tape, previous: Tape): Tape {
    const touched = new Set(tapeChanges(tape).map((change) => change.path));
    const attempts = tape.attempts.map((attempt, index) => {
      const earlier = new Map(previous.attempts[index]?.files?.map((change) => [change.path, change]));
      const written = (attempt.files ?? []).map((change) => {
        const old = earlier.get(change.path);
        const isLeftOver = old && this.#wrote(change.path, change.before) && this.#holds(old.before);
        return isLeftOver ? { ...change, before: old.before } : change;
      });
      const deleted = [...earlier.values()].filter(
        (change) => isOk(attempt.stop) && !touched.has(change.path) && this.#isStillDeleted(change),
      );
      const files = [...written, ...deleted].sort((a, b) => byCodeUnit(a.path, b.path));
      return files.length > 0 ? { ...attempt, files } : attempt;
    });
    return this.#withFirstObservations({ ...tape, attempts }, previous);
  }

  /** A replay starts from the first recording's files, so the tape must not depend on what that recording left behind. */
  #withFirstObservations(tape: Tape, previous: Tape): Tape {
    const { observed } = tape;
    if (!observed) return tape;
    const { observer } = this.#run;
    const ownPaths = new Set(tapeChanges(tape).map(({ path }) => path));
    const isLeftOver = (path: string, state: string) =>
      (ownPaths.has(path) || observer.files.writerOf(path) === undefined) &&
      (state === PRESENT ? this.#paths.has(path) : this.#written.has(`${state} ${path}`));
    const read: string[] = [];
    const files = Object.entries(observed.files ?? {}).flatMap(([path, state]) => {
      const first = ownEntry(previous.observed?.files, path);
      const start = tapeChanges(tape).find((change) => change.path === path);
      const isRestored = !start || (state === PRESENT ? !start.before : contentKey(start.before) !== state);
      if (first === state || !isRestored || !isLeftOver(path, state)) return [[path, state]];
      if (state !== PRESENT && state !== ABSENT) read.push(path);
      return first === undefined ? [] : [[path, first]];
    });
    const listings = Object.entries(observed.listings ?? {}).map(([key, paths]) => {
      const first = ownEntry(previous.observed?.listings, key) ?? [];
      const wasThere = (path: string) => first.includes(path) || !isLeftOver(path, PRESENT);
      return [key, Array.isArray(paths) ? paths.filter(wasThere) : paths];
    });
    for (const path of read) {
      this.#run.warn(
        `${tape.key} read ${path} as an earlier recording had left it, and a replay starts from the file before that\n  if its content matters, restore the file and record again`,
      );
    }
    const blindSpots = [
      ...(tape.blindSpots ?? []),
      ...read.map((path) => `read ${path} as an earlier recording had left it`),
    ];
    const kept = new Set(files.map(([, state]) => state));
    const texts = observed.texts?.filter((hash) => kept.has(hash));
    const corrected = {
      ...tape,
      blindSpots: blindSpots.length > 0 ? blindSpots : undefined,
      observed: {
        ...observed,
        files: files.length > 0 ? Object.fromEntries(files) : undefined,
        texts: texts?.length ? texts : undefined,
        listings: observed.listings && Object.fromEntries(listings),
      },
    };
    const unshared = observer.unshared.of(tape);
    if (unshared) observer.unshared.keep(corrected, unshared);
    return corrected;
  }

  #isStillDeleted({ path, before, after }: FileChange): boolean {
    return !after && !this.#wrote(path, before) && !lookAt(this.#run.workspace.absolute(path)) && this.#holds(before);
  }

  #wrote(path: string, state: FileState | null): boolean {
    return this.#written.has(`${contentKey(state)} ${path}`);
  }

  #holds(state: FileState | null): boolean {
    const hash = blobOf(state);
    return hash === undefined || isIntact(this.#blobs, hash);
  }
}
