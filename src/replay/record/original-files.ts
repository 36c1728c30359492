import { byCodeUnit } from "../../core/fs/paths.ts";
import { isOk } from "../../core/types/task-result.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { isIntact } from "../../tape/blobs.ts";
import { blobOf, tapeChanges } from "../../tape/contents.ts";
import type { FileChange, FileState, Tape } from "../../tape/format.ts";
import { contentKey, lookAt } from "../../workspace/file-state.ts";
import type { Workspace } from "../../workspace/workspace.ts";

/**
 * A run that is recorded again often starts among what it left last time. That is no new start: its tapes keep the
 * starting content that they had, and the deletions that there was nothing left to repeat.
 */
export class OriginalFiles {
  readonly #workspace: Workspace;
  readonly #blobs: BlobSource;
  readonly #written = new Set<string>();

  /** `tapes` and `blobs` are the deck's, from before this recording. */
  constructor(workspace: Workspace, tapes: readonly Tape[], blobs: BlobSource) {
    this.#workspace = workspace;
    this.#blobs = blobs;
    for (const { path, after } of tapes.flatMap(tapeChanges)) this.#written.add(`${contentKey(after)} ${path}`);
  }

  /** Sound only while every call of the run has had a recorded fingerprint: none has then read what was left. */
  keptBy(tape: Tape, previous: Tape): Tape {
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
    return { ...tape, attempts };
  }

  #isStillDeleted({ path, before, after }: FileChange): boolean {
    return !after && !this.#wrote(path, before) && !lookAt(this.#workspace.absolute(path)) && this.#holds(before);
  }

  #wrote(path: string, state: FileState | null): boolean {
    return this.#written.has(`${contentKey(state)} ${path}`);
  }

  #holds(state: FileState | null): boolean {
    const hash = blobOf(state);
    return hash === undefined || isIntact(this.#blobs, hash);
  }
}
