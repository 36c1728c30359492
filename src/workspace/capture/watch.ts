import { existsSync, readdirSync, readFileSync, rmSync, type Stats, writeFileSync } from "node:fs";
import { join } from "node:path";
import { now, sleep } from "../../core/clock.ts";
import { codeOf } from "../../core/errors.ts";
import { readFailure } from "../../core/fs/access.ts";
import { ancestorsOf, byCodeUnit } from "../../core/fs/paths.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import type { BlobSink } from "../../tape/blobs.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { signatureOf, TICK_MS } from "../disk.ts";
import { digestOf, modeOf, sameState, stateAt } from "../file-state.ts";
import { isSettled } from "../hash-cache.ts";
import { type Pattern, type Patterns, UNIGNORED } from "../patterns.ts";
import type { EndTreeWatch, Workspace } from "../workspace.ts";

const MOST_IN_MEMORY = 64 << 20;

interface Snapshot {
  signature: string;
  settled: boolean;
  state: FileState | null;
}

/**
 * Remembers what files held before a task could overwrite them. It reads each version of a file once in a run, and
 * past a limit keeps contents in an owner-only temporary directory, never under the workspace.
 */
export class Snapshots {
  readonly #workspace: Workspace;
  readonly #maxFileBytes: number;
  readonly #latest = new Map<string, Snapshot>();
  readonly #contents = new Map<string, Buffer | string>();
  #bytesInMemory = 0;
  #overflow: string | undefined;

  constructor(workspace: Workspace, maxFileBytes: number) {
    this.#workspace = workspace;
    this.#maxFileBytes = maxFileBytes;
  }

