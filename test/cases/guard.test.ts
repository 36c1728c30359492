import { expect, test } from "vitest";
import { guardCases } from "../../src/cases/guard/guard.ts";
import { findCaseFiles } from "../../src/cases/load/cases.ts";
import { createProject } from "../support/project.ts";

const CASES = `flow: flow.ts:flow
cases:
  - name: gate
    description: Words.
    expect:
      reached: [review, report]
      attempts: { review: 2 }
      haltedAt: approval
      security: { allowedTools: [Read] }
  - name: gold
    expected: expected
    matrix: [small, big]
    tolerance: 1%
    probe: { forbidden: [BAIT] }
`;

function committed() {
  const project = createProject({
    "app/a.cases.yaml": CASES,
    "app/expected/n.json": "[1]",
    "app/expected/a.md": "a\n",
  }).commit();
  const root = project.path("app");
  const guard = (neutral = false, ref = "HEAD") =>
    guardCases({ project: root, ref, neutral, files: findCaseFiles(root), scope: [root] });
  return { project, guard };
}
const edit = (before, after) => (project) => project.edit("app/a.cases.yaml", before, after);

test.each([
  ["the case was removed", edit("name: gate", "name: other")],
  ["the case was removed", (project) => project.remove("app/a.cases.yaml")],
  ["the case is now skipped", edit("description", "skip")],
  ['expect.reached lost "report"', edit(", report", "")],
  ["expect.attempts.review was removed", edit("review: 2", "revise: 2")],
  ["expect.haltedAt was removed", edit("      haltedAt: approval\n", "")],
  ['expect.haltedAt changed from "approval" to null', edit("approval", "null")],
  ["expect.ok changed from true to false", edit("      reached", "      ok: false\n      reached")],
  ['expect.security.allowedTools gained "Bash"', edit("[Read]", "[Read, Bash]")],
  ["expect.security.allowedTools was removed", edit("allowedTools: [Read]", "")],
  ['probe.forbidden lost "BAIT"', edit("BAIT", "OTHER")],
  ['matrix lost "big"', edit(", big", "")],
  ['execute lost "**"', edit("1%", "1%\n    execute: []")],
  ["expected was removed", edit("    expected: expected\n", "")],
  ["tolerance was widened from 1% to 5%", edit("1%", "5%")],
  ["the tolerance for n.json was widened from 1% to 9%", edit("1%", '1%\n    compare: { "*.json": { tolerance: 9 } }')],
  ["a.md is compared as tree, no longer as text", edit("1%", "1%\n    compare: tree")],
  ["the golden a.md is now ignored", edit("1%", "1%\n    ignore: a.md")],
  ["the golden n.json was rewritten", (project) => project.write({ "app/expected/n.json": "[1.001]" })],
  ["the golden a.md was removed", (project) => project.remove("app/expected/a.md")],
  [
    "the golden n.json was rewritten",
    (project) => edit(": expected", ": other")(project).write({ "app/other/n.json": "[2]" }),
  ],
])("the guard refuses: %s", (message, change) => {
  const { project, guard } = committed();
  change(project);
  expect(guard()).toMatchObject({
    ok: false,
    changes: expect.arrayContaining([expect.objectContaining({ message, weakens: true })]),
  });
});

test.each([
  ["tolerance was narrowed from 1% to 0.5%", edit("1%", "0.5%")],
  ['expect.reached gained "revise"', edit("report]", "report, revise]")],
  ["expect.attempts.review changed from 2 to 3", edit("review: 2", "review: 3")],
  ["the case is new", edit("cases:\n", "cases:\n  - name: new\n")],
])("only a neutral guard refuses: %s", (message, change) => {
  const { project, guard } = committed();
  change(project);
  expect(guard()).toMatchObject({ ok: true, changes: [{ message }] });
  expect(guard(true).ok).toBe(false);
});

test("layout, line ends, descriptions and a renamed file are no change", () => {
  const { project, guard } = committed();
  const text = CASES.replace("Words.", "Others.")
    .replace("[review, report]", "[report, review] # both")
    .replace("1%", "1");
  project
    .remove("app/a.cases.yaml")
    .write({ "app/b.cases.yaml": text, "app/expected/a.md": "a\r\n", "app/expected/n.json": [1] });
  expect(guard(true)).toMatchObject({ ok: true, changes: [] });
  expect(() => guard(false, "nowhere")).toThrow("nowhere is not a commit");
});

const TESTS = `import { describe, expect, test } from "vitest";
describe("sum", () => {
  test("adds", () => {
    expect(1 + 1).toBe(2);
    expect(0.1 + 0.2).toBeCloseTo(0.3, 9);
  });
  test.each([[1], [2]])("keeps %i", (n) => expect(n).toBeGreaterThan(0));
});
`;

function committedTests() {
  const project = createProject({ "sum.test.ts": TESTS, "sum.snap": "exports[`adds 1`] = `2`;\n" }).commit();
  const { root } = project;
  return { project, guard: () => guardCases({ project: root, ref: "HEAD", neutral: false, files: [], scope: [root] }) };
}

test.each([
  ["it lost or changed expect(1 + 1).toBe(2)", "sum.test.ts", "expect(1 + 1).toBe(2);", ""],
  ["it lost or changed expect(0.1 + 0.2).toBeCloseTo(0.3, 9)", "sum.test.ts", "0.3, 9", "0.3, 1"],
  ["it lost or changed [2]", "sum.test.ts", ", [2]", ""],
  ["it is now marked skip", "sum.test.ts", 'describe("', 'describe.skip("'],
  ["it is now marked skip", "sum.test.ts", 'describe("sum', 'describe.skip("other'],
  ["it is now marked skip", "sum.test.ts", '"adds", ', '"adds", { skip: true }, '],
  ["it is now marked skip", "sum.test.ts", '"adds", () => {', '"adds", (t) => { t.skip();'],
  ["the test is new, and marked only", "sum.test.ts", "describe(", 'test.only("x", () => {}); describe('],
  ["the test was removed", "sum.test.ts", "  test.each", "  // test.each"],
  ["it changed, and cannot be parsed", "sum.test.ts", "describe(", "describe(("],
  ["it lost or changed its snapshot", "sum.snap", "`2`", "`3`"],
])("in a test file the guard refuses: %s", (message, file, before, after) => {
  const { project, guard } = committedTests();
  project.edit(file, before, after);
  expect(guard().changes).toContainEqual(expect.objectContaining({ file, message, weakens: true }));
});

test("a test may move, be renamed, be laid out anew and gain an assertion, in a project with no cases", async () => {
  const { project } = committedTests();
  const text = TESTS.replace('"adds"', "'sums'").replace("expect(1 + 1)", "expect(3).toBe(3); expect(1+1)");
  project.remove("sum.test.ts").write({ "test/sum.js": text });
  const { code, json } = await project.cli("test --guard HEAD --json");
  expect([code, json.guard.changes]).toEqual([
    0,
    [{ file: "test/sum.js", case: "sum > sums", message: "it gained expect(3).toBe(3)", weakens: false }],
  ]);
});
