import { expect, test } from "vitest";
import { PIPELINE, recordedPipeline } from "../support/pipeline.ts";

const TAPE = "tapes/post/title/title.json";
const withAsk = (before, after) => ({ ...PIPELINE, "llm.ts": PIPELINE["llm.ts"].replace(before, after) });

test("a task that swallows an outage keeps its earlier tape, unless failures are asked for", async () => {
  const { project, cli, model } = await recordedPipeline(withAsk(/throw new Error\(.*\)/, 'return "untitled"'));
  const good = project.read(TAPE);
  model.status = 503;
  const { json, stderr } = await cli("run flow.ts:post --record");
  expect(stderr).toContain("title: it went on after the status 503, so its earlier tape stays");
  expect(json.recorded.unreplayable.map(({ key }) => key)).toEqual(["write-tea", "title"]);
  expect(project.read(TAPE)).toBe(good);
  await cli("run flow.ts:post --record --keep-failures");
  expect(project.readJson(TAPE).attempts[0].output).toBe("untitled");
});

test("a task that does without the model when its key is missing keeps its earlier tape", async () => {
  const files = withAsk("const response", 'if (!process.env.OPENAI_API_KEY) return "untitled";\n  const response');
  const { project, cli } = await recordedPipeline(files);
  const good = project.read(TAPE);
  const { stderr } = await cli("run flow.ts:post --record", { OPENAI_API_KEY: undefined });
  expect(stderr).toContain("title: it made no request this time, so its earlier tape stays");
  expect(project.read(TAPE)).toBe(good);
});

test("a task that is edited to need no model is recorded anew", async () => {
  const { project, cli } = await recordedPipeline();
  project.edit("llm.ts", "const response", 'if (content) return "untitled";\n  const response');
  expect((await cli("rerecord --yes")).json.ok).toBe(true);
  expect(project.readJson(TAPE).attempts[0].output).toBe("untitled");
});
