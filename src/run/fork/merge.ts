import { FlowtapeError, MergeConflict } from "../../core/errors.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { unobserved } from "../../core/process/activity.ts";
import { isSealed } from "../../core/scope.ts";
import { plural } from "../../core/text.ts";
import type { TaskGroup } from "../../flow/call/task-group.ts";
import { leaveOutOfHistory } from "../../replay/execute/history-capture.ts";
import { isPlainPath } from "../../workspace/apply/confine.ts";
import { mergeCommits } from "../../workspace/fork/merge-commits.ts";
import { mergeFiles, mergeIgnoredOutputs, placementsOf, writeMerge } from "../../workspace/fork/merge-files.ts";
import { holdsRecord } from "../../workspace/history/play-git.ts";
import type { Repository } from "../../workspace/history/repository.ts";
import { Patterns, UNIGNORED } from "../../workspace/patterns.ts";
import type { OpenFork } from "./open-fork.ts";

/** Brings an ended fork's changes and commits into the workspace of the group that made it. */
export async function mergeFork(fork: OpenFork, caller: TaskGroup): Promise<void> {
  const { name } = fork;
  const { changed } = fork.end();
  const outside = changed.find((path) => !isPlainPath(path));
  if (outside !== undefined) {
    throw new FlowtapeError(
      "outside_workspace",
      `the fork ${name} changed ${outside}, which lies outside the project, so nothing was merged`,
      "run flowtape from the top of the repository",
    );
  }
  const unmergeable = unobserved(() => fork.unmergeable());
  if (unmergeable !== undefined) {
    throw new FlowtapeError(
      "unmergeable_fork",
      `the fork ${name} ${unmergeable}, so nothing was merged`,
      "do that outside the fork, before it or after its merge",
    );
  }
  // A rename can bring a change to any path, and a running task's tape must not get the merge's files.
  const claim = caller.claims.claim(new Patterns([]), UNIGNORED);
  try {
    await claim.ready;
    const release = caller.backend.hold();
    await apply(fork, caller).finally(release);
  } finally {
    claim.release();
  }
}

async function apply(fork: OpenFork, { backend, isOpen }: TaskGroup): Promise<void> {
  const { name, caller: run } = fork;
  const { forks, workspace, observer } = run;
  if (forks.isClosed || !isOpen)
    throw new FlowtapeError(
      "late_fork",
      `the fork ${name} was merged after the run, task or fork that made it had ended`,
      "await the merge there",
    );
  const { tree, changes: own, commits } = fork.end();
  const snapshot = () => forks.snapshotOf(run);
  const { changes, conflicts } = unobserved(() => mergeFiles(fork.workspace, tree, own, workspace, snapshot));
  const ignored = unobserved(() => mergeIgnoredOutputs(fork.workspace, own, workspace));
  conflicts.push(...ignored.conflicts);
  if (conflicts.length > 0) throw conflictIn(fork, conflicts);
  const placements = [...unobserved(() => placementsOf(fork.workspace, changes)), ...ignored.placements];
  const paths = placements.map(({ path }) => path);
  if (backend.enclosing) await backend.enclosing.watch(Patterns.of(paths));
  const mergedTree = () => snapshot().with(changes.map(({ path, after }) => [path, after])).id;
  const written = unobserved(() => {
    const moveHead = prepareCommits(fork, mergedTree);
    const files = writeMerge(placements, workspace);
    moveHead?.();
    return files;
  });
  if (commits.length > 0) run.history.accountedFor(backend.enclosing?.historyWatch);
  run.playback?.written(paths);
  run.undeclared?.declared(paths);
  workspace.noteWritten(paths);
  observer.effects.wrote(paths, []);
  if (fork.run.history.hasPlayed) observer.effects.playedCommits(`the fork ${name}`, commits);
  observer.files.noteWritten(paths);
  // Released tapes know a merge by the files that git does not ignore, which come first.
  observer.earlier.noteFiles(written.slice(0, changes.length));
  observer.earlier.noteCommits(commits.map(({ message }) => ({ message: run.codec.text(message) })));
  if (!run.fork) forks.merged.push(...written);
}

function conflictIn({ name, workspace }: OpenFork, paths: string[]): MergeConflict {
  return new MergeConflict(name, paths.map((path) => workspace.fromTop(path)).sort(byCodeUnit));
}

/** Commits that were played reach only a workspace that flowtape owns. */
function prepareCommits(fork: OpenFork, mergedTree: () => string): (() => void) | undefined {
  const { commits } = fork.end();
  if (commits.length === 0) return undefined;
  const { history } = fork.caller;
  const [from, to] = [fork.run.history.repository, history.repository] as [Repository, Repository];
  history.hasPlayed ||= fork.run.history.hasPlayed;
  if (history.isOwned || !(isSealed() || fork.run.history.hasPlayed || history.lacking !== undefined))
    return mergeCommits(from, commits, to, { mergedTree, conflictAt: (paths) => conflictIn(fork, paths) });
  const record = { commits: commits.map((commit) => ({ ...commit, parents: [], files: [] })) };
  if (!holdsRecord(to, record))
    leaveOutOfHistory(fork.caller, `the fork ${fork.name}`, plural(commits.length, "commit"));
  return undefined;
}
