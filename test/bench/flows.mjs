/**
 * Flows beside their floors, as Markdown. Run `npm run build` first. Each figure is the median wall time of
 * `FLOWTAPE_BENCH_ROUNDS` fresh processes (5), with a floor and its subject taking turns, and every result is checked.
 */
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { canInstallNodes, installNode } from "../nodes/install.mjs";
import { CLI, HEADING, here, medians, node, project, ROUNDS, repository, row, says } from "./flows/harness.mjs";
import { table } from "./tables.mjs";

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

const ONE =
  'import { task } from "flowtape";\nconst greet = task("greet", { run: (): string => "hello" });\nexport const one = () => greet();\n';
const example = project("example", { "one.ts": ONE });
node(example, CLI, "run", "one.ts:one", "--record");
const REPLAY_ONE = [CLI, "run", "one.ts:one", "--replay", "--strict"];
const EXAMPLE = "docs/examples/pipeline";
for (const path of [EXAMPLE, "tapes/docs"]) cpSync(join(repository, path), join(example, path), { recursive: true });
const start = medians(
  {
    node: [example, ["-e", "0"]],
    one: [example, REPLAY_ONE, says("hello\nreplay ok")],
    help: [example, [CLI, "--help"], says("Usage: flowtape")],
    load: [example, [here("load-flow.mjs"), `${EXAMPLE}/flow.ts`], says("function")],
    replay: [example, [CLI, "run", `${EXAMPLE}/flow.ts:docs`, "--replay", "--strict"], says("replay ok: 9 tasks")],
  },
  ROUNDS * 2 + 1,
);

/** Node 22 and later keep compiled code on disk, which a fresh checkout in CI does not have. */
function oneTaskOn(major) {
  const work = `Replay a one-task flow on Node ${major}, with no compile cache`;
  if (!canInstallNodes()) return [work, "skipped, since micromamba is not installed", "–", "–", "5×", ""];
  const program = installNode(major);
  const withNode = (args, check) => [example, args, check, { program, env: { NODE_DISABLE_COMPILE_CACHE: "1" } }];
  const { bare, one } = medians(
    { bare: withNode(["-e", "0"]), one: withNode(REPLAY_ONE, says("hello\nreplay ok")) },
    ROUNDS * 2 + 1,
  );
  return row(work, one, "`node -e 0`", bare, 5);
}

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

const walksMs = recording.walks - recording.node;
table([
  HEADING,
  row("Replay a one-task flow", start.one, "`node -e 0`", start.node, 5),
  oneTaskOn("24"),
  row("Replay 10,000 tasks", tasks.large, "reading, parsing and hashing the tapes", tasks.read, 2.5),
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
