import { homedir } from "node:os";
import { isAbsolute, posix, resolve } from "node:path";
import type { TaskCall } from "../../context/task-backend.ts";
import { now } from "../../core/clock.ts";
import { type FileAccess, isWrite } from "../../core/fs/file-calls.ts";
import { ancestorsOf, byCodeUnit, escapeGlob, pathWithin } from "../../core/fs/paths.ts";
import type { ActivityListener } from "../../core/process/activity.ts";
import type { Caller } from "../../core/process/node-call.ts";
import { CODE_FILE } from "../../fingerprint/observed/module.ts";
import type { FileChange } from "../../tape/format.ts";
import { ABSENT, ANY, type Dependency, GLOB_SEPARATOR, PRESENT, type SearchQuery } from "../../tape/observed.ts";
import { isDirectory, isFile, lookAt, lookThrough, TICK_MS } from "../../workspace/disk.ts";
import { Patterns } from "../../workspace/patterns.ts";
import { privateFileHash } from "../depends/dependencies.ts";
import { isTemporaryInput } from "../depends/outside-files.ts";
import type { RunValues } from "../depends/run-values.ts";
import { linesFound, type Searched, search } from "../depends/searches.ts";
import { declaresUnseen, type Unseen, workspaceStates } from "../depends/workspace-files.ts";
import { listingGlob, type ReplayContext } from "./observer.ts";
import { isTapedProgram, shownCommand, wordsRead } from "./programs.ts";
import type { Listed } from "./project-files.ts";

const MOST_TEXTS = 8;

type NameList = "setters" | "scripts" | "variables" | "settings" | "blindSpots" | "untaped";
type WholeWorkspace = { because: Unseen; states: Map<string, string> };

/**
 * Collects what one task uses while it really runs, over all its attempts. Whatever a nested task uses is passed on to
 * the observation of the task around it.
 */
export class Observation implements ActivityListener {
  /** The state of each file when the task first used it. */
  readonly files = new Map<string, string>();
  /** The text that the first few short files had then. */
  readonly texts = new Map<string, string>();
  /** For the git-ignored ones among them: the hash that a tape may hold. */
  readonly privateHashes = new Map<string, string | undefined>();
  /** By absolute path, the hash of each file that it read outside the project's repository. */
  readonly outsideFiles = new Map<string, string>();
  /** Its dependencies on the flow's values and kwargs. The others are added when its tape is stored. */
  readonly dependencies: Dependency[] = [];
  /** The files whose code sets a value that it reads. */
  readonly setters = new Set<string>();
  readonly listings = new Map<string, Listed>();
  readonly searches = new Map<string, Searched>();
  /** Code files that count whole. */
  readonly scripts = new Set<string>();
  /** Variables that the code of nested tasks reads. */
  readonly variables = new Set<string>();
  readonly settings = new Set<string>();
  readonly blindSpots = new Set<string>();
  readonly untaped = new Set<string>();
  /** The tasks that were called inside it. */
  readonly nested: TaskCall[] = [];
  /** The environment as the task found it. */
  readonly environment = { ...process.env };
  /** It started a program, which may have changed files in ways that were not seen. */
  ranProgram = false;
  /** Its own code has written inside `.git`, as a git library does. */
  wroteInGit = false;
  /** By path: the task that wrote it after this one was called, and before this one read it. */
  readonly races = new Map<string, string>();
  #workspace: WholeWorkspace | undefined;
  readonly #written = new Set<string>();
  readonly #startedAt = now();
  readonly #run: ReplayContext;

  readonly #outer: Observation | undefined;
  readonly #call: TaskCall | undefined;

  /** `call` is absent for the part of a task that runs in a fork. */
  constructor(run: ReplayContext, outer?: Observation, call?: TaskCall) {
    this.#run = run;
    this.#outer = outer;
    this.#call = call;
  }

  /**
   * Notes what the task reads of the flow's memory. Those values count for no enclosing task, whose replay never calls this
   * one and so cannot read them. The kwargs, and the code that sets the values, do count for enclosing tasks.
   */
  useValues({ dependencies, setters }: RunValues): void {
    this.dependencies.push(...dependencies.filter(({ kind }) => kind !== "kwargs"));
    this.withOuter((one) => one.dependencies.push(...dependencies.filter(({ kind }) => kind === "kwargs")));
    this.note("setters", setters);
  }

