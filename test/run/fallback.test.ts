import { expect, test } from "vitest";
import { countingModel } from "../support/counting-model.ts";
import { ASK_OR_NONE, failingModel, OUTAGES } from "../support/outages.ts";
import { createProject } from "../support/project.ts";

const MAIN = `
  import { withTape } from "flowtape";
  async function ask() {
    if (!process.env.OPENAI_API_KEY) throw new Error("no key");
    const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: "sum up" }] });
    const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
    return (await response.json()).choices[0].message.content;
  }
  console.log(await withTape({ deck: "tapes/t", name: "one" }, () => ask().catch(() => "no summary")));
`;

test.for([
  ["its key is missing", { OPENAI_API_KEY: "" }, undefined, "it made no request this time, so its tape is kept"],
  ["its key is refused", {}, 401, "kept 1 earlier answer"],
  ["the server is down", {}, 503, "kept 1 earlier answer"],
])("a test that passes on its fallback keeps its good answer when %s", async ([, variables, status, warning]) => {
  const model = await countingModel();
  const project = createProject({ "main.mjs": MAIN });
  const record = (more = {}) => project.node(["main.mjs"], { env: { ...model.env, FLOWTAPE_MODE: "record", ...more } });
  await record();
  model.status = status;
  expect(await record(variables)).toMatchObject({ stdout: "no summary\n", stderr: expect.stringContaining(warning) });
  expect(await project.node(["main.mjs"], { env: model.urls })).toMatchObject({ stdout: "sum up #1\n", stderr: "" });
});

test("a test keeps its good answer through an outage of any kind", async () => {
  const model = await failingModel();
  const project = createProject({
    "main.mjs": `import { withTape } from "flowtape"; ${ASK_OR_NONE}
      console.log(await withTape({ deck: "tapes/t", name: "one" }, () => ask("first")));`,
  });
  const run = (FLOWTAPE_MODE) => project.node(["main.mjs"], { env: { ...model.env, FLOWTAPE_MODE } });
  await run("record");
  for (const [words, fail] of OUTAGES) {
    model.fail = fail;
    expect((await run("record")).stderr, words).toContain("kept 1 earlier answer");
  }
  expect((await run("replay")).stdout).toBe("#1\n");
});
