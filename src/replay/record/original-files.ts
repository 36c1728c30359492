import { byCodeUnit } from "../../core/fs/paths.ts";
import { isOk } from "../../core/types/task-result.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { isIntact } from "../../tape/blobs.ts";
import { blobOf, tapeChanges } from "../../tape/contents.ts";
import type { FileChange, FileState, Tape } from "../../tape/format.ts";
import { contentKey, lookAt } from "../../workspace/file-state.ts";
import type { Workspace } from "../../workspace/workspace.ts";

/**
 * A second recording often starts in a workspace that still holds the first one's output. Its tapes would then say
 * that the run starts from that output. This class puts the first recording's starting content back into them, along
 * with the deletions of files that were already gone the second time.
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
