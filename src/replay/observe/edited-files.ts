import type { RunContext } from "../../context/run-context.ts";
import type { FileChange } from "../../tape/format.ts";
import { contentKey } from "../../workspace/file-state.ts";
import type { Observation } from "./observation.ts";

/** A program that leaves some of a file's lines in place has most likely read it, so the earlier content counts. */
export function observeEdits(
  observation: Observation,
  changes: readonly FileChange[],
  overwritten: string[],
  { snapshots }: RunContext,
): void {
  const linesOf = (content: Buffer) =>
    new Set(
      content
        .toString()
        .split("\n")
        .map((line) => line.trim()),
    );
  for (const { path, before, after } of changes) {
    if (before?.type !== "file" || after?.type !== "file" || before.hash === after.hash || overwritten.includes(path))
      continue;
    const [old, current] = [snapshots.contentOf(before.hash), snapshots.contentOf(after.hash)];
    const kept = current && linesOf(current);
    const isEdited =
      !old ||
      !kept ||
      current.subarray(0, old.length).equals(old) ||
      [...linesOf(old)].some((line) => /\w/.test(line) && kept.has(line));
    if (isEdited) observation.found(path, contentKey(before));
  }
}