  /** Makes every file count, for this task and those around it, up to one that declares what it reads. */
  dependOnWorkspace(because: Unseen): void {
    const call = this.#call;
    if (call && declaresUnseen(call, because)) return;
    if (call && !call.alwaysRun && !this.#workspace && this.#run.observer.observes(call)) {
      const states = workspaceStates(this.#run);
      for (const path of this.#run.observer.effects.writtenSince(call, [], { withOwn: true })) states.set(path, ANY);
      this.#workspace = { because, states };
    }
    this.#outer?.dependOnWorkspace(because);
  }

  /**
   * The workspace's files as a replay will compare them, which is at the moment of the call. One that another task has
   * written since then has no known state for that moment, and counts as `ANY`.
   */
  workspaceAtStart(): WholeWorkspace | undefined {
    if (!this.#workspace || !this.#call) return undefined;
    const { because, states } = this.#workspace;
    const open = this.#run.observer.effects.writtenSince(this.#call, states.keys());
    return { because, states: new Map([...states, ...open.map((path) => [path, ANY] as const)]) };
  }

  /** Adds to a list of this task, and of every task around it. */
  note(list: NameList, names: Iterable<string>): void {
    for (const name of names) this.withOuter((one) => one[list].add(name));
  }

  /** Does something for this task and for every task around it. */
  withOuter(note: (observation: Observation) => void): void {
    note(this);
    this.#outer?.withOuter(note);
  }

  file(access: FileAccess, absolute: string, caller: Caller): void {
    this.#run.observer.noteRead(access, absolute, caller);
    this.#run.observer.effects.checkRead(access, absolute, this.#call);
    this.wroteInGit ||= isWrite(access) && /[\\/]\.git[\\/]/.test(absolute);
    if (access === "read" && !caller.loading) this.#refuseReadOutsideFork(absolute);
    // Packages look for their own settings all over the disk, so outside the project only the task's own reads count.
    this.use(access, absolute, { onlyInProject: caller.isPackage || access === "probe" });
  }

  /** A relative path leads to the caller's copy of a file. That does no harm until the fork has changed its own. */
  #refuseReadOutsideFork(absolute: string): void {
    const { fork, observer, workspace, fail } = this.#run;
    const path = fork && pathWithin(workspace.root, absolute) === undefined && observer.files.locate(absolute);
    if (!fork || typeof path !== "string" || !workspace.written.has(path) || observer.files.isIgnored(path)) return;
    fail(
      `a task in the fork ${fork.name} read ${path} from outside it, though the fork has changed that file\n  to read the fork's, use the task's cwd`,
    );
  }

  /** Notes an access to an absolute path. */
  use(access: FileAccess, absolute: string, { onlyInProject = false } = {}): void {
    const path = this.#run.observer.files.locate(absolute);
    if (typeof path === "string") this.#useInside(access, path);
    else if (access === "write" || access === "clear") this.withOuter((one) => one.#written.add(absolute));
    else if (onlyInProject || isWrite(access) || this.#written.has(absolute)) return;
    else if (path !== undefined) this.#readOutside(absolute);
    else {
      // What is newer than a task that runs programs may be their work.
      const before = this.ranProgram ? this.#startedAt - TICK_MS : Number.POSITIVE_INFINITY;
      if (access === "read" && isTemporaryInput(absolute, before, this.#run)) this.#readOutside(absolute);
    }
  }

  #useInside(access: FileAccess, path: string): void {
    if (access === "read" || access === "probe") this.read(path, access);
    else if (access === "list" || access === "listAll") this.listed([listingGlob(path, access)]);
    else if (access === "clear") this.#clear(path);
    else if (access !== "append") this.wrote(path, access);
    // What an append leaves depends on what was there, which matters only if the tape holds the file.
    else if (!this.#run.observer.effects.isIgnored(path)) this.read(path);
  }

  #readOutside(absolute: string): void {
    const shown = this.#run.codec.places.hideAll(absolute);
    const hash = shown === absolute && isFile(absolute) ? privateFileHash(absolute, this.#run) : undefined;
    if (hash === undefined) this.blindSpot(`read ${shown.replace(homedir(), "~")}, outside the project`);
    else this.withOuter((one) => one.outsideFiles.has(absolute) || one.outsideFiles.set(absolute, hash));
  }

  read(path: string, access: "read" | "probe" = "read"): void {
    if (this.#isOwnWork(path)) return;
    const { files } = this.#run.observer;
    const known = this.files.get(path);
    if (known !== undefined && (known !== PRESENT || access === "probe")) return;
    const stats = lookThrough(files.absolute(path));
    // A directory that exists is compared by what is read from it. A copy of one is a read of all that it holds.
    if (stats?.isDirectory()) {
      if (access === "read") this.readAll([listingGlob(path, "listAll")]);
      return;
    }
    // What a program of the task's own has made is the task's work too.
    if (this.ranProgram && stats && stats.ctimeMs > this.#startedAt + 1 && !files.isUnshared(path)) return;
    const state = stats && access === "probe" ? PRESENT : files.stateOf(path);
    const writer = this.#call && this.#run.observer.effects.racingWriter(path, this.#call);
    if (writer !== undefined) this.races.set(path, writer);
    this.found(path, state, access === "read" && this.texts.size < MOST_TEXTS ? files.shortText(path) : undefined);
  }

  /** Notes that the task depends on a file having had this state. */
  found(path: string, state: string, text?: string): void {
    if (this.#isOwnWork(path)) return;
    if ((this.files.get(path) ?? PRESENT) === PRESENT) {
      const { files } = this.#run.observer;
      this.files.set(path, state);
      if (state !== PRESENT && files.isUnshared(path))
        this.privateHashes.set(path, privateFileHash(files.absolute(path), this.#run));
      if (text !== undefined && this.texts.size < MOST_TEXTS) this.texts.set(path, text);
    }
    this.#outer?.found(path, state, text);
  }

  wrote(path: string, access: FileAccess = "write"): void {
    this.withOuter((one) => {
      // What is written in a fork is not written in the workspace around it.
      if (one.#run.workspace !== this.#run.workspace) return;
      // Making a directory where there is none gives the same result as finding one.
      if (access === "makeDirectory" && one.files.get(path) === ABSENT) one.files.delete(path);
      if (access === "write") one.#written.add(path);
    });
  }

  /** A replay removes the files that the recording did, so a folder that the task clears counts by what is in it. */
  #clear(path: string): void {
    const { files, effects } = this.#run.observer;
    const stats = lookAt(files.absolute(path));
    const isOwn =
      this.#isOwnWork(path) ||
      (this.ranProgram && stats !== undefined && stats.birthtimeMs > this.#startedAt - TICK_MS);
    if (stats?.isDirectory() !== false && !isOwn && !effects.isIgnored(`${path}/`))
      this.listed([listingGlob(path, "listAll")]);
    this.wrote(path);
  }

  #isOwnWork(path: string): boolean {
    return this.#written.size > 0 && [path, ...ancestorsOf(path)].some((one) => this.#written.has(one));
  }

  /** Notes which paths match these globs. */
  listed(globs: readonly string[]): string[] {
    const key = globs.join(GLOB_SEPARATOR);
    const { shared, unshared } = this.#run.observer.files.list(globs);
    this.withOuter((one) => {
      if (one.listings.has(key)) return;
      const isOthers = (path: string) => !one.#isOwnWork(path);
      // What the task has written there by now may or may not have been there before, so the listing proves nothing.
      if (shared.every(isOthers) && unshared.every(isOthers)) one.listings.set(key, { shared, unshared });
      else if (shared.some(isOthers)) one.blindSpots.add(`listed \`${key}\` after writing there`);
    });
    return [...shared, ...unshared];
  }

  /** As `listed`, for a listing that is learnt of only afterwards: `changes` are taken back from what is there now. */
  listedAtStart(globs: readonly string[], changes: readonly FileChange[]): void {
    const patterns = new Patterns(globs);
    const { shared, unshared } = this.#run.observer.files.list(globs);
    const made = new Set(changes.filter(({ before }) => !before).map(({ path }) => path));
    const gone = changes.filter(({ path, after }) => !after && patterns.matches(path)).map(({ path }) => path);
    const found = {
      shared: [...shared.filter((path) => !made.has(path)), ...gone].sort(byCodeUnit),
      unshared: unshared.filter((path) => !made.has(path)),
    };
    const key = globs.join(GLOB_SEPARATOR);
    this.withOuter((one) => {
      const isOwnWork = found.shared.some((path) => one.#isOwnWork(path));
      if (!one.listings.has(key) && !isOwnWork) one.listings.set(key, found);
    });
  }

  /** Notes what a search would have found as the task was called, which is when a replay compares. So `changes` are taken back. */
  searched({ globs, pattern, ignoreCase, wholeFiles }: SearchQuery, changes: readonly FileChange[] = []): void {
    const query = { globs, pattern, ignoreCase, wholeFiles };
    const { snapshots, observer } = this.#run;
    const patterns = new Patterns(globs);
    const found = search(query, this.#run);
    for (const { path, before } of changes.filter((change) => patterns.matches(change.path))) {
      found.delete(path);
      if (before?.type !== "file" || observer.files.isIgnored(path)) continue;
      const content = snapshots.contentOf(before.hash);
      const hash = content ? linesFound(query, content) : PRESENT;
      if (hash) found.set(path, hash);
    }
    const key = JSON.stringify(query);
    this.withOuter((one) => {
      if (one.searches.has(key)) return;
      const others = one.#call ? observer.effects.writtenSince(one.#call, found.keys()) : [];
      const open = [...others, ...one.#written].filter((path) => !isAbsolute(path) && patterns.matches(path));
      one.searches.set(key, { ...query, found: new Map([...found, ...open.map((path) => [path, PRESENT] as const)]) });
    });
  }

  /** Notes which files match these globs, and their content. */
  readAll(globs: readonly string[]): void {
    const { files } = this.#run.observer;
    for (const path of globs.length > 0 ? this.listed(globs) : []) {
      if (!isDirectory(files.absolute(path))) this.read(path);
    }
  }

  program(words: string[], cwd: string): void {
    this.namedBy([...wordsRead(words), ...words.slice(1)], cwd);
    this.blindSpot(`ran \`${shownCommand(words, this.#run)}\``);
    if (this.#call?.type !== "agent" && !isTapedProgram(words)) this.dependOnWorkspace("program");
    this.withOuter((one) => {
      one.ranProgram = true;
    });
  }

  /** Assumes that a command reads each file that its words name. The first, if it is code, is its script. */
  namedBy(words: readonly string[], cwd: string): void {
    const { files } = this.#run.observer;
    let mayBeScript = true;
    for (const word of words.filter((one) => one !== "" && one.length < 500 && !/[\0\n]/.test(one))) {
      const path = files.locate(resolve(cwd, word.replace(/^--?[\w-]+=/, "")));
      if (typeof path !== "string" || !isFile(files.absolute(path))) continue;
      const isRun =
        mayBeScript && CODE_FILE.test(path) && words.some((one) => /(^|\/)(node|tsx|bun|deno)(\.exe)?$/.test(one));
      // A clone lacks a script that git ignores, so that one is compared as any other ignored file is.
      const isIgnored = files.isUnshared(path);
      if (isRun && !isIgnored && !this.#isOwnWork(path)) this.note("scripts", [path]);
      else this.read(path);
      if (isRun && isIgnored) this.blindSpot(`ran ${path}, which git ignores, so its imports are not followed`);
      mayBeScript = false;
    }
  }

  worker(): void {
    this.blindSpot("started a worker thread");
    this.dependOnWorkspace("program");
  }

  glob(patterns: string[], cwd: string): void {
    const folder = pathWithin(this.#run.workspace.root, cwd);
    if (folder === undefined || patterns.some(isAbsolute)) this.dependOnWorkspace("import");
    else this.listed(patterns.map((pattern) => posix.join(escapeGlob(folder), pattern)));
  }

  blindSpot(what: string): void {
    this.note("blindSpots", [what]);
  }

  passedThrough(host: string): void {
    this.blindSpot(`called ${host}, which is not taped`);
    this.note("untaped", [host]);
  }
}
