/** What git ignores. A directory that is no repository yet is judged by its `.gitignore` files all the same. */

import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { git, gitPaths, IGNORED, runGit } from "../git.ts";

/** Those of these paths under `root` that git ignores, or would if they existed. A directory's path ends in a slash. */
export function ignoredAmong(root: string, paths: readonly string[]): Set<string> {
  if (paths.length === 0) return new Set();
  const input = paths.map((path) => `./${path}`);
  const check = (flags: string[]) => runGit(root, [...flags, "check-ignore", "-z", "--stdin"], { input });
  const result = check([]);
  const isRepository = result.status === 0 || result.status === 1;
  const output = (isRepository ? result : asRepository(root, check))?.stdout ?? "";
  const listed = String(output).split("\0");
  return new Set(listed.filter(Boolean).map((path) => path.slice("./".length)));
}

/** All the ignored paths that exist under `root`. A directory ends in a slash, and stands for all in it. */
export function ignoredPaths(root: string, { isRepository }: { isRepository: boolean }): string[] {
  const list = (flags: string[]) => gitPaths(root, ...flags, "ls-files", "-z", ...IGNORED, "--directory");
  return (isRepository ? list([]) : asRepository(root, list)) ?? [];
}

/** Gives `work` the flags that make `root` the working tree of an empty repository, if it has a `.gitignore`. */
function asRepository<T>(root: string, work: (flags: string[]) => T): T | undefined {
  if (!existsSync(join(root, ".gitignore"))) return undefined;
  const empty = makeTemporaryDirectory("git");
  try {
    git(empty, "init", "--quiet", "--bare", "--template=");
    return work([`--git-dir=${empty}`, `--work-tree=${root}`]);
  } finally {
    rmSync(empty, { recursive: true, force: true });
  }
}
