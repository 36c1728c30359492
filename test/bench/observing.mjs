/**
 * What observing adds to a replay, as Markdown. Run `npm run build` first. Two projects have the same 1,000 tasks, which
 * share 50 imported modules and a prompt file; one has `observe: false`. Each figure is the median CPU time of
 * `FLOWTAPE_BENCH_ROUNDS` fresh processes (15), which take turns.
 */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { sharingProject } from "./flows/sharing-project.mjs";
import { table, verdict } from "./tables.mjs";

const ROUNDS = Number(process.env.FLOWTAPE_BENCH_ROUNDS ?? 15);
const repository = fileURLToPath(new URL("../..", import.meta.url));
const CPU_TIME = new URL("flows/cpu-time.mjs", import.meta.url).href;
const root = mkdtempSync(join(tmpdir(), "flowtape-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

function run(cwd, ...flags) {
  const args = ["--import", CPU_TIME, join(repository, "dist/cli/main.js"), "run", "flow.ts:all", ...flags];
  const stdout = execFileSync(process.execPath, args, {
    cwd,
    env: { PATH: process.env.PATH },
    encoding: "utf8",
    stdio: "pipe",
  });
  return { stdout, ms: Number(readFileSync(join(cwd, "runs/cpu-time"), "utf8")) };
}

function recorded(name, config) {
  const directory = join(root, name);
  mkdirSync(join(directory, "node_modules"), { recursive: true });
  symlinkSync(repository, join(directory, "node_modules/flowtape"));
  const files = {
    ...sharingProject({ calls: 1000, kinds: 10, modules: 50 }),
    "flowtape.config.json": JSON.stringify(config),
  };
  for (const [path, content] of Object.entries(files)) writeFileSync(join(directory, path), content);
  run(directory, "--record");
  return directory;
}

const projects = [recorded("observed", {}), recorded("unobserved", { observe: false })];
const warm = (directory) => run(directory, "--replay", "--strict");
/** As in a new clone: no earlier run has kept a hash or a compiled module. */
function cold(directory) {
  for (const cache of ["runs", "node_modules/.cache"]) rmSync(join(directory, cache), { recursive: true, force: true });
  return warm(directory);
}

function row(name, replay, rounds) {
  const times = projects.map(() => []);
  // The first round fills the caches, and does not count.
  for (let round = 0; round <= rounds; round++) {
    for (const [index, directory] of projects.entries()) {
      const { stdout, ms } = replay(directory);
      assert.match(stdout, /replay ok: 1000 tasks \(1000 played\)/);
      if (round > 0) times[index].push(ms);
    }
  }
  const [observed, unobserved] = times.map((all) => all.sort((a, b) => a - b)[rounds >> 1]);
  const [work, ...judged] = verdict(name, observed / unobserved, 1.1);
  return [work, `${observed.toFixed(0)} ms`, `${unobserved.toFixed(0)} ms`, ...judged];
}
const rows = [row("Replay again", warm, ROUNDS), row("Replay in a new clone", cold, ROUNDS)];

// The figures count only if a replay does notice an edit to the modules.
const last = join(projects[0], "module49.ts");
writeFileSync(last, readFileSync(last, "utf8").replace("Section", "Part"));
assert.throws(() => warm(projects[0]), /module49\.ts/);

table([["Work", "CPU", "With `observe: false`", "Ratio", "Target, at most", ""], ...rows]);
