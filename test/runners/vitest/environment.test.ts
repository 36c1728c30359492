import { expect, test } from "vitest";
import { Deck } from "../../../src/tape/deck.ts";
import { serve } from "../../http/support/servers.ts";
import { MADE_UP_KEY } from "../../support/counting-model.ts";
import { createSuite } from "./support.ts";

const TAVILY = "tvly-Qm7Zx2Lp9Vb4Nc8Kd3Wf";
const NOTHING = Object.fromEntries(
  ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"].map((name) => [name, undefined]),
);
const gated = (key, prompt) =>
  `test.skipIf(!process.env.${key})("${prompt}", async () => saw("${prompt}", await ask("${prompt}")));\n`;
const environmentOf = (project, file) => new Deck(project.path("tapes", file)).manifest().environment;

test("a gated test runs in a replay if it was recorded, and skips if it was not, whatever keys are set today", async () => {
  const { project, model, pass, run } = await createSuite({
    "a.test.js": `${gated("TAVILY_API_KEY", "search")}${gated("XAI_API_KEY", "grok")}
      import { runFlow } from "flowtape";
      test("stubs", () => {
        vi.stubEnv("XAI_API_KEY", "test-key");
        return runFlow(function inner() { return ask(process.env.XAI_API_KEY ? "with a key" : "without"); });
      });`,
    "no-deck.test.js": `test("keys", () => saw("keys", Object.keys(process.env).filter((name) => /_API_KEY|^AWS_ACCESS/.test(name)).sort()));`,
  });
  const { seen } = await pass("record", [], { env: { TAVILY_API_KEY: TAVILY } });
  const keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "TAVILY_API_KEY"];
  const env = { ...NOTHING, XAI_API_KEY: MADE_UP_KEY };
  expect((await pass("replay", [], { env })).seen).toEqual({ search: seen.search, keys });

  project.edit("a.test.js", 'ask("search")', 'ask("find")');
  expect(await run("replay", ["a.test.js"], { env })).toMatchObject({
    code: 1,
    output: expect.stringContaining("+ find"),
  });
  expect(model.requests).toHaveLength(2);
});

test("a clone needs no .env for its base URL or a token that it sent, and the deck holds no secret", async () => {
  const { project, model, pass } = await createSuite({
    "a.test.js": `import { existsSync } from "node:fs";
      if (existsSync(".env")) process.loadEnvFile(".env");
      const { GATEWAY, GATEWAY_TOKEN, OTHER_TOKEN, TAVILY_API_KEY, XAI_API_KEY } = process.env;
      test("a", async () => {
        const body = JSON.stringify({ messages: [{ content: "hi" }] });
        await fetch(GATEWAY + "/chat/completions", { method: "POST", headers: { authorization: GATEWAY_TOKEN.trim() }, body });
        saw("env", { OTHER_TOKEN, TAVILY_API_KEY, XAI_API_KEY });
      });`,
  });
  const secrets = { GATEWAY_TOKEN: "gw4Hs8Jq2Zt6Xv1B", OTHER_TOKEN: "ot9Rk3Lm7Pw5Yc2D", TAVILY_API_KEY: TAVILY };
  const urls = {
    GATEWAY: `${model.url}/v1`,
    GROQ_BASE_URL: "https://me:hunter2@groq.invalid/v1",
    OLLAMA_BASE_URL: "https://ollama.invalid/?code=abc",
    OPENAI_API_BASE: `https://gateway.invalid/${secrets.OTHER_TOKEN}/v1`,
    AZURE_OPENAI_ENDPOINT: "https://azure.invalid",
  };
  const dotenv = Object.entries({ ...secrets, ...urls }).map((pair) => `${pair.join("=")}\n`);
  project.write({ ".env": dotenv.join("") });
  await pass("record", [], { env: NOTHING });
  expect(project.readJson("tapes/a.test.js/deck.json").environment).toEqual({
    keys: ["GATEWAY_TOKEN", "TAVILY_API_KEY"],
    urls: { AZURE_OPENAI_ENDPOINT: "https://azure.invalid", GATEWAY: "http://localhost/v1" },
  });

  project.write({ ".env": `TAVILY_API_KEY=${TAVILY}\nXAI_API_KEY=${MADE_UP_KEY}\n` });
  expect((await pass("replay", [], { env: NOTHING })).seen.env).toEqual({ TAVILY_API_KEY: TAVILY, XAI_API_KEY: "" });
  project.remove(".env");
  expect((await pass("replay", [], { env: NOTHING })).seen.env).toEqual({
    TAVILY_API_KEY: expect.stringContaining("placeholder"),
  });
  expect(model.requests).toHaveLength(1);
});

