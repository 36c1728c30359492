import { readdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { pathWithin, toPosix } from "../../core/fs/paths.ts";
import { onDemand } from "../../core/load/on-demand.ts";

const picomatch = onDemand<typeof import("picomatch")>("picomatch");

/** `path` as an absolute one, for a program whose current directory is `directory`. */
export function absolutePath(directory: string, path: string): string {
  return /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(directory, path);
}

/** An absolute path as it is reported: `/`-separated, and relative to `cwd` unless it lies outside. */
export function reportedPath(cwd: string, path: string): string {
  // Most agents resolve the symlinks in the workspace's path.
  return pathWithin(cwd, path) ?? pathWithin(orNothing(() => realpathSync(cwd)) ?? cwd, path) ?? toPosix(path);
}

export function isFile(path: string): boolean {
  return orNothing(() => statSync(path).isFile()) ?? false;
}

export function isFolder(path: string): boolean {
  return orNothing(() => statSync(path).isDirectory()) ?? false;
}

/** Splits a glob into the absolute folder that holds all its matches, and the rest, which is empty for a plain path. */
export function splitGlob(directory: string, pattern: string): { folder: string; glob: string } {
  const { base, glob } = picomatch().scan(pattern, { unescape: true });
  return { folder: absolutePath(directory, base), glob };
}

/** The absolute paths in `folder` that `glob` matches now. */
export function expandGlob(folder: string, glob: string): string[] {
  const isMatch = picomatch()(glob, { dot: true });
  const walk = (within: string, depth: number): string[] =>
    (orNothing(() => readdirSync(join(folder, within), { withFileTypes: true })) ?? []).flatMap((entry) => {
      const path = within + entry.name;
      const descends = depth > 1 && entry.isDirectory() && entry.name !== ".git" && entry.name !== "node_modules";
      return [...(isMatch(path) ? [join(folder, path)] : []), ...(descends ? walk(`${path}/`, depth - 1) : [])];
    });
  return walk("", glob.includes("**") ? Infinity : glob.split("/").length);
}
