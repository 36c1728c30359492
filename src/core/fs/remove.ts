import { rmdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";

/** Removes a file, and the directories below `top` that this leaves empty. */
export function removeWithEmptyParents(path: string, top: string): void {
  rmSync(path, { force: true });
  try {
    for (let at = dirname(path); at !== top; at = dirname(at)) rmdirSync(at);
  } catch {
    // The directory is not empty, so it and its parents stay.
  }
}
