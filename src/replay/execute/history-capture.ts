import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { isInAny, toPosix } from "../../core/fs/paths.ts";
import type { BlobSink } from "../../tape/blobs.ts";
import type { Attempt, FileState } from "../../tape/format.ts";
import { committedFiles, type GitRecord } from "../../tape/git-record.ts";
import { digestOf } from "../../workspace/file-state.ts";
import { decksOf } from "../../workspace/history/before-run.ts";
import { recordGit } from "../../workspace/history/record-git.ts";
import type { GitState } from "../../workspace/history/repository.ts";
import type { HistoryWatch } from "../../workspace/history/workspace-history.ts";
import type { EarlierStep } from "../observe/earlier-work.ts";
import type { Observation } from "../observe/observation.ts";
import type { ReplayContext } from "../observe/observer.ts";

interface CapturedHistory {
  /** Absent if it changed nothing. */
  git?: GitRecord;
  /** It did something that a tape does not hold, such as making the repository or a stash. */
  isUnrepeatable?: boolean;
  /** Why the attempt belongs on no tape. */
  problem?: string;
}

/** What one attempt does in git, and what that makes its task depend on. */
export class HistoryCapture {
  readonly watch: HistoryWatch;
  readonly #run: ReplayContext;
  readonly #before: GitState | undefined;
  readonly #hadGit: boolean;

  constructor(run: ReplayContext, outer: HistoryWatch | undefined) {
    this.#run = run;
    this.watch = run.history.watch(outer);
    this.#before = this.watch.since;
    this.#hadGit = this.#before !== undefined || existsSync(join(run.workspace.root, ".git"));
  }

  /** `written` are the paths that the attempt changed, and `rivals` the tasks whose programs ran beside it. */
  end(
    mayHaveChanged: boolean,
    blobs: BlobSink,
    observation: Observation | undefined,
    { written, rivals }: { written: readonly string[]; rivals: readonly string[] },
  ): CapturedHistory {
    const { history, codec, snapshots, workspace, deck } = this.#run;
    const { repository } = history;
    const change = history.endWatch(this.watch, mayHaveChanged);
    if (!repository)
      return { isUnrepeatable: mayHaveChanged && !this.#hadGit && existsSync(join(workspace.root, ".git")) };
    if (!change || !observation) return {};

    const captured: CapturedHistory = {};
    let decks: readonly string[] | undefined;
    const record = recordGit(repository, change.before, change.after, {
      text: (text) => codec.text(text),
      noteUnrepeatable: () => {
        captured.isUnrepeatable = true;
      },
      isLeftOut(path) {
        decks ??= history.isOwned ? repository.hidden : decksOf(repository, deck?.directory);
        return isInAny(decks, path);
      },
      keep(content) {
        const state = { type: "file", ...digestOf(content), size: content.length } as const;

        snapshots.remember(state.hash, content);
        const { hash, size, hashOnly } = snapshots.store(state, blobs, codec.redactor) as Extract<
          FileState,
          { type: "file" }
        >;
        return { hash, size, ...(hashOnly && { hashOnly }) };
      },
    });
    if (!record) return captured;
    if (rivals.length > 0 && deck)
      captured.problem = `${rivals.join(", ")} ran beside it, so there is no telling which task did what in git\n  give each a fork, or overlapping changes, so that they take turns`;
    for (const { path } of committedFiles(record)) {
      const own = toPosix(relative(workspace.root, join(repository.top, path)));
      // It committed what it found, so the tape holds only while that is what the file has.
      if (!written.includes(own) && !record.checkedOut) observation.found(own, this.#run.observer.files.stateOf(own));
    }
    observation.ranProgram = true;
    return { ...captured, git: record };
  }

  /** Puts a copy's repository back as the attempt found it. */
  takeBack(): void {
    const { isOwned, repository } = this.#run.history;
    if (isOwned && this.#before && repository?.state() !== this.#before) repository?.moveTo(this.#before);
  }
}

/** Tells the later tasks of a workspace what an attempt has done there. */
export function noteEarlierWork(
  { observer, fork }: ReplayContext,
  { files, git }: Pick<Attempt, "files" | "git">,
): EarlierStep[] {
  if (!git && !fork) return [];
  return [...observer.earlier.noteFiles((fork && files) || []), ...observer.earlier.noteCommits(git?.commits ?? [])];
}

/** Says that a replay does not repeat something in this repository, and keeps any task from running on without it. */
export function leaveOutOfHistory({ history, warn }: ReplayContext, maker: string, what: string): void {
  if (history.repository) history.lacking ??= maker;
  warn(
    history.repository
      ? `${maker} made ${what}; a replay applies the files, and leaves your repository's .git alone\n  to replay that too, in a copy: add --scratch`
      : `${maker} made ${what}, which a replay cannot repeat here, since the workspace is no git repository`,
  );
}

export function lackingHistory(maker: string): string {
  return `it would really run on history that lacks what ${maker} did in git\n  add --scratch, which replays that in a copy`;
}
