/** A task can read a file that lies outside the project's repository, such as one in the home or the temporary directory. */

import { homedir, tmpdir } from "node:os";
import { relative, resolve } from "node:path";
import { pathWithin, toPosix } from "../../core/fs/paths.ts";
import { withinTemporary } from "../../core/fs/temporary-directory.ts";
import { lookThrough } from "../../workspace/disk.ts";
import type { ReplayContext } from "../observe/observer.ts";

const TEMPORARY = "$TMPDIR/";

/** The name that a tape gives such a file. It holds no user's name. */
export function outsideName(absolute: string, { projectRoot }: ReplayContext): string {
  const temporary = withinTemporary(absolute);
  if (temporary !== undefined) return TEMPORARY + temporary;
  const way = toPosix(relative(projectRoot, absolute));
  if (!way.startsWith("../../")) return way;
  const inHome = pathWithin(homedir(), absolute);
  return inHome === undefined ? toPosix(absolute) : `~/${inHome}`;
}

export function outsidePath(name: string, { projectRoot }: ReplayContext): string {
  if (name.startsWith(TEMPORARY)) return resolve(tmpdir(), name.slice(TEMPORARY.length));
  return name.startsWith("~/") ? resolve(homedir(), name.slice(2)) : resolve(projectRoot, name);
}

/** Whether this is a file in the temporary directory that is none of flowtape's, and that has not changed since `before`. */
export function isTemporaryInput(
  absolute: string,
  before: number,
  { projectRoot, workspace, codec }: ReplayContext,
): boolean {
  const inside = withinTemporary(absolute);
  if (inside === undefined || /(^|\/)(node_modules|\.git)\//.test(inside)) return false;
  if ([projectRoot, workspace.root].some((root) => pathWithin(root, absolute) !== undefined)) return false;
  const stats = codec.places.hideAll(absolute) === absolute ? lookThrough(absolute) : undefined;
  return stats?.isFile() === true && stats.ctimeMs < before;
}
