import { join, posix } from "node:path";
import { isInAny, pathWithin } from "../../core/fs/paths.ts";
import { isDeck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { commitIdentity } from "../../tape/git-record.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { gitFiles, UNTRACKED } from "../git.ts";
import type { Commit, GitObjects } from "./git-objects.ts";
import type { GitState, Repository } from "./repository.ts";

/** How many commits back a deck's own are looked for. */
export const DEEPEST_SEARCH = 2000;

/** What a deck's recording has left in the user's history, and a copy must not start with. */
export interface Traces {
  /** By `commitIdentity`. */
  commits: Set<string>;
  /** The branches and tags that it made, each with the branch from which it started. */
  refs: Map<string, string | undefined>;
  /** The paths that it staged. */
  staged: Set<string>;
}

/**
 * A state as it would be had the run never been recorded. The run's own commits are left out, since it will make them
 * again. So are the latest ones that only change decks, so that committing tapes changes nothing that a task sees.
 */
export function stateBeforeRun(git: GitObjects, state: GitState, traces: Traces, decks: readonly string[]): GitState {
  const depth = traces.commits.size > 0 ? DEEPEST_SEARCH : 50;
  const mayDiffer = traces.commits.size > 0 || decks.length > 0;
  const history = state.head && mayDiffer ? git.log(["--first-parent", `--max-count=${depth}`], [state.head]) : [];
  const isOwn = (commit: Commit) => traces.commits.has(commitIdentity(commit));
  const changesOf = ({ id, parents }: Commit) => git.changes(parents[0], id);
  const onlyChangesDecks = (commit: Commit) => {
    const changes = commit.parents.length === 1 && decks.length > 0 ? changesOf(commit) : [];
    return changes.length > 0 && changes.every(({ path }) => isInAny(decks, path));
  };

  let count = history.findLastIndex(isOwn) + 1;
  const sinceRun = new Set(history.slice(0, count).map(({ id }) => id));
  const kept = history
    .slice(0, count)
    .filter((commit) => !isOwn(commit) && !onlyChangesDecks(commit))
    .reverse();
  while (kept.length === 0 && history[count] && onlyChangesDecks(history[count] as Commit)) count++;
  const base = count === 0 ? state.head : history[count - 1]?.parents[0];
  const again = kept.map((commit, at) => ({
    ...commit,
    tree: undefined,
    parents: at > 0 ? [at - 1] : [base ?? []].flat(),
    files: changesOf(commit).map(({ path, after }) => [path, after] as const),
  }));
  const head = git.write(again).at(-1) ?? base;

  let { branch } = state;
  for (const _ of traces.refs) if (branch !== undefined && traces.refs.has(branch)) branch = traces.refs.get(branch);
  if (head === undefined) branch ??= "refs/heads/main";
  const refs = new Map(
    [...state.refs].filter(([name]) => !traces.refs.has(name) && name !== "refs/stash" && name !== branch),
  );
  // Were another ref to hold one of the run's commits, making the very same commit again would look like a move to it.
  for (const [name, id] of refs) if (sinceRun.has(id) && head !== undefined) refs.set(name, head);
  if (branch !== undefined && head !== undefined) refs.set(branch, head);
  const staged = new Map([...state.staged].filter(([path]) => !isInAny(decks, path) && !traces.staged.has(path)));
  return { head, branch, refs, staged };
}

/** The decks among the files of a working tree, and `own`, which may not exist yet. */
export function decksAmong(top: string, paths: readonly string[], own: string | undefined): string[] {
  const named = paths.filter((path) => path.endsWith(`/${MANIFEST_FILE}`)).map((path) => posix.dirname(path));
  return [...new Set([...named.filter((path) => isDeck(join(top, path))), (own && pathWithin(top, own)) || []].flat())];
}

export function decksOf({ top }: Repository, own: string | undefined): string[] {
  return decksAmong(top, gitFiles(top, "--cached", ...UNTRACKED, "--", `*/${MANIFEST_FILE}`), own);
}

export function tracesOf(tapes: readonly Tape[]): Traces {
  const traces: Traces = { commits: new Set(), refs: new Map(), staged: new Set() };
  for (const { attempts, supersededCommits = [], fork } of tapes) {
    for (const identity of supersededCommits) traces.commits.add(identity);
    for (const { git } of attempts) {
      for (const commit of git?.commits ?? []) traces.commits.add(commitIdentity(commit));
      // A fork's branches, tags and staging never reach the user's repository.
      if (fork !== undefined) continue;
      for (const { name, isNew } of git?.refs ?? []) if (isNew) traces.refs.set(name, git?.branch);
      for (const { path } of git?.staged ?? []) traces.staged.add(path);
    }
  }
  return traces;
}
