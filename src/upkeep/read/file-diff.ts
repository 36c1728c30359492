import { structuredPatch } from "diff";
import { orError, unlessError } from "../../core/fallible.ts";
import { formatBytes } from "../../core/text.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { isText, sameState } from "../../workspace/file-state.ts";

export function changeVerb({ before, after }: FileChange): "created" | "deleted" | "modified" | "rewritten" {
  if (!before || !after) return after ? "created" : "deleted";
  return sameState(before, after) ? "rewritten" : "modified";
}

/** The hunks of a file change, or a line that says why it has none. */
export function unifiedDiff({ before, after }: FileChange, blobs: BlobSource): string {
  const [old, current] = [textOf(before, blobs), textOf(after, blobs)];
  if (old === undefined || current === undefined || old === current) {
    return sameState(before, after) && describeState(before) === describeState(after)
      ? `the same as before: ${describeState(after)}`
      : `${describeState(before)} → ${describeState(after)}`;
  }
  return hunksOf(old, current, 3);
}

/** Two texts' difference in the unified format. Past 5,000 edits it is given as all lines removed, and all added. */
export function hunksOf(before: string, after: string, context: number): string {
  const options = { context, maxEditLength: 5000 };
  const linesOf = (text: string) => (text === "" ? [] : text.replace(/\n$/, "").split("\n"));
  const signed = (sign: string, text: string) => linesOf(text).map((line) => sign + line);
  const replaced = () => {
    const [old, current] = [signed("-", before), signed("+", after)];
    return [{ oldStart: 1, oldLines: old.length, newStart: 1, newLines: current.length, lines: [...old, ...current] }];
  };
  const range = (start: number, lines: number) => `${lines === 0 ? start - 1 : start},${lines}`;
  return (structuredPatch("", "", before, after, undefined, undefined, options)?.hunks ?? replaced())
    .flatMap((hunk) => [
      `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
      ...hunk.lines,
    ])
    .join("\n");
}

function textOf(state: FileState | null, blobs: BlobSource): string | undefined {
  if (!state) return "";
  const content =
    state.type === "file" && !state.hashOnly ? unlessError(orError(() => blobs.get(state.hash))) : undefined;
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
