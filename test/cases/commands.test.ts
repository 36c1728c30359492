import { expect, test, vi } from "vitest";
import { below, parseXml } from "../../src/cases/expect/compare/xml.ts";
import { REPOSITORY } from "../support/project.ts";
import { suiteProject } from "./support.ts";

const FLOW = `const ask = agentTask("ask", { instructions: "Ask." });
export const flow = () => (console.log("noise"), ask());`;
const ODD = 'a <b> & "c" \u001b[31m';
const CASES = [
  { name: "good", expect: { reached: "ask" } },
  { name: ODD, expect: { notReached: "ask" } },
  { name: "idle", skip: "not today" },
];

test("test prints each case, and writes JSON and JUnit in which text stays text", async () => {
  const { project, cases } = suiteProject(FLOW);
  cases(CASES);
  const { code, json, stderr } = await project.cli("test --json --junit out/junit.xml");
  expect(code).toBe(1);
  expect(json.cases.map(({ name, status }) => [name, status])).toEqual([
    ["good", "pass"],
    [ODD, "fail"],
    ["idle", "skipped"],
  ]);
  expect(stderr).toContain("replay failed: 1 passed, 1 failed, 1 skipped (2 scripted), nothing spent");
  expect(stderr).not.toContain("\u001b");
  const root = parseXml(project.read("out/junit.xml"));
  expect(Object.fromEntries(root.attributes)).toMatchObject({ tests: "3", failures: "1", skipped: "1" });
  expect(
    below(root, "testsuite", "testcase").map(({ attributes, children }) => [attributes.get("name"), children[0].name]),
  ).toEqual([
    ["good", "system-out"],
    ['a <b> & "c" \\u001b[31m', "failure"],
    ["idle", "skipped"],
  ]);
});

test("test exits 2 when it cannot start", async () => {
  const { project, cases, agent } = suiteProject(FLOW);
  const refusal = async (args) => project.cli(`${args} --json`).then(({ code, json }) => [code, json.error.code]);
  expect(await refusal("test")).toEqual([2, "no_cases"]);
  cases([{ name: "gold", deck: "deck" }]);
  expect(await refusal("baseline --profile live")).toEqual([2, "unconfirmed_spending"]);
  expect(await refusal("test --profile record --confirm-provider-usage --guard HEAD")).toEqual([2, "bad_ref"]);
  expect(agent.launches).toBe(0);
});

test("an interrupted suite ends its agent, cleans up and fails", async () => {
  const { project, cases, agent } = suiteProject(FLOW, {}, () => new Promise(() => setInterval(() => {}, 1000)));
  cases(["one", "two"].map((name) => ({ name, deck: name, expect: { ok: false } })));
  const { child, ended } = project.startCli("test --profile live --confirm-provider-usage --json");
  await vi.waitFor(() => expect(agent.launches).toBe(1), { timeout: 60_000 });
  child.kill("SIGINT");
  const { code, json } = await ended;
  expect([code, json.ok, json.cases.map(({ status }) => status)]).toEqual([130, false, ["fail", "skipped"]]);
  expect(json.cases[0].isolation).toMatchObject({ childrenJoined: true, rootRemoved: true });
});

test("check finds the kinds and paths of cases that are no longer there", async () => {
  const { project, cases } = suiteProject(FLOW, {
    "b.cases.yaml": "flow: flow.ts:flow\ncase: []\n",
    "other/c.cases.yaml": "]",
  });
  cases([CASES[0], { name: "old", setup: "gone", expected: "lost", expect: { notReached: "aks" } }]);
  const { code, json } = await project.cli("check flow.ts:flow --json");
  expect(code).toBe(1);
  expect(json.problems.map(({ at, message, topic }) => `${topic} ${at} ${message.split(/[\n;]/)[0]}`)).toEqual([
    "cases a.cases.yaml:7 the case old: its setup gone does not exist",
    'cases a.cases.yaml:7 the case old: the flow declares no kind for "aks"',
    "cases a.cases.yaml:7 the case old: its expected lost does not exist",
    "cases a.cases.yaml:7 the case old: there is no deck in tapes/cases/a/old",
    "cases b.cases.yaml:1 cases: it is missing",
    'cases b.cases.yaml:2 unknown key "case"',
  ]);
  expect(project.exists("runs")).toBe(false);
});

test("cases are Vitest tests, also beside the plugin", async () => {
  const { project, cases } = suiteProject(FLOW, {
    "vitest.config.js": 'import { flowtape } from "flowtape/vitest";\nexport default { plugins: [flowtape()] };',
    "cases.test.js": 'import { testCases } from "flowtape/vitest";\nawait testCases();',
  });
  cases(CASES).link("vitest");
  const { json } = await project.node([`${REPOSITORY}/node_modules/vitest/vitest.mjs`, "run", "--reporter=json"]);
  const results = json.testResults[0].assertionResults;
  expect(results.map(({ status }) => status)).toEqual(["passed", "failed", "skipped"]);
  expect(results[1].failureMessages[0]).toContain("ask should not be reached");
});
