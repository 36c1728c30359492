import { realpathSync } from "node:fs";
import { join, posix } from "node:path";
import { messageOf, UsageError } from "../../core/errors.ts";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import { decodeText } from "../../core/fs/typed-file.ts";
import { shellQuote } from "../../core/process/shell.ts";
import { filesAt } from "../../upkeep/read/snapshot.ts";
import { commitOf, git, gitBytes, gitPaths } from "../../workspace/git.ts";
import { parseCases, type WrittenCase } from "../load/case-file.ts";

/** A commit's files, under the paths that they would have in today's working tree. */
export class Revision {
  readonly files: string[];
  /** The files that differ today, or are new and not ignored. */
  readonly changed: string[];
  readonly #project: string;
  readonly #ref: string;
  readonly #top: string;
  readonly #entries = new Map<string, { mode: string; id: string }>();

  constructor(project: string, ref: string) {
    const [top, commit] = [git(project, "rev-parse", "--show-toplevel"), commitOf(project, ref)];
    if (top === undefined) throw new UsageError("bad_ref", "--guard needs a git repository, and this is none");
    if (commit === undefined) {
      throw new UsageError(
        "bad_ref",
        `${ref} is not a commit of this repository`,
        `check the name; in a shallow clone: git fetch origin ${shellQuote(ref)}`,
      );
    }
    this.#project = project;
    this.#ref = ref;
    this.#top = top;
    const up = posix.relative(`/${pathWithin(top, realpathSync(project)) ?? ""}`, "/");
    for (const [path, entry] of filesAt(top, commit)) this.#entries.set(join(project, up, path), entry);
    this.files = [...this.#entries.keys()];
    const failed = (): never => {
      throw new UsageError("bad_ref", `git cannot compare the project with ${ref}`, "see why: git status");
    };
    this.changed = [
      ...(gitPaths(top, "diff", "--name-only", "--no-renames", "-z", commit, "--") ?? failed()),
      ...(gitPaths(top, "ls-files", "--others", "--exclude-standard", "-z") ?? failed()),
    ].map((path) => join(project, up, path));
  }

  has(file: string): boolean {
    return this.#entries.has(file);
  }

  /** The file's content at this commit, in the form that `contentOf` gives for a file on disk. */
  content(file: string): Buffer {
    const { mode, id = "" } = this.#entries.get(file) ?? {};
    const path = `--path=${pathWithin(this.#top, file) ?? file}`;
    // Filters turn a Git LFS pointer into its file.
    const bytes = gitBytes(this.#top, ["cat-file", ...(mode === "120000" ? ["blob"] : ["--filters", path]), id]);
    if (bytes) return mode === "120000" ? Buffer.from(`symlink to ${bytes}\n`) : bytes;
    throw new UsageError(
      "bad_ref",
      `git cannot read ${shownPath(file, this.#project)} at ${this.#ref}`,
      "fetch that revision whole",
    );
  }

  cases(file: string): WrittenCase[] {
    try {
      return parseCases(decodeText(this.content(file)), shownPath(file, this.#project));
    } catch (error) {
      throw new UsageError(
        "bad_ref",
        `the cases at ${this.#ref} cannot be read, so nothing can be guarded\n${messageOf(error)}`,
      );
    }
  }
}

/**
 * Pairs each earlier case or test with one of today's: in its own file if it can, else with its name, else by `isRenamed`.
 * `added` are those that are left.
 */
export function pairUp<Item extends { file: string; name: string }>(
  earlier: Item[],
  today: Item[],
  isRenamed = (_old: Item, _now: Item) => false,
): { pairs: Map<Item, Item>; added: Set<Item> } {
  const [pairs, added] = [new Map<Item, Item>(), new Set(today)];
  const isMoved = (old: Item, now: Item) => old.name === now.name;
  const isInPlace = (old: Item, now: Item) => isMoved(old, now) && old.file === now.file;
  for (const isMeant of [isInPlace, isMoved, isRenamed]) {
    for (const old of earlier.filter((one) => !pairs.has(one))) {
      const now = [...added].find((one) => isMeant(old, one));
      if (now && added.delete(now)) pairs.set(old, now);
    }
  }
  return { pairs, added };
}
