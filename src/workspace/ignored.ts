import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { makeTemporaryDirectory } from "../core/fs/temporary-directory.ts";
import { git, gitPaths } from "./git.ts";

const LIST_IGNORED = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];

/**
 * The paths under `root` that git ignores; a directory ends in a slash. A directory that is no repository yet is judged
 * by its `.gitignore` files all the same.
 */
export function ignoredPaths(root: string, { isRepository }: { isRepository: boolean }): string[] {
  if (isRepository) return gitPaths(root, ...LIST_IGNORED) ?? [];
  if (!existsSync(join(root, ".gitignore"))) return [];
  const empty = makeTemporaryDirectory("git");
  try {
    git(empty, "init", "--quiet", "--bare", "--template=");
    return gitPaths(root, `--git-dir=${empty}`, `--work-tree=${root}`, ...LIST_IGNORED) ?? [];
  } finally {
    rmSync(empty, { recursive: true, force: true });
  }
}
