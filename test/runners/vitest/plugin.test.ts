import { expect, test, vi } from "vitest";
import { shellCommand } from "../../../src/core/process/shell.ts";
import { configWith, createSuite } from "./support.ts";

// Each test starts Vitest several times.
vi.setConfig({ testTimeout: 300_000 });

test("a miss fails its test however it is hidden, and its remedy and the deck's command run as printed", async () => {
  const file = "it's a.test.js";
  const suite = await createSuite({
    [file]: `
      const prompt = "old";
      test("kept", async () => saw("kept", await ask("kept")));
      test("caught", () => ask(prompt).catch(() => {}));
      test.fails("expected to fail", async () => expect(await ask(prompt)).toBe("never"));
      test("skips itself", ({ skip }) => ask(prompt).catch(() => skip()));`,
  });
  await suite.pass("record");
  suite.project.edit(file, '"old"', '"new"');
  const missed = await suite.run("replay");
  expect(missed.code).toBe(1);
  expect(missed.output).toMatch(/3 failed \| 1 passed/);
  expect(missed.output).toMatch(/caught: no recorded answer.*messages\[0\]\.content\s+- "?old"?\s+\+ "?new/s);
  expect(suite.model.requests).toHaveLength(4);

  const remedied = await suite.shell(/record it: (.*)/.exec(missed.output)[1]);
  expect(remedied).toMatchObject({ code: 0, seen: { kept: "kept #1" } });
  expect(suite.model.requests).toHaveLength(7);
  await suite.pass("replay");

  const manifest = suite.project.readJson(`tapes/${file}/deck.json`);
  expect(manifest).toMatchObject({ type: "test", root: "../..", complete: true });
  expect(manifest.command).toEqual(["env", "FLOWTAPE_MODE=record", "npx", "vitest", "run", file]);
  expect(await suite.shell(shellCommand(...manifest.command))).toMatchObject({ code: 0, seen: { kept: "kept #8" } });
});

test("only a passing try is kept, and each try of a replay starts from the first answer", async () => {
  const suite = await createSuite({
    "a.test.js": `
      let tries = 0;
      beforeAll(() => ask("hook"));
      test("flaky", { retry: 2 }, async () => {
        saw("try " + ++tries, [await ask("q"), await ask("q")]);
        expect(tries).toBe(2);
      });
      test("breaks", async () => {
        saw("breaks", await ask("b"));
        expect(process.env.BREAK).toBeUndefined();
      });`,
  });
  await suite.pass("record");
  const kept = ["q #4", "q #5"];
  expect((await suite.pass("replay")).seen).toEqual({ "try 1": kept, "try 2": kept, breaks: "b #6" });
  expect((await suite.run("record", [], { env: { BREAK: "1" } })).code).toBe(1);
  expect((await suite.pass("replay")).seen).toMatchObject({ "try 2": ["q #10", "q #11"], breaks: "b #6" });
});

test("only a run in which no test failed says which tapes are unused", async () => {
  const suite = await createSuite({
    "a.test.js": `
      describe("one", () => { beforeAll(() => ask("hook one")); test("a", () => ask("a")); });
      describe("two", () => { beforeAll(() => ask("hook two")); test("b", async () => { await ask("b"); expect(process.env.BREAK).toBeUndefined(); }); });
      test("gone", () => ask("gone"));`,
  });
  const usage = () => suite.usage("a.test.js");
  await suite.pass("record");
  expect(usage()).toMatchObject({ whole: true, tapes: { length: 4 } });
  await suite.pass("record", ["-t", "one"]);
  expect(usage()).toMatchObject({ whole: true, tapes: { length: 4 } });

  suite.project.edit("a.test.js", `test("gone", () => ask("gone"));`, "");
  await suite.pass("replay");
  expect(usage()).toMatchObject({ whole: true, tapes: { length: 3 } });
  expect(usage().tapes.join()).not.toContain("gone");

  const source = suite.project.read("a.test.js");
  suite.project.edit("a.test.js", `test("a"`, `test.only("a"`);
  expect(usage().whole).toBe(false);
  await suite.pass("replay", ["--allowOnly"]);
  expect(usage()).toMatchObject({ whole: true, tapes: { length: 3 } });
  suite.project.write({ "a.test.js": source });
  await suite.run("replay", [], { env: { BREAK: "1" } });
  expect(usage().whole).toBe(false);

  await suite.pass("replay");
  expect(usage().whole).toBe(true);
  suite.project.write({ "tapes/a.test.js/_traffic/pulled.json": "{}" });
  expect(usage().whole).toBe(false);
});

test.each([
  ["several workers", ["--maxWorkers=3"], [["--shard=1/2"], ["--shard=2/2"]]],
  ["--no-isolate", ["--maxWorkers=1", "--no-isolate"], [["--no-isolate", "--pool=threads"]]],
  ["a vm pool", ["--maxWorkers=1", "--pool=vmThreads"], [["--pool=vmThreads"]]],
])("with %s, each file has its own answers", async (_, recording, replays) => {
  const source = (name) => `
    saw("${name} load", await ask("same"));
    test("title", async () => saw("${name}", await ask("same")));`;
  const suite = await createSuite({
    "a.test.js": source("a"),
    "b.test.js": source("b"),
    "skipped.test.js": `/* ${"The largest file runs first. ".repeat(20)} */ test.skip("never", () => {});`,
  });
  const { code, output, seen } = await suite.start("record", ["run", ...recording]).ended;
  expect(code, output).toBe(0);
  expect(new Set(Object.values(seen)).size).toBe(4);
  const replayed = {};
  for (const flags of replays) Object.assign(replayed, (await suite.pass("replay", flags)).seen);
  expect(replayed).toEqual(seen);
  expect(suite.model.requests).toHaveLength(4);
});

test("watch mode records only what an edit added, and writing tapes starts no run", async () => {
  const suite = await createSuite({ "a.test.js": `test("first", () => ask("first"));\n` });
  const watch = suite.start("record-missing", ["--watch", "--maxWorkers=1"]);
  const waits = () => watch.output.stdout.match(/Waiting for file changes/g)?.length;
  await expect.poll(waits, { timeout: 60_000 }).toBe(1);
  suite.project.edit("a.test.js", `test("first"`, `test("second", () => ask("second"));\ntest("first"`);
  await expect.poll(waits, { timeout: 60_000 }).toBe(2);
  await suite.pass("replay");
  watch.child.kill();
  expect((await watch.ended).output.match(/RERUN/g)).toHaveLength(1);
  expect(suite.model.requests).toHaveLength(2);
});

test("tasks and flows in a test play from its tapes, and a stale one fails it", async () => {
  const suite = await createSuite({
    "flow.js": `
      import { writeFileSync } from "node:fs";
      import { task } from "flowtape";
      import { ask } from "./helpers.js";
      export const note = task("note", {
        changes: ["{unit}.txt"],
        run: async ({ unit }) => { const text = await ask("note " + unit); writeFileSync(unit + ".txt", text); return text; },
      });
      export const both = async () => [await note("x"), await note("y")];`,
    "a.test.js": `
      import { runFlow, withTape } from "flowtape";
      import { both, note } from "./flow.js";
      beforeAll(async () => saw("hook", await note("hook")));
      test("task", async () => saw("task", await note("z")));
      test("flow", async () => saw("flow", (await runFlow(both)).value));
      test("nested", async () => saw("nested", await withTape({ deck: "tapes/a.test.js", name: "own" }, () => ask("own"))));`,
  });
  const { seen } = await suite.pass("record");
  expect(suite.names("a.test.js").filter((name) => name.includes(":"))).toEqual([
    ...["(file): note-hook", "flow: note-x", "flow: note-y", "task: note-z"],
  ]);
  suite.project.remove("x.txt", "hook.txt");
  expect((await suite.pass("replay")).seen).toEqual(seen);
  expect([suite.project.read("x.txt"), suite.project.read("hook.txt")]).toEqual([seen.flow[0], seen.hook]);
  expect(suite.usage("a.test.js")).toMatchObject({ whole: true, tapes: { length: suite.names("a.test.js").length } });

  suite.project.edit("flow.js", '"note " +', '"a note on " +');
  const stale = await suite.run("replay");
  expect(stale.code).toBe(1);
  expect(stale.output).toMatch(/note-hook: the tape is stale.*FLOWTAPE_MODE=record-missing npx vitest run a.test.js/s);
  expect(suite.model.requests).toHaveLength(5);
});

test("live mode writes no tape, and a mistyped mode or option runs no test", async () => {
  const suite = await createSuite({ "a.test.js": `test("a", () => ask("a"));` });
  await suite.pass("live");
  expect(suite.project.exists("tapes")).toBe(false);
  expect(await suite.run("recrod")).toMatchObject({ code: 1, output: expect.stringMatching(/"recrod".*"record"/) });
  suite.project.write({ "vitest.config.js": configWith({}, { tape: "x" }) });
  expect(await suite.run("record")).toMatchObject({ code: 1, output: expect.stringMatching(/"tape".*"tapes"/) });
  expect(suite.model.requests).toHaveLength(1);
});

test("each project has its own decks, and one that the plugin does not reach stops the run", async () => {
  const project = (name, more) => ({ test: { name, env: { WHO: name } }, ...more });
  const suite = await createSuite(
    { "a.test.js": `test("a", async () => saw(process.env.WHO, await ask(process.env.WHO)));` },
    configWith({ projects: [project("one", { extends: true }), project("two")] }),
  );
  expect(await suite.run("replay")).toMatchObject({ code: 1, output: expect.stringContaining("these projects: two") });
  expect(suite.model.requests).toEqual([]);

  const both = configWith({ projects: ["one", "two"].map((name) => project(name, { extends: true })) });
  suite.project.remove("vitest.config.js").write({ "taped.config.js": both, "elsewhere/.keep": "" });
  const flags = ["--config", "taped.config.js", "--root", ".."];
  const missed = await suite.run("replay", flags, { cwd: "elsewhere" });
  for (const [, remedy] of new Map([...missed.output.matchAll(/record it: (.*)/g)]))
    await suite.shell(remedy, "elsewhere");
  expect(Object.keys((await suite.pass("replay", flags, { cwd: "elsewhere" })).seen).sort()).toEqual(["one", "two"]);
  expect(suite.names("two/a.test.js")).toEqual(["a"]);
  expect(suite.model.requests).toHaveLength(2);
});

test("a task that never ends fails only its own test, and a failed hook records nothing", async () => {
  const suite = await createSuite({
    "a.test.js": `
      import { task } from "flowtape";
      const stuck = task("stuck", { run: () => new Promise(() => {}) });
      test("times out", { timeout: 500 }, () => stuck());
      test("goes on", { timeout: 60_000 }, () => ask("next"));
      afterAll(async () => { await ask("hook"); throw new Error("the hook broke"); });`,
  });
  const { code, output } = await suite.run("record");
  expect([code, /Tests +(.*)/.exec(output.split("Test Files")[1])[1]]).toEqual([1, "1 failed | 1 passed (2)"]);
  expect(output).not.toMatch(/teardown/);
  expect(suite.names("a.test.js")).toEqual(["goes on"]);
});
