// Runs `npm test` and holds each folder's line coverage to its floor. Most tests start real processes, which Vitest does
// not see, so what those ran is added from V8's own counts. The viewer's page runs in a browser, and is not counted.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";

const FLOOR = 70;
const HIGHER_FLOORS = { "src/tape": 90, "src/fingerprint": 90, "src/replay": 90 };

const counts = mkdtempSync(join(tmpdir(), "flowtape-coverage-"));
process.on("exit", () => rmSync(counts, { recursive: true, force: true }));

function run(command, args, env = {}) {
  const { status } = spawnSync(command, args, { stdio: "inherit", env: { ...process.env, ...env } });
  if (status !== 0) process.exit(status ?? 1);
}

const own = [
  "enabled",
  "reporter=lcovonly",
  "reportsDirectory=coverage/own",
  "include={src,cli}/**/*.ts",
  "exclude=**/src/view/client/**",
];
run("npm", ["test", "--", ...own.map((setting) => `--coverage.${setting}`), ...process.argv.slice(2)], {
  FLOWTAPE_CHILD_COVERAGE: counts,
});
// A map goes at the end of its file, so the counted offsets still hold.
run("npx", ["tsc", "--inlineSourceMap"]);
run("npx", [
  "c8",
  "report",
  "--merge-async",
  "--temp-directory",
  counts,
  "--include=dist/**",
  "--reporter=lcovonly",
  "--reports-dir=coverage/children",
]);

/** By file and line, whether it ran. */
function readLines(path) {
  const files = readFileSync(path, "utf8")
    .split("end_of_record")
    .filter((record) => record.includes("SF:"));
  const linesOf = (record) =>
    new Map([...record.matchAll(/^DA:(\d+),(\d+)/gm)].map(([, line, hits]) => [line, hits > 0]));
  return new Map(files.map((record) => [relative(".", resolve(/^SF:(.*)/m.exec(record)[1])), linesOf(record)]));
}

const inChildren = readLines("coverage/children/lcov.info");
const folders = new Map();
for (const [file, lines] of readLines("coverage/own/lcov.info")) {
  const folder = /^(cli|src\/[^/]+(?=\/)|src)/.exec(file)[0];
  const tally = folders.get(folder) ?? { ran: 0, all: 0 };
  folders.set(folder, tally);
  tally.all += lines.size;
  tally.ran += [...lines].filter(([line, ran]) => ran || inChildren.get(file)?.get(line)).length;
}
for (const [folder, { ran, all }] of [...folders].sort()) {
  const [share, floor] = [(100 * ran) / all, HIGHER_FLOORS[folder] ?? FLOOR];
  console.log(
    `${folder.padEnd(16)} ${share.toFixed(1).padStart(5)}% of ${all} lines${share < floor ? `, BELOW ${floor}%` : ""}`,
  );
  if (share < floor) process.exitCode = 1;
}
