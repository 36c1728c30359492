import { chmodSync, lstatSync, readdirSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";

/** Removes a file, and the directories below `top` that this leaves empty. */
export function removeWithEmptyParents(path: string, top: string): void {
  rmSync(path, { force: true });
  try {
    for (let at = dirname(path); at !== top; at = dirname(at)) rmdirSync(at);
  } catch {
    // The directory is not empty, so it and its parents stay.
  }
}

/** Removes a file or a directory of flowtape's own, even where a task has made a directory in it read-only. */
export function removeTree(path: string): void {
  const remove = () => rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  try {
    remove();
  } catch {
    openDirectories(path);
    remove();
  }
}

function openDirectories(path: string): void {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
  chmodSync(path, 0o700);
  for (const name of readdirSync(path)) openDirectories(join(path, name));
}