  forFork(workspace: Workspace): Snapshots {
    return new Snapshots(workspace, this.#maxFileBytes);
  }

  take(path: string, stats: Stats): Snapshot {
    try {
      return this.#read(path, stats);
    } catch (error) {
      // A tool's temporary file can go between the listing and the reading.
      if (codeOf(error) === "ENOENT") return { signature: "", settled: false, state: null };
      throw readFailure(this.#workspace.absolute(path), error);
    }
  }

  #read(path: string, stats: Stats): Snapshot {
    const signature = stats.isDirectory() ? `directory ${modeOf(stats)}` : signatureOf(stats);
    const known = this.#latest.get(path);
    if (known?.settled && known.signature === signature) return known;
    const absolute = this.#workspace.absolute(path);
    const settled = isSettled(stats);
    const content = stats.isFile() && this.wouldKeep(stats) ? readFileSync(absolute) : undefined;
    const state = stateAt(absolute, stats, content && digestOf(content));
    if (state?.type === "file" && content) this.remember(state.hash, content);
    const snapshot = { signature, settled, state };
    this.#latest.set(path, snapshot);
    return snapshot;
  }

  /** Keeps content, unless it is over the size cap. */
  remember(hash: string, content: Buffer): void {
    if (this.#contents.has(hash) || content.length > this.#maxFileBytes) return;
    this.#bytesInMemory += content.length;
    if (this.#bytesInMemory <= MOST_IN_MEMORY) {
      this.#contents.set(hash, content);
      return;
    }
    this.#overflow ??= makeTemporaryDirectory("snapshots");
    writeFileSync(join(this.#overflow, hash), content);
    this.#contents.set(hash, join(this.#overflow, hash));
  }

  wouldKeep({ size }: Stats): boolean {
    return size <= this.#maxFileBytes;
  }

  /** Undefined for a file over the size cap. */
  contentOf(hash: string): Buffer | undefined {
    const kept = this.#contents.get(hash);
    return typeof kept === "string" ? readFileSync(kept) : kept;
  }

  /** Stores a state's content as a blob, or marks why it cannot be. */
  store(state: FileState | null, blobs: BlobSink, redactor: Redactor): FileState | null {
    if (state?.type !== "file") return state;
    const content = this.contentOf(state.hash);
    if (!content) return { ...state, hashOnly: "size" };
    if (redactor.secretIn(content)) return { ...state, hashOnly: "secret" };
    blobs.put(content);
    return state;
  }

  close(): void {
    if (this.#overflow) rmSync(this.#overflow, { recursive: true, force: true });
  }
}

/** Finds what one attempt did to the paths that it declared. */
export class Watch {
  readonly #workspace: Workspace;
  readonly #snapshots: Snapshots;
  readonly #before = new Map<string, Snapshot>();
  readonly #watched: Patterns[] = [];
  /** By path, the identity of each `node_modules` that lay beside a `package.json` before the task started. */
  readonly #installed = new Map<string, string>();
  readonly #skippedModules = new Set<string>();
  readonly #startedAt = now();
  #endTreeWatch: EndTreeWatch | undefined;

  /** `endTreeWatch` ends a watch of `UNIGNORED` that has begun already. */
  constructor(workspace: Workspace, snapshots: Snapshots, endTreeWatch?: EndTreeWatch) {
    this.#endTreeWatch = endTreeWatch;

    this.#workspace = workspace;
    this.#snapshots = snapshots;
  }

  /** Starts watching these paths too. Once it resolves, any write to one of them will be seen. */
  async add(patterns: Patterns): Promise<void> {
    if (patterns === UNIGNORED) this.#endTreeWatch ??= this.#workspace.watchUnignored?.();
    if (patterns.isEmpty || patterns === UNIGNORED) return;
    let newest = 0;
    const entersModules = (path: string, pattern: Pattern) => {
      if (existsSync(join(this.#workspace.absolute(path), "../package.json")))
        this.#installed.set(path, this.#identity(path));
      return this.#entersModules(path, pattern);
    };
    for (const [path, stats] of this.#workspace.list(patterns, { entersModules })) {
      if (this.covers(path)) continue;
      this.#before.set(path, this.#snapshots.take(path, stats));
      if (!stats.isDirectory()) newest = Math.max(newest, stats.ctimeMs);
    }
    this.#watched.push(patterns);
    // A write in a skipped `node_modules` is told by its time alone.
    if (this.#skippedModules.size > 0) newest = Math.max(newest, this.#startedAt);
    const age = now() - newest;
    if (age < TICK_MS) await sleep(TICK_MS - Math.max(age, 0));
  }

  /**
   * Installed packages are too many to watch. Any other `node_modules` is a task's output, as in `dist/`, and so is one
   * that the task has made anew. A glob for the whole workspace enters none.
   */
  readonly #entersModules = (path: string, pattern: Pattern): boolean => {
    const enters = pattern.base !== "" && this.#installed.get(path) !== this.#identity(path);
    if (!enters && path !== "node_modules") this.#skippedModules.add(path);
    return enters;
  };

  #identity(path: string): string {
    const stats = this.#workspace.statsOf(path);
    return `${stats?.ino} ${stats?.birthtimeMs}`;
  }

  covers(path: string): boolean {
    return this.#watched.some((patterns) => patterns.matches(path));
  }

  /** What `path` held at the start, if it is watched and existed. */
  stateBefore(path: string): FileState | null {
    return this.#before.get(path)?.state ?? null;
  }

  /**
   * The changes so far, sorted by path. An empty directory always counts as one, because there is no telling whether
   * the task created it again.
   */
  changes(): FileChange[] {
    const current = this.#listNow();
    const changes: FileChange[] = [];
    const following = current.keys();
    following.next();
    for (const [path, stats] of current) {
      const next = following.next().value;
      const before = this.#before.get(path);
      const after = this.#snapshots.take(path, stats);
      const isWritten = before?.signature !== after.signature || !sameState(before.state, after.state);
      // A directory is mostly listed just before its entries, which saves reading it again.
      const mayBeEmpty = !isWritten && stats.isDirectory() && !next?.startsWith(`${path}/`);
      const counts = isWritten || (mayBeEmpty && this.#workspace.isEmpty(path));
      const was = before?.state ?? null;
      if (counts && (was || after.state)) changes.push({ path, before: was, after: withMode(after.state, was, stats) });
    }
    for (const [path, { state }] of this.#before) {
      if (state && !current.has(path)) changes.push({ path, before: state, after: null });
    }
    return changes.sort((a, b) => byCodeUnit(a.path, b.path));
  }

  /** The directories of installed packages in which the attempt wrote more than the paths in `kept`. */
  unkeptModules(kept: string[]): string[] {
    const taped = new Set(kept);
    const isWritten = (path: string): boolean => {
      const stats = this.#workspace.statsOf(path);
      if (!stats?.isDirectory())
        return (stats?.ctimeMs ?? 0) > this.#startedAt && !taped.has(path) && this.covers(path);
      // Tools keep their caches in folders such as `.cache` and `.vite`.
      const names = readdirSync(this.#workspace.absolute(path)).filter((name) => name[0] !== ".");
      return names.some((name) => isWritten(`${path}/${name}`));
    };
    return [...this.#skippedModules].filter(isWritten);
  }

  /** All that is watched, as it is now. In a fork this also learns what the written paths held before. */
  #listNow(): Map<string, Stats> {
    const workspace = this.#workspace;
    const entersModules = this.#entersModules;
    const [current = new Map<string, Stats>(), ...more] = this.#watched.map((patterns) =>
      workspace.list(patterns, { entersModules }),
    );
    for (const [path, stats] of more.flatMap((listing) => [...listing])) current.set(path, stats);
    for (const [path, { state, content }] of this.#endTreeWatch?.() ?? []) {
      if (this.covers(path)) continue;
      if (state?.type === "file" && content) this.#snapshots.remember(state.hash, content);
      this.#before.set(path, { signature: "", settled: false, state });
      const stats =
        ancestorsOf(path).every((parent) => workspace.statsOf(parent)?.isDirectory()) && workspace.statsOf(path);
      if (stats) current.set(path, stats);
    }
    return current;
  }
}

/** A replay keeps the permissions that it finds, so a return to the ordinary ones must be stated. */
function withMode(state: FileState | null, before: FileState | null, stats: Stats): FileState | null {
  const hadMode = before && "mode" in before && state && state.type !== "symlink" && state.type === before.type;
  return hadMode ? { ...state, mode: modeOf(stats) } : state;
}
