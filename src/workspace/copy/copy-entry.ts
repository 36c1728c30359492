import { constants, copyFileSync, mkdirSync, readlinkSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { lookAt } from "../file-state.ts";

/** Copies one file, symlink or directory, the last without its entries. `relink` may redirect a symlink. */
export function copyEntry(from: string, to: string, relink = (target: string) => target): void {
  const stats = lookAt(from);
  if (!stats) return;
  mkdirSync(stats.isDirectory() ? to : dirname(to), { recursive: true });
  if (stats.isSymbolicLink()) symlinkSync(relink(readlinkSync(from)), to);
  else if (stats.isFile()) copyFileSync(from, to, constants.COPYFILE_FICLONE);
}
