import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { counted, createWorkspace, fail, inTurn } from "../support/runs.ts";

const SEED = Number(process.env.FLOWTAPE_STRESS_SEED ?? 20_260_101);
const RUNS = Math.ceil(Number(process.env.FLOWTAPE_FUZZ_RUNS ?? 150) / 5);
const config = { defaults: { backoffMs: 0 } };

const step = fc.record({
  kind: fc.constantFrom("ask", "edit"),
  unit: fc.constantFrom("a", "b"),
  /** Calls that do not say whose they are share a fingerprint, so only their order tells them apart. */
  signed: fc.boolean(),
  failures: fc.constantFrom(0, 0, 0, 1, 2),
  rounds: fc.integer({ min: 1, max: 3 }),
  delays: fc.array(fc.nat(6), { minLength: 3, maxLength: 3 }),
});
const branches = fc.array(fc.array(step, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 4 });

/** Every real attempt gives an answer that no other does, so a swap cannot go unseen. */
function flowOf(plan, label) {
  const delays = plan.flat().flatMap((item) => item.delays);
  const run = async ({ params, attempt, kind, unit, cwd }, count) => {
    for (let left = delays[count % delays.length]; left > 0; left--) await turn();
    const answer = `${label} ${kind} ${count}`;
    if (kind === "edit") appendFileSync(join(cwd, `${unit}.txt`), `${answer}\n`);
    return attempt <= params.failures ? fail(answer) : answer;
  };
  const kinds = {
    ask: counted("ask", run, { retries: 1 }),
    edit: counted("edit", run, { retries: 1, inputs: ["{unit}.txt"], changes: ["{unit}.txt"] }),
  };
  const loop = (branch, { kind, unit, signed, failures, rounds }) =>
    inTurn(Array(rounds), async () => {
      const { output, reason, attempts } = await kinds[kind].settle(unit, { failures, from: signed ? branch : null });
      return [output ?? reason, attempts];
    });
  return () => Promise.all(plan.map((steps, branch) => inTurn(steps, (item) => loop(branch, item))));
}

async function expectReplayOf(recorded, workspace, flow) {
  const tree = workspace.tree();
  const replayed = await workspace.replay(flow, { strict: true, config });
  expect(replayed).toMatchObject({ ok: true, value: recorded.value, warnings: [] });
  expect(replayed.tasks.every((task) => task.source === "played")).toBe(true);
  expect(workspace.tree()).toEqual(tree);
}

test("each branch of a random concurrent flow gets its own answers", async () => {
  const property = fc.asyncProperty(branches, fc.integer({ min: 1, max: 5 }), async (plan, concurrency) => {
    const workspace = createWorkspace();
    const flow = flowOf(plan, "first");
    await expectReplayOf(await workspace.record(flow, { concurrency, config }), workspace, flow);
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS });
});

test("it does so too when it was recorded over another flow's deck", async () => {
  const modes = fc.constantFrom("record", "recordMissing");
  const property = fc.asyncProperty(branches, branches, modes, async (earlier, plan, mode) => {
    const workspace = createWorkspace();
    await workspace.record(flowOf(earlier, "first"), { config });
    const flow = flowOf(plan, "second");
    await expectReplayOf(await workspace[mode](flow, { strict: true, keepFailures: true, config }), workspace, flow);
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS });
});
