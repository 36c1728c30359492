import { cpSync } from "node:fs";
import { expect, test } from "vitest";
import { Deck } from "../../src/tape/deck.ts";
import { markDeck } from "../../src/tape/deck-lock.ts";
import { mv } from "../../src/upkeep/index.ts";
import { PIPELINE, projectWithModel, recordedPipeline } from "../support/pipeline.ts";
import { REPOSITORY } from "../support/project.ts";

const REPLAY = "run flow.ts:post --replay --strict";
const flowOf = (declarations, calls) => ({
  ...PIPELINE,
  "flow.ts": `import { task } from "flowtape";\nimport { ask } from "./llm.ts";\n${declarations}\nexport const post = async () => [${calls}];\n`,
});
const TWO_KINDS = flowOf(
  'const a = task("write", { run: ({ unit }) => ask("Say " + unit) });\nconst b = task("check", { run: () => ask("Is it so?") });',
  'await a("tea"), await a("tea"), await b()',
);

test("freshness proposes mv for a renamed kind, and then every call of it replays its own answer", async () => {
  const { project, cli, recording, model } = await recordedPipeline(TWO_KINDS);
  project.edit("flow.ts", '"write"', '"Compose"');
  const { json } = await cli("freshness");
  expect(json.commands).toEqual(["flowtape mv tapes/post --kind write --to Compose"]);
  expect(json.tapes[0]).toMatchObject({ status: "missing", renamedFrom: "write" });
  const { moved, commands } = await mv("tapes", { kind: "write", to: "Compose", cwd: project.root });
  expect([moved.length, commands, project.exists("tapes/post/write")]).toEqual([2, [], false]);
  expect((await cli(REPLAY)).json).toMatchObject({ ok: true, value: recording.value, warnings: [] });
  expect(new Deck(project.path("tapes/post")).manifest().order).toEqual([
    ...moved.map(({ to }) => to.slice("tapes/post/".length, -".json".length)),
    "check/check",
  ]);
  expect([(await cli("verify")).code, model.requests.length]).toEqual([0, 3]);
});

test("a task that may have used its old name is stale until refresh has run it", async () => {
  const { project, cli, statuses } = await recordedPipeline(
    flowOf(
      'const a = task("greet", { run: ({ key }) => ask("Do " + key) });\nconst b = task("count", { run: () => ask("Now count") });',
      "await a(), await b()",
    ),
  );
  project.edit("flow.ts", '"greet"', '"wave"').edit("flow.ts", '"count"', '"tally"');
  expect((await cli("mv tapes/post --kind greet --to wave")).json.commands).toEqual(["flowtape refresh tapes/post"]);
  await cli("mv tapes/post --kind count --to tally");
  expect((await cli("refresh")).json.tapes).toMatchObject([
    { key: "wave", outcome: "diverged" },
    { key: "tally", outcome: "same" },
  ]);
  expect(await statuses()).toEqual({ wave: "changed kind", tally: "fresh" });
});

test("a key that the call chose is renamed, and so is a task inside another", async () => {
  const { project, cli, recording } = await recordedPipeline(
    flowOf(
      'const b = task("inner", { run: () => ask("Hello") });\nconst a = task("outer", { run: () => b() });\nconst c = task("sum", { run: () => ask("Add") });',
      'await a(), await c({ key: "first" })',
    ),
  );
  project.edit("flow.ts", '"first"', '"second"');
  expect((await cli("freshness")).json.commands).toEqual(["flowtape mv tapes/post --key first --to second"]);
  await cli("mv tapes/post --key first --to second");
  project.edit("flow.ts", '"inner"', '"deeper"');
  await cli("mv tapes/post --kind inner --to deeper");
  expect((await cli("refresh")).json).toMatchObject({ ok: true, tapes: [{ key: "outer", outcome: "same" }] });
  expect((await cli(REPLAY)).json).toMatchObject({ ok: true, value: recording.value });
});

