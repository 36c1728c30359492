import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { codeOf, FlowtapeError, messageOf } from "../../core/errors.ts";
import { orError, orNothing } from "../../core/fallible.ts";
import { createHash } from "../../core/load/crypto.ts";
import { indent } from "../../core/text.ts";
import type { FileState } from "../../tape/format.ts";
import type { Person } from "../../tape/git-record.ts";
import { lookAt } from "../disk.ts";
import { digestOf, type FileContent } from "../file-state.ts";
import { type GitInput, runGit } from "../git.ts";

/** What a tree holds at one path. */
export interface Entry {
  mode: string;
  id: string;
}

export interface EntryChange {
  path: string;
  before: Entry | null;
  after: Entry | null;
}

/** An object that git has already, or new content. */
export type NewEntry = Entry | { mode: string; content: Uint8Array };

export interface Commit {
  id: string;
  tree: string;
  parents: string[];
  author: Person;
  committer: Person;
  message: string;
}

/** A parent is an id, or the position of an earlier commit in the same list. `files` change the first parent's tree. */
export interface NewCommit extends Pick<Commit, "author" | "committer" | "message"> {
  parents: (string | number)[];
  files: Iterable<readonly [path: string, entry: NewEntry | null]>;
  /** The tree that `files` change, where that is not the first parent's. */
  tree?: string;
}

export const SYMLINK = "120000";
export const SUBMODULE = "160000";
export const NOBODY: Person = { name: "flowtape", email: "flowtape@example.invalid", date: "946684800 +0000" };

const NO_HOOKS = ["-c", `core.hooksPath=${devNull}`, "-c", "core.fsmonitor=false"];

/** Reads and writes the objects of one repository. No command that it runs starts a hook. */
export class GitObjects {
  readonly #cwd: string;
  readonly #env: Record<string, string>;

  constructor(cwd: string, env: Record<string, string> = {}) {
    this.#cwd = cwd;
    this.#env = env;
  }

