import type { TaskCall } from "../../context/task-backend.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import type { BlobSink } from "../../tape/blobs.ts";
import { finalStates } from "../../tape/contents.ts";
import type { FileChange, Tape, UnkeptChange } from "../../tape/format.ts";
import { Watch } from "../../workspace/capture/watch.ts";
import { sameState, withTarget } from "../../workspace/file-state.ts";
import type { EndTreeWatch } from "../../workspace/workspace.ts";
import { WriteTrace } from "../effects/write-trace.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { editedResults } from "./repeated-changes.ts";

/** What one attempt does to the workspace's files: the paths that it declares, and the writes that are traced to it. */
export class AttemptFiles {
  readonly watch: Watch;
  /** Absent where the attempt makes no tape. */
  readonly trace: WriteTrace | undefined;
  /** These are filled by `end`. */
  readonly changes: FileChange[] = [];
  readonly unkept: UnkeptChange[] = [];
  readonly #run: ReplayContext;
  readonly #call: TaskCall;
  readonly #outer: WriteTrace | undefined;

  constructor(
    run: ReplayContext,
    call: TaskCall,
    { makesTape, outer, endTreeWatch }: { makesTape: boolean; outer?: WriteTrace; endTreeWatch?: EndTreeWatch },
  ) {
    this.#run = run;
    this.#call = call;
    this.#outer = outer;
    this.watch = new Watch(run.workspace, run.snapshots, endTreeWatch);
    if (makesTape) this.trace = new WriteTrace(run, call, outer, (path) => this.watch.covers(path));
  }

  get paths(): string[] {
    return this.changes.map(({ path }) => path);
  }

  /** Finds the changes, and tells the run of them. `named` are the paths that an agent's tool calls wrote. */
  end(named: readonly string[]): void {
    const run = this.#run;
    for (const change of this.watch.changes()) this.changes.push(change);
    run.undeclared?.declared(this.paths);
    const declared = new Set(this.paths);
    const { files = [], unkept = [] } = this.trace?.end(named) ?? {};
    for (const change of files) if (!declared.has(change.path)) this.changes.push(change);
    this.unkept.push(...unkept.filter(({ path }) => !declared.has(path)));
    const { paths } = this;
    for (const path of this.trace && run.deck ? this.watch.unkeptModules(paths) : []) {
      this.unkept.push({ path, why: "unstorable" });
      run.warn(
        `${this.#call.key}: it wrote in ${path}, which a replay will not repeat\n  to keep that, name ${path} in its changes`,
      );
    }
    this.#outer?.addInner({ files: this.changes, unkept: this.unkept });
    run.observer.effects.wrote(paths, this.trace?.writer ?? [this.#call]);
    run.playback?.written(paths);
    run.workspace.noteWritten(paths);
  }

  warnOfRepeats(previous: Tape, tapeKey: string): void {
    const run = this.#run;
    for (const path of editedResults(previous, this.changes, run)) {
      run.warn(
        `${this.#call.key} started from ${path}, which already holds what it wrote last time, so it may have made that change twice\n  if so, take that change out of the file, and record again: ${run.remedies.again(tapeKey)}`,
      );
    }
  }

  /**
   * A build tool skips an output that is up to date from the last recording. The new tape must still hold that file,
   * unless one of its `earlier` attempts does.
   */
  leftAsTheyWere(previous: Tape, earlier: readonly FileChange[]): FileChange[] {
    const known = new Set([...this.changes, ...earlier].map(({ path }) => path));
    return [...finalStates(previous)].flatMap(([path, stored]) => {
      const state = withTarget(stored, this.#run.codec.places.restore);
      const before = this.watch.stateBefore(path);
      const isUpToDate = before && before.type !== "directory" && !known.has(path) && sameState(before, state);
      return isUpToDate ? [{ path, before, after: before }] : [];
    });
  }

  /** The changes and `more` as a tape holds them, with their contents put into `blobs`. */
  stored(more: readonly FileChange[], blobs: BlobSink): FileChange[] {
    const { snapshots, codec } = this.#run;
    const store = (state: FileChange["after"]) =>
      withTarget(snapshots.store(state, blobs, codec.redactor), (target) =>
        codec.places.hideAll(codec.redactor.text(target)),
      );
    const unread = this.#privateAndUnread();
    const changes = [...this.changes, ...more].sort((a, b) => byCodeUnit(a.path, b.path));
    return changes.map(({ path, before, after: written }) => {
      const after = store(written);
      // A file that holds a secret now most likely held an older one, which this run does not know.
      const isPrivate = unread.has(path) || (after?.type === "file" && after.hashOnly === "secret");
      const isHidden = isPrivate && before?.type === "file" && !sameState(before, written);
      return { path, before: isHidden ? { ...before, hashOnly: "secret" } : store(before), after };
    });
  }

  /** The git-ignored files that it replaced, and that nothing has read. What they held is no part of the run. */
  #privateAndUnread(): Set<string> {
    const { observer, workspace, fork } = this.#run;
    if (fork || this.trace?.hasRunProgram) return new Set();
    const replaced = this.changes.filter(({ before }) => before?.type === "file").map(({ path }) => path);
    const isRead = (path: string) =>
      observer.files.consulted.has(path) || [...workspace.inputs].some((inputs) => inputs.matches(path));
    return new Set([...observer.effects.ignoredAmong(replaced)].filter((path) => !isRead(path)));
  }
}
