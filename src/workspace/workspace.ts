import { readdirSync, type Stats } from "node:fs";
import { join } from "node:path";
import { entriesOf, isWritable, writableOrPrivate } from "../core/fs/access.ts";
import { TEMPORARY_FILE } from "../core/fs/atomic-write.ts";
import { isInAny, isLitter, pathWithin } from "../core/fs/paths.ts";
import { State } from "../core/state.ts";
import { isDeck } from "../tape/deck.ts";
import type { FileState } from "../tape/format.ts";
import { MANIFEST_FILE } from "../tape/names.ts";
import { PNP_COPIES } from "./copy/packages.ts";
import { lookAt, lookThrough } from "./disk.ts";
import { type FileContent, stateAt } from "./file-state.ts";
import { HashCache } from "./hash-cache.ts";
import type { Pattern, Patterns } from "./patterns.ts";

export interface InputFiles {
  hashes: ReadonlyMap<string, string>;
  /** The inputs that hold something else by now, or have come or gone. */
  changedSince(): string[];
}

export interface Listing {
  follow?: boolean;
  root?: string;
  /** Whether a pattern that does not name `node_modules` enters this one. By default it enters none. */
  entersModules?: (path: string, pattern: Pattern) => boolean;
  /** Stats to give for these paths where a wildcard finds their names, in place of a look at each. */
  known?: ReadonlyMap<string, Stats>;
}

export interface WorkspaceOptions {
  runsDirectory: string;
  /** flowtape's other directories. No wildcard enters these or the runs directory, and no replay writes to them. */
  reserved?: string[];
}

/** Gives each path that was written, with what it held before. Directories that came or went are among them. */
export type EndTreeWatch = () => Map<string, FileContent>;

const NO_INPUTS: InputFiles = { hashes: new Map(), changedSince: () => [] };

/** The directory in which tasks run. Paths in and out are relative to it and `/`-separated. */
export class Workspace {
  readonly root: string;
  /** The paths that tasks and merges have written. */
  readonly written = new Set<string>();
  /** The inputs of the tasks that have been called so far. */
  readonly inputs = new Set<Patterns>();
  /** The directories of flowtape's own that lie in it. */
  readonly reserved: string[];
  hashes: HashCache;
  readonly #runsDirectory: string;

  constructor(root: string, options: WorkspaceOptions) {
    this.root = root;
    this.#runsDirectory = options.runsDirectory;
    this.hashes = new HashCache(options.runsDirectory);
    const reserved = [
      options.runsDirectory,
      ...(process.versions.pnp ? [join(root, PNP_COPIES)] : []),
      ...(options.reserved ?? []),
    ];
    this.reserved = reserved.flatMap((directory) => pathWithin(root, directory) || []);
  }

