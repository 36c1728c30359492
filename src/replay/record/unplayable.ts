/** Tells while recording that a tape could not be played, so that the recording fails and no replay has to. */

import type { TaskCall } from "../../context/task-backend.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { ALLOW_ADVICE } from "../../core/redact/redactor.ts";
import { hashOnlyFiles, whyHashOnly } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { confine } from "../../workspace/apply/confine.ts";
import type { Observation } from "../observe/observation.ts";
import type { ReplayContext } from "../observe/observer.ts";

/** For an attempt that has written these paths. */
export function whyUnplayable(
  call: TaskCall,
  { races }: Observation,
  written: readonly string[],
  { workspace, observer }: ReplayContext,
): string | undefined {
  if (call.alwaysRun) return undefined;
  const outside = written.find((path) => orError(() => confine(workspace, path)) instanceof FlowtapeError);
  if (outside !== undefined)
    return `it wrote ${outside}, which lies outside the workspace or behind a link that leads there, where no replay writes\n  have it write to a real folder of the workspace`;
  if (!observer.observes(call)) return undefined;
  const ignored = observer.ignoredFor(call);
  const [path, writer] = [...races].find(([one]) => !ignored.path(one) && !observer.files.isUnshared(one)) ?? [];
  if (path === undefined) return undefined;
  return `it read ${path}, which ${writer} wrote after this task was called, so its tape could never be fresh\n  list ${JSON.stringify(path)} in the inputs of ${call.kind} and in the changes of the other task, so that they take turns`;
}

/** For a tape that holds a file by hash only. */
export function whyIncomplete(tape: Tape): string | undefined {
  const files = hashOnlyFiles(tape);
  if (files.length === 0) return undefined;
  const remedy = files.some(({ why }) => why === "secret")
    ? `keep the secret out of the file; ${ALLOW_ADVICE}`
    : `record it with --record-max-file-mb ${megabytesFor(files)}`;
  return `${files.map(whyHashOnly).join(", ")}, so its tape cannot be played\n  ${remedy}`;
}

/** The `--record-max-file-mb` that would hold these files. */
export function megabytesFor(files: { size: number }[]): number {
  return Math.ceil(Math.max(...files.map(({ size }) => size)) / 2 ** 20);
}
