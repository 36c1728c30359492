import { resolve } from "node:path";
import type { TaskCall } from "../../context/task-backend.ts";
import { now } from "../../core/clock.ts";
import { type FileAccess, isWrite } from "../../core/fs/file-calls.ts";
import { ancestorsOf, pathWithin } from "../../core/fs/paths.ts";
import type { Guard } from "../../core/process/activity.ts";
import type { Attempt, UnkeptChange } from "../../tape/format.ts";
import { commitIdentity, type Person } from "../../tape/git-record.ts";
import { ignoredAmong } from "../../workspace/capture/ignore-rules.ts";
import { lookAt } from "../../workspace/disk.ts";
import { outsideName } from "../depends/outside-files.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { programOf, runsGit, shownCommand, wordsRead } from "../observe/programs.ts";

/** Who changes files: a task's call, then the calls around it. Empty for the flow's own code and for a merge. */
export type Writer = readonly TaskCall[];

/** An attempt that really runs. */
export interface RunningAttempt {
  writer: Writer;
  /** When it first started a program, and when it ended, in milliseconds since 1970. */
  programsFrom?: number;
  endedAt?: number;
}

interface Lack extends UnkeptChange {
  call: TaskCall;
  /** The task really ran, so the change is there now. A replay will lack it. */
  isThere: boolean;
}

const WHY: Record<UnkeptChange["why"], string> = {
  ignored: "git ignores it",
  untraced: "another task's program ran at the same time",
  unstorable: "a tape cannot hold it",
  outside: "it lies outside the workspace",
};

/**
 * What a run's tasks have done to one workspace: who wrote which path and when, and which changes a replay cannot bring
 * back. Code that goes on to use one of those fails the run. As a `Guard`, it hears of the code that runs outside any task.
 */
export class RunEffects implements Guard {
  readonly attempts = new Set<RunningAttempt>();
  readonly #run: ReplayContext;
  readonly #outer: RunEffects | undefined;
  readonly #writes = new Map<string, { writer: Writer; at: number }>();
  readonly #lacks: Map<string, Lack>;
  readonly #madeByFlow = new Set<string>();
  readonly #ignored = new Map<string, boolean>();
  /** The last commit that was played, and what made it. */
  #playedHead: { maker: string; identity: string } | undefined;

  /** A fork starts with what its `outer` workspace lacks. */
  constructor(run: ReplayContext, outer?: RunEffects) {
    this.#run = run;
    this.#outer = outer;
    this.#lacks = new Map(outer ? outer.#lacks : []);
  }

