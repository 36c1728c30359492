import { expect, test } from "vitest";
import { countingModel, MADE_UP_KEY } from "../support/counting-model.ts";
import { createProject } from "../support/project.ts";

const CLIENT = `import OpenAI from "openai";
const early = new OpenAI({ maxRetries: 0 });
export const ask = async (content, client = early) =>
  (await client.chat.completions.create({ model: "m", messages: [{ role: "user", content }] })).choices[0].message.content;`;
const REGISTER = ["--import", "flowtape/register"];

async function setUp(files) {
  const project = createProject({ "client.js": CLIENT, ...files }, { packages: ["openai", "undici"] });
  return { project, model: await countingModel() };
}

test("under node --test, a client made at load replays with no key, and a miss's remedy runs as printed", async () => {
  const { project, model } = await setUp({
    "a.test.js": `import { test } from "node:test";
      import { ask } from "./client.js";
      import { withTape } from "flowtape";
      test("asks", () => withTape({ deck: "tapes/t", name: "asks" }, async () => console.log(await ask("q"))));`,
  });
  const run = (env) => project.node([...REGISTER, "--test", "--test-reporter=spec", "a.test.js"], { env });
  const missed = await run(model.urls);
  expect(missed.code).toBe(1);
  const remedy = /record it: (.*)/.exec(missed.stdout)[1];
  expect((await project.start("sh", ["-c", remedy], { env: model.env }).ended).code).toBe(0);
  expect(await run(model.urls)).toMatchObject({ code: 0, stdout: expect.stringContaining("q #1") });
  expect(model.requests).toHaveLength(1);
});

test.each(["--import", "--require"])("with %s, code outside withTape cannot spend in a replay", async (flag) => {
  const { project, model } = await setUp({
    "outside.js": `import OpenAI from "openai";
      import { Agent, fetch } from "undici";
      import { ask } from "./client.js";
      const own = new OpenAI({ baseURL: process.env.UPSTREAM, apiKey: "${MADE_UP_KEY}", maxRetries: 0, fetch, fetchOptions: { dispatcher: new Agent() } });
      for (const client of [undefined, own]) console.log(await ask("q", client).catch((error) => "refused: " + error.message));`,
  });
  const env = { ...model.env, UPSTREAM: model.urls.OPENAI_BASE_URL };
  const { code, stdout, stderr } = await project.node([flag, "flowtape/register", "outside.js"], { env });
  expect(stdout).toMatch(/^refused: .*belongs to no task or test.*^refused: /ms);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("belongs to no task or test") });
  expect(model.requests).toEqual([]);
});

test("the config's pass-through hosts stay open, and a mistyped mode stops the process", async () => {
  const { project, model } = await setUp({
    "main.js": `import { ask } from "./client.js"; console.log(await ask("q"));`,
    "flowtape.config.ts": `import { defineConfig } from "flowtape";
      export default defineConfig({ http: { passthrough: ["127.0.0.1"] } });`,
  });
  expect((await project.node([...REGISTER, "main.js"], { env: model.env })).stdout).toBe("q #1\n");
  const mistyped = await project.node([...REGISTER, "main.js"], { env: { ...model.env, FLOWTAPE_MODE: "replya" } });
  expect(mistyped).toMatchObject({ code: 2, stderr: expect.stringContaining('"replay"') });
  expect(model.requests).toHaveLength(1);
});
