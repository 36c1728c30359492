import { expect, test } from "vitest";
import { outcomes, suiteProject } from "./support.ts";

const FLOW = `
const review = agentTask("review", {
  output: z.object({ approved: z.boolean(), note: z.string().optional() }).meta({ examples: [{ approved: true }] }),
  instructions: "Review.",
  validators: { short: ({ note = "" }) => (note.length < 9 ? [] : ["too long"]) },
  retries: 1,
});
const gate = task("gate", { run: () => "open" });
const publish = agentTask("publish", {
  instructions: "Publish.",
  changes: ["out.md"],
  validators: { written: (_, { cwd }) => (fs.existsSync(cwd + "/out.md") ? [] : ["no out.md"]) },
});
export async function flow() {
  for (let round = 1; round <= 2; round++) {
    if ((await review("a")).approved) return gate();
  }
  halt("approval");
}
`;
const yes = { task: "review", output: { approved: true } };
const no = { task: "review", output: { approved: false } };
const CASES = [
  {
    name: "gate",
    verdicts: [no, yes],
    expect: { reached: ["gate", "review-a~2"], attempts: { review: 2, "review-a": 2, "review-a~2": 1 } },
  },
  {
    name: "budget",
    verdicts: [{ task: "review", error: "down", times: 2 }],
    expect: { error: "down", attempts: { review: 2 } },
  },
  { name: "stop", verdicts: [no, no], expect: { haltedAt: "approval", notReached: ["gate"] } },
];

test("scenarios pass on a sound flow, start no agent, and name the kinds that none reaches", async () => {
  const { cases, run, agent } = suiteProject(FLOW);
  cases(CASES);
  const report = await run();
  expect(outcomes(report)).toEqual({ gate: "pass", budget: "pass", stop: "pass" });
  expect(report).toMatchObject({ ok: true, unreached: [{ flow: "flow.ts", kinds: ["publish"] }], costUsd: null });
  expect(report.cases.map(({ ran }) => ran)).toEqual(["scripted", "scripted", "scripted"]);
  expect(agent.launches).toBe(0);
});

test.each([
  ["an unreachable gate", "gate", "return gate()", "return round > 2 ? gate() : null", "gate was not reached"],
  [
    "a retry budget that never runs out",
    "budget",
    "retries: 1",
    "retries: 1e9",
    "the verdicts for review ran out: review-a, attempt 3",
  ],
  [
    "a skipped human stop",
    "stop",
    'halt("approval")',
    "await gate()",
    /gate should not be reached.*expected a halt at approval, got no halt/s,
  ],
])("a planted bug is caught: %s", async (_, name, before, after, message) => {
  const { cases, run, project } = suiteProject(FLOW);
  cases(CASES).edit("flow.ts", before, after);
  const report = await run({ case: name });
  expect(report.ok).toBe(false);
  expect(outcomes(report)[name]).toMatch(message);
  expect(project.readJson(`${report.cases[0].diagnostics}/case.json`).failures).toEqual(report.cases[0].failures);
});

test("nothing passes by checking nothing, or on verdicts and names that fit no task", async () => {
  const { cases, run } = suiteProject(FLOW);
  cases([
    { name: "nothing", verdicts: [yes], expect: { reached: [], benchmark: { calls: 0 } } },
    { name: "marked", skip: "later", expect: { reached: ["gate"] } },
    { name: "unused", verdicts: [yes, no], expect: { reached: ["gate"] } },
    { name: "ran-out", verdicts: [no], expect: { ok: false } },
    { name: "misspelt", expect: { notReached: ["pubilsh"] } },
    { name: "throws", verdicts: [{ task: "review", rateLimited: true, times: 2 }] },
    { name: "no-flow", flow: "flow.ts:flw", expect: { ok: false } },
  ]);
  const report = await run();
  expect(outcomes(report)).toEqual({
    nothing: "skipped",
    marked: "skipped",
    unused: "1 verdict for review left unused, of 2",
    "ran-out": "the verdicts for review ran out: review-a~2, attempt 1, came after all 1 were used",
    misspelt: 'the flow declares no kind for "pubilsh"; did you mean "publish"?',
    throws: expect.stringContaining("the run failed: review-a: rate limited"),
    "no-flow": expect.stringContaining('has no export "flw"'),
  });
  expect(report.cases[0].advice).toEqual(["calls: 1 is over 0"]);
});

test("a refused verdict ends its attempt, unless a correction follows it", async () => {
  const { cases, run } = suiteProject(FLOW);
  const long = { task: "review-a", output: { approved: true, note: "far too long" } };
  const short = { task: "review-a", output: { approved: true } };
  cases([
    {
      name: "retried",
      verdicts: [long, short],
      expect: { attempts: { review: 2 }, outputs: { review: { approved: true } } },
    },
    {
      name: "corrected",
      verdicts: [long, { ...short, correction: true }],
      execute: "gate",
      expect: { attempts: { review: 1 }, value: "open" },
    },
    {
      name: "wrong",
      verdicts: [short],
      expect: {
        value: "shut",
        stops: { review: "error" },
        outputs: { review: {} },
        files: { "in.txt": "out", b: true },
      },
    },
  ]);
  const report = await run();
  expect(outcomes(report)).toMatchObject({ retried: "pass", corrected: "pass" });
  expect(report.cases[2].failures.map((text) => text.split("\n")[0])).toEqual([
    "review-a should end error, and ended completed",
    "outputs.review.approved: expected nothing, got true",
    'in.txt should hold "out", and holds',
    "b should exist",
    expect.stringContaining('value: expected "shut"'),
  ]);
});

test("a loop that never ends is stopped and named", async () => {
  const { cases, run } = suiteProject(FLOW.replace("round <= 2", "true").replace("approved: true", "approved: false"));
  cases([{ name: "loop", maxTasks: 50, expect: { notReached: ["gate"] } }]);
  expect(outcomes(await run()).loop).toMatch(
    /^a loop that never ends: after 50 tasks the flow was still calling review/,
  );
});

test("a contract passes, or fails with exactly its codes", async () => {
  const { cases, run } = suiteProject(FLOW, { "answer.json": '\ufeff{ "approved": 1 }' });
  const contract = (name, given, failures) => ({ name, contract: { task: "review", ...given }, expect: { failures } });
  cases([
    contract("files", { task: "publish", files: { "out.md": "x" } }),
    contract("no-files", { task: "publish" }, ["written"]),
    contract("schema", { outputFile: "answer.json" }, ["schema"]),
    contract("missing", {}, ["missing_output"]),
    contract("other-code", { output: { approved: true, note: "far too long" } }, ["schema"]),
    contract("gone", { task: "reveiw" }, ["schema"]),
  ]);
  expect(outcomes(await run())).toEqual({
    ...{ files: "pass", "no-files": "pass", schema: "pass", missing: "pass" },
    "other-code": 'failures: expected ["schema"], got ["short"]\n  short: too long',
    gone: 'the flow declares no kind for "reveiw"; did you mean "review"?',
  });
});
