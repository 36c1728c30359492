import { expect, test, vi } from "vitest";
import { shellCommand } from "../../../src/core/process/shell.ts";
import { MADE_UP_KEY } from "../../support/counting-model.ts";
import { configWith, createSuite } from "./support.ts";

// Each test starts Vitest several times.
vi.setConfig({ testTimeout: 300_000 });

const NO_KEYS = { env: { OPENAI_API_KEY: undefined, ANTHROPIC_API_KEY: undefined } };

test("real SDKs, hooks, each, concurrent tests, fake timers and supertest replay what they recorded, with no key", async () => {
  const suite = await createSuite(
    {
      "client.js": `import OpenAI from "openai"; globalThis.fromSetup = new OpenAI();`,
      "all.test.js": `
        import { createServer } from "node:http";
        import { createOpenAI } from "@ai-sdk/openai";
        import Anthropic from "@anthropic-ai/sdk";
        import { generateText } from "ai";
        import request from "supertest";
        const anthropic = new Anthropic();
        const vercel = createOpenAI();
        const messages = [{ role: "user", content: "hi" }];
        saw("load", await ask("load"));
        const app = (req, res) => req.resume().on("end", async () => res.end(await ask("served")));
        const server = createServer(app);
        beforeAll(async () => {
          saw("beforeAll", await ask("hook"));
          await new Promise((done) => server.listen(0, "127.0.0.1", done));
        });
        afterAll(async () => {
          saw("afterAll", await ask("hook"));
          server.close();
        });
        test("openai", async () => {
          let text = "";
          for await (const chunk of await fromSetup.chat.completions.create({ model: "m", messages, stream: true }))
            text += chunk.choices[0].delta.content;
          saw("openai", text);
        });
        test("anthropic", async () => saw("anthropic", (await anthropic.messages.create({ model: "m", max_tokens: 9, messages })).content[0].text));
        test("ai", async () => saw("ai", (await generateText({ model: vercel.chat("m"), prompt: "hi" })).text));
        test("no call", () => {});
        describe("same", () => {
          beforeEach(({ task }) => ask("before").then((text) => saw("before " + task.id, text)));
          test.each([1, 2])("title", async (n) => saw("each " + n, await ask("same")));
        });
        test.concurrent.each([1, 2, 3, 4, 5, 6, 7, 8])("at once %i", async (n) => {
          await new Promise((done) => setTimeout(done, Math.random() * 20));
          saw("at once " + n, await ask("same"));
        });
        test("fake timers", async () => {
          vi.useFakeTimers({ now: 0 });
          saw("fake", await ask("frozen"));
        });
        test("real timers again", () => void vi.useRealTimers());
        test("supertest", async () => saw("supertest", (await request(app).post("/").send("x")).text));
        test("shared server", async () => saw("shared", (await request(server).post("/").send("x")).text));
        test("shared server by fetch", async () => saw("fetched", await (await fetch("http://127.0.0.1:" + server.address().port)).text()));
        test("key ${MADE_UP_KEY}", async () => saw("titled", await ask("titled")));`,
      "quiet.test.js": `test("makes no call", () => {});`,
    },
    configWith({ setupFiles: ["client.js"] }),
  );
  const recorded = await suite.pass("record");
  expect(recorded.seen).toMatchObject({ load: "load #1", beforeAll: "hook #2", openai: "hi #3", ai: "hi #5" });
  expect(new Set(Object.values(recorded.seen)).size).toBe(23);
  expect(suite.names("all.test.js")).toEqual([
    ...["(file)", "ai", "anthropic", ...[1, 2, 3, 4, 5, 6, 7, 8].map((n) => `at once ${n}`), "fake timers"],
    ...[expect.stringMatching(/^key \[REDACTED:key\] \w{8}$/), "openai", "same > title", "same > title #2"],
    ...["shared server", "shared server by fetch", "supertest"],
  ]);
  expect(suite.project.exists("tapes/quiet.test.js")).toBe(false);
  const deck = suite.project.tree("tapes");
  expect(JSON.stringify(deck)).not.toMatch(new RegExp(`${MADE_UP_KEY}|1970-`));

  const connections = suite.model.seen.connections;
  expect((await suite.pass(undefined, [], NO_KEYS)).seen).toEqual(recorded.seen);
  expect((await suite.pass("replay", ["--pool=threads"])).seen).toEqual(recorded.seen);
  const { seen } = await suite.pass("replay", ["-t", "by fetch"]);
  expect(seen.fetched).toBe(recorded.seen.fetched);
  expect(suite.model.seen.connections).toBe(connections);
  expect(suite.project.tree("tapes")).toEqual(deck);
});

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

test("only a run in which every test passed says which tapes are unused", async () => {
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
  expect(usage().whole).toBe(false);

  suite.project.edit("a.test.js", `test("gone", () => ask("gone"));`, "");
  await suite.pass("replay");
  expect(usage()).toMatchObject({ whole: true, tapes: { length: 3 } });
  expect(usage().tapes.join()).not.toContain("gone");

  const source = suite.project.read("a.test.js");
  suite.project.edit("a.test.js", `test("a"`, `test.only("a"`);
  expect(usage().whole).toBe(false);
  await suite.pass("replay", ["--allowOnly"]);
  expect(usage().whole).toBe(false);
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

test("with a real-looking key set, nothing in a replay reaches the upstream", async () => {
  const suite = await createSuite({
    "a.test.js": `
      import { execFileSync } from "node:child_process";
      import { withTape } from "flowtape";
      import OpenAI from "openai";
      import * as undici from "undici";
      const baseURL = process.env.UPSTREAM;
      const chat = (client) => client.chat.completions.create({ model: "m", messages: [{ role: "user", content: "hi" }] }).catch(() => {});
      const own = () => new OpenAI({ baseURL, apiKey: "${MADE_UP_KEY}", maxRetries: 0, fetch: undici.fetch, fetchOptions: { dispatcher: new undici.Agent() } });
      await chat(own());
      afterAll(() => chat(new OpenAI({ baseURL })));
      test("own dispatcher", () => chat(own()));
      test("nested recording", () => withTape({ deck: "tapes/x", name: "x", mode: "record" }, () => chat(new OpenAI({ baseURL }))));
      test("child", () => saw("key", execFileSync(process.execPath, ["-p", "process.env.OPENAI_API_KEY"], { encoding: "utf8" })));
      describe("a suite's own variables", () => {
        beforeAll(() => { process.env.OPENAI_API_KEY = "mine"; });
        test("stay", () => expect(process.env.OPENAI_API_KEY).toBe("mine"));
      });`,
  });
  const { code, output, seen } = await suite.run("replay", [], { env: { UPSTREAM: suite.model.urls.OPENAI_BASE_URL } });
  expect(code).toBe(1);
  expect(output).toMatch(/2 failed \| 2 passed/);
  expect(output).toMatch(/own dispatcher: a replay refused a connection/);
  expect(output).toMatch(/\(file\): a replay refused a connection/);
  expect(output).toMatch(/\(file\): no recorded answer/);
  expect(seen.key).toContain("placeholder");
  expect(suite.model.requests).toEqual([]);
  expect(suite.project.exists("tapes")).toBe(false);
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
