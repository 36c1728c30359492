import type { TaskCall } from "../../context/task-backend.ts";
import { now } from "../../core/clock.ts";
import type { WriteKind } from "../../core/fs/file-calls.ts";
import { ancestorsOf, byCodeUnit, pathWithin } from "../../core/fs/paths.ts";
import { type Guard, unobserved } from "../../core/process/activity.ts";
import type { FileChange, FileState, UnkeptChange } from "../../tape/format.ts";
import { type ProgramWrites, watchProgramWrites } from "../../workspace/capture/program-writes.ts";
import { landingOf, lookAt, TICK_MS } from "../../workspace/disk.ts";
import { sameState } from "../../workspace/file-state.ts";
import { Patterns } from "../../workspace/patterns.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { commandLine } from "../observe/programs.ts";
import type { RunningAttempt, Writer } from "./run-effects.ts";

/** Past this many, git-ignored changes are listed by their ignored folders. */
const MOST_UNKEPT = 40;

export interface Traced {
  /** The changes for the tape. */
  files: FileChange[];
  unkept: UnkeptChange[];
}

/**
 * Finds what one attempt writes besides the paths that it declares. Its own code is heard just before each write. What
 * changes while one of its programs runs is the attempt's too, unless another task's program ran at that time.
 */
export class WriteTrace implements Guard {
  readonly #run: ReplayContext;
  readonly #running: RunningAttempt;
  readonly #isDeclared: (path: string) => boolean;
  /** By path, what it held before the first write. Undefined where that is not known. */
  readonly #before = new Map<string, FileState | null | undefined>();
  /** The paths below which anything may have been made. */
  readonly #trees = new Set<string>();
  /** The absolute paths that it wrote outside the workspace. */
  readonly #outside = new Set<string>();
  /** What the tasks inside it left unkept. */
  readonly #inner: UnkeptChange[] = [];
  readonly #commands: string[] = [];
  /** The workspace's real path. */
  #root: string | undefined;
  #programs: { writes: ProgramWrites; since: number } | undefined;

