import { renameSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { MADE_UP_KEY } from "../../support/counting-model.ts";
import { createSuite, testFile } from "./suite.ts";

const EVERY_KIND = `
  const client = new OpenAI();
  const note = task("note", { run: () => ask("in a task") });
  const loaded = ask("at load");
  beforeAll(async () => saw("at load", await loaded));
  describe("hooks", () => {
    beforeAll(asks("before all"));
    beforeEach(asks("before each"));
    afterEach(asks("after each"));
    afterAll(asks("after all"));
    test("has them", () => {});
  });
  describe("twice", () => {
    test.skip("same", asks("never"));
    test("same", asks("second", "same"));
    test("same", asks("third", "same"));
  });
  describe("together", () => together({ one: asks("one", "both"), two: asks("two", "both") }));
  todo("some day");
  test("makes no call", () => {});
  test("an SDK", async () => {
    const stream = await client.chat.completions.create({ model: "m", stream: true, messages: [{ role: "user", content: "sdk" }] });
    let text = "";
    for await (const { choices } of stream) text += choices[0].delta.content;
    saw("sdk", text);
  });
  test("node:http", () => new Promise((resolve, reject) => {
    const outgoing = request(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST" }, (response) => {
      response.on("data", (chunk) => saw("http", String(chunk))).on("end", resolve);
    });
    outgoing.on("error", reject).end(JSON.stringify({ messages: [{ content: "http" }] }));
  }));
  test("a task", async () => saw("task", await note()));
  test("a child", () => new Promise((resolve, reject) => {
    const code = \`fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: '{"messages":[{"content":"child"}]}' })
      .then((response) => response.text()).then(console.log)\`;
    execFile(process.execPath, ["-e", code], (error, text) => (error ? reject(error) : resolve(saw("child", text))));
  }));
  let tries = 0;
  retried?.("flaky", async () => {
    const answer = await ask("flaky");
    if (++tries === 1) throw new Error("the first try fails");
    saw("flaky", answer);
  });`;

const EDITED = `
  beforeAll(() => ask("hook").catch(() => {}));
  test("stays", asks("stays"));
  test("swallows", () => ask("old prompt").catch(() => {}));
  test("rests", asks("rests"));
  describe("group", () => { test("inner", asks("inner")); });
  test("goes", asks("goes"));
  test("breaks", async () => { await ask("breaks"); if (process.env.BREAK) throw new Error("broken"); });`;

/** What holds under every runner. One whose Node is not installed is skipped. */
export function contract(name, runner) {
  describe.skipIf(!runner.node)(name, () => {
    test("a test that is gated on a key, with a generated id in its title, replays with no variable set", async () => {
      const body = `const gated = (key) => (process.env[key] ? test : test.skip);
    gated("TAVILY_API_KEY")("recorded " + randomUUID(), asks("recorded"));
    gated("XAI_API_KEY")("never", asks("never"));`;
      const suite = await createSuite(runner, {
        "a.test.js": testFile(runner, body, { "node:crypto": "{ randomUUID }" }),
      });
      await suite.pass("record", [], { TAVILY_API_KEY: MADE_UP_KEY });
      const unset = Object.fromEntries(Object.keys(suite.model.env).map((name) => [name, undefined]));
      expect((await suite.pass("replay", [], unset)).seen).toEqual({ recorded: "recorded #1" });
    });

    test("an unchanged suite is recorded, and replays in a clone with no server and no key", async () => {
      const imports = {
        openai: "{ OpenAI }",
        flowtape: "{ task }",
        "node:http": "{ request }",
        "node:child_process": "{ execFile }",
      };
      const suite = await createSuite(runner, {
        "a.test.js": testFile(runner, EVERY_KIND, imports),
        "b.test.js": testFile(runner, `describe("twice", () => { test("same", asks("other file", "same")); });`),
      });
      const recorded = await suite.pass("record");
      const retries = runner.dialect.includes("retried = undefined") ? [] : ["flaky"];
      expect(suite.names("a.test.js")).toEqual([
        ...["(file)", "a child", "a task", "a task: note", "an SDK", ...retries, "hooks > has them", "node:http"],
        ...["together > one", "together > two", "twice > same #2", "twice > same #3"],
      ]);
      expect(suite.names("b.test.js")).toEqual(["twice > same"]);
      expect(new Set(Object.values(recorded.seen)).size).toBe(14 + retries.length);
      expect(recorded.output).toContain("flowtape: tapes/b.test.js: recorded 1 tape; paid for 1 answer, reused 0");
      expect(recorded.output).not.toContain("flowtape: warning");
      expect(JSON.stringify(suite.project.tree("tapes"))).not.toContain(MADE_UP_KEY);

      suite.project.commit();
      suite.model.server.close().closeAllConnections();
      const clone = suite.clone();
      const replayed = await clone.pass("replay");
      expect(replayed.seen).toEqual(recorded.seen);
      expect(replayed.output).not.toContain("flowtape:");
      expect(clone.project.git("status", "--porcelain")).toBe("");
    });

    test("a recording keeps the answers of a test that returns early for lack of a key", async () => {
      const body = `const shop = () => fetch(new URL("/shop/chat/completions", process.env.OPENAI_BASE_URL), {
          method: "POST", body: '{"messages":[{"content":"shop"}]}',
        });
        test("gated", async () => { if (process.env.SHOP_API_KEY) await ask("gated"); });
        test("half", async () => { await ask("half"); if (process.env.SHOP_API_KEY) await (await shop()).text(); });`;
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, body) });
      await suite.pass("record", [], { SHOP_API_KEY: "a8Fk29LmQ0zXc7Vb41Nn" });
      const recorded = suite.project.tree("tapes");
      const { json, output } = await suite.rerecord();
      expect(json, output).toMatchObject({ ok: true, recorded: [] });
      expect(output).toContain("gated: it made no request this time, and SHOP_API_KEY is not set, so its tape is kept");
      expect(output).toContain("half: it did not call http://localhost/shop this time, and SHOP_API_KEY is not set");
      await suite.project.cli("prune --yes");
      expect(await suite.run("record")).toMatchObject({ code: 1, output: expect.stringContaining("left as it was") });
      expect(suite.project.tree("tapes")).toEqual(recorded);
      await suite.pass("replay");
    });

    test("a recording that is filtered, killed or cut short does not part tests from their file's answers", async () => {
      const body = `let setup;
        beforeAll(async () => { setup = await ask("setup"); });
        test("one", () => ask("one " + setup));
        (process.env.SKIP ? test.skip : test)("two", async () => {
          await ask("two " + setup);
          if (process.env.KILL) process.kill(process.pid, "SIGKILL");
        });`;
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, body) });
      const { project, model } = suite;
      await suite.pass("record");
      await suite.pass("record", runner.filter("one"));
      expect(model.requests).toHaveLength(4);
      await suite.pass("replay");

      await suite.run("record", [], { KILL: "1" });
      expect(model.requests).toHaveLength(7);
      await suite.pass("replay");

      expect((await suite.pass("record", [], { SKIP: "1" })).output).toMatch(/new answers, and two was not recorded/);
      expect((await project.cli("freshness")).code).toBe(1);
      expect((await suite.rerecord()).json).toMatchObject({ ok: true, answers: { paid: 1 } });
      expect((await project.cli("freshness")).code).toBe(0);
      await suite.pass("replay");
    });

    test("a miss in a file with no deck is reported, and a moved file is led to its deck", async () => {
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, `test("t", asks("t", "old"));`) });
      const { project } = suite;
      const freshness = async () => (await project.cli("freshness --json")).json;
      await suite.pass("record");
      renameSync(project.path("a.test.js"), project.path("b.test.js"));
      project.write({
        "c.test.js": testFile(runner, `test("new", () => process.env.QUIET ? undefined : ask("new"));`),
      });
      expect((await suite.run("replay")).code).toBeGreaterThan(0);
      expect(await freshness()).toMatchObject({
        ok: false,
        commands: ["flowtape mv tapes/a.test.js tapes/b.test.js", expect.stringMatching(/=record .*c.test.js/)],
      });
      expect((await project.cli("prune --yes --json")).json.tapes).toEqual([]);

      await project.cli("mv tapes/a.test.js tapes/b.test.js");
      expect((await freshness()).decks[0].recordWith).toContain(" b.test.js");
      await suite.pass("replay", [], { QUIET: "1" });
      expect(await freshness()).toMatchObject({ ok: true, decks: [{ deck: "tapes/b.test.js" }] });
    });

    test("a test that is declared under a condition keeps its tape, unlike one that was deleted or moved", async () => {
      const body = `test("a", asks("a")); test("gone", () => ask("g")); describe("old", () => { test("moved", () => ask("m")); });
        if (process.env.FULL) describe("full", () => { beforeAll(() => ask("hook")); test('it\\'s b', () => ask("b")); });`;
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, body) });
      await suite.pass("record", [], { FULL: "1" });
      suite.project.edit("a.test.js", 'test("gone", () => ask("g"));', "").edit("a.test.js", '"old"', '"new"');
      await suite.pass("record-missing");
      await suite.project.cli("prune --yes");
      expect(suite.names("a.test.js")).toEqual(["(file)", "a", "full > it's b", "new > moved"]);
    });

    test("a request that comes after its test has ended fails the file", async () => {
      const late = `
        let release, asked;
        test("leaves work behind", () => {
          asked = new Promise((resolve) => (release = resolve)).then(() => ask("late")).catch(() => {});
        });
        test("outlasts it", async () => { release(); await asked; });`;
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, late) });
      const { code, output } = await suite.run("replay");
      expect(code, output).toBe(1);
      expect(output).toContain("leaves work behind: a POST request was made after the task or test had ended");
    });

    test("a file with no deck loads the library only when it needs it, and cannot spend before or after", async () => {
      const body = `
        const isLoaded = () => Symbol.for("flowtape.outsideRuns") in runInThisContext("globalThis");
        test("calls its own server", async () => {
          const server = createServer((_, response) => response.end("own")).listen(0, "127.0.0.1");
          await new Promise((resolve) => server.on("listening", resolve));
          saw("own", await (await fetch("http://127.0.0.1:" + server.address().port)).text());
          server.close().closeAllConnections();
          saw("before", isLoaded());
        });
        test("starts a program while fs is mocked", () => {
          const fs = process.getBuiltinModule("node:fs");
          const { readFileSync } = fs;
          fs.readFileSync = () => "mocked";
          const printed = execFileSync(process.execPath, ["-p", "process.env.OPENAI_API_KEY"], { encoding: "utf8" });
          saw("mock", fs.readFileSync("anything"));
          fs.readFileSync = readFileSync;
          saw("key", printed.includes("placeholder"));
          saw("after", isLoaded());
        });`;
      const imports = {
        "node:vm": "{ runInThisContext }",
        "node:http": "{ createServer }",
        "node:child_process": "{ execFileSync }",
      };
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, body, imports) });
      expect((await suite.pass("replay")).seen).toEqual({
        own: "own",
        before: false,
        mock: "mocked",
        key: true,
        after: true,
      });

      suite.project.write({
        "a.test.js": testFile(runner, `test("swallows", () => ask("new").catch(() => {}));`),
        "b.test.js": testFile(runner, `afterAll(() => ask("hook").catch(() => {})); test("passes", () => {});`),
        "c.test.js": testFile(
          runner,
          `test("a task", () => task("note", { run: () => ask("task") })().catch(() => {}));`,
          { flowtape: "{ task }" },
        ),
      });
      const { code, output } = await suite.run("replay");
      expect(code, output).not.toBe(0);
      expect(output).toContain("swallows: no recorded answer to POST");
      expect(output).toContain("(file): no recorded answer to POST");
      expect(output).toContain("no tape for note");
      expect(suite.model.requests).toEqual([]);
    });

    test("a swallowed miss fails, is reported until it is recorded again, and only a deleted test's tape is unused", async () => {
      const suite = await createSuite(runner, { "a.test.js": testFile(runner, EDITED) });
      const { project, model } = suite;
      const notFresh = async () => {
        const { tapes } = (await project.cli("freshness --json")).json;
        return tapes.filter(({ status }) => status !== "fresh").map(({ key, status }) => `${status} ${key}`);
      };
      expect((await suite.run("record", [], { BREAK: "1" })).code).toBe(1);
      expect(suite.names("a.test.js")).toEqual(["(file)", "goes", "group > inner", "rests", "stays", "swallows"]);

      project.edit("a.test.js", "old prompt", "new prompt").edit("a.test.js", 'ask("hook")', 'ask("new hook")');
      const missed = await suite.run("replay");
      expect(missed.code).toBeGreaterThan(0);
      expect(missed.output).toMatch(/swallows: no recorded answer.*- "?old prompt.*\+ "?new prompt/s);
      expect(missed.output).toMatch(/\(file\): no recorded answer/);
      // The only miss of this run is the hook's.
      const filtered = await suite.run("replay", runner.filter("stays"));
      expect(filtered).toMatchObject({ code: 1, output: expect.stringMatching(/record it: .*[ =]'?stays/) });
      expect((await notFresh()).sort()).toEqual(["changed (file)", "changed swallows", "missing breaks"]);
      expect(model.requests).toHaveLength(7);

      // The answer that the broken test had paid for is used again.
      const mended = await suite.rerecord();
      expect(mended.json, mended.output).toMatchObject({ ok: true, answers: { paid: 2, reused: 5 } });
      expect(model.requests).toHaveLength(9);
      expect(JSON.stringify(project.tree("tapes"))).not.toContain("old prompt");

      project.edit("a.test.js", "new prompt", "newer prompt").edit("a.test.js", "new hook", "newer hook");
      const accepted = await suite.accept();
      expect(accepted.json, accepted.output).toMatchObject({
        ok: true,
        accepted: [{ key: "(file)" }, { key: "swallows" }],
      });
      expect(model.requests).toHaveLength(9);

      project
        .edit("a.test.js", 'test("rests"', 'test.skip("rests"')
        .edit("a.test.js", 'describe("group"', 'describe.skip("group"');
      project.edit("a.test.js", 'test("goes", asks("goes"));', "");
      await suite.pass("replay");
      expect(await notFresh()).toEqual(["unused goes"]);
    });
  });
}
