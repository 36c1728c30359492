import { constants, copyFileSync, mkdirSync, readlinkSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { lookAt } from "../file-state.ts";

/** Copies one file or symlink, or creates one directory without its entries. `relink` may change a symlink's target. */
export function copyEntry(from: string, to: string, relink = (target: string) => target): void {
  const stats = lookAt(from);
  if (!stats) return;
  mkdirSync(stats.isDirectory() ? to : dirname(to), { recursive: true });
  if (stats.isSymbolicLink()) symlinkSync(relink(readlinkSync(from)), to);
  else if (stats.isFile()) copyFileSync(from, to, constants.COPYFILE_FICLONE);
}
