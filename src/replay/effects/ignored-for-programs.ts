import { join } from "node:path";
import { entriesOf } from "../../core/fs/access.ts";
import { ancestorsOf } from "../../core/fs/paths.ts";
import { lazy } from "../../core/memo.ts";
import type { Guard } from "../../core/process/activity.ts";
import { withInner } from "../../tape/contents.ts";
import { FORMAT, type Tape } from "../../tape/format.ts";
import { ignoredPaths } from "../../workspace/capture/ignore-rules.ts";
import { lookThrough } from "../../workspace/disk.ts";
import type { ReplayContext } from "../observe/observer.ts";

/** For each ignored file or folder. */
const MOST = { files: 5000, bytes: 100 * 2 ** 20 };

/**
 * For a copy that stands in for the project, as under `freshness` and `rerecord`. It gets a git-ignored file when this process
 * reads one, but a program's reads cannot be heard. So all of them are brought before the first program starts.
 */
export function ignoredForPrograms(run: ReplayContext, tapes: readonly Tape[]): Guard {
  // What the tasks themselves left is a cache, with which they would not ask for their answers. Older tapes do not list it.
  if (tapes.some(({ format }) => format < FORMAT)) return {};
  const bringAll = () => {
    const { projectRoot, observer, workspace, warn } = run;
    const attempts = tapes.flatMap(withInner).flatMap((tape) => tape.attempts);
    const unkept = new Set(attempts.flatMap(({ unkept = [] }) => unkept.map(({ path }) => path)));
    const isInput = (path: string) =>
      !path.endsWith("node_modules") && !workspace.isReserved(path) && !unkept.has(path);
    const isRepository = observer.files.repositoryTop() !== undefined;
    for (const entry of ignoredPaths(projectRoot, { isRepository }).map((path) => path.replace(/\/$/, ""))) {
      const files = ancestorsOf(entry).every(isInput) ? filesIn(projectRoot, entry, isInput) : [];
      for (const path of files ?? []) observer.files.fetch(path);
      if (!files)
        warn(
          `${entry} is git-ignored and too large to copy, so programs do not find it\n  if one reads it, list that part in its task's inputs`,
        );
    }
  };
  return { program: lazy(bringAll) };
}

/** Undefined if they are more than `MOST`. Links are followed, as they are when a file is brought. */
function filesIn(root: string, entry: string, isInput: (path: string) => boolean): string[] | undefined {
  const [paths, files] = [[entry], [] as string[]];
  let bytes = 0;
  for (const path of paths) {
    const stats = isInput(path) ? lookThrough(join(root, path)) : undefined;
    if (stats?.isDirectory()) for (const name of entriesOf(join(root, path))) paths.push(`${path}/${name}`);
    else if (stats) files.push(path);
    bytes += stats?.size ?? 0;
    if (paths.length > MOST.files || bytes > MOST.bytes) return undefined;
  }
  return files;
}