test("a taken name, an unknown one and a deck that is being recorded are refused, and nothing changes", async () => {
  const { project, cli } = await recordedPipeline(
    flowOf(
      'const a = task("one", { run: () => ask("A") });\nconst b = task("two", { run: () => ask("B") });',
      "await a(), await b()",
    ),
  );
  const before = project.write({ "notes/mine.md": "mine" }).tree(".", { ignore: ["node_modules"] });
  const refusal = (directory, options) => mv(directory, { ...options, cwd: project.root }).catch(({ code }) => code);
  expect(await refusal("tapes/post", { kind: "one", to: "two" })).toBe("name_taken");
  expect(await refusal("tapes/post", { kind: "three", to: "four" })).toBe("no_such_tape");
  expect(await refusal("tapes/post", { kind: "one", to: "../two" })).toBe("bad_kind");
  expect(await refusal("tapes/post", { name: "flow", to: "other" })).toBe("no_such_tape");
  expect(await refusal("tapes/post", { kind: "one", key: "one", to: "four" })).toBe("bad_options");
  expect(await refusal("tapes/post", { to: "notes" })).toBe("name_taken");
  expect(await refusal("tapes/post", { to: "tapes/post/inside" })).toBe("bad_deck");
  expect(await refusal("notes", { to: "elsewhere" })).toBe("no_decks");
  const end = markDeck(new Deck(project.path("tapes/post")), "recording");
  expect(await refusal("tapes/post", { kind: "one", to: "four" })).toBe("deck_busy");
  end();
  expect((await cli("mv tapes/post --kind one")).code).toBe(2);
  expect(project.tree(".", { ignore: ["node_modules"] })).toEqual(before);
});

test("killed at any step, it has lost no answer, and the same command finishes the work", async () => {
  const { project, cli, recording } = await recordedPipeline(TWO_KINDS);
  project.edit("flow.ts", '"write"', '"compose"').write({
    "kill.cjs": `const fs = require("node:fs");
let steps = Number(process.env.STEPS);
for (const name of ["renameSync", "rmSync", "unlinkSync"]) {
  const original = fs[name];
  fs[name] = (...args) => (/(json|amendment)$/.test(args[name === "renameSync" ? 1 : 0]) && steps-- === 0 && process.kill(process.pid, "SIGKILL"), original(...args));
}
require("node:module").syncBuiltinESMExports();`,
  });
  cpSync(project.path("tapes"), project.path("recorded"), { recursive: true });
  const command = "mv tapes/post --kind write --to compose";
  const results = new Set();
  for (let steps = 0, isKilled = true; isKilled; steps++) {
    cpSync(project.path("recorded"), project.remove("tapes").path("tapes"), { recursive: true });
    isKilled = (await cli(command, { STEPS: steps, NODE_OPTIONS: "-r ./kill.cjs" })).signal === "SIGKILL";
    if (isKilled) await mv("tapes/post", { kind: "write", to: "compose", cwd: project.root });
    else expect(steps).toBeGreaterThan(4);
    const deck = new Deck(project.path("tapes/post"));
    results.add(JSON.stringify([deck.manifest(), [...deck.readable()]]));
  }
  expect(results.size).toBe(1);
  expect((await cli(REPLAY)).json).toMatchObject({ ok: true, value: recording.value });
});

test("a renamed test keeps its requests, its tasks and the flows that it ran", async () => {
  const { project, model } = await projectWithModel({
    ...PIPELINE,
    "check.mjs": `import { runFlow, task, withTape } from "flowtape";
const ask = async (content) => (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: JSON.stringify({ messages: [{ content }] }) })).text();
const greet = task("greet", { run: () => ask("Hello") });
const body = async () => [await ask("Hi"), await greet(), (await runFlow("flow.ts:post", {}, { scratch: true })).value];
console.log(JSON.stringify(await withTape({ deck: "tapes/check", name: process.argv[2] }, body)));`,
  });
  const run = (name, mode) => project.node(["check.mjs", name], { env: { ...model.env, FLOWTAPE_MODE: mode } });
  const recorded = await run("greets", "record");
  expect(recorded.code, recorded.stderr).toBe(0);
  const { moved } = await mv("tapes/check", { name: "greets", to: "Says hello", cwd: project.root });
  expect(await run("Says hello", "replay")).toMatchObject({ code: 0, json: recorded.json, stderr: "" });
  expect([moved.length, model.requests.length]).toEqual([3, 6]);
});

test("a deck that has moved finds its project from anywhere", async () => {
  const { project, model } = await recordedPipeline();
  expect((await project.cli("mv tapes/post tapes/blog/en/post")).stdout).toBe(
    "moved tapes/post to tapes/blog/en/post\n",
  );
  const { json } = await project.cli("freshness . --json", { cwd: "tapes/blog", env: model.urls });
  expect(json).toMatchObject({ ok: true, tapes: [{ status: "fresh" }, { status: "fresh" }] });
});

test("an agent's tape is as it was after a renaming there and back", async () => {
  const { project } = await projectWithModel({});
  cpSync(`${REPOSITORY}/tapes/docs`, project.path("tapes/docs"), { recursive: true });
  const before = project.tree("tapes/docs/review");
  await mv("tapes/docs", { kind: "review", to: "inspect", cwd: project.root });
  expect(project.readJson("tapes/docs/inspect/inspect-alpha~2.json").definition.kind).toBe("inspect");
  await mv("tapes/docs", { kind: "inspect", to: "review", cwd: project.root });
  expect(project.tree("tapes/docs/review")).toEqual(before);
});
