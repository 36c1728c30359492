import { expect, test } from "vitest";
import { json } from "../http/support/servers.ts";
import { ASK_OR_NONE, failingModel, OUTAGES } from "../support/outages.ts";
import { PIPELINE, recordedPipeline } from "../support/pipeline.ts";
import { createProject } from "../support/project.ts";

const TAPE = "tapes/post/title/title.json";
const withAsk = (before, after) => ({ ...PIPELINE, "llm.ts": PIPELINE["llm.ts"].replace(before, after) });

test("a task that swallows an outage keeps its earlier tape, unless failures are asked for", async () => {
  const { project, cli, model } = await recordedPipeline(withAsk(/throw new Error\(.*\)/, 'return "untitled"'));
  const good = project.read(TAPE);
  model.status = 503;
  const { json: report, stderr } = await cli("run flow.ts:post --record");
  expect(stderr).toContain("title was not recorded: it went on after the status 503, so its earlier tape stays");
  expect(report.ok).toBe(false);
  expect(report.recorded.unreplayable.map(({ key }) => key)).toEqual(["write-tea", "title"]);
  expect(project.read(TAPE)).toBe(good);
  await cli("run flow.ts:post --record --keep-failures");
  expect(project.readJson(TAPE).attempts[0].output).toBe("untitled");
});

test("a task that does without the model when its key is missing keeps its earlier tape", async () => {
  const files = withAsk("const response", 'if (!process.env.OPENAI_API_KEY) return "untitled";\n  const response');
  const { project, cli } = await recordedPipeline(files);
  const good = project.read(TAPE);
  const { stderr } = await cli("run flow.ts:post --record", { OPENAI_API_KEY: undefined });
  expect(stderr).toContain("title was not recorded: it made no request this time");
  expect(project.read(TAPE)).toBe(good);
});

test("a task that is edited to need no model is recorded anew", async () => {
  const { project, cli } = await recordedPipeline();
  project.edit("llm.ts", "const response", 'if (content) return "untitled";\n  const response');
  expect((await cli("rerecord --yes")).code).toBe(0);
  expect(project.readJson(TAPE).attempts[0].output).toBe("untitled");
});

async function asking(run) {
  const model = await failingModel();
  const project = createProject({
    "flow.mjs": `import { task } from "flowtape"; ${ASK_OR_NONE}
      const both = task("both", { run: async () => ${run} });
      export const go = () => both();`,
  });
  const record = async (flags = "") =>
    (await project.cli(`run flow.mjs:go --record${flags}`, { env: model.env })).stderr;
  return { project, model, record, output: () => project.readJson("tapes/go/both/both.json").attempts[0].output };
}

test("an outage of any kind, on a request that is not a task's last, keeps its earlier tape", async () => {
  const { model, record, output } = await asking('[await ask("first"), await ask("second")]');
  await record();
  for (const [words, fail] of OUTAGES) {
    model.fail = fail;
    expect(await record()).toContain(`both was not recorded: it went on after ${words}, so its earlier tape stays`);
    expect(output()).toEqual(["#1", "#2"]);
  }
});

test("a fallback fails a first recording and leaves no tape, unless failures are asked for", async () => {
  const { project, model, record, output } = await asking('[await ask("first"), await ask("second")]');
  model.fail = (response) => json(response, {}, 503);
  expect(await record()).toMatch(/both was not recorded: it went on after the status 503\n.*--keep-failures/);
  expect(project.exists("tapes/go/both/both.json")).toBe(false);
  expect(await record(" --keep-failures")).not.toContain("error");
  expect(output()[0]).toBe("none");
  expect(await record()).not.toContain("error");
});

test("a fallback after a bad request replaces no good answers", async () => {
  const { model, record, output } = await asking('[await ask("first"), await ask("second")]');
  await record();
  model.fail = (response) => json(response, {}, 400);
  expect(await record()).toContain("it went on after the status 400, so its earlier tape stays");
  expect(output()).toEqual(["#1", "#2"]);
});

test("a request that is answered when it is sent again is no fallback", async () => {
  const { model, record, output } = await asking(
    '[await ask("first"), await ask("first")].find((text) => text !== "none")',
  );
  await record();
  model.fail = (response, count) => json(response, count === 3 ? {} : { text: "again" }, count === 3 ? 429 : 200);
  expect(await record()).not.toContain("warning");
  expect(output()).toBe("again");
});

test("a task inside another that swallows an outage keeps the outer task's earlier tape", async () => {
  const { model, record, output } = await asking('task("inner", { run: () => ask("first") })()');
  await record();
  const [words, fail] = OUTAGES[0];
  model.fail = fail;
  expect(await record()).toContain(`both was not recorded: in inner inside it, it went on after ${words}`);
  expect(output()).toBe("#1");
});
