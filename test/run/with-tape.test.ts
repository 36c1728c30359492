import OpenAI from "openai";
import * as undici from "undici";
import { expect, test } from "vitest";
import { task, withTape } from "../../src/index.ts";
import { serve } from "../http/support/servers.ts";
import { countingModel, MADE_UP_KEY } from "../support/counting-model.ts";
import { createProject } from "../support/project.ts";

async function setUp() {
  const project = createProject();
  const model = await countingModel();
  const ask = async (content, options = {}) => {
    const client = new OpenAI({ baseURL: model.urls.OPENAI_BASE_URL, apiKey: MADE_UP_KEY, maxRetries: 0, ...options });
    const reply = await client.chat.completions.create({ model: "m", messages: [{ role: "user", content }] });
    return reply.choices[0].message.content;
  };
  const taped = (mode, body, name = "a") => withTape({ deck: "tapes/t", name, mode, cwd: project.root }, body);
  return { project, model, ask, taped };
}

test("a name that a config rule redacts is in no file's name, and finds its tasks again", async () => {
  const { project, taped } = await setUp();
  project.write({ "flowtape.config.json": { redact: ["hush-hush"] } });
  const job = task("job", { run: () => 1 });
  await expect(taped("replay", job, "is hush-hush")).rejects.toThrow(/\n {2}record it: give withTape/);
  await taped("record", job, "is hush-hush");
  expect(JSON.stringify(project.tree("tapes"))).not.toContain("hush");
  expect(await taped("replay", job, "is hush-hush")).toBe(1);
});

test("it gives the body's value, and keeps a recording only if the body passes", async () => {
  const { model, ask, taped } = await setUp();
  expect(await taped("record", () => ask("q"))).toBe("q #1");
  const thrown = new Error("it broke");
  await expect(taped("record", () => ask("q").then(() => Promise.reject(thrown)))).rejects.toBe(thrown);
  expect(await taped(undefined, () => ask("q"))).toBe("q #1");
  expect(await taped("record-missing", async () => [await ask("q"), await ask("r")])).toEqual(["q #1", "r #3"]);
  expect(model.requests).toHaveLength(3);
});

test("a body that makes no call leaves no file", async () => {
  const { project, taped } = await setUp();
  for (const mode of ["record", "replay", "live"]) await taped(mode, () => {});
  expect([project.exists("tapes"), project.exists("runs")]).toEqual([false, false]);
});

test("a caught miss and a client with its own dispatcher both fail a replay, and reach nothing", async () => {
  const { model, ask, taped } = await setUp();
  await expect(taped("replay", () => ask("q").catch(() => {}))).rejects.toThrow(/no recorded answer.*record-missing/s);
  const own = { fetch: undici.fetch, fetchOptions: { dispatcher: new undici.Agent() } };
  await expect(taped("replay", () => ask("q", own).catch(() => {}))).rejects.toThrow("no recorded answer");
  expect(model.requests).toEqual([]);
});

test("a nested call takes the mode around it, and cannot widen a replay", async () => {
  const { model, ask, taped } = await setUp();
  await taped("record", () => taped(undefined, () => ask("q"), "inner"));
  expect(await taped("replay", () => taped("record", () => ask("q"), "inner"))).toBe("q #1");
  expect(model.requests).toHaveLength(1);
});

test("a server that was started outside answers each body from that body's tape", async () => {
  const { ask, taped } = await setUp();
  const app = await serve(async (_, response) => response.end(await ask("same")));
  const call = (mode, name) => taped(mode, async () => (await fetch(app.url)).text(), name);
  const recorded = await Promise.all(["a", "b", "c"].map((name) => call("record", name)));
  expect(new Set(recorded).size).toBe(3);
  expect((await Promise.all(["c", "b", "a"].map((name) => call("replay", name)))).reverse()).toEqual(recorded);
});

test("mistyped options are refused before the body runs", async () => {
  const body = () => expect.unreachable();
  await expect(withTape({ deck: "t", name: "a", mdoe: "live" }, body)).rejects.toThrow('"mode"');
  await expect(withTape({ deck: "t" }, body)).rejects.toThrow("name");
  await expect(withTape({ deck: "t", name: "a" })).rejects.toThrow("no function");
});
