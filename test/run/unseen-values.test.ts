import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";

const FLOW = `import { task } from "flowtape";
const make = (factor) => task("made", { run: () => factor });
const made = make(3);
let rate = 0;
const fee = task("fee", { run: () => rate });
export const closed = ({ n }) => task("double", { run: () => n * 2 })();
export const declared = ({ n }) => task("triple", { outsideState: () => n, run: () => n * 3 })();
export const assigned = ({ n }) => { rate = n; return fee(); };
export const factory = () => made();`;

const run = (project, flow, flag, n) => project.cli(`run flow.ts:${flow} ${flag} --json --kwargs {"n":${n}}`);

test.each([
  ["closed", "double uses n, "],
  ["assigned", "fee uses rate, "],
])("a value that no fingerprint holds is warned of in a recording, a replay and freshness: %s", async (flow, text) => {
  const project = createProject({ "flow.ts": FLOW });
  const warnings = [expect.stringMatching(`^${text}[^]*outsideState`)];
  expect((await run(project, flow, "--record", 1)).json).toMatchObject({ ok: true, warnings });
  expect((await run(project, flow, "--replay --strict", 5)).json).toMatchObject({ warnings });
  expect((await project.cli("freshness --json")).json).toMatchObject({ warnings });
});

test("with outsideState there is no warning, and another value makes the tape stale", async () => {
  const project = createProject({ "flow.ts": FLOW });
  expect((await run(project, "declared", "--record", 1)).json).toMatchObject({ ok: true, warnings: [] });
  const { json } = await run(project, "declared", "--replay --strict", 5);
  expect(json).toMatchObject({ ok: false, error: { message: expect.stringContaining("stale") } });
});

test("a factory that is called as its module loads needs no warning", async () => {
  const { json } = await run(createProject({ "flow.ts": FLOW }), "factory", "--record", 1);
  expect(json).toMatchObject({ ok: true, value: 3, warnings: [] });
});
