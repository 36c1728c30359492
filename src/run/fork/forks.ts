import { realpathSync } from "node:fs";
import { join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { lazy } from "../../core/memo.ts";
import { changeCount, unobserved } from "../../core/process/activity.ts";
import type { ReplayContext } from "../../replay/observe/observer.ts";
import type { FileChange } from "../../tape/format.ts";
import { portableName } from "../../tape/names.ts";
import { CheckoutSnapshots } from "../../workspace/fork/checkout-snapshots.ts";
import { ForkStore } from "../../workspace/fork/fork-store.ts";
import { ForkWorkspace } from "../../workspace/fork/fork-workspace.ts";
import type { Tree } from "../../workspace/fork/tree.ts";
import { stateBeforeRun } from "../../workspace/history/before-run.ts";
import type { GitState, Repository } from "../../workspace/history/repository.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Plan } from "../plan/plan.ts";
import { OpenFork } from "./open-fork.ts";

export interface ForkingContext extends ReplayContext {
  readonly forks: Forks;
}

/** The files and the git state from which forks start. */
export interface ForkStart {
  tree: Tree;
  /** Undefined outside a repository. */
  git?: { like: Repository; state: () => GitState; decks: readonly string[] };
}

const closingAtExit = new Set<Forks>();

/** All the forks of one run. Nothing is on disk until the first is made. */
export class Forks {
  /** What merges have written in the run's own workspace. */
  readonly merged: FileChange[] = [];
  readonly #plan: Pick<Plan, "deck" | "runsDirectory">;
  readonly #open = new Map<Workspace, OpenFork>();
  readonly #directories = new Set<string>();
  #snapshots: CheckoutSnapshots | undefined;
  #latest: { workspace: Workspace; changes: number; start: ForkStart } | undefined;
  isClosed = false;

  constructor(plan: Pick<Plan, "deck" | "runsDirectory">) {
    this.#plan = plan;
  }

  open(caller: ForkingContext, name: string): OpenFork {
    const full = caller.fork ? `${caller.fork.name}/${name}` : name;
    const outer = this.#open.get(caller.workspace);
    return unobserved(() => {
      const start = this.#startIn(caller);
      const { store } = this.#snapshotsOf(caller);
      // Each attempt of a task numbers its forks afresh.
      let directory = portableName(full);
      for (let count = 2; this.#directories.has(directory); count++) directory = `${portableName(full)}~${count}`;
      this.#directories.add(directory);
      const place = {
        store,
        name: directory,
        base: start.tree,
        caller: caller.workspace,
        callerTop: outer?.workspace.top ?? store.top,
      };
      const made = new OpenFork(full, caller, new ForkWorkspace(place), start);
      this.#open.set(made.workspace, made);
      return made;
    });
  }

  #snapshotsOf({ workspace, history, codec }: ReplayContext): CheckoutSnapshots {
    if (this.#snapshots) return this.#snapshots;
    const { deck, runsDirectory } = this.#plan;
    const { repository } = history;
    const root = realpathSync(workspace.root);
    const store = new ForkStore(repository, repository?.top ?? root);
    const reserved = workspace.reserved.map((path) => join(root, path));
    codec.places.add({ forks: [store.directory] });
    this.#snapshots = new CheckoutSnapshots(store, deck, [runsDirectory, ...reserved]);
    return this.#snapshots;
  }

  /** All the files of the run's workspace, or of one of its forks, as they are now. */
  snapshotOf(run: ReplayContext): Tree {
    return this.#open.get(run.workspace)?.workspace.snapshot() ?? this.#snapshotsOf(run).take();
  }

  /** Forks that are made in one go, with no write in between, share their start. */
  #startIn(caller: ReplayContext): ForkStart {
    const { workspace, history } = caller;
    if (this.#latest?.workspace === workspace && this.#latest.changes === changeCount()) return this.#latest.start;
    const tree = this.snapshotOf(caller);
    const outer = this.#open.get(workspace);
    const start: ForkStart = { tree, git: outer?.start.git };
    const repository = outer ? history.openRepository : history.repository;
    if (repository) {
      const { decks, store } = this.#snapshotsOf(caller);
      const current = repository.state();
      const traces = structuredClone(history.traces);
      const beforeRun = () => stateBeforeRun(store.git, current, traces, decks);
      start.git = { like: repository, decks, state: history.isOwned ? () => current : lazy(beforeRun) };
    }
    this.#latest = { workspace, changes: changeCount(), start };
    queueMicrotask(() => {
      this.#latest = undefined;
    });
    return start;
  }

  /** Outside any run a fork may be merged at any later time, so its copy stays as long as the process does. */
  closeAtExit(): void {
    if (!this.#snapshots) return;
    if (closingAtExit.size === 0) process.once("exit", () => closingAtExit.forEach((forks) => void forks.close()));
    closingAtExit.add(this);
  }

  /** Keeps the diff of each fork that has not ended, and removes every copy. */
  close(): void {
    for (const one of this.#open.values()) {
      orNothing(() => one.end());
      one.close();
    }
    this.#open.clear();
    this.isClosed = true;
    this.#snapshots?.store.remove();
    this.#snapshots = undefined;
  }
}
