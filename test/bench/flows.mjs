/**
 * Flows beside their floors, as Markdown. Run `npm run build` first. Each figure is the median wall time of
 * `FLOWTAPE_BENCH_ROUNDS` fresh processes (5), with a floor and its subject taking turns, and every result is checked.
 */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { table, verdict } from "./tables.mjs";

const ROUNDS = Number(process.env.FLOWTAPE_BENCH_ROUNDS ?? 5);
const repository = fileURLToPath(new URL("../..", import.meta.url));
const here = (name) => fileURLToPath(new URL(`flows/${name}`, import.meta.url));
const CLI = join(repository, "dist/cli/main.js");
const root = mkdtempSync(join(tmpdir(), "flowtape-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

function project(name) {
  const directory = join(root, name);
  mkdirSync(join(directory, "node_modules"), { recursive: true });
  symlinkSync(repository, join(directory, "node_modules/flowtape"));
  symlinkSync(join(repository, "node_modules/zod"), join(directory, "node_modules/zod"));
  writeFileSync(join(directory, "package.json"), '{ "type": "module" }');
  cpSync(here("flow.ts"), join(directory, "flow.ts"));
  return directory;
}

function node(cwd, ...args) {
  const began = performance.now();
  const options = { cwd, env: { PATH: process.env.PATH }, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 30 };
  return { stdout: execFileSync(process.execPath, args, options), ms: performance.now() - began };
}

/** A job is `[cwd, args, check]`. The first round warms the caches, and does not count. */
function medians(jobs, rounds = ROUNDS) {
  const times = Object.fromEntries(Object.keys(jobs).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, [cwd, args, check]] of Object.entries(jobs)) {
      const { stdout, ms } = node(cwd, ...args);
      check?.(stdout);
      if (round > 0) times[name].push(ms);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, all]) => [name, all.sort((a, b) => a - b)[rounds >> 1]]));
}

const says = (text) => (stdout) => assert.ok(stdout.includes(text), `expected "${text}" in: ${stdout.slice(-300)}`);

function recorded(count) {
  const directory = project(`tasks-${count}`);
  node(directory, CLI, "run", "flow.ts:many", "--record", "--kwargs", JSON.stringify({ count }));
  const replay = [CLI, "run", "flow.ts:many", "--replay", "--strict"];
  return {
    directory,
    replay: [directory, replay, says(`${count} right\nreplay ok: ${count} tasks (${count} played)`)],
  };
}

const [thousand, tenThousand] = [recorded(1000), recorded(10_000)];
const tasks = medians({
  read: [tenThousand.directory, [here("read-tapes.mjs")], says("10000 tapes")],
  large: tenThousand.replay,
  small: thousand.replay,
  freshness: [thousand.directory, [CLI, "freshness"], says("1000 fresh")],
});
node(tenThousand.directory, "--import", here("peak-memory.mjs"), ...tenThousand.replay[1]);
const peakMB = Number(readFileSync(join(tenThousand.directory, "peak-memory"), "utf8"));

const example = project("example");
const EXAMPLE = "docs/examples/pipeline";
for (const path of [EXAMPLE, "tapes/docs"]) cpSync(join(repository, path), join(example, path), { recursive: true });
const start = medians(
  {
    node: [example, ["-e", "0"]],
    help: [example, [CLI, "--help"], says("Usage: flowtape")],
    load: [example, [here("load-flow.mjs"), `${EXAMPLE}/flow.ts`], says("function")],
    replay: [example, [CLI, "run", `${EXAMPLE}/flow.ts:docs`, "--replay", "--strict"], says("replay ok: 9 tasks")],
  },
  ROUNDS * 2 + 1,
);

const [wide, empty] = [project("wide"), project("empty")];
for (let folder = 0; folder < 1000; folder++) {
  mkdirSync(join(wide, `src/${folder}`), { recursive: true });
  for (let file = 0; file < 100; file++) writeFileSync(join(wide, `src/${folder}/${file}.txt`), `${folder} ${file}\n`);
}
const record = [CLI, "run", "flow.ts:writing", "--record", "--kwargs", '{"count":100}'];
const recording = medians({
  walks: [wide, [here("stat-walks.mjs")], says("200000 files")],
  node: [wide, ["-e", "0"]],
  wide: [wide, record, says("recorded 100 tapes in tapes/writing: 100 files")],
  empty: [empty, record, says("recorded 100 tapes in tapes/writing: 100 files")],
  untaped: [empty, [here("load-flow.mjs"), "flow.ts", "writing"], says("100 written")],
});

const row = (work, ms, floor, floorMs, target) => {
  const [, ...judged] = verdict(work, ms / floorMs, target);
  return [work, `${ms.toFixed(0)} ms`, `${floor}, ${floorMs.toFixed(0)} ms`, ...judged];
};
const walksMs = recording.walks - recording.node;
table([
  ["Work", "flowtape", "Against", "Ratio", "Target, at most", ""],
  row("Replay 10,000 tasks", tasks.large, "reading, parsing and hashing the tapes", tasks.read, 4),
  row("Replay 10,000 tasks", tasks.large, "replaying 1,000", tasks.small, 12),
  ["Its peak memory", `${peakMB.toFixed(0)} MB`, "–", "–", "300 MB", peakMB < 300 ? "met" : "MISSED"],
  row("`freshness` on 1,000 tapes", tasks.freshness, "their replay", tasks.small, 2),
  row("Replay the example", start.replay, "only loading its flow", start.load, 1.5),
  row("`--help`", start.help, "`node -e 0`", start.node, 2),
  row(
    "Record 100 tasks among 100,000 files, less running them untaped",
    recording.wide - recording.untaped,
    "two `stat` walks",
    walksMs,
    3,
  ),
  row("Of that, what the 100,000 files add", recording.wide - recording.empty, "two `stat` walks", walksMs, 3),
]);