  with(env: Record<string, string>, cwd = this.#cwd): GitObjects {
    return new GitObjects(cwd, { ...this.#env, ...env });
  }

  /** Git's output. Throws with git's own message unless it exits with 0, or with 1 under `allowsOne`. */
  run(args: string[], input?: GitInput, { allowsOne = false, detached = false } = {}): Buffer {
    const { status, stdout, stderr, error } = runGit(this.#cwd, [...NO_HOOKS, ...args], {
      input,
      env: this.#env,
      detached,
    });
    if (status === 0 || (allowsOne && status === 1)) return stdout;
    if (codeOf(error) === "ENOENT" && existsSync(this.#cwd))
      throw new FlowtapeError("no_git", "git is not installed", "install git 2.38 or later");
    throw new FlowtapeError(
      "git_failed",
      `git ${args[0]} failed\n${indent(stderr?.toString().trim() || messageOf(error))}`,
    );
  }

  text(args: string[], input?: GitInput): string {
    return this.run(args, input).toString().trimEnd();
  }

  /** The fields of a `-z` listing. */
  fields(args: string[], input?: GitInput): string[] {
    return this.run(args, input).toString().split("\0").filter(Boolean);
  }

  /** What `git ls-files` lists with these flags. */
  files(...flags: string[]): string[] {
    return this.fields(["ls-files", "-z", ...flags]);
  }

  /** Either side is a tree or a commit. Undefined stands for no files. */
  changes(before: string | undefined, after: string | undefined): EntryChange[] {
    if (before === after) return [];
    return this.listedChanges(["diff-tree", "-r", before ?? this.emptyTree(), after ?? this.emptyTree()]);
  }

  /** Runs `diff-tree` or `diff-index`. */
  listedChanges([command = "", ...args]: string[]): EntryChange[] {
    const fields = this.fields([command, "-z", "--raw", "--no-renames", "--no-abbrev", ...args, "--"]);
    const entry = (mode = "", id = "") => (/^0+$/.test(mode) ? null : { mode, id });
    return fields.flatMap((field, at) => {
      const [oldMode, newMode, oldId, newId, status] = at % 2 === 0 ? field.slice(1).split(" ") : [];
      if (status === undefined || status === "U") return [];
      return { path: fields[at + 1] as string, before: entry(oldMode, oldId), after: entry(newMode, newId) };
    });
  }

  emptyTree(): string {
    return this.text(["mktree"], "");
  }

  /** The content of each object that these names lead to. */
  read(names: readonly string[]): Buffer[] {
    const output = names.length > 0 ? this.run(["cat-file", "--batch"], `${names.join("\n")}\n`) : Buffer.alloc(0);
    let at = 0;
    return names.map((name) => {
      const start = output.indexOf("\n", at) + 1;
      const size = Number(output.toString("utf8", at, start).split(" ")[2]);
      if (Number.isNaN(size))
        throw new FlowtapeError("git_failed", `git lacks the object ${name}`, "fetch it: git fetch --unshallow");
      at = start + size + 1;
      return output.subarray(start, start + size);
    });
  }

  /** The content of each entry. That of a submodule is its commit's id. */
  contents(entries: readonly (Entry | null)[]): Map<string, Buffer> {
    const ids = [...new Set(entries.flatMap((entry) => (entry && entry.mode !== SUBMODULE ? entry.id : [])))];
    const contents = new Map(this.read(ids).map((content, at) => [ids[at] as string, content]));
    for (const entry of entries) if (entry?.mode === SUBMODULE) contents.set(entry.id, Buffer.from(entry.id));
    return contents;
  }

  /** As `contents`, but it reads a file below `top` that holds its entry's content, which is quicker than git. */
  contentsNear(top: string, files: readonly { path: string; entry: Entry }[]): Map<string, Buffer> {
    const atHand = files.flatMap(({ path, entry }) => {
      const content = orNothing(() => entryOnDisk(join(top, path))?.content);
      return content && isBlob(content, entry.id) ? [[entry.id, content] as const] : [];
    });
    const found = new Map(atHand);
    return new Map([...found, ...this.contents(files.flatMap(({ entry }) => (found.has(entry.id) ? [] : entry)))]);
  }

  /** The commits that `git log` lists for these arguments, in its order. */
  log(options: string[], revisions: string[]): Commit[] {
    const format = "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%cn%n%ce%n%cd%n%B";
    const plain = ["-z", "--date=raw", "--encoding=UTF-8", "--no-show-signature", "--no-notes", "--no-color"];
    return this.fields(["log", format, ...plain, ...options, "--stdin"], `${revisions.join("\n")}\n`).map((text) => {
      const [id = "", tree = "", parents = "", ...lines] = text.split("\n");
      const person = ([name = "", email = "", date = ""]: string[]) => ({ name, email, date });
      const [author, committer] = [person(lines), person(lines.slice(3))];
      return {
        id,
        tree,
        parents: parents.split(" ").filter(Boolean),
        author,
        committer,
        message: lines.slice(6).join("\n"),
      };
    });
  }

  /** Stores commits, and gives their ids. No ref changes. */
  write(commits: readonly NewCommit[]): string[] {
    return commits.length === 0 ? [] : this.#import(commits, (mark) => `get-mark ${mark}`);
  }

  /** Stores a tree that is `base` with these files written or removed, and gives its id. */
  writeTree(base: string, files: NewCommit["files"]): string {
    const [listed = ""] = this.#import([{ ...unnamedCommit([], files), tree: base }], (mark) => `ls ${mark} ""`);
    return /^040000 tree (\w+)/.exec(listed)?.[1] ?? this.emptyTree();
  }

  /** `question` is the importer's command for the line that it prints of each commit. */
  #import(commits: readonly NewCommit[], question: (mark: string) => string): string[] {
    const stream: (string | Uint8Array)[] = [];
    const data = (content: string | Uint8Array) => stream.push(`data ${Buffer.byteLength(content)}\n`, content, "\n");
    // The importer builds on a ref. It writes none that has been reset.
    const ref = "refs/flowtape/importing";
    for (const [at, { author, committer, message, parents, files, tree }] of commits.entries()) {
      stream.push(`commit ${ref}\nmark :${at + 1}\nauthor ${personLine(author)}\ncommitter ${personLine(committer)}\n`);
      data(message);
      for (const [index, parent] of parents.entries())
        stream.push(`${index === 0 ? "from" : "merge"} ${typeof parent === "number" ? `:${parent + 1}` : parent}\n`);
      if (tree !== undefined) stream.push(`M 040000 ${tree} ""\n`);

      for (const [path, entry] of removalsFirst(files)) {
        const quoted = gitQuote(path);
        stream.push(entry ? `M ${entry.mode} ${"id" in entry ? entry.id : "inline"} ${quoted}\n` : `D ${quoted}\n`);
        if (entry && "content" in entry) data(entry.content);
      }
      stream.push(`\n${question(`:${at + 1}`)}\nreset ${ref}\n\n`);
    }
    const input = Buffer.concat([...stream, "done\n"].map((piece) => Buffer.from(piece)));
    return this.with({ GIT_CONFIG_PARAMETERS: "'fastimport.unpacklimit=0' 'core.fsync=none'" })
      .text(["fast-import", "--quiet", "--done", "--date-format=raw-permissive"], input)
      .split("\n");
  }

  /**
   * Merges three trees by line. `conflicts` are the paths at which that failed, and at which `tree`
   * is of no use.
   */
  merge(base: string, ours: string, theirs: string): { tree: string; conflicts: string[] } {
    const [, ...sides] = this.write(
      [base, ours, theirs].map((tree, at) => ({ ...unnamedCommit(at === 0 ? [] : [0], []), tree })),
    );
    const merging = this.with({ GIT_CONFIG_PARAMETERS: "'merge.directoryrenames=false' 'merge.renames=true'" });
    const args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ...sides];
    const output = orError(() => merging.run(args, undefined, { allowsOne: true }));
    if (output instanceof FlowtapeError)
      throw new FlowtapeError(output.code, output.message, "merging by line needs git 2.38 or later");
    const [tree = "", ...conflicts] = output.toString().split("\0").filter(Boolean);

    return { tree, conflicts: [...new Set(conflicts.map(withoutAsideSuffix))] };
  }
}

/** Where a file meets a directory in a merge, git moves the file aside under the name of its commit. */
export function withoutAsideSuffix(path: string): string {
  return path.replace(/~[0-9a-f]{40,}$/, "");
}

/** A file may take the place of a directory, whose own files must be gone by then. */
export function removalsFirst<T extends readonly [string, unknown]>(files: Iterable<T>): T[] {
  return [...files].sort(([, a], [, b]) => Number(a !== null) - Number(b !== null));
}

/** As git's config and its importer read a string. */
export function gitQuote(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

/** A commit that only holds a tree. */
export function unnamedCommit(parents: NewCommit["parents"], files: NewCommit["files"]): NewCommit {
  return { author: NOBODY, committer: NOBODY, message: "", parents, files };
}

export function personLine({ name, email, date }: Person): string {
  return `${name.replace(/[<>]/g, "")} <${email.replace(/[<>]/g, "")}> ${date}`;
}

export function sameEntry(a: Entry | null | undefined, b: Entry | null | undefined): boolean {
  return a?.id === b?.id && a?.mode === b?.mode;
}

/** The id of the blob with this content. `anyId` shows how long this repository's ids are. */
export function blobId(content: Uint8Array, anyId: string): string {
  const hash = createHash(anyId.length > 40 ? "sha256" : "sha1");
  return hash.update(`blob ${content.length}\0`).update(content).digest("hex");
}

/** Whether `content` is the blob with this id. */
export function isBlob(content: Uint8Array, id: string): boolean {
  return blobId(content, id) === id;
}

/** What git would store for a path. Null for a directory, and where there is nothing. */
export function entryOnDisk(path: string, stats = lookAt(path)): { mode: string; content: Buffer } | null {
  if (stats?.isSymbolicLink()) return { mode: SYMLINK, content: readlinkSync(path, "buffer") };
  return stats?.isFile() ? { mode: stats.mode & 0o100 ? "100755" : "100644", content: readFileSync(path) } : null;
}

/** An entry in the form in which tapes and workspaces describe a file. */
export function stateOfEntry({ mode }: Entry, content: Buffer): FileState {
  if (mode === SYMLINK) return { type: "symlink", target: content.toString() };
  return { type: "file", ...digestOf(content), size: content.length, ...(mode === "100755" && { executable: true }) };
}

/** An entry with its content, which is among these `contents`. */
export function fileOf(entry: Entry | null, contents: Map<string, Buffer>): FileContent {
  if (!entry) return { state: null };
  const content = contents.get(entry.id) as Buffer;
  return { state: stateOfEntry(entry, content), content };
}

/** Reads what `ls-tree` or `ls-files --stage` lists. */
export function parseEntries(lines: readonly string[]): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  for (const line of lines) {
    const [start = "", mode = "", id = ""] = /^(?:. )?(\d+) (?:blob |commit )?(\w+)(?: \d)?\t/.exec(line) ?? [];
    entries.set(line.slice(start.length), { mode, id });
  }
  return entries;
}
