import { countingModel } from "./counting-model.ts";
import { createProject } from "./project.ts";

/** A pipeline as a new user writes one: prompts and a helper in modules, a prompt read from disk, and nothing declared. */
export const PIPELINE = {
  "llm.ts": `
const MODEL = "small";
export async function ask(content: string): Promise<string> {
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
    method: "POST",
    body: JSON.stringify({ model: MODEL, messages: [{ role: "user", content }] }),
  });
  if (!response.ok) throw new Error("the model said " + response.status);
  return (await response.json()).choices[0].message.content;
}
export const unused = () => 1;
`,
  "prompts.ts": `
export const outline = (topic: string) => "Outline " + topic;
export const draft = (plan: string) => "Draft from " + plan;
export const polish = (text: string) => "Polish " + text;
`,
  "prompts/title.md": "Give a title\n",
  "flow.ts": `
import * as fs from "node:fs";
import { task } from "flowtape";
import { ask } from "./llm.ts";
import { draft, outline, polish } from "./prompts.ts";

const write = task("write", {
  run: async ({ unit }) => {
    const plan = await ask(outline(unit));
    const text = await ask(draft(plan));
    return ask(polish(text));
  },
});
const title = task("title", { run: () => ask(fs.readFileSync("prompts/title.md", "utf8")) });

export async function post() {
  return [await write("tea"), await title()];
}
`,
};

/** A project with these files and a scripted model. `cli` adds `--json`, and has the model's address and key. */
export async function projectWithModel(files = PIPELINE, options = {}) {
  const model = await countingModel();
  const project = createProject(files, options);
  const cli = (args, env = {}) => project.cli(`${args} --json`, { env: { ...model.env, ...env } });
  /** What `freshness` says of each key, with the paths that explain a changed one. */
  const statuses = async (env = {}) => {
    const { json } = await cli("freshness", env);
    const said = ({ status, why }) => [status, ...new Set(why.map(({ path }) => path))].join(" ");
    return Object.fromEntries(json.tapes.map((tape) => [tape.key, said(tape)]));
  };
  /** How many requests reached the model while `work` ran. */
  const paidFor = async (work) => {
    const before = model.requests.length;
    await work();
    return model.requests.length - before;
  };
  return { model, project, cli, statuses, paidFor };
}

export async function recordedPipeline(files = PIPELINE, env = {}) {
  const made = await projectWithModel(files);
  const recording = await made.cli("run flow.ts:post --record", env);
  if (recording.code !== 0) throw new Error(recording.stderr);
  return { ...made, recording: recording.json };
}
