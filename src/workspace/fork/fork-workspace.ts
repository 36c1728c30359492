import { existsSync, mkdirSync, readdirSync, realpathSync, type Stats, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { now } from "../../core/clock.ts";
import { orNothing } from "../../core/fallible.ts";
import { ancestorsOf, isInAny, pathWithin, sortedByKey } from "../../core/fs/paths.ts";
import { unobserved } from "../../core/process/activity.ts";
import type { FileState } from "../../tape/format.ts";
import { isPlainPath } from "../apply/confine.ts";
import { Copy } from "../copy/copy.ts";
import { buildPlaces, linkPackages } from "../copy/packages.ts";
import { lookAt, signatureOf, TICK_MS } from "../disk.ts";
import { type FileContent, stateAt } from "../file-state.ts";
import { IGNORED, UNTRACKED } from "../git.ts";
import {
  blobId,
  type Entry,
  type EntryChange,
  entryOnDisk,
  fileOf,
  SYMLINK,
  sameEntry,
} from "../history/git-objects.ts";
import { type Patterns, UNIGNORED } from "../patterns.ts";
import type { EndTreeWatch, Listing, Workspace } from "../workspace.ts";
import { filesAt } from "./checkout-snapshots.ts";
import type { ForkStore } from "./fork-store.ts";
import type { Tree } from "./tree.ts";

/** Past this many files, one checkout of all is quicker than fetching each. */
const MOST_FETCHED = 300;

export interface ForkPlace {
  store: ForkStore;
  /** Its directory's name in the store. */
  name: string;
  /** The files that it starts with. */
  base: Tree;
  /** The workspace that it was made from, and the top of that one's repository. */
  caller: Workspace;
  callerTop: string;
}

/**
 * A fork's copy of a workspace. At first its directory is empty, and a file appears there when flowtape asks for its
 * path, which is all that a replay needs. `complete` checks out the rest, before anything else gets to see the directory.
 */
export class ForkWorkspace extends Copy {
  /** The copy of the caller's whole repository. Paths in trees are relative to it. */
  readonly top: string;
  readonly place: ForkPlace;
  /** The way from `top` to `root`. */
  readonly inside: string;
  /** The git-ignored files that came from the caller, as they were then. */
  readonly brought = new Map<string, FileState | null>();
  /** For each path that is or was on disk: its signature when its content was last stored. */
  readonly #signatures = new Map<string, string>();
  /** What the snapshots have stored for each path that was written. */
  readonly #stored = new Map<string, Entry | null>();
  /** Each snapshot adds to these sets the paths that were written, whether or not that changed them. */
  readonly #watches = new Set<Set<string>>();
  #latest: Tree;
  #isComplete = false;
  /** Called once all files are there. */
  onComplete: (() => void) | undefined;

  constructor(place: ForkPlace) {
    const { store, name, caller, callerTop } = place;
    const top = join(store.directory, name);
    const inside = pathWithin(callerTop, realpathSync(caller.root)) ?? "";
    const root = join(top, inside);
    super(root, {
      runsDirectory: join(store.directory, ".state", name),
      reserved: caller.reserved.map((path) => join(root, path)),
    });
    mkdirSync(root, { recursive: true });
    this.top = top;
    this.inside = inside;
    this.place = place;
    this.#latest = place.base;
  }

  get isComplete(): boolean {
    return this.#isComplete;
  }

  /** A path of a tree, relative to `root`. */
  fromTop(path: string): string {
    return this.inside === "" ? path : posix.relative(this.inside, path);
  }

  override absolute(path: string): string {
    if (!this.#isComplete) {
      const inTree = posix.join(this.inside, path);
      this.#fetch([...ancestorsOf(inTree), this.place.base.directories.get(inTree) ?? inTree]);
    }
    return join(this.root, path);
  }

  override list(patterns: Patterns, listing: Listing = {}): Map<string, Stats> {
    if (!this.#isComplete) {
      const { base } = this.place;
      this.#fetch(
        patterns.included.flatMap((pattern) => [
          ...ancestorsOf(posix.join(this.inside, pattern.base)),
          ...base.matching(pattern, this.inside),
        ]),
      );
    }
    return super.list(patterns, listing);
  }

  override bringMatching(patterns: Patterns): boolean {
    if (patterns === UNIGNORED) return false;
    const { caller, callerTop, base, store } = this.place;
    const lacking = [...caller.hashInputs(patterns).hashes.keys()]
      .map((path) => posix.join(this.inside, path))
      .filter((path) => !base.entries.has(path) && !lookAt(join(this.top, path)));
    if (lacking.length === 0) return false;
    // A caller that is a fork has a `.gitignore` on disk only once it has been asked for.
    for (const directory of new Set(lacking.flatMap(ancestorsOf)))
      caller.absolute(this.fromTop(posix.join(directory, ".gitignore")));
    const git = store.gitIn(callerTop, "none").with({ GIT_LITERAL_PATHSPECS: "0" });
    const ignored = orNothing(() => git.fields(["check-ignore", "--no-index", "-z", "--stdin"], lacking)) ?? [];
    return ignored.filter((path) => this.bringIgnored(this.fromTop(path))).length > 0;
  }

  override bringIgnored(path: string): boolean {
    const original = this.place.caller.absolute(path);
    if (!existsSync(original) || !this.bringFile(path, original)) return false;
    this.brought.set(path, this.stateOf(path));
    return true;
  }

  override lend<Context extends { cwd: string }>(context: Context): Context {
    if (this.#isComplete) return context;
    const get = () => {
      this.complete();
      return this.root;
    };
    return Object.defineProperty({ ...context }, "cwd", { get, enumerable: true });
  }

  #fetch(paths: readonly string[]): void {
    const { base, store, callerTop } = this.place;
    const wanted = [...new Set(paths)].flatMap((path) => {
      const entry = this.#signatures.has(path) ? undefined : base.entries.get(path);
      return entry ? [{ path, entry }] : [];
    });
    // What a symlink leads to has to be there as well.
    if (wanted.length > MOST_FETCHED || wanted.some(({ entry }) => entry.mode === SYMLINK)) {
      this.complete();
      return;
    }
    unobserved(() => {
      const contents = store.git.contentsNear(callerTop, wanted);
      for (const { path, entry } of wanted) {
        const absolute = join(this.top, path);
        mkdirSync(dirname(absolute), { recursive: true });
        writeFileSync(absolute, contents.get(entry.id) as Buffer, { mode: entry.mode === "100755" ? 0o777 : 0o666 });
        this.#signatures.set(path, signatureOf(lookAt(absolute)));
      }
    });
  }

  override complete(): void {
    if (this.#isComplete) return;
    const { store, name, base } = this.place;
    unobserved(() => {
      const git = store.gitIn(this.top, name);
      const missing = [...base.entries.keys()].filter((path) => !this.#signatures.has(path));
      git.run(["read-tree", base.id]);
      git.run(["checkout-index", "--index", "--force", "-z", "--stdin"], missing);
      this.#isComplete = true;
      this.#linkPackages();
      for (const path of missing) this.#signatures.set(path, signatureOf(lookAt(`${this.top}/${path}`)));
      // The index is newer than all the files.
      letClockTick([lookAt(store.indexPath(name))]);
    });
    this.onComplete?.();
  }

  #linkPackages(): void {
    const { base, callerTop, caller, store } = this.place;
    caller.complete();
    const manifests = [...base.entries.keys()].filter((path) => posix.basename(path) === "package.json");
    const own = linkPackages(callerTop, this.top, [".", this.inside, ...manifests.map(posix.dirname)]);
    const built =
      own.length > 0 ? store.gitIn(callerTop, "none").files(...IGNORED, "--", ...buildPlaces(callerTop, own)) : [];
    for (const path of built) if (!base.entries.has(path)) this.bringIgnored(this.fromTop(path));
  }

  /** Finds what one attempt does to all the files that git does not ignore, without reading them beforehand. */
  override watchUnignored(): EndTreeWatch {
    const start = this.snapshot();
    const written = new Set<string>();
    this.#watches.add(written);
    return () => {
      const { git } = this.place.store;
      const end = this.snapshot();
      this.#watches.delete(written);
      const befores = new Map(git.changes(start.id, end.id).map(({ path, before }) => [path, before]));
      const contents = git.contents([...befores.values()]);
      const found = new Map<string, FileContent>();
      for (const path of written) {
        const before = befores.get(path);
        found.set(path, before === undefined ? { state: stateAt(join(this.top, path)) } : fileOf(before, contents));
      }
      for (const parent of new Set([...written].filter((path) => befores.get(path)).flatMap(ancestorsOf))) {
        if (!lookAt(join(this.top, parent))?.isDirectory()) found.set(parent, { state: { type: "directory" } });
      }
      const inWorkspace = [...found].map(([path, was]) => [this.fromTop(path), was] as const);
      // A tape can write only inside the workspace.
      return new Map(inWorkspace.filter(([path]) => isPlainPath(path)));
    };
  }

  /** How the latest snapshot differs from the files that it started with, sorted by path. */
  get changes(): EntryChange[] {
    const { entries } = this.place.base;
    return sortedByKey(this.#stored)
      .map(([path, after]) => ({ path, before: entries.get(path) ?? null, after }))
      .filter(({ before, after }) => !sameEntry(before, after));
  }

  /** Stores its files as they are now. */
  snapshot(): Tree {
    return unobserved(() => {
      const { base } = this.place;
      const untracked = this.#untracked();
      for (const path of untracked) if (!this.#signatures.has(path)) this.#signatures.set(path, signatureOf(undefined));
      // A file that took the place of a directory hides what was in it, also if it is a link to those files.
      const replaced = untracked.filter((path) => base.directories.has(path));
      const written = new Map<string, Stats | undefined>();
      for (const [path, known] of this.#signatures) {
        const found =
          replaced.length > 0 && isInAny(replaced, posix.dirname(path)) ? undefined : lookAt(`${this.top}/${path}`);
        const stats = found?.isFile() || found?.isSymbolicLink() ? found : undefined;
        if (signatureOf(stats) === known) continue;
        written.set(path, stats);
        this.#signatures.set(path, signatureOf(stats));
      }
      if (written.size > 0) {
        const files = [...written].map(
          ([path, stats]) => [path, stats ? entryOnDisk(join(this.top, path), stats) : null] as const,
        );
        this.#latest = this.#latest.with(files);
        for (const [path, file] of files)
          this.#stored.set(path, file && { mode: file.mode, id: blobId(file.content, base.id) });
        if (this.#isComplete) letClockTick([...written.values()]);
      }
      for (const noted of this.#watches) for (const path of written.keys()) noted.add(path);
      return this.#latest;
    });
  }

  /** The files that git neither ignores nor has in its index. Until the checkout is complete, there is no index. */
  #untracked(): string[] {
    const { store, name } = this.place;
    if (!this.#isComplete) {
      const [files, directories] = [[] as string[], [""]];
      for (const entry of readdirSync(this.top, { recursive: true, withFileTypes: true }))
        (entry.isDirectory() ? directories : files).push(
          pathWithin(this.top, join(entry.parentPath, entry.name)) as string,
        );
      if (files.every((path) => this.#signatures.has(path))) return files;
      // Git must find every `.gitignore` on the way to a new file.
      this.#fetch(directories.map((directory) => posix.join(directory, ".gitignore")));
    }
    return store
      .gitIn(this.top, this.#isComplete ? name : "none")
      .files(...UNTRACKED, "--exclude=node_modules")
      .flatMap((path) => filesAt(this.top, path))
      .filter((path) => !this.isReserved(this.fromTop(path)));
  }
}

/** Waits until a write to any of these files would give it another time. */
function letClockTick(files: readonly (Stats | undefined)[]): void {
  const newest = files.reduce((latest, stats) => Math.max(latest, stats?.ctimeMs ?? 0), 0);
  const wait = Math.min(TICK_MS, newest + TICK_MS - now());
  if (wait > 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, wait);
}
