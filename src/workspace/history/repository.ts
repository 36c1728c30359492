import { appendFileSync, existsSync, mkdirSync, readdirSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { lazy } from "../../core/memo.ts";
import { lookAt, signatureOf } from "../disk.ts";
import { git } from "../git.ts";
import { configure, SPARSE_PATTERNS } from "./git-directory.ts";
import { type Entry, GitObjects, removalsFirst, SUBMODULE } from "./git-objects.ts";

/** Where a repository stands. */
export interface GitState {
  /** Undefined before the first commit. */
  head: string | undefined;
  /** The full name of the branch. Undefined when HEAD is detached. */
  branch: string | undefined;
  refs: ReadonlyMap<string, string>;
  /** The paths at which the index differs from HEAD. */
  staged: ReadonlyMap<string, Entry | null>;
}

/** The paths that an index treats specially. */
export interface IndexMarks {
  /** With skip-worktree, as are those outside a sparse checkout. */
  skipped: readonly string[];
  /** With assume-unchanged. */
  assumed: readonly string[];
  /** Added with `git add -N`. */
  intended: readonly string[];
  submodules: readonly string[];
}

/** The start of the id of a blob with no content, under SHA-1 and SHA-256. */
const EMPTY_BLOB = /^. \d+ (e69de29bb2d1|473a0f4c3be8)/;

export class Repository {
  /** The top of its working tree. */
  readonly top: string;
  readonly git: GitObjects;
  /** Its `.git`. Linked worktrees each have their own, and share the `common` one. */
  readonly directory: string;
  readonly common: string;
  #hidden: readonly string[] = [];
  #marks: { signature: string; marks: IndexMarks } | undefined;
  #carried: Partial<IndexMarks> = {};
  #known: { signature: string; watched: string[]; state: GitState } | undefined;

  constructor(top: string, directory = join(top, ".git"), common = directory) {
    this.top = top;
    this.directory = directory;
    this.common = common;
    this.git = new GitObjects(top, { GIT_DIR: directory, GIT_WORK_TREE: top, GIT_LITERAL_PATHSPECS: "1" });
  }

  /** Undefined for a directory that is in no repository, or that its repository ignores. */
  static around(directory: string): Repository | undefined {
    const asked = ["--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"];
    const [top, own, common] = git(directory, "rev-parse", ...asked)?.split("\n") ?? [];
    if (top === undefined) return undefined;
    const isIgnored = resolve(top) !== realpathSync(directory) && git(directory, "check-ignore", ".") !== undefined;
    return isIgnored ? undefined : new Repository(resolve(top), own, common);
  }

  /** Its config, from every file that git reads there. */
  readonly settings = lazy(() => {
    const settings = new Map<string, string>();
    const fields = this.git.fields(["config", "-z", "--list", "--show-scope"]);
    for (let at = 0; at < fields.length; at += 2) {
      const [name = "", ...lines] = (fields[at + 1] as string).split("\n");
      // A name with no value is true.
      if (fields[at] !== "command") settings.set(name, lines.length > 0 ? lines.join("\n") : "true");
    }
    return settings;
  });

  isOn(setting: string): boolean {
    return /^(true|yes|on|1)$/i.test(this.settings().get(setting) ?? "");
  }

  get isSparse(): boolean {
    return existsSync(join(this.directory, SPARSE_PATTERNS)) && this.isOn("core.sparsecheckout");
  }

  marks(): IndexMarks {
    const signature = signatureOfAll([join(this.directory, "index")]);
    if (this.#marks?.signature === signature) return this.#marks.marks;
    // `-v` starts a line with `S` for skip-worktree, and with a small letter for assume-unchanged.
    const lines = this.git.files("--stage", "-v");
    const pathsOf = (start: RegExp) =>
      lines.filter((line) => start.test(line)).map((line) => line.slice(line.indexOf("\t") + 1));
    const mayIntend = lines.some((line) => EMPTY_BLOB.test(line));
    const marks = {
      skipped: pathsOf(/^s/i),
      assumed: pathsOf(/^[a-z]/),
      intended: mayIntend
        ? this.git.fields(["diff-files", "-z", "--name-only", "--diff-filter=A", "--ignore-submodules"])
        : [],
      submodules: pathsOf(new RegExp(`^. ${SUBMODULE}`)),
    };
    this.#marks = { signature, marks };
    return marks;
  }

  /** Sets the flags of those paths that the index has, and adds the `intended` ones that are on disk. */
  mark({ skipped = [], assumed = [], intended = [] }: Partial<IndexMarks>): void {
    if (skipped.length + assumed.length + intended.length === 0) return;
    const listed = new Set(this.git.files());
    const isListed = (path: string) => listed.has(path);
    const runOn = (paths: string[], args: string[]) => {
      if (paths.length > 0) this.git.run(args, paths, { detached: true });
    };
    runOn(skipped.filter(isListed), ["update-index", "--skip-worktree", "-z", "--stdin"]);
    runOn(assumed.filter(isListed), ["update-index", "--assume-unchanged", "-z", "--stdin"]);
    const adding = intended.filter((path) => !isListed(path) && lookAt(join(this.top, path)));
    runOn(adding, ["add", "--intent-to-add", "--force", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul"]);
  }

  /** From now on, `fillIndex` gives the index the marks that the original's has. */
  keepMarksOf(original: Repository): void {
    this.#carried = original.marks();
  }

  /** The directories, such as decks, that are not in the working tree and that git does not report as deleted. */
  get hidden(): readonly string[] {
    return this.#hidden;
  }

  /** Runs git only after a change. Until then it gives the same object. */
  state(): GitState {
    if (this.#known && signatureOfAll(this.#known.watched) === this.#known.signature) return this.#known.state;
    const watched = this.#watched();
    const signature = signatureOfAll(watched);
    const listed = (...args: string[]) => this.git.run(args, undefined, { allowsOne: true }).toString().split("\n");
    const refs = new Map(
      listed("show-ref", "--head").flatMap((line) => (line ? [line.split(" ").reverse() as [string, string]] : [])),
    );
    const head = refs.get("HEAD");
    refs.delete("HEAD");
    const staging = ["diff-index", "--cached", "--ita-invisible-in-index", head ?? this.git.emptyTree()];
    const staged = new Map(this.git.listedChanges(staging).map(({ path, after }) => [path, after]));
    const state = { head, branch: listed("symbolic-ref", "--quiet", "HEAD")[0] || undefined, refs, staged };
    this.#known = { signature, watched, state };
    return state;
  }

  /** Git replaces a file by renaming another onto it, so every change shows in one of these. */
  #watched(): string[] {
    const refs = join(this.common, "refs");
    const below = readdirSync(refs, { recursive: true, withFileTypes: true }).filter((entry) => entry.isDirectory());
    return [
      ...["HEAD", "index"].map((name) => join(this.directory, name)),
      ...["packed-refs", "reftable", "refs"].map((name) => join(this.common, name)),
      ...below.map(({ parentPath, name }) => join(parentPath, name)),
    ];
  }

  /** Moves the refs, HEAD and the index, and leaves the files alone. Only for a repository that flowtape owns. */
  moveTo(state: GitState): void {
    const before = this.state();
    const refs = new Map(state.refs);
    if (state.branch !== undefined && state.head !== undefined) refs.set(state.branch, state.head);
    else if (state.branch !== undefined) refs.delete(state.branch);
    const gone = [...before.refs.keys()].filter((name) => !refs.has(name));
    const moved = [...refs].filter(([name, id]) => before.refs.get(name) !== id);
    // Two steps, since a new ref may lie below the name of one that goes.
    for (const lines of [gone.map((name) => `delete ${name}\n`), moved.map(([name, id]) => `update ${name} ${id}\n`)]) {
      if (lines.length > 0) this.git.run(["update-ref", "--no-deref", "--stdin"], lines.join(""));
    }
    if (state.branch === undefined) this.git.run(["update-ref", "--no-deref", "HEAD", state.head as string]);
    else if (state.branch !== before.branch) this.git.run(["symbolic-ref", "HEAD", state.branch]);
    this.fillIndex(state);
  }

  /** Makes the index that of `head`, with the `staged` files. */
  fillIndex({ head, staged }: Pick<GitState, "head" | "staged">): void {
    this.git.run(["read-tree", ...(head === undefined ? ["--empty"] : ["--reset", head])]);
    this.stage(staged, head);
    this.mark(this.#carried);
    this.#skipHidden();
  }

  /** `anyId` shows how long this repository's ids are. */
  stage(entries: ReadonlyMap<string, Entry | null>, anyId: string | undefined): void {
    const none = "0".repeat(anyId?.length ?? 40);
    const lines = removalsFirst(entries).map(([path, entry]) => `${entry?.mode ?? 0} ${entry?.id ?? none}\t${path}\0`);
    if (lines.length > 0) this.git.run(["update-index", "-z", "--index-info"], lines.join(""), { detached: true });
  }

  /** Keeps git from showing these directories, and linked packages. Only for a repository that flowtape owns. */
  hide(directories: readonly string[]): void {
    this.#hidden = directories;
    mkdirSync(join(this.directory, "info"), { recursive: true });
    appendFileSync(join(this.directory, "info/exclude"), `\nnode_modules\n${exclusionsFor(directories)}`);
    if (directories.length > 0 && this.isSparse) {
      // Each checkout applies the patterns anew, and would bring the directories back. A cone cannot leave one out.
      appendFileSync(join(this.directory, SPARSE_PATTERNS), `\n${exclusionsFor(directories).replace(/^\//gm, "!/")}`);
      configure(this.directory, { "core.sparsecheckoutcone": "false" });
    }
    if (existsSync(join(this.directory, "index"))) this.#skipHidden();
  }

  #skipHidden(): void {
    const tracked = this.#hidden.length > 0 ? this.git.run(["ls-files", "-z", "--", ...this.#hidden]) : [];
    if (tracked.length > 0) this.git.run(["update-index", "--skip-worktree", "-z", "--stdin"], tracked as Buffer);
  }
}

/** The lines of an ignore file that leave out these directories. */
export function exclusionsFor(directories: readonly string[]): string {
  return directories.map((path) => `/${path.replace(/[\\*?[ ]/g, "\\$&").replaceAll("\n", "?")}/\n`).join("");
}

function signatureOfAll(paths: string[]): string {
  return paths.map((path) => signatureOf(lookAt(path))).join();
}
