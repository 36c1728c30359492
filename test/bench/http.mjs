/**
 * flowtape's HTTP replay beside its peers and the floors, as Markdown. Run `npm run build` first.
 * Each figure is the median of `FLOWTAPE_BENCH_ROUNDS` fresh processes (3; more for the short runs),
 * with the tools taking turns.
 */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { PEERS, TOOLS } from "./http/tools.mjs";
import { table, verdict } from "./tables.mjs";

const ROUNDS = Number(process.env.FLOWTAPE_BENCH_ROUNDS ?? 3);
const root = mkdtempSync(join(tmpdir(), "flowtape-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

function measure(script, ...args) {
  const began = performance.now();
  const path = fileURLToPath(new URL(`http/${script}`, import.meta.url));
  const output = execFileSync(process.execPath, ["--no-warnings", path, ...args], {
    cwd: root,
    env: {},
    encoding: "utf8",
  });
  return { ...JSON.parse(output.split("\n").at(-1)), wallS: (performance.now() - began) / 1000 };
}

function megabytes(directory) {
  const entries = readdirSync(directory, { recursive: true }).map((name) => statSync(join(directory, name)));
  return entries.reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0) / 1e6;
}

/** By tool, the median of each figure of its replays. */
function replays(workload, count, rounds) {
  const setups = Object.keys(TOOLS).map((tool, index) => {
    const setup = { tool, workload, count, directory: join(root, `${workload}-${count}-${index}`) };
    const { port, chunks } = measure("client.mjs", JSON.stringify(setup));
    return { ...setup, port, recordedChunks: chunks };
  });
  const runs = Array.from({ length: rounds }, () =>
    setups.map((setup) => measure("client.mjs", JSON.stringify(setup))),
  );
  // Two events may reach the client as one while it records. A replay must cut them just as they came.
  for (const [own] of runs) assert.equal(own.chunks, setups[0].recordedChunks);
  return Object.fromEntries(
    setups.map(({ tool, directory }, index) => {
      const median = (name) => [name, runs.map((run) => run[index][name]).sort((a, b) => a - b)[rounds >> 1]];
      return [tool, { ...Object.fromEntries(Object.keys(runs[0][index]).map(median)), diskMB: megabytes(directory) }];
    }),
  );
}

const single = replays("calls", 1, ROUNDS * 2 + 1);
const small = replays("calls", 1000, ROUNDS * 2 + 1);
const large = replays("calls", 5000, ROUNDS);
const talk = replays("conversation", 100, 1);
// Reading the recording counts toward a call; starting Node and loading the tool, early or late, do not.
for (const [tool, figures] of Object.entries(small))
  figures.cpuMsPerCall = ((figures.cpuS - single[tool].cpuS) * 1000) / 999;
const firstByte = measure("first-byte.mjs");

const COLUMNS = [
  ["CPU ms a call, 1,000 calls", small, "cpuMsPerCall", 2, 0.5],
  ["Whole process s, 5,000", large, "wallS", 1, 0.5],
  ["Its CPU s", large, "cpuS", 1, 1],
  ["Its peak MiB", large, "peakMiB", 0, 0.5],
  ["Conversation on disk, MB", talk, "diskMB", 2, 1 / 8],
  ["Chunks a reply", small, "chunks", 0],
];

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}\n`);
table([
  ["", ...COLUMNS.map(([title]) => title)],
  ...Object.keys(TOOLS).map((tool) => [tool, ...COLUMNS.map(([, by, name, digits]) => by[tool][name].toFixed(digits))]),
]);
table([
  ["Time to first byte", "Direct", "Bare proxy", "flowtape, recording"],
  ["ms, median", ...[firstByte.direct, firstByte.bare, firstByte.flowtape].map((ms) => ms.toFixed(2))],
]);
table([
  ["Against the best peer", "flowtape", "Target, at most", ""],
  ...COLUMNS.filter((column) => column[4]).map(([title, by, name, , target]) =>
    verdict(title, by.flowtape[name] / Math.min(...Object.keys(PEERS).map((peer) => by[peer][name])), target),
  ),
  verdict("Time to first byte, against the bare proxy", firstByte.flowtape / firstByte.bare, 1.5),
]);
