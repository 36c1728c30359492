import { structuredPatch } from "diff";
import { orError, unlessError } from "../../core/fallible.ts";
import { formatBytes } from "../../core/text.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { blobOf } from "../../tape/contents.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { isText, sameState } from "../../workspace/file-state.ts";

export function changeVerb({ before, after }: FileChange): "created" | "deleted" | "modified" | "rewritten" {
  if (!before || !after) return after ? "created" : "deleted";
  return sameState(before, after) ? "rewritten" : "modified";
}

/** The hunks of a file change, or a line that says why it has none. */
export function unifiedDiff(change: FileChange, blobs: BlobSource): string {
  return fileHunks(change, blobs) ?? stateChange(change);
}

/** Undefined unless both sides are text, and differ. */
export function fileHunks({ before, after }: FileChange, blobs: BlobSource): string | undefined {
  const [old, current] = [textOf(before, blobs), textOf(after, blobs)];
  return old === undefined || current === undefined || old === current ? undefined : hunksOf(old, current, 3);
}

export function stateChange({ before, after }: FileChange): string {
  const [old, current] = [describeState(before), describeState(after)];
  return sameState(before, after) && old === current ? `the same as before: ${current}` : `${old} → ${current}`;
}

/** Two texts' difference in the unified format. Past 5,000 edits it is given as all lines removed, and all added. */
export function hunksOf(before: string, after: string, context: number): string {
  const patch = structuredPatch("", "", before, after, undefined, undefined, { context, maxEditLength: 5000 });
  const range = (start: number, lines: number) => `${lines === 0 ? start - 1 : start},${lines}`;
  const hunks = (patch?.hunks ?? [replacement(before, after)]).flatMap((hunk) => [
    `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
    ...hunk.lines,
  ]);
  return hunks.join("\n");
}

function replacement(before: string, after: string) {
  const linesOf = (text: string) => (text === "" ? [] : text.replace(/\n$/, "").split("\n"));
  const removed = linesOf(before).map((line) => `-${line}`);
  const added = linesOf(after).map((line) => `+${line}`);
  return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: [...removed, ...added] };
}

function textOf(state: FileState | null, blobs: BlobSource): string | undefined {
  if (!state) return "";
  const hash = blobOf(state);
  const content = hash && unlessError(orError(() => blobs.get(hash)));
  return content && isText(content) ? content.toString() : undefined;
}

export function describeState(state: FileState | null): string {
  if (!state) return "absent";
  if (state.type === "symlink") return `a symlink to ${state.target}`;
  if (state.type === "directory") return state.mode ? `a directory (mode ${state.mode})` : "a directory";
  const notes = [
    formatBytes(state.size),
    state.executable && "executable",
    state.mode && `mode ${state.mode}`,
    state.hashOnly && "by hash only",
    state.hash.slice(0, 12),
  ];
  return `a file (${notes.filter(Boolean).join(", ")})`;
}
