import { existsSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { isInAny } from "../history/before-run.ts";
import type { Commit } from "../history/git-objects.ts";
import type { Repository } from "../history/repository.ts";
import { Tree } from "./tree.ts";

/**
 * Stores a fork's commits on top of another repository's HEAD, one by one, with their messages, authors and dates.
 * `mergedTree` gives the merged files. The result moves that repository's index and HEAD to them; until then it shows nothing.
 */
export function mergeCommits(
  fork: Repository,
  commits: readonly Commit[],
  target: Repository,
  mergedTree: () => string,
): () => void {
  const { git } = fork;
  const { head, staged } = target.state();
  const treeOf = (id: string | undefined) =>
    id === undefined ? git.emptyTree() : git.text(["rev-parse", `${id}^{tree}`]);
  let tip = head;
  for (const commit of commits) {
    const [parent] = commit.parents;
    if (parent === tip) {
      tip = commit.id;
      continue;
    }
    const { tree, conflicts } = git.merge(treeOf(parent), treeOf(tip), commit.tree);
    // Only the files decide whether a merge succeeds. Where one commit alone does not fit, it takes the merged file.
    const settled = conflicts.length > 0 ? git.changes(tree, mergedTree()) : [];
    const files = settled
      .filter(({ path }) => isInAny(conflicts, path.replace(/~[0-9a-f]{40,}$/, "")))
      .map(({ path, after }) => [path, after] as const);
    [tip] = git.write([{ ...commit, tree, files, parents: tip === undefined ? [] : [tip] }]);
  }
  if (tip === undefined || tip === head) return () => {};
  const lock = ["index", "HEAD"].map((name) => join(target.directory, `${name}.lock`)).find((path) => existsSync(path));
  if (lock)
    throw new FlowtapeError(
      "git_busy",
      `git is at work in this repository, so nothing was merged\n  if no git is running, remove ${shownPath(lock)}`,
    );

  const pack = git.run(
    ["pack-objects", "--revs", "--stdout", "--quiet"],
    `${tip}\n${head === undefined ? "" : `^${head}\n`}`,
  );
  target.git.run(["unpack-objects", "-q"], pack);
  const last = tip;
  const index = new Map(git.changes(head, tip).map(({ path, after }) => [path, after]));
  const both = [...staged].filter(([path]) => index.has(path));
  if (both.length > 0) {
    // Left as it is, such an entry would undo the fork's change at the user's next commit.
    const { tree, conflicts } = git.merge(treeOf(head), git.writeTree(treeOf(head), both), treeOf(tip));
    const [byLine, onDisk] = [tree, conflicts.length > 0 ? mergedTree() : tree].map((id) => new Tree(git, id).entries);
    for (const [path] of both) index.set(path, (conflicts.includes(path) ? onDisk : byLine)?.get(path) ?? null);
    for (const content of git.contents(both.map(([path]) => index.get(path) ?? null)).values())
      target.git.run(["hash-object", "-w", "--no-filters", "--stdin"], content);
  }
  return () => {
    // What the user has staged stays staged. The index goes first: if a kill comes between, the changes are merely staged.
    target.stage(index, last);
    target.git.run(["update-ref", "-m", "flowtape: merge a fork", "HEAD", last, head ?? ""], undefined, {
      detached: true,
    });
  };
}
