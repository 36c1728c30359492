import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runProgram } from "../../../src/core/process/child-process.ts";
import { directory, put } from "./programs.ts";

const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const CLI = join(ROOT, "dist/cli/main.js");

export function git(cwd, ...args) {
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
  return execFileSync("git", [...identity, ...args], { cwd, encoding: "utf8", stdio: "pipe" });
}

function install(root) {
  mkdirSync(join(root, "node_modules"));
  symlinkSync(ROOT, join(root, "node_modules/flowtape"));
  symlinkSync(join(ROOT, "node_modules/zod"), join(root, "node_modules/zod"));
  return root;
}

/** A git repository with flowtape installed. */
export function project(files) {
  const root = put(directory({ "package.json": { type: "module" }, ".gitignore": "node_modules\n" }), files);
  git(root, "init", "-q");
  return install(root);
}

/** Commits everything, and checks it out at another path. */
export function cloned(root) {
  git(root, "add", "-A");
  git(root, "commit", "-qm", "Record");
  const clone = join(directory(), "another place");
  git(root, "clone", "-q", root, clone);
  return install(clone);
}

/** A PATH with nothing but node and git on it. */
export function barePath() {
  const bin = directory();
  symlinkSync(process.execPath, join(bin, "node"));
  symlinkSync(execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim(), join(bin, "git"));
  return bin;
}

export async function flowtape(cwd, args, env = {}) {
  const command = [process.execPath, CLI, ...args, "--json"];
  const { code, stdout, stderr } = await runProgram({ command, cwd, env: { ...process.env, ...env } });
  return { code, stderr, report: stdout ? JSON.parse(stdout) : undefined };
}

/** The text of every file under a directory, by path. */
export function filesIn(root) {
  const files = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [path.slice(root.length + 1), readFileSync(path, "utf8")]));
}