test("branches that record with other keys merge, and a key goes only once no tape needs it", async () => {
  const { project, pass } = await createSuite({
    "a.test.js": gated("OPENAI_API_KEY", "first") + gated("XAI_API_KEY", "grok") + gated("GROQ_API_KEY", "groq"),
  });
  project.write({ ".gitignore": "node_modules\nruns\n" });
  await pass("record");
  project.commit().git("branch", "other");
  await pass("record-missing", [], { env: { XAI_API_KEY: MADE_UP_KEY } });
  project.commit().git("checkout", "-q", "other");
  await pass("record-missing", [], { env: { GROQ_API_KEY: MADE_UP_KEY } });
  project.commit().git("merge", "-q", "main");
  expect(Object.keys((await pass("replay", [], { env: NOTHING })).seen)).toEqual(["first", "grok", "groq"]);

  await pass("record", [], { env: { GROQ_API_KEY: MADE_UP_KEY } });
  expect(environmentOf(project, "a.test.js").keys).toContain("XAI_API_KEY");
  await pass("record", [], { env: { GROQ_API_KEY: MADE_UP_KEY, XAI_API_KEY: MADE_UP_KEY, ANTHROPIC_API_KEY: "" } });
  expect(environmentOf(project, "a.test.js").keys).toEqual(["GROQ_API_KEY", "OPENAI_API_KEY", "XAI_API_KEY"]);
});

test("a deck that names no environment keeps the usual keys, also after one more test is recorded", async () => {
  const { project, pass } = await createSuite({ "a.test.js": gated("XAI_API_KEY", "grok") });
  await pass("record", [], { env: { XAI_API_KEY: MADE_UP_KEY } });
  const { environment, ...older } = project.readJson("tapes/a.test.js/deck.json");
  project.write({ "tapes/a.test.js/deck.json": older, "a.test.js": project.read("a.test.js") + gated("PATH", "new") });
  await pass("record-missing");
  expect(Object.keys((await pass("replay", [], { env: NOTHING })).seen)).toEqual(["grok", "new"]);
});

test("a flow and a command replay with the keys of their recording, and a child's login counts as a key", async () => {
  const keys = 'Object.keys(process.env).filter((name) => name.endsWith("_API_KEY")).sort().join()';
  const { project, model } = await createSuite({
    "flow.js": `import { ask } from "./helpers.js"; export const flow = async () => ask(${keys});`,
    "child.js": `import { ask } from "./helpers.js"; await ask("hi"); console.log(${keys});`,
  });
  const env = { ...model.urls, MISTRAL_API_KEY: MADE_UP_KEY };
  const recorded = await project.cli("run flow.js:flow --record --json", { env });
  expect(recorded.json.value).toBe("MISTRAL_API_KEY #1");
  expect((await project.cli("run flow.js:flow --replay --json")).json).toMatchObject({
    ok: true,
    value: recorded.json.value,
  });

  expect((await project.cli("exec --record tapes/child -- node child.js", { env })).code).toBe(0);
  expect(await project.cli("exec --replay tapes/child -- node child.js")).toMatchObject({
    code: 0,
    stdout: "MISTRAL_API_KEY,OPENAI_API_KEY\n",
  });
});

test("an app that checks its own variable for a key's prefix replays and refreshes with no key", async () => {
  const { project, model } = await createSuite({
    "flow.js": `import { task } from "flowtape";
      const key = process.env.OPENAI_KEY;
      if (!key?.startsWith("sk-")) throw new Error("No model found");
      const body = JSON.stringify({ messages: [{ content: "hi" }] });
      const post = () => fetch(process.env.OPENAI_BASE_URL + "/chat/completions?key=" + key, { method: "POST", body });
      const ask = task("ask", { run: async () => (await post()).json() });
      export const flow = () => ask();`,
  });
  const env = { ...model.urls, OPENAI_KEY: MADE_UP_KEY };
  expect((await project.cli("run flow.js:flow --record", { env })).code).toBe(0);
  for (const command of ["run flow.js:flow --replay", "refresh --all --yes", "verify"]) {
    const { code, stdout, stderr } = await project.cli(command);
    expect(code, stdout + stderr).toBe(0);
  }
  expect(model.requests).toHaveLength(1);
});

test("a base URL keeps a port that http.hosts names, so that a clone's requests reach the tape", async () => {
  const shop = await serve((_, response) => response.end("in stock"));
  const { project, pass } = await createSuite({
    "a.test.js": `test("a", async () => saw("a", await (await fetch(process.env.SHOP_URL + "/stock")).text()));`,
    "flowtape.config.json": { http: { hosts: [new URL(shop.url).host] } },
  });
  await pass("record", [], { env: { SHOP_URL: shop.url } });
  expect(environmentOf(project, "a.test.js").urls.SHOP_URL).toBe(shop.url);
  expect((await pass("replay")).seen).toEqual({ a: "in stock" });
  expect(shop.requests).toHaveLength(1);
});
