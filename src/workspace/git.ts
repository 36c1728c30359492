import { spawnSync } from "node:child_process";

/** Git's output as bytes; undefined when git fails or is not installed. */
export function gitBytes(cwd: string, args: readonly string[], input?: string): Buffer | undefined {
  // Inside a git hook these would point every command at the user's own repository.
  const { GIT_DIR, GIT_WORK_TREE, GIT_INDEX_FILE, ...env } = process.env;
  const { status, stdout } = spawnSync("git", args, { cwd, env, input, maxBuffer: 2 ** 30, stdio: "pipe" });
  return status === 0 ? stdout : undefined;
}

export function git(cwd: string, ...args: string[]): string | undefined {
  return gitBytes(cwd, args)?.toString().replace(/\n$/, "");
}

/** The paths that a `-z` listing gives. */
export function gitPaths(cwd: string, ...args: string[]): string[] | undefined {
  return git(cwd, ...args)
    ?.split("\0")
    .filter(Boolean);
}

/** The commit that `revision` names. */
export function commitOf(cwd: string, revision = "HEAD"): string | undefined {
  return git(cwd, "rev-parse", "--verify", "--quiet", "--end-of-options", `${revision}^{commit}`);
}

/** The untracked files under `directory` that git ignores, and so would never be committed. */
export function ignoredFiles(directory: string): string[] {
  const paths = gitPaths(directory, "ls-files", "-z", "--others", "--ignored", "--exclude-standard") ?? [];
  return paths.filter((path) => !/(^|\/)\.(recording|pruning|tmp)-/.test(path));
}