  /** A path as `unkept` names it. In a fork, one in the caller's workspace names the same file. */
  nameOf(absolute: string): string {
    const located = this.#run.observer.files.locate(absolute);
    return typeof located === "string" ? located : outsideName(absolute, this.#run);
  }

  /** Whether a task has written the path, and its tape does not hold that. */
  isUnkept(path: string): boolean {
    return [path, ...ancestorsOf(path)].some((one) => this.#lacks.has(one));
  }

  get hasLacks(): boolean {
    return this.#lacks.size > 0;
  }

  /** An attempt stays listed only while one that ran beside its programs is running. */
  ended(attempt: RunningAttempt): void {
    attempt.endedAt = now();
    const starts = [...this.attempts].flatMap(({ programsFrom, endedAt }) => (endedAt ? [] : (programsFrom ?? [])));
    const earliest = Math.min(...starts);
    for (const one of this.attempts)
      if (one.endedAt && (one.programsFrom === undefined || one.endedAt < earliest)) this.attempts.delete(one);
  }

  wrote(paths: Iterable<string>, writer: Writer): void {
    const write = { writer, at: performance.now() };
    for (const path of paths) {
      this.#writes.set(path, write);
      this.#lacks.delete(path);
    }
  }

  /** The paths whose last write was by no task. */
  writtenByFlow(): { path: string; isNew: boolean }[] {
    const own = [...this.#writes].filter(([, { writer }]) => writer.length === 0);
    return own.map(([path]) => ({ path, isNew: this.#madeByFlow.has(path) }));
  }

  get writtenPaths(): string[] {
    return [...this.#writes.keys()];
  }

  writeOf(path: string): { writer: Writer; at: number } | undefined {
    return this.#writes.get(path);
  }

  /**
   * The paths that have been written since `call` was ready, by others than itself unless `withOwn`. Of `paths`, those
   * count too that a running task may be writing.
   */
  writtenSince(call: TaskCall, paths: Iterable<string>, { withOwn = false } = {}): string[] {
    const written = [...this.#writes].filter(
      ([, { writer, at }]) => at > call.readyAt && (withOwn || !writer.includes(call)),
    );
    const others = [...this.attempts].filter(({ writer, endedAt }) => !endedAt && !writer.includes(call));
    const isTheirs = (path: string) =>
      others.some(({ writer: [own] }) => own?.changes.matches(path) && !this.#isAround(own, call));
    return [...written.map(([path]) => path), ...[...paths].filter(isTheirs)];
  }

  #isAround(outer: TaskCall, call: TaskCall): boolean {
    return [...this.attempts].some(({ writer }) => writer[0] === call && writer.includes(outer));
  }

  /** A replay compares a tape as its task is called, so it cannot see what another task writes after that. */
  racingWriter(path: string, call: TaskCall): string | undefined {
    const { writer = [], at = 0 } = this.#writes.get(path) ?? {};
    return at > call.readyAt && !writer.includes(call) ? writer.at(-1)?.key : undefined;
  }

  /** Goes by git's rules, so it knows of a file that the run has only just made. */
  ignoredAmong(paths: readonly string[]): Set<string> {
    if (this.#outer) return this.#outer.ignoredAmong(paths);
    const { workspace, sources, projectRoot } = this.#run;
    const unknown = paths.filter((path) => !this.#ignored.has(path));
    const found = ignoredAmong(workspace === sources ? projectRoot : workspace.root, unknown);
    for (const path of unknown) this.#ignored.set(path, found.has(path));
    return new Set(paths.filter((path) => this.#ignored.get(path)));
  }

  isIgnored(path: string): boolean {
    return !path.startsWith("../") && this.ignoredAmong([path]).size > 0;
  }

  /** Notes what a played attempt brings back, and what it does not. */
  played(writer: Writer, { files = [], unkept, git }: Attempt): void {
    const call = writer[0] as TaskCall;
    const paths = files.map(({ path }) => path);
    this.wrote(paths, writer);
    this.leftUnkept(call, unkept, { isThere: false });
    this.playedCommits(call.key, git?.commits ?? []);
  }

  playedCommits(maker: string, commits: readonly { author: Person; message: string }[]): void {
    const last = commits.at(-1);
    if (last) this.#playedHead = { maker, identity: commitIdentity(last) };
  }

  leftUnkept(call: TaskCall, unkept: readonly UnkeptChange[] = [], { isThere }: { isThere: boolean }): void {
    for (const change of unkept) this.#lacks.set(change.path, { ...change, call, isThere });
  }

  /** `call` is the task that reads, if one does. It will be played, so it may use a change that only a replay lacks. */
  checkRead(access: FileAccess, absolute: string, call?: TaskCall): void {
    if (!this.hasLacks || isWrite(access)) return;
    const path = this.nameOf(absolute);
    const lacks = [path, ...ancestorsOf(path)].flatMap((one) => this.#lacks.get(one) ?? []);
    if (access === "list" || access === "listAll") {
      const isListed = (lack: Lack) =>
        access === "list" ? ancestorsOf(lack.path).at(-1) === path : ancestorsOf(lack.path).includes(path);
      // Tools leave ignored files, such as caches, in any folder. Code that lists it is not after those.
      const counts = (lack: Lack) =>
        lack.path !== ".git" &&
        (lack.why !== "ignored" || this.isIgnored(`${path || "."}/`)) &&
        (lack.why !== "outside" || path !== "");
      lacks.push(...[...this.#lacks.values()].filter((lack) => isListed(lack) && counts(lack)));
    }
    const lack = lacks.find(({ isThere }) => !(isThere && call));
    if (lack) this.#refuse(`${call?.key ?? "the code after it"} reads`, lack, call);
  }

  #refuse(use: string, { path, why, call: writer }: Lack, reader?: TaskCall): void {
    if (this.#run.observer.ignoredFor(reader ?? writer).path(path)) return;
    const step =
      why === "outside"
        ? `have ${writer.kind} write under its cwd`
        : `add ${JSON.stringify(path)} to the changes of ${writer.kind}`;
    this.#run.fail(
      `${writer.key} changed ${path}, which ${use}, and a replay cannot bring that change back, since ${WHY[why]}\n  ${step}, then: ${this.#run.remedies.again(writer.key)}`,
    );
  }

  write(absolute: string): void {
    const path = pathWithin(this.#run.workspace.root, absolute);
    if (path && !this.#writes.has(path) && !lookAt(absolute)) this.#madeByFlow.add(path);
    if (path) this.wrote([path], []);
    else if (this.hasLacks) this.#lacks.delete(this.nameOf(absolute));
  }

  program(words: string[], cwd: string): void {
    const { workspace, history, fail } = this.#run;
    const isHere = pathWithin(history.repository?.top ?? workspace.root, cwd) !== undefined;
    const shown = () => `\`${shownCommand(words, this.#run)}\``;
    if (isHere && runsGit(words)) {
      const unrepeated = this.#lacks.get(".git");
      const maker = history.lacking ?? this.#makerOfOtherHead();
      if (unrepeated)
        fail(
          `${shown()} runs after ${unrepeated.call.key} did in git what a replay cannot repeat\n  do that in the flow's own code, or give ${unrepeated.call.kind} alwaysRun: true`,
        );
      else if (maker !== undefined)
        fail(
          `${shown()} ran on history that is not as ${maker} left it\n  add --scratch, which replays that in a copy`,
        );
    }
    if (!this.hasLacks) return;
    const program = programOf(words).includes("/") ? [programOf(words)] : [];
    for (const word of [...program, ...wordsRead(words)]) this.checkRead("read", resolve(cwd, word));
    if (isHere) this.checkAllKept(`${shown()} may read`);
  }

  /** For a `use` of all the files that git does not ignore, as by a program or by a fork's diff. */
  checkAllKept(use: string): void {
    const isMissed = ({ why, path }: Lack) => (why === "untraced" || why === "unstorable") && path !== ".git";
    const lack = [...this.#lacks.values()].find(isMissed);
    if (lack) this.#refuse(use, lack);
  }

  /** The user's own repository may hold a played task's commits, and have gone on from there. */
  #makerOfOtherHead(): string | undefined {
    const { repository, isOwned } = this.#run.history;
    const last = this.#playedHead;
    const head = repository?.state().head;
    if (isOwned || !repository || !last || head === undefined) return undefined;
    const [commit] = repository.git.log(["--max-count=1"], [head]);
    return commit && commitIdentity(commit) === last.identity ? undefined : last.maker;
  }
}
