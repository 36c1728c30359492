import { chmodSync, lstatSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { writing } from "../../core/fs/access.ts";
import { ancestorsOf, byCodeUnit } from "../../core/fs/paths.ts";
import { type BlobSource, isIntact } from "../../tape/blobs.ts";
import { blobOf } from "../../tape/contents.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { copyEntry, isBehindLink, lookAt } from "../disk.ts";
import {
  contentKey,
  modeOf,
  sameState,
  withCheckoutLineEnds,
  withCrlf,
  withoutCrlf,
  withTarget,
} from "../file-state.ts";
import { Patterns } from "../patterns.ts";
import type { Workspace } from "../workspace.ts";
import { confine, isConfined, isPlainPath, requirePlainPath, unsafePath } from "./confine.ts";
import type { History } from "./history.ts";
import { type Placement, type Step, UndoLog } from "./undo-log.ts";

interface PlaybackOptions {
  history: History;
  blobs: BlobSource;
  /** Refuse to replace content that the deck has never seen. */
  refusesUnseen: boolean;
  restore: (text: string) => string;
  /** Creates and returns the directory for backup copies of replaced files. Absent in a throwaway workspace. */
  displacedDirectory?: () => string;
}

interface Replacement extends Placement {
  current: FileState | null;
}

/** Puts recorded file changes into the workspace. */
export class Playback {
  readonly #workspace: Workspace;
  readonly #options: PlaybackOptions;
  readonly #log: UndoLog;
  /** The paths that `rewind` reset and the run has not written again, each with the steps that did so. */
  readonly #rewound = new Map<string, { state: FileState | null; steps: Step[] }>();

  constructor(workspace: Workspace, options: PlaybackOptions) {
    this.#workspace = workspace;
    this.#options = options;
    this.#log = new UndoLog(workspace);
  }

  get history(): History {
    return this.#options.history;
  }

  /** A fork keeps the same options, since what is replaced there may be merged over the user's file. */
  forFork(workspace: Workspace, restore: PlaybackOptions["restore"]): Playback {
    return new Playback(workspace, { ...this.#options, restore });
  }

  /**
   * Resets each path that still holds the recorded run's output to its content from before that run, so that this run
   * starts from the same files. The `kept` paths stay as they are.
   */
  rewind(kept: ReadonlySet<string>): void {
    const { history, blobs } = this.#options;
    const paths = [...history.paths].filter(([path]) => isPlainPath(path) && !kept.has(path));
    const names = paths.map(([path]) => path);
    this.#workspace.bringMatching?.(Patterns.of(names));
    this.#workspace.noteWritten(names);
    const placements = paths.flatMap(([path, { start, written }]): Replacement[] => {
      // An unsafe path or a bad blob is skipped here. It is reported when the task whose tape has it is played.
      if (!isConfined(this.#workspace, path)) return [];
      const current = unlessError(orError(() => this.#workspace.stateOf(path)));
      if (current === undefined || !written.has(contentKey(current)) || contentKey(current) === contentKey(start))
        return [];
      if (start?.type !== "file") return [{ path, current, state: start }];
      const content = start.hashOnly ? undefined : unlessError(orError(() => blobs.get(start.hash)));
      if (!content) return [];
      const first = { state: start, content };
      if (current?.type !== "file" || history.holds(current)) return [{ path, current, ...first }];
      // It is the recorded output but for its line ends, which are this checkout's.
      return [{ path, current, ...(current.lfHash === undefined ? withoutCrlf(first) : withCrlf(first)) }];
    });
    for (const placement of inSafeOrder(placements)) {
      const steps = this.#log.allOrNone((taken) => this.#place(placement, taken));
      if (steps.length > 0) this.#rewound.set(placement.path, { state: placement.state, steps });
    }
  }

  /**
   * Applies all of an attempt's changes, or throws a `FlowtapeError` and applies none. Gives the paths at which it
   * replaced content that the deck has never seen.
   */
  apply(changes: readonly FileChange[]): string[] {
    const placements = inSafeOrder(this.#plan(changes));
    this.#log.allOrNone((steps) => {
      for (const placement of placements) {
        if (!this.#place(placement, steps) && placement.state)
          throw unsafePath(placement.path, "a directory with other files in it, or a file, is in the way");
      }
      setDirectoryModes(this.#workspace, changes);
      this.#log.settle(steps);
    });
    this.written(changes.map((change) => change.path));
    return this.#unseenAmong(placements);
  }

  #unseenAmong(placements: Replacement[]): string[] {
    return placements.filter(({ current }) => current && !this.history.hasSeen(current)).map(({ path }) => path);
  }

  /** Undoes what a task really did in this run, before it starts over. A file whose content is not known stays. */
  takeBack(changes: readonly FileChange[], contentOf: (hash: string) => Buffer | undefined): void {
    const first = new Map(changes.toReversed().map(({ path, before }) => [path, before]));
    const placements = [...first].flatMap(([path, state]): Replacement[] => {
      const current = this.#workspace.stateOf(path);
      const content = state?.type === "file" ? contentOf(state.hash) : undefined;
      const isLost = state?.type === "file" && !content;
      return isLost || !isPlainPath(path) || sameState(current, state) ? [] : [{ path, current, state, content }];
    });
    const steps: Step[] = [];
    for (const one of inSafeOrder(placements)) {
      if (!this.#isBlocked(one)) this.#log.place(one, steps);
    }
    this.#log.settle(steps);
  }

  #plan(changes: readonly FileChange[]): Replacement[] {
    const { blobs, refusesUnseen, restore } = this.#options;
    const after = new Map(changes.map((change) => [change.path, change.after]));
    const placements = changes.flatMap(({ path, before, after: stored }): Replacement[] => {
      requirePlainPath(path);
      const replaced = ancestorsOf(path).filter((parent) => after.has(parent));
      if (stored && replaced.some((parent) => after.get(parent)?.type !== "directory")) {
        throw unsafePath(path, "the same attempt puts a file or a symlink in place of its directory");
      }
      // If this attempt replaces a parent symlink with a directory, the path is new, whatever lies behind the symlink
      // now.
      const isNew = replaced.some((parent) => !this.#workspace.statsOf(parent)?.isDirectory());
      if (!isNew) confine(this.#workspace, path);
      const current = isNew ? null : this.#workspace.stateOf(path);
      const [, recorded] = [before, stored].map(blobOf).map((hash) => (hash ? blobs.get(hash) : undefined));
      const { state, content } = withCheckoutLineEnds(current, before, {
        state: withTarget(stored, restore),
        content: recorded,
      });
      const mode = state?.type === "file" ? state.mode : undefined;
      const isPlaced =
        sameState(current, state) && (!mode || mode === modeOf(lstatSync(this.#workspace.absolute(path))));
      return isPlaced ? [] : [{ path, current, state, content }];
    });
    const unseen = this.#unseenAmong(placements);
    if (refusesUnseen && unseen.length > 0) {
      throw new FlowtapeError(
        "unseen_content",
        `refusing to replace ${unseen.join(", ")}: the deck has never seen what is there now`,
        "move it away, and replay again",
      );
    }
    return placements;
  }

  #isBlocked({ path, current, state }: Replacement): boolean {
    if (current?.type === "directory") return !this.#workspace.isEmpty(path);
    return state !== null && ancestorsOf(path).some((parent) => this.#workspace.statsOf(parent)?.isFile());
  }

  #keepCopy({ path, current }: Replacement): void {
    const { history, blobs, displacedDirectory } = this.#options;
    if (!current || !displacedDirectory) return;
    // No backup is needed if the deck holds this content. Its blob is checked, since the workspace may have the only
    // intact copy.
    if (history.holds(current) && (current.type !== "file" || isIntact(blobs, current.hash))) return;
    let copy = join(displacedDirectory(), path);
    for (let count = 2; lookAt(copy); count++) copy = `${join(displacedDirectory(), path)}.${count}`;
    mkdirSync(dirname(copy), { recursive: true, mode: 0o700 });
    copyEntry(this.#workspace.absolute(path), copy);
    if (current.type === "file") chmodSync(copy, 0o600);
  }

  /** False if something is in the way. */
  #place(placement: Replacement, steps: Step[]): boolean {
    const { path } = placement;
    return writing(path, () => {
      if (this.#isBlocked(placement)) return false;
      this.#keepCopy(placement);
      withOpenDirectories(this.#workspace, this.history, [path], () => this.#log.place(placement, steps));
      return true;
    });
  }

  /** Notes that the run has written these paths, so `finish` will not undo their rewinding. */
  written(paths: readonly string[]): void {
    for (const path of paths) {
      this.#log.settle(this.#rewound.get(path)?.steps ?? []);
      this.#rewound.delete(path);
    }
  }

  /** The paths that are still as `rewind` left them. A task that really runs may write one without declaring it. */
  untouched(): string[] {
    const isUntouched = (path: string) =>
      sameState(this.#workspace.stateOf(path), this.#rewound.get(path)?.state ?? null);
    return [...this.#rewound.keys()].filter(isUntouched);
  }

  /** Restores the files that `rewind` reset and the run did not write again. Returns their paths. */
  finish(): string[] {
    const paths = [...this.#rewound.keys()];
    try {
      const steps = [...this.#rewound.values()].flatMap((one) => one.steps);
      withOpenDirectories(this.#workspace, this.history, paths, () => this.#log.undo(steps));
    } finally {
      this.#rewound.clear();
      this.#log.close();
    }
    return paths;
  }
}

/** Removals first, from the leaves up; then the rest, from the root down. */
function inSafeOrder(placements: Replacement[]): Replacement[] {
  const sorted = placements.toSorted((a, b) => byCodeUnit(a.path, b.path));
  return [...sorted.filter(({ state }) => !state).reverse(), ...sorted.filter(({ state }) => state)];
}

const OWNER_RIGHTS = 0o700;

/**
 * Runs `work` while the read-only directories above `paths` are writable. Only those that the deck's tasks made or changed
 * are opened, so a directory that the user has protected stays protected.
 */
function withOpenDirectories<T>(workspace: Workspace, history: History, paths: string[], work: () => T): T {
  const opened: [absolute: string, mode: number][] = [];
  try {
    for (const directory of new Set(paths.flatMap(ancestorsOf))) {
      const absolute = workspace.absolute(directory);
      const stats = history.paths.has(directory) ? lookAt(absolute) : undefined;
      if (!stats?.isDirectory() || (stats.mode & OWNER_RIGHTS) === OWNER_RIGHTS || !isPlainPath(directory)) continue;
      // Through a symlink, an edited tape could reach a directory outside the workspace.
      if (isBehindLink(workspace.root, directory)) continue;
      chmodSync(absolute, stats.mode | OWNER_RIGHTS);
      opened.push([absolute, stats.mode]);
    }
    return work();
  } finally {
    for (const [absolute, mode] of opened.reverse()) if (lookAt(absolute)?.isDirectory()) chmodSync(absolute, mode);
  }
}

/** Gives directories the permissions that the task gave them, innermost first, once their files are written. */
function setDirectoryModes(workspace: Workspace, changes: readonly FileChange[]): void {
  for (const { path, before, after } of changes.toReversed()) {
    if (after?.type !== "directory" || after.mode === undefined) continue;
    if (before?.type === "directory" && before.mode === after.mode) continue;
    const absolute = workspace.absolute(path);
    if (lookAt(absolute)?.isDirectory()) writing(path, () => chmodSync(absolute, after.mode as string));
  }
}
