import { createTwoFilesPatch } from "diff";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { formatBytes } from "../../core/text.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { isText, sameState } from "../../workspace/file-state.ts";

export function changeVerb({ before, after }: FileChange): "created" | "deleted" | "modified" | "rewritten" {
  if (!before || !after) return after ? "created" : "deleted";
  return sameState(before, after) ? "rewritten" : "modified";
}

/** The hunks of a file change, or a line that says why it has none. `blobsBefore` is for a `before` from another deck. */
export function unifiedDiff({ path, before, after }: FileChange, blobs: BlobSource, blobsBefore = blobs): string {
  const [old, current] = [textOf(before, blobsBefore), textOf(after, blobs)];
  if (old === undefined || current === undefined || old === current) {
    return sameState(before, after)
      ? `the same as before: ${describeState(after)}`
      : `${describeState(before)} → ${describeState(after)}`;
  }
  const patch = createTwoFilesPatch(path, path, old, current, undefined, undefined, {
    context: 3,
    maxEditLength: 5000,
  });
  if (patch === undefined) return `rewritten throughout: ${describeState(before)} → ${describeState(after)}`;
  return patch.slice(patch.search(/^@@ /m)).trimEnd();
}

function textOf(state: FileState | null, blobs: BlobSource): string | undefined {
  if (!state) return "";
  const content = state.type === "file" && !state.hashOnly ? orError(() => blobs.get(state.hash)) : undefined;
  return content && !(content instanceof FlowtapeError) && isText(content) ? content.toString() : undefined;
}

function describeState(state: FileState | null): string {
  if (!state) return "absent";
  if (state.type !== "file") return state.type === "symlink" ? `a symlink to ${state.target}` : "a directory";
  const notes = [
    formatBytes(state.size),
    state.executable && "executable",
    state.hashOnly && "by hash only",
    state.hash.slice(0, 12),
  ];
  return `a file (${notes.filter(Boolean).join(", ")})`;
}
