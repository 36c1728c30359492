import { expect, test, vi } from "vitest";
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

test("with a real-looking key set, nothing in a replay reaches the upstream", async () => {
  const suite = await createSuite({
    "a.test.js": `
      import { execFileSync } from "node:child_process";
      import { once } from "node:events";
      import { ClientRequest } from "node:http";
      import { withTape } from "flowtape";
      import OpenAI from "openai";
      import * as undici from "undici";
      const baseURL = process.env.UPSTREAM;
      const chat = (client) => client.chat.completions.create({ model: "m", messages: [{ role: "user", content: "hi" }] }).catch(() => {});
      const own = () => new OpenAI({ baseURL, apiKey: "${MADE_UP_KEY}", maxRetries: 0, fetch: undici.fetch, fetchOptions: { dispatcher: new undici.Agent() } });
      await chat(own());
      await once(new ClientRequest(baseURL + "/chat/completions", { method: "POST" }).end(), "error");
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
  expect(output).toMatch(/own dispatcher: no recorded answer/);
  expect(output).toMatch(/\(file\): a replay refused a connection/);
  expect(output).toMatch(/\(file\): no recorded answer/);
  expect(seen.key).toContain("placeholder");
  expect(suite.model.requests).toEqual([]);
  expect(suite.project.exists("tapes")).toBe(false);
});
