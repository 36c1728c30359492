import { chmodSync, lstatSync, readdirSync, rmdirSync, rmSync, unlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { unobserved } from "../process/activity.ts";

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
    if (lstatSync(path).isDirectory()) unobserved(() => removeEntries(path));
    remove();
  } catch {
    openDirectories(path);
    remove();
  }
}

/** Goes by the types in each listing. `rmSync` looks at every entry first, which takes most of its time. */
function removeEntries(directory: string): void {
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    const path = `${directory}/${entry.name}`;
    if (entry.isDirectory()) removeEntries(path);
    (entry.isDirectory() ? rmdirSync : unlinkSync)(path);
  }
}

function openDirectories(path: string): void {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
  chmodSync(path, 0o700);
  for (const name of readdirSync(path)) openDirectories(join(path, name));
}
