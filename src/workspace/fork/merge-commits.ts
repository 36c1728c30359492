import { existsSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { isInAny, shownPath } from "../../core/fs/paths.ts";
import { type Commit, type Entry, type GitObjects, withoutAsideSuffix } from "../history/git-objects.ts";
import type { Repository } from "../history/repository.ts";
import { Tree } from "./tree.ts";

interface MergedFiles {
  /** The tree of the files as they will be on disk. */
  mergedTree(): string;
  conflictAt(paths: string[]): Error;
}

/**
 * Stores a fork's commits on top of another repository's HEAD, one by one, with their messages, authors and dates.
 * Nothing changes there until the returned function moves its index and HEAD to them.
 */
export function mergeCommits(
  fork: Repository,
  commits: readonly Commit[],
  target: Repository,
  { mergedTree, conflictAt }: MergedFiles,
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
      .filter(({ path }) => isInAny(conflicts, withoutAsideSuffix(path)))
      .map(({ path, after }) => [path, asCommitted(git, path, after)] as const);
    // Git does not look at a skipped or assumed file on disk, so its merged content cannot resolve the conflict.
    const unseen = conflicts.filter((path) =>
      [target.marks().skipped, target.marks().assumed].some((paths) => paths.includes(path)),
    );
    if (unseen.length > 0) throw conflictAt(unseen);
    const parents = tip === undefined ? [] : [tip];
    if (isSigned(git, commit)) tip = writeSigned(git, { ...commit, tree: git.writeTree(tree, files), parents });
    else [tip] = git.write([{ ...commit, tree, files, parents }]);
  }
  if (tip === undefined || tip === head) return () => {};
  const lock = ["index", "HEAD"].map((name) => join(target.directory, `${name}.lock`)).find((path) => existsSync(path));
  if (lock)
    throw new FlowtapeError(
      "git_busy",
      "git is at work in this repository, so nothing was merged",
      `if no git is running, remove ${shownPath(lock)}`,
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
    for (const [path] of both) {
      if (conflicts.includes(path)) index.set(path, asCommitted(git, path, onDisk?.get(path) ?? null));
      else index.set(path, byLine?.get(path) ?? null);
    }
    for (const content of git.contents(both.map(([path]) => index.get(path) ?? null)).values())
      target.git.run(["hash-object", "-w", "--no-filters", "--stdin"], content);
  }
  const { skipped, assumed } = fork.marks();
  const isMerged = (path: string) => index.has(path) && !isInAny(fork.hidden, path);
  return () => {
    // What the user has staged stays staged. The index goes first: if a kill comes between, the changes are merely staged.
    target.stage(index, last);
    // Staging clears an entry's flags, after which a file outside a sparse checkout would count as deleted.
    target.mark({ skipped: skipped.filter(isMerged), assumed: assumed.filter(isMerged) });
    target.git.run(["update-ref", "-m", "flowtape: merge a fork", "HEAD", last, head ?? ""], undefined, {
      detached: true,
    });
  };
}

/** What `git add` stores for a file with this content: filters and the conversion of line ends apply. */
function asCommitted(git: GitObjects, path: string, onDisk: Entry | null): Entry | null {
  if (!onDisk?.mode.startsWith("100")) return onDisk;
  const [content] = git.read([onDisk.id]);
  return { mode: onDisk.mode, id: git.text(["hash-object", "-w", `--path=${path}`, "--stdin"], content) };
}

function isSigned(git: GitObjects, { id }: Commit): boolean {
  const [headers = ""] = String(git.read([id])[0]).split("\n\n");
  return /^gpgsig/m.test(headers);
}

/** A signature covers the parents, so a commit that gets another is signed again, with the user's key. */
function writeSigned(git: GitObjects, { tree, parents, author, committer, message }: Commit): string {
  const signing = git.with({
    GIT_AUTHOR_NAME: author.name,
    GIT_AUTHOR_EMAIL: author.email,
    GIT_AUTHOR_DATE: `@${author.date}`,
    GIT_COMMITTER_NAME: committer.name,
    GIT_COMMITTER_EMAIL: committer.email,
    GIT_COMMITTER_DATE: `@${committer.date}`,
  });
  return signing.text(["commit-tree", "-S", ...parents.flatMap((parent) => ["-p", parent]), tree], message);
}
