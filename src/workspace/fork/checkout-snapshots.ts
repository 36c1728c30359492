import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { isInAny, pathWithin } from "../../core/fs/paths.ts";
import { isInstalled } from "../../core/load/own-files.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { copyWithTimes, isBehindLink, lookAt } from "../disk.ts";
import { gitFiles, UNTRACKED } from "../git.ts";
import { decksAmong } from "../history/before-run.ts";
import { type Entry, type GitObjects, parseEntries, SUBMODULE } from "../history/git-objects.ts";
import { exclusionsFor, type Repository } from "../history/repository.ts";
import type { ForkStore } from "./fork-store.ts";
import { Tree } from "./tree.ts";

/** Takes snapshots of a workspace that is no fork: all its files that git does not ignore, but for decks and packages. */
export class CheckoutSnapshots {
  /** As of the latest snapshot. */
  decks: string[] = [];
  readonly store: ForkStore;
  readonly #git: GitObjects;
  readonly #deck: string | undefined;
  readonly #leftOut: string[];
  #latest: Tree | undefined;

  /** `deck` is the run's own, and `others` are flowtape's other directories, such as that of the runs. */
  constructor(store: ForkStore, deck: string | undefined, others: string[]) {
    this.store = store;
    this.#git = store.gitIn(store.top, "checkout");
    this.#deck = deck;
    this.#leftOut = [...others, store.directory].flatMap((path) => pathWithin(store.top, path) || []);
  }

  take(): Tree {
    const git = this.#git;
    const { top, original } = this.store;
    const { listed, unhashed } = this.#latest ? { listed: this.#latest.entries, unhashed: [] } : this.#seed();
    const decks = exclusionsFor(this.decks).split("\n").filter(Boolean);
    const exclusions = ["node_modules", ...decks].map((line) => `--exclude=${line}`);
    const untracked = git.files(...UNTRACKED, ...exclusions);
    const candidates = [
      ...unhashed,
      ...untracked,
      ...git.fields(["diff-files", "-z", "--name-only", "--ignore-submodules=all"]),
    ];
    const manifests = [...listed.keys(), ...candidates].filter((path) => path.endsWith(MANIFEST_FILE));
    this.decks = [...new Set([...this.decks, ...(original?.hidden ?? []), ...decksAmong(top, manifests, this.#deck)])];
    const leftOut = [...this.decks, ...this.#leftOut];
    const isLeftOut = (path: string) => isInstalled(path) || isInAny(leftOut, path);
    const submodules: string[] = [];
    const removed = new Set<string>();
    listed.forEach(({ mode }, path) => {
      if (mode === SUBMODULE && !isLeftOut(path)) submodules.push(`${path}/`);
      if (mode === SUBMODULE || isLeftOut(path)) removed.add(path);
    });
    const present: string[] = [];
    for (const path of new Set([...candidates, ...submodules].flatMap((one) => filesAt(top, one)))) {
      if (isLeftOut(path)) continue;
      if (isStorable(top, path)) present.push(path);
      else removed.add(path);
    }
    if (this.#latest && removed.size + present.length === 0) return this.#latest;
    // The latest tree's own list must stay as it is.
    const entries = this.#latest ? new Map(listed) : (listed as Map<string, Entry>);
    for (const path of removed) entries.delete(path);
    if (removed.size > 0) git.run(["update-index", "--force-remove", "-z", "--stdin"], [...removed]);
    if (present.length > 0) git.run(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], present);
    this.#latest = new Tree(this.store.git, git.text(["write-tree"]), present.length === 0 ? entries : undefined);
    return this.#latest;
  }

  /** Starts from the repository's own index, so that few files need hashing. `unhashed` are those that it cannot vouch for. */
  #seed(): { listed: Map<string, Entry>; unhashed: string[] } {
    const { top, original: repository } = this.store;
    const index = repository && join(repository.directory, "index");
    if (!repository || !index || !existsSync(index)) return { listed: new Map(), unhashed: [] };
    const own = this.store.indexPath("checkout");
    // Git compares an index's own time with those of its files, so the copy keeps it.
    copyWithTimes(index, own);
    // `-v` starts each line with a letter: `H` for a file that git really compares.
    const lines = orNothing(() => this.#git.files("--stage", "-v"));
    const listed = parseEntries(lines ?? []);
    const doubtful = (lines ?? []).filter((line) => line[0] !== "H").map((line) => line.slice(line.indexOf("\t") + 1));
    const isVouchedFor = lines && doubtful.every((path) => isInAny(repository.hidden, path));
    if (isVouchedFor && !convertsAny(repository, [...listed.keys()])) return { listed, unhashed: [] };
    rmSync(own);
    return {
      listed: new Map(),
      unhashed: repository.git.files().map((path) => (lookAt(join(top, path))?.isDirectory() ? `${path}/` : path)),
    };
  }
}

function isStorable(top: string, path: string): boolean {
  const stats = lookAt(join(top, path));
  return stats !== undefined && (stats.isFile() || stats.isSymbolicLink()) && !isBehindLink(top, path);
}

/** Whether one of these files may be other on disk than the blob that git's index names. */
function convertsAny(repository: Repository, paths: string[]): boolean {
  const isCrlf = repository.isOn("core.autocrlf") || repository.settings().get("core.eol") === "crlf";
  if (isCrlf || process.platform === "win32") return true;
  // Three fields for each attribute that is set: the path, the name and the value.
  const found = repository.git.run(["check-attr", "-z", "--all", "--stdin"], paths).toString();
  return /\0(filter|ident|working-tree-encoding)\0(?!unset\0)|\0eol\0crlf\0/.test(found);
}

/** Git lists a repository inside another, such as a submodule, as `directory/`. A fork holds its files as plain ones. */
export function filesAt(top: string, listed: string): string[] {
  if (!listed.endsWith("/")) return [listed];
  if (!existsSync(join(top, listed, ".git"))) return [];
  return gitFiles(join(top, listed), "-co", "--exclude-standard").flatMap((inner) => {
    const path = (listed + inner).replace(/\/$/, "");
    return lookAt(join(top, path))?.isDirectory() ? filesAt(top, `${path}/`) : path;
  });
}
