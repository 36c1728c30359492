import { fileURLToPath } from "node:url";
import { type Config, runFlow } from "flowtape";
import { type StubScript, stubAgent } from "flowtape/testing";
import { expect, test } from "vitest";
import { docs } from "./flow.ts";

const three = { points: ["It adds.", "It subtracts.", "It has no side effects."] };

/** Runs the pipeline on a copy of its project. `prepare` and `report` really run; `review` gives its example. */
async function run(script: StubScript, config: Config = {}) {
  const agent = stubAgent(script);
  const workspace = fileURLToPath(new URL("project", import.meta.url));
  const options = { stub: true, stubAgent: agent, execute: ["prepare", "report"], workspace, config };
  const report = await runFlow(docs, { units: ["alpha"] }, options);
  expect(report.ok).toBe(true);
  expect(report.value).toEqual({ file: "report.md", modules: 1 });
  expect(agent.unused()).toEqual([]);
  return {
    task: report.tasks.find(({ key }) => key === "summarize-alpha"),
    launches: agent.launches.filter(({ kind }) => kind === "summarize"),
  };
}

test("a summary with too few points is corrected within its attempt", async () => {
  const { task, launches } = await run({ summarize: [{ output: { points: ["It adds."] } }, { output: three }] });
  expect(task).toMatchObject({ stop: "completed", attempts: 1 });
  expect(launches.map(({ correction }) => correction)).toEqual([false, true]);
  expect(launches[1]?.prompt).toContain("exactly three points expected");
});

test("a summary that fails is retried", async () => {
  const { task, launches } = await run({ summarize: [{ stop: "error", reason: "reset" }, { output: three }] });
  expect(task).toMatchObject({ stop: "completed", attempts: 2 });
  expect(launches[1]?.prompt).toBe(launches[0]?.prompt);
});

test("a rate-limited summary fails over to the next route", async () => {
  const { task, launches } = await run(
    { summarize: [{ stop: "rate_limited" }, { output: three }] },
    { defaults: { agent: "claude", model: "large", fallbacks: [{ agent: "codex", model: "spare" }] } },
  );
  expect(task).toMatchObject({ stop: "completed", attempts: 1 });
  expect(launches.map(({ agent, model }) => `${agent} ${model}`)).toEqual(["claude large", "codex spare"]);
});

test("a summary that was written before a timeout counts as partial", async () => {
  const { task } = await run({ summarize: { output: three, stop: "timeout" } });
  expect(task).toMatchObject({ stop: "partial", attempts: 1 });
});
