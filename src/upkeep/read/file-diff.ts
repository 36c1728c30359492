import { structuredPatch } from "diff";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { formatBytes } from "../../core/text.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { blobOf } from "../../tape/contents.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { isText, sameState } from "../../workspace/file-state.ts";

/** A changed file, as `show`, `diff` and the viewer all read it. */
export interface FileDiff {
  path: string;
  change: "created" | "deleted" | "modified" | "rewritten";
  /** Hunks in the unified format. Absent unless both sides are text, and differ. */
  patch?: string;
  /** What a patch does not show: a mode, a link, binary or missing content. */
  note?: string;
}

export function fileDiff({ path, before, after }: FileChange, blobs: BlobSource): FileDiff {
  const file = { path, change: changeVerb(before, after) };
  const texts = orError(() => [textOf(before, blobs), textOf(after, blobs)]);
  if (texts instanceof FlowtapeError) return { ...file, note: texts.message };
  const [old, current] = texts;
  if (old === undefined || current === undefined || old === current)
    return { ...file, note: stateChange(before, after) };
  const isModeChanged = after !== null && isExecutable(before) !== isExecutable(after);
  const mode = isExecutable(after) ? "executable" : "no longer executable";
  return { ...file, patch: hunksOf(old, current, 3), note: isModeChanged ? mode : undefined };
}

const isExecutable = (state: FileState | null) => state?.type === "file" && state.executable === true;

function changeVerb(before: FileState | null, after: FileState | null): FileDiff["change"] {
  if (!before || !after) return after ? "created" : "deleted";
  return sameState(before, after) ? "rewritten" : "modified";
}

function stateChange(before: FileState | null, after: FileState | null): string {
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
  const content = hash && blobs.get(hash);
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
