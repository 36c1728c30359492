import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { codeOf } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { entriesOf, writing } from "../../core/fs/access.ts";
import { TEMPORARY_FILE, temporaryName } from "../../core/fs/atomic-write.ts";
import { isLitter, shownPath } from "../../core/fs/paths.ts";
import { isAbandoned, ownerTag } from "../../core/process/owner-tag.ts";
import { copyEntry, lookAt } from "../disk.ts";
import { contentKey, type FileContent, stateAt } from "../file-state.ts";
import type { Workspace } from "../workspace.ts";
import { confine, isConfined } from "./confine.ts";

const stepSchema = z.object({
  id: z.int(),
  path: z.string(),
  /** What the path held before. `kept` is a file or a symlink, saved in the log's directory under the step's id. */
  was: z.enum(["absent", "directory", "kept"]),
  /** The content key of what was put there. */
  placed: z.string(),
  temporary: z.string().regex(TEMPORARY_FILE),
});
const rowSchema = z.union([stepSchema, z.object({ settled: z.array(z.int()) }), z.object({ root: z.string() })]);

export type Step = z.infer<typeof stepSchema>;

/** What a path of the workspace is to hold. */
export interface Placement extends FileContent {
  path: string;
}

/**
 * Makes a replay's writes undoable. Each step is logged before it is taken, and what it replaces is saved until
 * `settle` makes the step final. So a failed attempt can be undone, and the next run can undo what a killed one left.
 */
export class UndoLog {
  readonly #workspace: Workspace;
  readonly #directory: string;
  #log: number | undefined;
  #steps = 0;
  #unsettled = 0;

  constructor(workspace: Workspace, name = ownerTag()) {
    this.#workspace = workspace;
    this.#directory = workspace.state.path("undo", name);
  }