  get state(): State {
    const state = new State(this.#runsDirectory);
    return isWritable(state.directory) ? state : new State(writableOrPrivate(state.directory));
  }

  absolute(path: string): string {
    return join(this.root, path);
  }

  statsOf(path: string): Stats | undefined {
    return lookAt(this.absolute(path));
  }

  stateOf(path: string): FileState | null {
    return stateAt(this.absolute(path));
  }

  isEmpty(directory: string): boolean {
    return readdirSync(this.absolute(directory)).length === 0;
  }

  noteWritten(paths: Iterable<string>): void {
    for (const path of paths) this.written.add(path);
  }

  /** Makes sure that all its files are on disk. Only a fork ever lacks some. */
  complete(): void {}

  /** The object to give to the user's code. In a fork, reading its `cwd` completes the copy. */
  lend<Context extends { cwd: string }>(context: Context): Context {
    return context;
  }

  /** Present in a fork. */
  watchUnignored?(): EndTreeWatch;

  /**
   * Present in a `Copy`. Each brings git-ignored files from the original, and says whether it brought any. `present` are
   * files that the copy is known to have.
   */
  bringMatching?(patterns: Patterns, present?: ReadonlyMap<string, Stats>): boolean;
  bringIgnored?(path: string): boolean;

  /** Whether a scratch copy has this path from its original or from a task, and so not from undeclared work. */
  isFetched(_path: string): boolean {
    return false;
  }

  /** Whether a path lies in the deck or in flowtape's state. */
  isReserved(path: string): boolean {
    return isInAny(this.reserved, path);
  }

  /** Every file, symlink and directory that matches. `follow` gives what symlinks point to, as a reader sees it, and no litter. */
  list(
    patterns: Patterns,
    { follow = false, root = this.root, entersModules, known }: Listing = {},
  ): Map<string, Stats> {
    const found = new Map<string, Stats>();
    const look = (path: string) => (follow ? lookThrough : lookAt)(`${root}/${path}`);
    const descend = (pattern: Pattern, directory: string, depth: number, ancestors: number[]): void => {
      for (const name of this.namesIn(directory, root, true)) {
        const path = directory === "" ? name : `${directory}/${name}`;
        const isSkipped = name === "node_modules" && !pattern.glob.includes(name) && !entersModules?.(path, pattern);
        if (isSkipped || (name === "node_modules" && patterns.excludes(path))) continue;
        // A task may write such a file on purpose, so only a reader is kept from seeing it.
        if (follow && isLitter(name)) continue;
        const matches = pattern.matches(path) && !patterns.excludes(path);
        const stats = matches || depth > 1 ? (known?.get(path) ?? look(path)) : undefined;
        if (!stats) continue;
        if (matches) found.set(path, stats);
        if (stats.isDirectory() && depth > 1 && !ancestors.includes(stats.ino)) {
          descend(pattern, path, depth - 1, [...ancestors, stats.ino]);
        }
      }
    };
    for (const pattern of patterns.included) {
      const base = follow && pattern.isLiteral ? spelledAsOnDisk(root, pattern.base) : pattern.base;
      const stats = pattern.isLiteral && base !== "" ? look(base) : lookThrough(join(root, base));
      if (!stats) continue;
      // `out/**` covers the directory `out` too, which a task may make or delete.
      const coversBase = pattern.isLiteral || (pattern.matches(base) && look(base)?.isDirectory());
      if (coversBase && base !== "" && !patterns.excludes(base)) found.set(base, stats);
      if (stats.isDirectory()) descend(pattern, base, pattern.depth, [stats.ino]);
    }
    return found;
  }

  /**
   * A directory's entries, without `.git`, `.DS_Store`, `node_modules` and flowtape's own files. A deck's directory counts as empty.
   */
  namesIn(directory: string, root = this.root, withModules = false): string[] {
    const names = entriesOf(join(root, directory));
    if (directory !== "" && names.includes(MANIFEST_FILE) && isDeck(join(root, directory))) return [];
    const prefix = directory === "" ? "" : `${directory}/`;
    const reserved = this.reserved.filter((path) => path.startsWith(prefix)).map((p) => p.slice(prefix.length));
    return names.filter((name) => {
      if (name === "node_modules") return withModules;
      return (
        !reserved.includes(name) &&
        (name[0] !== "." || (name !== ".git" && name !== ".DS_Store" && !TEMPORARY_FILE.test(name)))
      );
    });
  }

  hashInputs(patterns: Patterns): InputFiles {
    if (patterns.isEmpty) return NO_INPUTS;
    this.inputs.add(patterns);
    const files = () => new Map([...this.list(patterns, { follow: true })].filter(([, stats]) => stats.isFile()));
    const present = files();
    const hashes = this.hashAll(this.bringMatching?.(patterns, present) ? files() : present);
    return {
      hashes,
      changedSince: () => {
        const current = this.hashAll(files());
        const gone = [...hashes.keys()].filter((path) => !current.has(path));
        return [...gone, ...[...current.keys()].filter((path) => current.get(path) !== hashes.get(path))];
      },
    };
  }

  protected hashAll(files: Map<string, Stats>): Map<string, string> {
    return new Map([...files].map(([path, stats]) => [path, this.hashes.hashOf(`${this.root}/${path}`, stats)]));
  }
}

/**
 * `path` in the Unicode form in which it exists on disk. A checkout may store `é` as one character or as two, however
 * the flow spells it.
 */
function spelledAsOnDisk(root: string, path: string): string {
  const spellings = new Set([path, path.normalize("NFC"), path.normalize("NFD")]);
  return (spellings.size > 1 && [...spellings].find((spelling) => lookAt(join(root, spelling)))) || path;
}
