import type { FileState } from "../../tape/format.ts";
import { isOwnOutput } from "../disk.ts";
import { gitBytes, gitFiles } from "../git.ts";
import { parseEntries, stateOfEntry } from "../history/git-objects.ts";
import type { Workspace } from "../workspace.ts";
import { FileIndex } from "./file-index.ts";
import type { Snapshots } from "./watch.ts";

export type ProgramWrites = ReturnType<typeof watchProgramWrites>;

/**
 * Finds the files that changed while a program ran, and what they held before. Only the files that differ from git's index
 * are read beforehand, since git can give back the others.
 */
export function watchProgramWrites(workspace: Workspace, snapshots: Snapshots, isIgnored: (path: string) => boolean) {
  const before = new FileIndex(workspace);
  // Only plain files that are in no conflict.
  const indexed = parseEntries(gitFiles(workspace.root, "--stage").filter((line) => /^100\d+ \w+ 0\t/.test(line)));
  for (const path of indexed.size > 0 ? gitFiles(workspace.root, "--modified") : []) indexed.delete(path);
  const read = new Map<string, FileState | null>();
  for (const path of before.paths) {
    const stats = indexed.has(path) || isIgnored(path) ? undefined : workspace.statsOf(path);
    if (stats && snapshots.wouldKeep(stats)) read.set(path, snapshots.take(path, stats).state);
  }
  return {
    changed: () => before.changedPaths().filter((path) => !isOwnOutput(workspace.absolute(path))),

    /** Null for a path that was absent, and undefined for one whose content is not known. */
    stateBefore(path: string): FileState | null | undefined {
      if (!before.stamps.has(path)) return null;
      const entry = indexed.get(path);
      if (!entry) return read.get(path);
      const content = gitBytes(workspace.root, ["cat-file", "--filters", `--path=${path}`, entry.id]);
      if (!content) return undefined;
      const state = stateOfEntry(entry, content);
      if (state.type === "file") snapshots.remember(state.hash, content);
      return state;
    },
  };
}
