import { lazy } from "../../core/memo.ts";
import type { Scope } from "../../core/scope.ts";
import { commitIdentity, type GitRecord } from "../../tape/git-record.ts";
import type { Traces } from "./before-run.ts";
import type { GitState, Repository } from "./repository.ts";

/** An attempt that is running, and the state from which its changes count. */
export interface HistoryWatch {
  since: GitState | undefined;
  readonly outer: HistoryWatch | undefined;
}

/** The git repository of one workspace through a run: which attempt changed it, and which played commits it lacks. */
export class WorkspaceHistory {
  /** False in the user's own repository, which a replay leaves alone. */
  readonly isOwned: boolean;
  /** What made commits that a replay has left out here. Nothing may then really run. */
  lacking: string | undefined;
  /** Some of its commits were played, and not made in this run. */
  hasPlayed = false;
  /** What the deck's tapes did in git, less what this run has played so far. Forks share it with their run. */
  readonly traces: Traces;
  /** Variables for the programs that tasks start, given those that they have. */
  childVariables: Scope["childVariables"];
  readonly #find: () => Repository | undefined;
  readonly #watches = new Set<HistoryWatch>();
  /** The `repository`, once it has been asked for. Before that it cannot have changed. */
  openRepository: Repository | undefined;

  constructor(find: () => Repository | undefined, { isOwned, traces }: Pick<WorkspaceHistory, "isOwned" | "traces">) {
    this.#find = lazy(find);
    this.isOwned = isOwned;
    this.traces = traces;
  }

  get repository(): Repository | undefined {
    this.openRepository = this.#find();
    return this.openRepository;
  }

  /** Whether an attempt is running in this workspace. */
  get isWatched(): boolean {
    return this.#watches.size > 0;
  }

  watch(outer: HistoryWatch | undefined): HistoryWatch {
    const watch = { outer, since: this.repository?.state() };
    this.#watches.add(watch);
    return watch;
  }

  /** Ends a watch. If its attempt `mayHaveChanged` the repository, it gets all changes that no other has got. */
  endWatch(watch: HistoryWatch, mayHaveChanged: boolean): { before: GitState; after: GitState } | undefined {
    this.#watches.delete(watch);
    const [before, after] = [watch.since, mayHaveChanged ? this.repository?.state() : undefined];
    if (!before || !after || before === after) return undefined;
    this.accountedFor(watch.outer);
    return { before, after };
  }

  /** Keeps the changes so far from counting for any running attempt, other than `inside` and those around it. */
  accountedFor(inside: HistoryWatch | undefined): void {
    const others = new Set(this.#watches);
    for (let outer = inside; outer; outer = outer.outer) others.delete(outer);
    for (const other of others) other.since = this.repository?.state();
  }

  /** Notes that the run has got past a tape with this record. */
  passed({ commits = [], refs = [], staged = [] }: GitRecord): void {
    for (const commit of commits) this.traces.commits.delete(commitIdentity(commit));
    for (const { name } of refs) this.traces.refs.delete(name);
    for (const { path } of staged) this.traces.staged.delete(path);
  }
}
