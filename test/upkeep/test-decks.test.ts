import { mkdirSync, renameSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { nodeTest } from "../runners/contract/runners.ts";
import { createSuite, testFile } from "../runners/contract/suite.ts";
import { CLI } from "../support/project.ts";

vi.setConfig({ testTimeout: 300_000 });

const runner = nodeTest(process.execPath, "module");

test("in a suite of 50 tests, one edited prompt is one changed tape, one paid call and a diff of that exchange", async () => {
  const tests = Array.from(
    { length: 50 },
    (_, n) =>
      `test("case ${n}", async () => { await ask("before ${n}"); await ask("prompt ${n}."); await ask("after ${n}"); });`,
  );
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, tests.join("\n")) });
  const { project, model } = suite;
  await suite.pass("record");
  project.edit("a.test.js", "prompt 17.", "prompt 17, briefly.").commit();
  const clone = suite.clone().project;
  expect((await clone.cli("freshness --json")).json).toMatchObject({ ok: true, decks: [{ lastRun: null }] });
  expect((await clone.cli("freshness")).stdout).toContain(
    "only running the tests checks their tapes; 1 test file of 1 never ran",
  );

  expect((await suite.run("replay")).code).toBe(1);
  const { code, json } = await project.cli("freshness --json");
  expect([code, json.decks[0].lastRun]).toEqual([1, expect.stringMatching(/^\d{4}-.*Z$/)]);
  expect(json.tapes.filter(({ status }) => status !== "fresh")).toMatchObject([
    { key: "case 17", status: "changed", problem: expect.stringMatching(/- "?prompt 17.*\+ "?prompt 17, briefly./s) },
  ]);
  expect(json.commands).toEqual([
    "flowtape rerecord tapes/a.test.js -- node --import=flowtape/node-test --test a.test.js",
  ]);

  expect((await suite.rerecord()).json).toMatchObject({
    ok: true,
    answers: { paid: 1, reused: 149 },
    recorded: [{ deck: "tapes/a.test.js", key: "case 17" }],
    changes: [{ key: "case 17" }],
  });
  expect(model.requests).toHaveLength(151);
  expect(project.git("status", "--porcelain", "--untracked-files=no")).toMatch(
    /^ M tapes\/a.test.js\/_traffic\/case-17[^\n]*$/,
  );
  const changed = project
    .git("diff", "-U0")
    .match(/^[-+] .*/gm)
    .map((line) => line.replace(/ +/, " "));
  // The blob holds the headers and the timing.
  expect(changed.sort()).toEqual([
    expect.stringMatching(/^\+ "blob"/),
    '+ "content": "prompt 17, briefly. #151"',
    '+ "content": "prompt 17, briefly."',
    expect.stringMatching(/^- "blob"/),
    '- "content": "prompt 17. #53"',
    '- "content": "prompt 17."',
  ]);
  expect((await project.cli("freshness")).code).toBe(0);
});

test("rerecord with a command spends only where it is told to, and says when it ran no taped test", async () => {
  const files = {
    "a.test.js": testFile(runner, `test("one", asks("one")); test("two", asks("two", "old a"));`),
    "b.test.js": testFile(runner, `test("b", asks("b", "old b"));`),
    "flowtape.config.json": { prices: { m: { input: 1_000_000, output: 0 } } },
  };
  const suite = await createSuite(runner, files);
  const { project, model } = suite;
  await suite.pass("record");
  project.edit("a.test.js", "old a", "new a").edit("b.test.js", "old b", "new b");
  const paidFor = async (...flags) => {
    const before = model.requests.length;
    const { json } = await suite.rerecord(...flags);
    return [json.ok, ...model.requests.slice(before).map(({ body }) => JSON.parse(body).messages[0].content)];
  };
  expect(await paidFor("--dry-run")).toEqual([true]);
  expect(await paidFor("--max-cost", "0")).toEqual([false]);
  expect(await paidFor("--key", "one")).toEqual([false, "one"]);
  expect(await paidFor("tapes/b.test.js")).toEqual([false, "new b"]);
  expect(await paidFor()).toEqual([true, "new a"]);

  const untaped = await project.cli(["rerecord", "--yes", "--", "node", "-e", ""]);
  expect(untaped).toMatchObject({ code: 1, stderr: expect.stringContaining("ran no taped test") });
  expect(await project.cli("rerecord -- node")).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
});

test("a deleted file's deck is unused and is pruned whole, unlike one that moved or whose file is built", async () => {
  const source = testFile(runner, `test("t", asks("t"));`);
  const names = ["gone.test.js", "moved.test.js", "built.test.js"];
  const suite = await createSuite(runner, Object.fromEntries(names.map((name) => [name, source])));
  const { project } = suite;
  await suite.pass("record");
  for (const top of [".", "tapes"]) {
    mkdirSync(project.path(top, "sub"));
    renameSync(project.path(top, "moved.test.js"), project.path(top, "sub/moved.test.js"));
  }
  project.remove("gone.test.js", "built.test.js").write({ ".gitignore": "node_modules\n/built.test.js\n" }).commit();

  const { json } = await project.cli("freshness --json");
  expect(json.tapes.filter(({ status }) => status !== "fresh")).toMatchObject([
    { deck: "tapes/gone.test.js", status: "unused" },
  ]);
  expect(json.commands).toEqual(["flowtape prune tapes/gone.test.js"]);
  expect((await project.cli("prune --yes --json")).json.decks).toEqual(["tapes/gone.test.js"]);
  expect(project.exists("tapes/gone.test.js")).toBe(false);
  expect(
    project
      .git("status", "--porcelain")
      .match(/^.*$/gm)
      .filter((line) => !line.includes("gone")),
  ).toEqual([]);
});

test("diff calls a tape lost that has lost its exchanges", async () => {
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, `test("t", asks("t"));`) });
  await suite.pass("record");
  const path = "tapes/a.test.js/_traffic/t.json";
  const tape = JSON.parse(suite.project.commit().read(path));
  suite.project.write({ [path]: { ...tape, attempts: [{ stop: "completed" }] } });
  expect((await suite.project.cli("diff --against HEAD")).stdout).toMatch(/^lost +t: holds 0 exchanges, was 1/);
});

test("a renamed test, and those of a renamed suite, are led to their tapes", async () => {
  const body = `test("one", () => ask("1")); describe("old", () => { test("a", () => ask("2")); test("b", () => ask("3")); });`;
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, body) });
  const { project, model } = suite;
  await suite.pass("record");
  project.edit("a.test.js", '"one"', '"first"').edit("a.test.js", '"old"', '"new"');
  expect((await suite.run("replay")).output).toContain("mv tapes/a.test.js --name one --to first");
  const { commands } = (await project.cli("freshness --json")).json;
  expect(commands).toHaveLength(3);
  for (const command of commands) await suite.shell(command.replace("flowtape", `node ${CLI}`));
  await suite.pass("replay");
  expect(model.requests).toHaveLength(3);
});

test("rerecord does not propose to repeat a command whose test fails on its new answer", async () => {
  const body = `test("t", async () => { if ((await ask("old")) !== "old #1") throw new Error("snapshot"); });`;
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, body) });
  await suite.pass("record");
  suite.project.edit("a.test.js", 'ask("old")', 'ask("new")');
  const { stdout } = await suite.project.cli(["rerecord", "--yes", "--", runner.node, ...runner.args], {
    env: suite.model.env,
  });
  expect(stdout).toMatch(/mend what failed.*snapshot.*pays only for what is left/);
});
