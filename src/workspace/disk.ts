/** Looks at what lies on disk, without reading a file's content. */

import {
  constants,
  copyFileSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  type Stats,
  statSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf } from "../core/errors.ts";
import { ancestorsOf } from "../core/fs/paths.ts";
import { unobserved } from "../core/process/activity.ts";

/** The longest tick of the kernel's clock for file times. Two writes within one tick can get the same time. */
export const TICK_MS = 12;

/** The stats of a path, by default without following a symlink. Undefined when it does not exist. */
export function lookAt(path: string, stat = lstatSync): Stats | undefined {
  try {
    return unobserved(() => stat(path, { throwIfNoEntry: false }));
  } catch (error) {
    if (["ENOTDIR", "ELOOP", "ENAMETOOLONG", "ERR_INVALID_ARG_VALUE"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

/** As `lookAt`, for what a symlink points to. */
export function lookThrough(path: string): Stats | undefined {
  return lookAt(path, statSync);
}

export function isFile(path: string): boolean {
  return lookThrough(path)?.isFile() === true;
}

export function isDirectory(path: string): boolean {
  return lookThrough(path)?.isDirectory() === true;
}

/** A text that changes with any write to a path, even one of the same bytes, and with a rename onto it. */
export function signatureOf(stats: Stats | undefined): string {
  return stats ? `${stats.mtimeMs} ${stats.ctimeMs} ${stats.size} ${stats.ino}` : "absent";
}

/** The signature of what a reader finds at `path`. A directory's does not change with its entries. */
export function fileSignature(path: string): string {
  const stats = lookThrough(path);
  return stats?.isDirectory() ? "directory" : signatureOf(stats);
}

/**
 * Like `signatureOf`, but one number, for walks of a whole workspace. Any write, rename or change of mode moves the
 * change time. The size tells writes apart on a disk with a coarse clock; it is multiplied by π so that the two cannot
 * cancel out.
 */
export function stampOf(stats: Stats): number {
  return stats.ctimeMs + stats.size * Math.PI;
}

/** Whether a symlink lies on the way from `root` to `path`. */
export function isBehindLink(root: string, path: string): boolean {
  return ancestorsOf(path).some((parent) => parent && lookAt(join(root, parent))?.isSymbolicLink());
}

/** As many symlinks as Linux follows for one path. */
const MOST_LINKS = 40;

/** The real path at which a write to `absolute` lands. It need not exist. Without `follows`, a last symlink is the target. */
export function landingOf(absolute: string, { follows }: { follows: boolean }, links = 0): string {
  const parent = dirname(absolute);
  if (parent === absolute || links > MOST_LINKS) return absolute;
  const folder = lookAt(`${parent}/.`) ? realpathSync.native(parent) : landingOf(parent, { follows: true }, links);
  const path = join(folder, basename(absolute));
  if (!follows || !lookAt(path)?.isSymbolicLink()) return path;
  return landingOf(resolve(folder, readlinkSync(path)), { follows }, links + 1);
}

let outputs: Stats[] | undefined;

/** Whether this process's stdout or stderr goes to that file, as after `> log.txt`. */
export function isOwnOutput(path: string): boolean {
  outputs ??= [1, 2].map((descriptor) => fstatSync(descriptor)).filter((stats) => stats.isFile());
  const stats = outputs.length > 0 ? lookAt(path) : undefined;
  return outputs.some(({ dev, ino }) => dev === stats?.dev && ino === stats.ino);
}

/** Without the exclusive flag Node truncates a copy, which makes ext4 write it to disk at once, and slow to remove. */
export const AS_NEW_FILE = constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL;

/** Copies one file or symlink, or creates one directory without its entries. `relink` may change a symlink's target. */
export function copyEntry(from: string, to: string, relink = (target: string) => target): void {
  const stats = lookAt(from);
  if (!stats) return;
  mkdirSync(stats.isDirectory() ? to : dirname(to), { recursive: true });
  if (stats.isSymbolicLink()) symlinkSync(relink(readlinkSync(from)), to);
  else if (stats.isFile()) copyFileSync(from, to, lookAt(to) ? constants.COPYFILE_FICLONE : AS_NEW_FILE);
}

export function copyWithTimes(from: string, to: string): void {
  const stats = lookAt(from);
  copyEntry(from, to);
  if (stats?.isFile()) utimesSync(to, stats.atime, stats.mtime);
}
