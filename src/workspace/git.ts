import { spawnSync } from "node:child_process";
import { UsageError } from "../core/errors.ts";
import { isLitter } from "../core/fs/paths.ts";
import { indent } from "../core/text.ts";

/** A list is given as `-z` takes it, with a NUL after each item. */
export type GitInput = string | Uint8Array | string[];

interface GitOptions {
  input?: GitInput;
  env?: Record<string, string>;
  /** It runs in a process group of its own, so a signal to ours cannot stop it while it holds a lock. */
  detached?: boolean;
}

export function runGit(cwd: string, args: readonly string[], options: GitOptions = {}) {
  // Inside a git hook these would point every command at the user's own repository.
  const { GIT_DIR, GIT_WORK_TREE, GIT_INDEX_FILE, ...inherited } = process.env;
  const env = { ...inherited, ...options.env };
  const input = Array.isArray(options.input) ? [...options.input, ""].join("\0") : options.input;
  return spawnSync("git", args, { ...options, input, cwd, env, maxBuffer: 2 ** 31, stdio: "pipe" });
}

/** Git's output as bytes; undefined when git fails or is not installed. */
export function gitBytes(cwd: string, args: readonly string[], input?: string): Buffer | undefined {
  const { status, stdout } = runGit(cwd, args, { input });
  return status === 0 ? stdout : undefined;
}

export function badWorkspace(problem: string, remedy?: string): UsageError {
  return new UsageError("bad_workspace", problem, remedy);
}

/** Throws with git's own message if git fails. */
export function mustGit(cwd: string, ...args: string[]): void {
  const { status, stderr, error } = runGit(cwd, args);
  if (status !== 0) throw badWorkspace(`git failed\n${indent(error?.message ?? stderr.toString().trim())}`);
}

/** If git refuses the repository because another user owns it: git's own message, which says how to allow it. */
export function ownershipRefusal(cwd: string): string | undefined {
  const complaint = runGit(cwd, ["rev-parse", "--git-dir"]).stderr?.toString().trim();
  return complaint?.includes("safe.directory") ? `git refuses this repository\n${indent(complaint)}` : undefined;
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

/** What `git ls-files` lists with these flags. Empty outside a repository. */
export function gitFiles(cwd: string, ...flags: string[]): string[] {
  return gitPaths(cwd, "ls-files", "-z", ...flags) ?? [];
}

/** The flags of `ls-files` for the untracked files that git does not ignore, and for those that it does. */
export const UNTRACKED = ["--others", "--exclude-standard"];
export const IGNORED = [...UNTRACKED, "--ignored"];

/** The untracked files under `directory` that git ignores, and so would never be committed. */
export function ignoredFiles(directory: string): string[] {
  return gitFiles(directory, ...IGNORED).filter(
    (path) => !isLitter(path) && !/(^|\/)\.(recording|pruning|tmp)-/.test(path),
  );
}
