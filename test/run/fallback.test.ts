import { expect, test } from "vitest";
import { countingModel } from "../support/counting-model.ts";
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
