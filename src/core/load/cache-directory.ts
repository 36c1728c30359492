import { existsSync, lstatSync, mkdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

/** Where compiled code is kept for the file `near`. */
export function cacheDirectory(near: string): string {
  for (let at = dirname(near); at !== dirname(at); at = dirname(at)) {
    if (existsSync(join(at, "node_modules"))) return join(at, "node_modules", ".cache", "flowtape");
  }
  return join(tmpdir(), `flowtape-modules-${process.getuid?.() ?? "user"}`);
}

/** Undefined if the file is not there, or could have been put there by another user. */
export function readCached(file: string): Buffer | undefined {
  try {
    return isOwn(dirname(file)) ? readFileSync(file) : undefined;
  } catch {
    return undefined;
  }
}

/** Calls `write` if the file's directory can be had. A failure is ignored, since a cache only saves time. */
export function writeCached(file: string, write: () => void): void {
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    if (isOwn(dirname(file))) write();
  } catch {}
}

function isOwn(directory: string): boolean {
  const stats = lstatSync(directory);
  return process.getuid === undefined || (stats.isDirectory() && stats.uid === process.getuid());
}