  /** Undoes the unsettled steps of replays whose process has died, and gives the paths that it put back. */
  static mend(workspace: Workspace): string[] {
    const names = entriesOf(workspace.state.path("undo"));
    const abandoned = names.filter((name) => !isLitter(name) && isAbandoned(name));
    return abandoned.flatMap((name) => {
      const log = new UndoLog(workspace, name);
      const steps = log.#readUnsettled();
      if (!steps) return [];
      const undone = log
        .#notYetUndone(steps)
        .reverse()
        .filter((step) => writing(step.path, () => log.#takeBack(step)));
      log.close();
      return undone.map((step) => step.path);
    });
  }

  /**
   * The logged steps that were never settled. Undefined if the log belongs to another workspace that shares the runs
   * directory.
   */
  #readUnsettled(): Step[] | undefined {
    const file = join(this.#directory, "log.jsonl");
    const steps = new Map<number, Step>();
    for (const line of fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : []) {
      const row = orNothing(() => rowSchema.parse(JSON.parse(line)));
      // A kill can cut the last row short, and then its step was never taken.
      if (!row) continue;
      if ("id" in row) steps.set(row.id, row);
      else if ("settled" in row) for (const id of row.settled) steps.delete(id);
      else if (row.root !== this.#workspace.root && fs.existsSync(row.root)) return undefined;
    }
    return [...steps.values()];
  }

  /**
   * Drops the steps that an interrupted undo already took back. If a step's saved file is gone, it was restored, and so
   * every later step on that path was undone before it. Undoing one again would mistake the restored file for the
   * replay's own.
   */
  #notYetUndone(steps: Step[]): Step[] {
    const restored = new Set<string>();
    return steps.filter((step) => {
      if (restored.has(step.path)) return false;
      if (step.was === "kept" && !lookAt(this.#keptAt(step))) restored.add(step.path);
      return true;
    });
  }

  /** Makes `path` hold `state`, adding each step to `steps` before taking it. A directory in the way must be empty. */
  place({ path, state, content }: Placement, steps: Step[]): void {
    confine(this.#workspace, path);
    const absolute = this.#workspace.absolute(path);
    if (state && !lookAt(dirname(absolute))) this.place({ path: dirname(path), state: { type: "directory" } }, steps);
    const old = lookAt(absolute);
    let was: Step["was"] = "absent";
    if (old) was = old.isDirectory() ? "directory" : "kept";
    const step: Step = { id: ++this.#steps, path, was, placed: contentKey(state), temporary: temporaryName() };
    this.#append(step);
    this.#unsettled++;
    steps.push(step);
    if (was === "kept") linkOrCopy(absolute, this.#keptAt(step));

    const temporary = join(dirname(absolute), step.temporary);
    const wanted = state && "mode" in state && state.mode ? Number.parseInt(state.mode, 8) : undefined;
    if (state?.type === "symlink") fs.symlinkSync(state.target, temporary);
    else if (state?.type === "file") {
      const mode = old?.isFile() ? old.mode & 0o666 : 0o666;
      const executable = state.executable ? (mode & 0o444) >> 2 : 0;
      fs.writeFileSync(temporary, content as Buffer, { flag: "wx", mode: wanted ?? mode | executable });
      // The umask may have taken bits away.
      if (wanted !== undefined) fs.chmodSync(temporary, wanted);
    }
    if (was === "directory") fs.rmdirSync(absolute);
    if (state && state.type !== "directory") fs.renameSync(temporary, absolute);
    else if (was === "kept") fs.unlinkSync(absolute);
    // The owner keeps every right to a directory, since its files are yet to be written.
    if (state?.type === "directory") fs.mkdirSync(absolute, { mode: (wanted ?? 0o777) | 0o700 });
    if (state?.type === "directory" && wanted !== undefined) fs.chmodSync(absolute, wanted | 0o700);
  }

  /** Gives the steps that `work` takes. If it throws, they are all taken back. */
  allOrNone(work: (steps: Step[]) => void): Step[] {
    const steps: Step[] = [];
    try {
      work(steps);
    } catch (error) {
      this.undo(steps);
      throw error;
    }
    return steps;
  }

  /** Makes steps final. */
  settle(steps: readonly Step[]): void {
    if (steps.length === 0) return;
    writing(shownPath(this.#directory), () => this.#append({ settled: steps.map((step) => step.id) }));
    this.#discard(steps);
  }

  #discard(steps: readonly Step[]): void {
    this.#unsettled -= steps.length;
    for (const step of steps) if (step.was === "kept") fs.rmSync(this.#keptAt(step), { force: true });
  }

  /** Takes steps back, last first. A path that something else has written since is left as it is. */
  undo(steps: readonly Step[]): void {
    for (const step of steps.toReversed()) writing(step.path, () => this.#takeBack(step));
    // On a full disk this row cannot be written. That is harmless, because `close` deletes the log.
    if (steps.length > 0) orNothing(() => this.#append({ settled: steps.map((step) => step.id) }));
    this.#discard(steps);
  }

  #takeBack(step: Step): boolean {
    if (!isConfined(this.#workspace, step.path)) return false;
    const absolute = this.#workspace.absolute(step.path);
    const temporary = join(dirname(absolute), step.temporary);
    if (lookAt(temporary)) fs.unlinkSync(temporary);
    const current = stateAt(absolute);
    if (current && contentKey(current) !== step.placed) return false;
    if (step.was === "kept" && !lookAt(this.#keptAt(step))) return false;
    if (current?.type === "directory") {
      if (fs.readdirSync(absolute).length > 0) return false;
      fs.rmdirSync(absolute);
    } else if (current && step.was !== "kept") fs.unlinkSync(absolute);
    if (step.was === "directory") fs.mkdirSync(absolute, { recursive: true });
    else if (step.was === "kept") {
      fs.mkdirSync(dirname(absolute), { recursive: true });
      moveBack(this.#keptAt(step), absolute, temporary);
    }
    return current !== null || step.was !== "absent";
  }

  #keptAt(step: Step): string {
    return join(this.#directory, String(step.id));
  }

  #append(row: z.infer<typeof rowSchema>): void {
    if (this.#log === undefined) {
      this.#workspace.state.create();
      fs.mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      this.#log = fs.openSync(join(this.#directory, "log.jsonl"), "a");
      this.#append({ root: this.#workspace.root });
    }
    // The newline comes first, so that a row cut short by a full disk does not corrupt the next one.
    fs.writeFileSync(this.#log, `\n${JSON.stringify(row)}`);
  }

  /** Closes and deletes the log. If some steps could not be undone, it is kept for the next run. */
  close(): void {
    if (this.#log !== undefined) fs.closeSync(this.#log);
    this.#log = undefined;
    if (this.#unsettled === 0) fs.rmSync(this.#directory, { recursive: true, force: true });
  }
}

/** Restores a saved file by renaming it, which works on a full disk. Across disks it is copied to `temporary` first. */
function moveBack(kept: string, to: string, temporary: string): void {
  try {
    fs.renameSync(kept, to);
  } catch (error) {
    if (codeOf(error) !== "EXDEV") throw error;
    copyEntry(kept, temporary);
    fs.renameSync(temporary, to);
  }
}

/** Hard-links `from` to `to`, or else copies it. Either way, `to` appears whole or not at all. */
function linkOrCopy(from: string, to: string): void {
  try {
    if (!lookAt(from)?.isSymbolicLink()) {
      fs.linkSync(from, to);
      return;
    }
  } catch (error) {
    if (codeOf(error) === "ENOSPC") throw error;
  }
  const partial = join(dirname(to), temporaryName());
  copyEntry(from, partial);
  fs.renameSync(partial, to);
}
