/** A task whose reads cannot be seen depends on every file of its workspace that git does not ignore. */

import type { TaskCall } from "../../context/task-backend.ts";
import { isLitter, sortedByKey } from "../../core/fs/paths.ts";
import { ownEntry } from "../../core/json.ts";
import { CODE_FILE } from "../../fingerprint/observed/module.ts";
import { ABSENT, ANY, type Observed, type WorkspaceFiles } from "../../tape/observed.ts";
import { FileIndex } from "../../workspace/capture/file-index.ts";
import { isOwnOutput } from "../../workspace/disk.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { isEnvFile } from "../observe/project-files.ts";

export type Unseen = NonNullable<Observed["workspace"]>["because"];

/** Enough of a hash to tell two versions of a file apart. */
export const HASH_LENGTH = 16;

const ADVICE: Record<Unseen, string[]> = {
  program: [
    "it starts a program, so it depends on every tracked file until the task has one of these lines:",
    '  inputs: ["src/**"],   // what the program reads',
    "  alwaysRun: true,      // a test or a build, which every replay runs",
  ],
  import: [
    "it loads code that flowtape cannot follow, so it depends on every tracked file until the task names that code:",
    '  sources: ["plugins/**"],',
  ],
};

/** Whether a task declares the reads that cannot be seen. A glob that matches no file does not count. */
export function declaresUnseen(call: TaskCall, because: Unseen): boolean {
  return call.declared.declaresInputs() || (because === "import" && sourcesOf(call).length > 0);
}

export function sourcesOf({ fingerprint }: TaskCall): string[] {
  return typeof fingerprint === "string" ? [] : Object.keys(fingerprint.definition.sources ?? {});
}

/** How to make a task depend on less than the whole workspace. */
export function narrowingAdvice(because: Unseen): string {
  return ADVICE[because].join("\n");
}

/** By path, the state of each such file now. A dotenv file is left out, since it counts by its variables. */
export function workspaceStates({ workspace, observer: { files } }: ReplayContext): Map<string, string> {
  workspace.complete();
  const paths = new FileIndex(workspace).paths.filter(
    (path) => !files.isUnshared(path) && !isEnvFile(path) && !isLitter(path) && !isOwnOutput(workspace.absolute(path)),
  );
  return new Map(paths.map((path) => [path.normalize("NFC"), files.stateOf(path).slice(0, HASH_LENGTH)]));
}

export function storedWorkspace(
  states: ReadonlyMap<string, string>,
  { observer, codec }: ReplayContext,
): WorkspaceFiles {
  const entries = sortedByKey(states).filter(([path]) => codec.redactor.isClean(path));
  return {
    tracked: Object.fromEntries(entries.filter(([path]) => observer.files.isTracked(path))),
    untracked: Object.fromEntries(entries.filter(([path]) => !observer.files.isTracked(path))),
  };
}

/** The files that are not as recorded. One that git did not track may be absent, as it is in a clone. */
export function workspaceDifferences({ tracked, untracked }: WorkspaceFiles, run: ReplayContext) {
  const today = workspaceStates(run);
  const paths = new Set([...Object.keys(tracked), ...today.keys()]);
  let products: ReadonlySet<string> | undefined;
  const countsAsNew = (path: string) => {
    const { files, effects } = run.observer;
    if (!run.codec.redactor.isClean(path)) return false;
    if (files.writtenAt(path) || effects.writeOf(path)) return true;
    // What the recorded run made later on was not there for the task.
    products ??= new Set(run.deck?.undeclared()?.created);
    if (products.has(path)) return false;
    // A report that a command has left at the top, such as `comment.md`, is no part of the project.
    return files.isTracked(path) || path.includes("/") || CODE_FILE.test(path);
  };
  return [...paths].flatMap((path) => {
    const before = ownEntry(tracked, path) ?? ownEntry(untracked, path) ?? ABSENT;
    const after = today.get(path) ?? ABSENT;
    const isSame = before === after || before === ANY || (before === ABSENT && !countsAsNew(path));
    return isSame ? [] : { path, before, after };
  });
}
