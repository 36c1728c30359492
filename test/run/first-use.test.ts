import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { explainMiss } from "../../src/http/miss.ts";
import { runFlow, task, withTape } from "../../src/index.ts";
import { countingModel } from "../support/counting-model.ts";
import { createProject, Project, temporaryDirectory } from "../support/project.ts";

const AGENT = `import { readFileSync, writeFileSync } from "node:fs";
const call = JSON.parse(readFileSync(process.env.FLOWTAPE_CALL, "utf8"));
writeFileSync(call.usagePath, JSON.stringify({ inputTokens: 1000, outputTokens: 500 }));
console.log(readFileSync(0, "utf8"));`;
const CONFIG = {
  agents: { mine: { type: "command", command: ["node", "agent.mjs"] } },
  defaults: { agent: "mine", model: "m" },
  prices: { m: { input: 1000, output: 2000 } },
};
const FLOW = `import { agentTask } from "flowtape";
const ask = agentTask("ask", { instructions: "Say it." });
const review = agentTask("review", { plugin: "../plugin", role: "reviewer" });
export const asks = async ({ units }) => { for (const unit of units) await ask(unit); return units; };
export const reviews = () => review("a");`;
const FILES = { "flow.ts": FLOW, "agent.mjs": AGENT, "flowtape.config.json": CONFIG };

test("prices give a cost to the tokens that an agent reports, and --max-cost stops on it", async () => {
  const project = createProject(FILES);
  const { json } = await project.cli('run flow.ts:asks --max-cost 3 --json --kwargs {"units":["a","b","c"]}');
  expect(json).toMatchObject({ ok: false, costUsd: 4, launches: 2, warnings: [] });
});

test("a stub run takes the kwargs of the flow's deck, unless it is given some", async () => {
  const project = createProject(FILES);
  await project.cli('run flow.ts:asks --record --kwargs {"units":["a"]}');
  expect((await project.cli("run flow.ts:asks --stub --json")).json.value).toEqual(["a"]);
  expect((await project.cli('run flow.ts:asks --stub --json --kwargs {"units":["b"]}')).json.value).toEqual(["b"]);
});

test("a plugin beside the project replays in another place and in scratch, and its edits are seen", async () => {
  const [here, there] = [temporaryDirectory(), temporaryDirectory()];
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the plugin format's own placeholder
  const plugin = { "plugin/agents/reviewer.md": "Read ${CLAUDE_PLUGIN_ROOT}/rules.md", "plugin/rules.md": "one" };
  new Project(here).write(plugin);
  const project = new Project(join(here, "app")).link().write({ "package.json": { type: "module" }, ...FILES });
  const recorded = await project.cli("run flow.ts:reviews --record --json");
  expect(recorded.json.value).toContain(`Read ${join(here, "plugin")}/rules.md`);

  cpSync(here, there, { recursive: true, verbatimSymlinks: true });
  const moved = new Project(join(there, "app"));
  const replay = async () => (await moved.cli("run flow.ts:reviews --replay --scratch --json")).json.tasks;
  expect(await replay()).toMatchObject([{ source: "played", stale: false }]);
  new Project(there).write({ "plugin/rules.md": "two" });
  expect(await replay()).toMatchObject([{ source: "played", stale: true }]);
});

test("a task's miss and a request's miss each propose their remedy once", async () => {
  const cwd = temporaryDirectory();
  const { urls } = await countingModel();
  const request = () => fetch(`${urls.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body: "{}" });
  const step = task("step", { run: () => 1 });
  for (const body of [() => step(), request]) {
    await expect(withTape({ cwd, deck: "tapes/t", name: "t", mode: "replay" }, body)).rejects.toThrow(
      /\n {2}record it: give withTape the mode "record-missing"$/,
    );
  }
  const { problems } = await runFlow(request, {}, { cwd, replay: true });
  expect(problems[0]).toMatch(/\n {2}record it: run it with the option recordMissing$/);
});

test("a miss by the host alone points at the base URL", () => {
  const explain = (url) =>
    explainMiss({ method: "GET", url }, [{ method: "GET", url: "http://localhost/v1/models" }], new Set()).join("\n");
  expect(explain("https://api.openai.com/v1/models")).toContain("another base URL");
  expect(explain("http://localhost/v1/files")).not.toContain("another base URL");
});
