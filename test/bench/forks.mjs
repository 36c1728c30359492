// What a fork costs in a repository of 20,000 files, against `git worktree add`, and against a replay with no fork.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { HEADING, row } from "./flows/harness.mjs";
import { table } from "./tables.mjs";

const FILES = 20_000;
const ROUNDS = 5;
const flowtape = fileURLToPath(new URL("../..", import.meta.url));
const holder = fs.mkdtempSync(join(tmpdir(), "flowtape-bench-"));
process.on("exit", () => fs.rmSync(holder, { recursive: true, force: true }));
const root = join(holder, "project");

const FLOW = `
import fs from "node:fs";
import { fork, task } from "flowtape";
const edit = ({ unit, cwd }) => fs.appendFileSync(cwd + "/src/" + unit + "/0.txt", "edited\\n");
const inFork = task("forked", { run: edit });
const inPlace = task("plain", { changes: ["src/{unit}/0.txt"], run: edit });
const units = ["0", "1", "2", "3", "4", "5", "6", "7"];
export async function one() {
  const started = performance.now();
  const { changed } = await fork("one", () => inFork("0"));
  return { changed, ms: performance.now() - started };
}
export async function forked() {
  for (const one of await Promise.all(units.map((unit) => fork(unit, () => inFork(unit))))) await one.merge();
}
export async function plain() {
  await Promise.all(units.map((unit) => inPlace(unit)));
}
`;

const git = (...args) =>
  execFileSync("git", ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", ...args], {
    cwd: root,
    encoding: "utf8",
    stdio: "pipe",
  });

function timed(work) {
  const started = performance.now();
  work();
  return performance.now() - started;
}

function run(...args) {
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [join(flowtape, "dist/cli/main.js"), "run", ...args, "--json"],
    { cwd: root, encoding: "utf8" },
  );
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

/** Times a replay, checks that it made the eight edits, and takes them back. */
function replay(flow) {
  const ms = timed(() => run(`flow.mjs:${flow}`, "--replay", "--strict"));
  assert.equal(git("diff", "--name-only").trim().split("\n").length, 8);
  git("checkout", "--", "src");
  return ms;
}

for (let at = 0; at < FILES; at++) {
  const directory = join(root, "src", String(at % 200));
  fs.mkdirSync(directory, { recursive: true });
  fs.writeFileSync(
    join(directory, `${Math.floor(at / 200)}.txt`),
    `file ${at}\n${"a line of an ordinary source file\n".repeat(40)}`,
  );
}
fs.mkdirSync(join(root, "node_modules"));
fs.symlinkSync(flowtape, join(root, "node_modules/flowtape"));
fs.writeFileSync(join(root, ".gitignore"), "node_modules\n");
fs.writeFileSync(join(root, "flow.mjs"), FLOW);
git("init", "-q");
git("add", "-A");
git("-c", "gc.auto=0", "commit", "-qm", "Start");
git("gc", "-q");
for (const flow of ["forked", "plain"]) {
  run(`flow.mjs:${flow}`, "--record");
  git("checkout", "--", "src");
}

const rounds = Array.from({ length: ROUNDS }, () => {
  const worktree = timed(() => git("worktree", "add", "-q", "--detach", join(holder, "worktree")));
  git("worktree", "remove", "--force", join(holder, "worktree"));
  const { changed, ms } = run("flow.mjs:one").value;
  assert.deepEqual(changed, ["src/0/0.txt"]);
  return { worktree, live: ms, plain: replay("plain"), forked: replay("forked") };
});

const median = (name) => rounds.map((round) => round[name]).sort((a, b) => a - b)[ROUNDS >> 1];
table([
  HEADING,
  row("A live fork with one task", median("live"), "`git worktree add`", median("worktree"), 1.5),
  row("Replay and merge eight forks", median("forked"), "the same tasks with none", median("plain"), 2),
]);