  constructor(
    run: ReplayContext,
    call: TaskCall,
    outer: WriteTrace | undefined,
    isDeclared: (path: string) => boolean,
  ) {
    this.#run = run;
    this.#running = { writer: [call, ...(outer?.writer ?? [])] };
    this.#isDeclared = isDeclared;
    run.observer.effects.attempts.add(this.#running);
  }

  get writer(): Writer {
    return this.#running.writer;
  }

  get hasRunProgram(): boolean {
    return this.#programs !== undefined;
  }

  write(absolute: string, kind: WriteKind): void {
    const { workspace, observer } = this.#run;
    this.#root ??= landingOf(workspace.root, { follows: true });
    const path = pathWithin(this.#root, landingOf(absolute, { follows: kind !== "entry" }));
    if (path === undefined && kind !== "directory") this.#outside.add(absolute);
    if (!path || typeof observer.files.locate(workspace.absolute(path)) !== "string") return;
    if (kind !== "directory") observer.effects.wrote([path], this.writer);
    this.willWrite([path], { deep: kind !== "directory" });
  }

  /** Notes what these paths hold now, and with `deep` all that lies below them. */
  willWrite(paths: readonly string[], { deep }: { deep: boolean }): void {
    const { workspace, snapshots, observer } = this.#run;
    const note = (path: string) => {
      if (this.#before.has(path) || this.#isDeclared(path)) return;
      const stats = workspace.statsOf(path);
      const isUnread = stats && observer.files.isIgnored(path);
      this.#before.set(path, isUnread ? undefined : (stats && snapshots.take(path, stats).state) || null);
    };
    for (const path of paths) {
      const isThere = (one: string) => workspace.statsOf(one) !== undefined;
      for (const parent of ancestorsOf(path)) if (parent && !isThere(parent)) note(parent);
      if (deep || !isThere(path)) note(path);
      if (!deep || this.#trees.has(path) || observer.files.isIgnored(path)) continue;
      for (const below of this.#below(path)) note(below);
      this.#trees.add(path);
    }
  }

  #below(path: string): string[] {
    const { workspace } = this.#run;
    if (!workspace.statsOf(path)?.isDirectory()) return [];
    return [...workspace.list(Patterns.of([path])).keys()];
  }

  /** Takes over what a task inside the attempt has written. */
  addInner({ files, unkept }: Traced): void {
    this.#inner.push(...unkept);
    for (const { path, before } of files) if (!this.#before.has(path)) this.#before.set(path, before);
  }

  /** Call it for an agent too, before its launch. */
  program(words: string[]): void {
    const { workspace, snapshots, observer } = this.#run;
    this.#commands.push(commandLine(words));
    this.#programs ??= {
      writes: unobserved(() => watchProgramWrites(workspace, snapshots, (path) => observer.files.isIgnored(path))),
      since: performance.now(),
    };
    this.#running.programsFrom ??= now();
  }

  /** The other attempts whose programs have run while this one did. */
  get rivals(): RunningAttempt[] {
    const { programsFrom: from = now() } = this.#running;
    const [call] = this.writer as [TaskCall];
    return [...this.#run.observer.effects.attempts].filter(
      ({ writer, programsFrom, endedAt = Number.POSITIVE_INFINITY }) =>
        programsFrom !== undefined &&
        endedAt >= from &&
        !writer.includes(call) &&
        !this.writer.includes(writer[0] as TaskCall),
    );
  }

  /** `named` are the paths that an agent's tool calls are known to have written. */
  end(named: readonly string[]): Traced {
    const { workspace, snapshots, observer, codec } = this.#run;
    const untraced = this.#takeProgramWrites(named);
    observer.effects.ended(this.#running);
    for (const path of [...this.#trees].flatMap((tree) => this.#below(tree)))
      if (!this.#before.has(path)) this.#before.set(path, null);

    const paths = [...this.#before.keys(), ...untraced].filter((path) => !this.#isDeclared(path)).sort(byCodeUnit);
    const spelled = (path: string) => (workspace.statsOf(path)?.isDirectory() ? `${path}/` : path);
    const ignored = observer.effects.ignoredAmong(paths.map(spelled));
    const traced: Traced = {
      files: [],
      unkept: this.#inner.filter(({ path }) => !this.#before.has(path) && !this.#isDeclared(path)),
    };
    for (const path of paths) {
      const before = this.#before.get(path);
      const stats = workspace.statsOf(path);
      if ((before === null && !stats) || !codec.redactor.isClean(path)) continue;
      if (ignored.has(spelled(path))) traced.unkept.push({ path, why: "ignored" });
      else if (untraced.has(path)) traced.unkept.push({ path, why: "untraced" });
      else {
        const after = (stats && snapshots.take(path, stats).state) || null;
        const content = after?.type === "file" ? snapshots.contentOf(after.hash) : Buffer.alloc(0);
        if (before === undefined || !content || codec.redactor.secretIn(content))
          traced.unkept.push({ path, why: "unstorable" });
        else if (after?.type !== "directory" || !sameState(before, after)) traced.files.push({ path, before, after });
      }
    }
    return { ...traced, unkept: [...this.#shortened(traced.unkept), ...this.#leftOutside()] };
  }

  #leftOutside(): UnkeptChange[] {
    const { observer, codec } = this.#run;
    const files = [...this.#outside].filter((absolute) => lookAt(absolute)?.isFile() && !/node_modules/.test(absolute));
    const names = files.slice(0, MOST_UNKEPT).map((absolute) => observer.effects.nameOf(absolute));
    return names.filter((path) => codec.redactor.isClean(path)).map((path) => ({ path, why: "outside" }));
  }

  /** Adds the changes that its programs made. Gives those that another task's programs could have made as well. */
  #takeProgramWrites(named: readonly string[]): Set<string> {
    const untraced = new Set<string>();
    if (!this.#programs) return untraced;
    const { workspace, observer, undeclared, fork } = this.#run;
    const { writes, since } = this.#programs;
    const [call] = this.writer as [TaskCall];
    const { rivals } = this;
    // Test files run side by side in one workspace, each in a process of its own.
    const isShared = !undeclared && !fork;
    for (const path of writes.changed()) {
      const known = observer.effects.writeOf(path);
      const isOthers =
        (known && known.at > since && !known.writer.includes(call)) ||
        rivals.some(({ writer: [other] }) => other?.changes.matches(path));
      const isFetched = workspace.isFetched(path) && observer.files.isUnshared(path) && !known;
      if (this.#before.has(path) || this.#isDeclared(path) || isOthers || isFetched) continue;
      const changedAt = workspace.statsOf(path)?.ctimeMs;
      const couldBe = ({ programsFrom = 0, endedAt = Number.POSITIVE_INFINITY }: RunningAttempt) =>
        changedAt === undefined || (programsFrom - TICK_MS <= changedAt && changedAt <= endedAt + TICK_MS);
      const isNamed =
        named.includes(path) || this.#commands.some((line) => line.split(/[\s"'=;|&<>()]+/).includes(path));
      if (isNamed || !(isShared || rivals.some(couldBe))) this.#before.set(path, writes.stateBefore(path));
      else untraced.add(path);
    }
    return untraced;
  }

  #shortened(unkept: UnkeptChange[]): UnkeptChange[] {
    if (unkept.length <= MOST_UNKEPT) return unkept;
    const foldersOf = (path: string) => ancestorsOf(path).flatMap((folder) => (folder ? `${folder}/` : []));
    const ignored = this.#run.observer.effects.ignoredAmong([
      ...new Set(unkept.flatMap(({ path }) => foldersOf(path))),
    ]);
    const byPath = new Map(
      unkept.map(({ path, why }) => {
        const folder = foldersOf(path).find((one) => ignored.has(one));
        return [folder?.slice(0, -1) ?? path, why];
      }),
    );
    return [...byPath].map(([path, why]) => ({ path, why }));
  }
}
