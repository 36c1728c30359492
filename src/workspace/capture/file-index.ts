import { readFileSync, readlinkSync, type Stats } from "node:fs";
import { join } from "node:path";
import { entriesOf, isReadable } from "../../core/fs/access.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { RUNS_DIRECTORY, STATE_DIRECTORY } from "../../core/state.ts";
import type { UndeclaredChanges } from "../../tape/format.ts";
import { lookAt, stampOf } from "../disk.ts";
import { digestFile } from "../file-state.ts";
import type { Workspace } from "../workspace.ts";

/** A directory, and which of the entries below it count. A `Workspace` is one. */
interface FileTree {
  root: string;
  namesIn(directory: string): string[];
  /** Directories are indexed too, each with the stamp `DIRECTORY_STAMP`. */
  withDirectories?: boolean;
}

/** A directory's stamp does not change with its entries. */
const DIRECTORY_STAMP = 0;

/** All the files and symlinks of a tree at one moment, by which later changes are found. It reads none of them. */
export class FileIndex {
  /** The `stampOf` each, by path. */
  readonly stamps = new Map<string, number>();
  readonly #tree: FileTree;

  constructor(tree: FileTree) {
    this.#tree = tree;
    this.#addAllIn("");
  }

  #addAllIn(directory: string): void {
    for (const name of this.#tree.namesIn(directory)) {
      const path = directory === "" ? name : `${directory}/${name}`;
      if (this.#add(path)?.isDirectory()) this.#addAllIn(path);
    }
  }

  #add(path: string): Stats | undefined {
    const stats = lookAt(`${this.#tree.root}/${path}`);
    if (stats && !stats.isDirectory()) this.stamps.set(path, stampOf(stats));
    else if (stats && this.#tree.withDirectories) this.stamps.set(path, DIRECTORY_STAMP);
    return stats;
  }

  get paths(): string[] {
    return [...this.stamps.keys()];
  }

  /** Takes these paths as they are now, so that they no longer count as changed. */
  update(paths: Iterable<string>): void {
    for (const path of paths) {
      this.stamps.delete(path);
      this.#add(path);
    }
  }

  changes(): Changes {
    return changesBetween(this.stamps, new FileIndex(this.#tree).stamps);
  }

  /** The paths that have been made, written or removed since. */
  changedPaths(): string[] {
    return Object.values(this.changes()).flat();
  }
}

/** Finds the changes that no task declared, with one walk of the workspace at a run's start and one at its end. */
export class UndeclaredWatch {
  readonly #workspace: Workspace;
  #expected: FileIndex | undefined;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** Notes the state of every file, on the first call only. A run that only plays tapes need not call it. */
  begin(): void {
    this.#expected ??= new FileIndex(this.#workspace);
  }

  /** Marks the current state of these paths as expected, so that it is not reported. */
  declared(paths: Iterable<string>): void {
    this.#expected?.update(paths);
  }

  /** The undeclared changes since `begin`; undefined if `begin` was never called. */
  finish(): UndeclaredChanges | undefined {
    const found = this.#expected?.changes();
    if (!found) return undefined;
    found.created = found.created.filter((path) => !this.#workspace.isFetched(path));
    // A declared path may lie in a directory that the walk skips, so check that it is really gone.
    found.deleted = found.deleted.filter((path) => !this.#workspace.statsOf(path));
    for (const paths of Object.values(found)) paths.sort(byCodeUnit);
    return found;
  }
}

const NOT_LISTED = [".git", "node_modules", `${RUNS_DIRECTORY}/${STATE_DIRECTORY}`, `${RUNS_DIRECTORY}/.gitignore`];

/** Every file and symlink under a directory, by `/`-separated path, less git's, Node's and flowtape's own. */
export function listFiles(root: string): string[] {
  const namesIn = (directory: string) =>
    entriesOf(join(root, directory))
      .filter((name) => !NOT_LISTED.includes(name) && !NOT_LISTED.includes(`${directory}/${name}`))
      .sort(byCodeUnit);
  const isListed = (stats?: Stats) => stats?.isFile() || stats?.isSymbolicLink();
  return new FileIndex({ root, namesIn }).paths.filter((path) => isListed(lookAt(join(root, path))));
}

/** A file's bytes. For a symlink it gives a line that names the target. */
export function contentOf(path: string): Buffer {
  return lookAt(path)?.isSymbolicLink() ? Buffer.from(`symlink to ${readlinkSync(path)}\n`) : readFileSync(path);
}

/** The hash of every file, and the target of every symlink, by path. */
export function snapshotOf(root: string): Map<string, string> {
  return new Map(
    listFiles(root).map((path) => {
      const file = join(root, path);
      const stats = lookAt(file);
      if (stats?.isFile() && !isReadable(file)) return [path, "unreadable"];
      return [path, stats?.isFile() ? digestFile(file, stats.size).hash : `symlink ${readlinkSync(file)}`];
    }),
  );
}

export type Changes = UndeclaredChanges;

/** Compares two listings of a tree. A file's state is any value that changes with it, such as a hash or a stamp. */
export function changesBetween<State extends string | number>(
  before: Map<string, State>,
  after: Map<string, State>,
): Changes {
  const created: string[] = [];
  const modified: string[] = [];
  for (const [path, state] of after) {
    const was = before.get(path);
    if (was !== state) (was === undefined ? created : modified).push(path);
  }
  // In a large tree a second pass is costly, and the counts tell whether it would find anything.
  const isAllThere = after.size - created.length === before.size;
  return { created, modified, deleted: isAllThere ? [] : [...before.keys()].filter((path) => !after.has(path)) };
}
