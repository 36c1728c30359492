import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { writing } from "../../core/fs/access.ts";
import { ancestorsOf } from "../../core/fs/paths.ts";
import type { FileChange } from "../../tape/format.ts";
import { type Placement, type Step, UndoLog } from "../apply/undo-log.ts";
import { sameState } from "../file-state.ts";
import { type Entry, type EntryChange, entryOnDisk, fileOf, isBlob } from "../history/git-objects.ts";
import { Patterns } from "../patterns.ts";
import type { Workspace } from "../workspace.ts";
import type { ForkWorkspace } from "./fork-workspace.ts";
import type { Tree } from "./tree.ts";

/**
 * Works out a three-way merge of a fork's `changes`, which led to the tree `theirs`. Paths are relative to the repository.
 * Nothing is to be written if there are `conflicts`. `snapshot` gives all the target's files, which is slow.
 */
export function mergeFiles(
  fork: ForkWorkspace,
  theirs: Tree,
  changes: EntryChange[],
  target: Workspace,
  snapshot: () => Tree,
) {
  const { store, base } = fork.place;
  const obstructed = (planned: EntryChange[]) => {
    const removed = new Set(planned.filter(({ after }) => !after).map(({ path }) => fork.fromTop(path)));
    return planned.filter(({ path, before }) => !holds(target, fork.fromTop(path), before, removed));
  };
  if (obstructed(changes).length === 0) return { changes, conflicts: [] };
  const ours = snapshot();
  const { tree, conflicts } = store.git.merge(base.id, ours.id, theirs.id);
  if (conflicts.length > 0) return { changes: [], conflicts };
  const merged = store.git.changes(ours.id, tree);
  // Git does not know of an ignored file that lies in the way.
  return {
    changes: merged,
    conflicts: obstructed(merged)
      .filter(({ before }) => !before)
      .map(({ path }) => path),
  };
}

/** Whether a path holds this entry, or nothing once the `removed` files have gone. */
function holds(workspace: Workspace, path: string, entry: Entry | null, removed: Set<string>): boolean {
  for (const parent of ancestorsOf(path).filter(Boolean)) {
    if (removed.has(parent)) return true;
    if (workspace.statsOf(parent)?.isDirectory() === false) return false;
  }
  const stats = workspace.statsOf(path);
  if (!entry && stats?.isDirectory()) {
    const below = [...workspace.list(Patterns.of([path]))];
    return below.every(([inner, one]) => one.isDirectory() || removed.has(inner));
  }
  const found = entryOnDisk(workspace.absolute(path), stats);
  return entry && found ? entry.mode === found.mode && isBlob(found.content, entry.id) : !entry && !stats;
}

export function placementsOf(fork: ForkWorkspace, changes: EntryChange[]): Placement[] {
  const contents = fork.place.store.git.contentsNear(
    fork.top,
    changes.flatMap(({ path, after }) => (after ? { path, entry: after } : [])),
  );
  return changes.map(({ path, after }) => ({ path: fork.fromTop(path), ...fileOf(after, contents) }));
}

/** Writes a merge's files, all or none. Gives them as changes of the workspace. */
export function writeMerge(placements: Placement[], workspace: Workspace): FileChange[] {
  const befores = placements.map(({ path }) => workspace.stateOf(path));
  const log = new UndoLog(workspace);
  const remove = (path: string, steps: Step[]): void => {
    log.place({ path, state: null }, steps);
    // Git keeps no empty directory.
    const parent = posix.dirname(path);
    if (parent !== "." && workspace.isEmpty(parent)) remove(parent, steps);
  };
  try {
    log.allOrNone((steps) => {
      for (const { path, state } of placements) if (!state) writing(path, () => remove(path, steps));
      for (const placement of placements)
        if (placement.state) writing(placement.path, () => log.place(placement, steps));
      log.settle(steps);
    });
  } finally {
    log.close();
  }
  return placements.map(({ path, state }, at) => ({ path, before: befores[at] ?? null, after: state }));
}

/**
 * Works out the merge of the git-ignored files that a fork's tasks declared and wrote, which its `changes` lack. Each is
 * taken whole. `conflicts`, by paths relative to the repository, are those that the `target` has changed too.
 */
export function mergeIgnoredOutputs(fork: ForkWorkspace, changes: EntryChange[], target: Workspace) {
  const changed = new Set(changes.map(({ path }) => path));
  const placements: Placement[] = [];
  const conflicts: string[] = [];
  for (const path of fork.written) {
    const inTree = posix.join(fork.inside, path);
    if (changed.has(inTree) || fork.place.base.entries.has(inTree)) continue;
    const before = fork.brought.get(path) ?? null;
    const state = fork.statsOf(path)?.isDirectory() ? null : fork.stateOf(path);
    if (!before && !state) continue;
    const current = target.stateOf(path);
    if (sameState(current, state)) continue;
    const isBlocked = ancestorsOf(path).some((parent) => parent && target.statsOf(parent)?.isDirectory() === false);
    if (isBlocked || !sameState(current, before)) conflicts.push(inTree);
    else
      placements.push({ path, state, content: state?.type === "file" ? readFileSync(fork.absolute(path)) : undefined });
  }
  return { placements, conflicts };
}
