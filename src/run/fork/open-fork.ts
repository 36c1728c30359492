import { existsSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { byCodeUnit, pathWithin } from "../../core/fs/paths.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { ForkEvent } from "../../core/types/events.ts";
import { Codec } from "../../fingerprint/codec.ts";
import { Observer, type ReplayContext } from "../../replay/observe/observer.ts";
import { mirrorSubmodules, refuseCommits } from "../../workspace/copy/submodules.ts";
import { copyEntry } from "../../workspace/disk.ts";
import type { ForkWorkspace } from "../../workspace/fork/fork-workspace.ts";
import type { Tree } from "../../workspace/fork/tree.ts";
import { createGitDirectory, SPARSE_PATTERNS } from "../../workspace/history/git-directory.ts";
import type { Commit, EntryChange } from "../../workspace/history/git-objects.ts";
import { Repository } from "../../workspace/history/repository.ts";
import { WorkspaceHistory } from "../../workspace/history/workspace-history.ts";
import type { ForkingContext, ForkStart } from "./forks.ts";

/** What a fork has done. Paths are relative to the repository. */
export interface ForkResult {
  tree: Tree;
  changes: EntryChange[];
  /** Their paths in the workspace, sorted. */
  changed: string[];
  diff: string;
  commits: Commit[];
}

/** One fork: its copy, and the context in which its tasks run. */
export class OpenFork {
  readonly run: ForkingContext;
  readonly caller: ForkingContext;
  readonly workspace: ForkWorkspace;
  readonly start: ForkStart;
  readonly name: string;
  /** Each submodule's repository, with the commit at which it started. */
  readonly #submodules = new Map<Repository, string | undefined>();
  #sparsePatterns: string | undefined;
  #result: ForkResult | undefined;

  constructor(name: string, caller: ForkingContext, workspace: ForkWorkspace, start: ForkStart) {
    this.name = name;
    this.caller = caller;
    this.workspace = workspace;
    this.start = start;
    const { paths } = caller.codec.places;
    const places = caller.codec.places.with({ workspace: workspace.root });
    places.add({
      [`caller${Object.keys(paths).filter((one) => one.startsWith("caller")).length + 1}`]: paths.workspace ?? [],
    });
    const history = new WorkspaceHistory(() => this.#makeRepository(), {
      isOwned: true,
      traces: caller.history.traces,
    });
    history.lacking = caller.history.lacking;
    workspace.onComplete = () => this.#finishRepository(history.repository);
    const run: ForkingContext = {
      ...caller,
      workspace,
      history,
      fork: { name, caller },
      codec: new Codec(caller.codec.redactor, places),
      snapshots: caller.snapshots.forFork(workspace),
      playback: caller.playback?.forFork(workspace, places.restore),
      undeclared: undefined,
    };
    this.run = Object.assign(run, { observer: new Observer(run, caller.observer.options, caller.observer) });
    this.report("working");
  }

  report(state: ForkEvent["state"], reason?: string): void {
    const { emit, codec } = this.run;
    emit({ event: "fork", name: this.name, state, reason: reason && codec.redactor.text(reason) });
  }

  /** A repository of its own, which borrows the caller's objects. So the user's gets no branch, worktree entry or lock. */
  #makeRepository(): Repository | undefined {
    const { git } = this.start;
    if (!git) return undefined;
    return unobserved(() => {
      const { top, place, isComplete } = this.workspace;
      const repository = new Repository(top);
      const state = git.state();
      createGitDirectory(repository.directory, {
        like: git.like,
        borrows: [place.store.objects, ...objectsOf(this.caller)],
        state,
      });
      repository.hide(git.decks);
      this.#sparsePatterns = sparsePatternsOf(repository);
      // The checkout's index knows the files' times, so git need not read them all.
      if (isComplete) takeOverIndex(place.store.indexPath(place.name), join(repository.directory, "index"));
      repository.keepMarksOf(git.like);
      repository.fillIndex(state);
      return repository;
    });
  }

  /** Does the part of its setup that needs the files on disk. */
  #finishRepository(repository: Repository | undefined): void {
    const original = this.start.git?.like;
    if (!repository || !original) return;
    unobserved(() => {
      repository.mark({ intended: original.marks().intended });
      for (const submodule of mirrorSubmodules(original, repository)) {
        refuseCommits(submodule);
        this.#submodules.set(submodule, submodule.state().head);
      }
    });
  }

  /** What was done in git there that a merge cannot bring along, if anything was. */
  unmergeable(): string | undefined {
    for (const [submodule, head] of this.#submodules) {
      if (existsSync(submodule.directory) && submodule.state().head !== head)
        return `moved the submodule ${pathWithin(this.workspace.top, submodule.top)} to another commit`;
    }
    const repository = this.run.history.openRepository;
    const patterns = repository && sparsePatternsOf(repository);
    if (!repository || patterns === undefined) return undefined;
    const skipped = new Set(repository.marks().skipped);
    const dropped = this.end().changes.find(({ path, after }) => !after && skipped.has(path));
    if (dropped) return `took ${dropped.path} out of its sparse checkout`;
    return patterns === this.#sparsePatterns ? undefined : "changed what its sparse checkout holds";
  }

  /** Works out what it has done, once, and keeps its diff in the run directory. */
  end(): ForkResult {
    if (!this.#result && this.run.forks.isClosed)
      throw new FlowtapeError("late_fork", `the fork ${this.name} was still running when its run ended`, "await it");
    this.#result ??= unobserved(() => {
      const { store, base } = this.workspace.place;
      const tree = this.workspace.snapshot();
      const { changes } = this.workspace;
      const patch = (...more: string[]) =>
        changes.length > 0
          ? store.git.run(["diff-tree", "-r", "-p", "-M", "--full-index", ...more, base.id, tree.id])
          : Buffer.alloc(0);
      const diff = patch();
      this.#keep(diff.includes("\nBinary files ") ? patch("--binary") : diff);
      this.report("ended");
      if (this.run.deck) this.run.observer.effects.checkAllKept(`the fork ${this.name} gives back`);
      const changed = changes.map(({ path }) => this.workspace.fromTop(path)).sort(byCodeUnit);
      return { tree, changes, changed, diff: diff.toString(), commits: this.#commits() };
    });
    return this.#result;
  }

  #keep(patch: Buffer): void {
    const { journal, codec } = this.run;
    codec.redactor.learn();
    journal?.forkDiff(this.name, codec.redactor.secretIn(patch) ? codec.redactor.text(patch.toString()) : patch);
  }

  #commits(): Commit[] {
    const repository = this.run.history.openRepository;
    const [first, last] = [repository && this.start.git?.state().head, repository?.state().head];
    if (!repository || last === undefined || last === first) return [];
    return repository.git.log(["--first-parent", "--reverse"], first === undefined ? [last] : [last, `^${first}`]);
  }

  close(): void {
    this.run.snapshots.close();
    orNothing(() => this.run.playback?.finish());
  }
}

/**
 * Before git rewrites an index, it reads each file that is no older than that, in case it was edited in the same second:
 * https://git-scm.com/docs/racy-git. No code has seen this checkout yet, so a time of 0 turns that off for one write.
 */
function takeOverIndex(from: string, to: string): void {
  copyEntry(from, to);
  utimesSync(to, 0, 0);
}

function sparsePatternsOf({ directory }: Repository): string | undefined {
  return orNothing(() => readFileSync(join(directory, SPARSE_PATTERNS), "utf8"));
}

/** The object directories of a workspace's repository, and of those from which it was forked. */
function objectsOf({ history, fork }: ReplayContext): string[] {
  const own = join((history.repository as Repository).common, "objects");
  return fork ? [own, ...objectsOf(fork.caller)] : [own];
}
