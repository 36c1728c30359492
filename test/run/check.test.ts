import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { agentTask, check, halt, runFlow, task, withTape } from "../../src/index.ts";
import { createProject, REPOSITORY, temporaryDirectory } from "../support/project.ts";

const HEAD = `import { agentTask, task } from "flowtape";\nimport { z } from "zod";\n`;
const AGENT = { agents: { mine: { type: "command", command: ["node", "agent.mjs"] } }, defaults: { agent: "mine" } };
const brief = (faults) => faults.map(({ code, message }) => `${code} ${message}`);

/** Checks a flow whose `source` starts at line 3. */
function checked(source, { config = {}, files = {}, kwargs } = {}) {
  const whole = {
    ...config,
    agents: { ...AGENT.agents, ...config.agents },
    defaults: { ...AGENT.defaults, ...config.defaults },
  };
  const project = createProject({ "flow.ts": HEAD + source, "agent.mjs": "", "flowtape.config.json": whole, ...files });
  return check("flow.ts:main", kwargs, { cwd: project.root });
}

const FIVE_MISTAKES = {
  "flow.ts": `${HEAD}import { publish } from "./later.js";
const prepare = task("prepare", { params: z.object({ file: z.string() }), run: () => 1 });
const review = agentTask("review", {
  instructions: "Review it.",
  output: z.object({ score: z.int() }).meta({ examples: [{ score: "high" }] }),
  validators: { lint: { command: ["no-such-linter"] } },
});
export async function main() {
  await prepare("alpha", { file: 7 });
  return publish(await review());
}
`,
  "later.ts": `${HEAD}export const publish = task("publish", { retrys: 2, run: () => 1 });`,
  "agent.mjs": "",
  "flowtape.config.json": { ...AGENT, defaults: { agent: "mine", concurency: 2 } },
};

test("a flow with five different mistakes gets all five from one check, which writes nothing", async () => {
  const project = createProject(FIVE_MISTAKES).withOwnCache();
  const temporary = temporaryDirectory();
  const before = [project.tree(".", { ignore: [] }), []];
  const env = { TMPDIR: temporary, NODE_COMPILE_CACHE: undefined };
  const { code, json, stderr } = await project.cli("check flow.ts:main --json", { env });
  expect(code).toBe(1);
  expect(json.problems.map(({ code, at, topic }) => `${code} ${at} ${topic}`).sort()).toEqual([
    "bad_config flowtape.config.json config",
    "bad_declaration later.ts:3 flows",
    "bad_example flow.ts:5 dry-runs",
    "bad_params flow.ts:11 flows",
    "missing_validator flow.ts:5 flows",
  ]);
  expect(stderr).toContain(
    'error: publish: unknown key "retrys"; did you mean "retries"?\n  at later.ts:3; see: flowtape docs flows',
  );
  expect(stderr).toMatch(/created so far:\n {2}prepare +function +flow\.ts:4 +prepare-alpha\ndeclared for later:\n/);
  expect([project.tree(".", { ignore: [] }), readdirSync(temporary)]).toEqual(before);
});

test("a second check in one process finds the same, though its modules are loaded already", async () => {
  const options = { cwd: createProject(FIVE_MISTAKES).root };
  const [first, second] = [await check("flow.ts:main", {}, options), await check("flow.ts:main", {}, options)];
  expect(first.problems).toHaveLength(5);
  expect(brief(second.problems).sort()).toEqual(brief(first.problems).sort());
});

test("the example passes, with the kwargs, config and workspace of its deck", async () => {
  const report = await check("docs/examples/pipeline/flow.ts:docs", undefined, { cwd: REPOSITORY });
  expect(report).toMatchObject({ ok: true, problems: [], warnings: [], deck: "tapes/docs" });
  expect(report.kinds.map(({ kind, created }) => [kind, ...created].join(" "))).toEqual([
    "prepare prepare-alpha prepare-beta",
    ...["summarize", "review", "revise", "report"],
  ]);
});

const first = (options, call = "") =>
  `const a = agentTask("a", { instructions: "x", ${options} });\nexport const main = () => a(${call});`;
const later = (options) => `const a = agentTask("a", { instructions: "x", ${options} });\nexport const main = () => 1;`;
const role = { "plugin/agents/reviewer.md": "one\ntwo\nthree\n" };
const routed = (agent, more) => ({ config: { tasks: { a: { fallbacks: [{ agent }] } }, ...more } });

test.each([
  [
    "a throw",
    "export const main = () => {\n  throw new RangeError('no');\n};",
    {},
    "flow_threw the flow threw RangeError: no",
    "flow.ts:4",
  ],
  ["missing kwargs", "export const main = ({ units }) => units.map(String);", {}, "pass --kwargs"],
  [
    "a throw in instructions",
    first("\ninstructions: ({ params }) => params.x.y"),
    {},
    "flow_threw a: its declaration threw",
    "flow.ts:4",
  ],
  [
    "a throw in inputs",
    first("\ninputs: ({ params }) => params.x"),
    {},
    "flow_threw a: its declaration threw",
    "flow.ts:4",
  ],
  ["bad call options", first("", '"u", {}, { kee: "k" }'), {}, "bad_call a: the arguments of a do not fit"],
  [
    "a nested example",
    later("output: z.object({ l: z.array(z.int().meta({ examples: [1, 1.5] })) })"),
    {},
    "examples[1] of output.l[] does not fit",
  ],
  [
    "an example of params",
    later("params: z.int().meta({ examples: ['x'] })"),
    {},
    "examples[0] of params does not fit",
  ],
  ["a filled example", first("output: z.string().max(3).meta({ examples: ['{unit}'] })", '"long"'), {}, "bad_example"],
  [
    "a validator's script",
    later('validators: { v: { command: ["node", "v.mjs"] } }'),
    {},
    "validator v cannot start: v.mjs does not exist",
  ],
  ["an unknown agent", later('agent: "mien"'), {}, 'no agent is named "mien"; did you mean "mine"?'],
  [
    "an agent's program",
    later(""),
    { config: { agents: { mine: { type: "command", command: ["no-such-agent"] } } } },
    "is not on PATH",
  ],
  [
    "an agent's script",
    later(""),
    { config: { agents: { mine: { type: "command", command: ["node", "no.mjs"] } } } },
    "no.mjs does not exist",
  ],
  [
    "an agent's wrong type",
    later(""),
    { config: { agents: { mine: { type: "comand" } } } },
    "bad_config agents.mine.type",
  ],
  ["a fallback", later(""), routed("nobody"), 'no agent is named "nobody"'],
  [
    "a route without MCP",
    later('mcpServers: { s: { command: "node" } }'),
    routed("pi", { agents: { pi: { command: ["node"] } } }),
    "bad_route a: its route pi cannot work",
  ],
  ["a plugin", later('plugin: "nowhere"'), {}, "the plugin directory nowhere does not exist"],
  ["a role", later('plugin: "plugin", role: "reviwer"'), { files: role }, 'did you mean "reviewer"?'],
  [
    "a plugin's file",
    later('plugin: "plugin", role: "reviewer"'),
    { files: { ...role, "plugin/.mcp.json": { s: { command: "node", args: ["gone.js"] } } } },
    'MCP server "s" cannot start',
  ],
  ["an input", first('inputs: ["src/{unit}.ts"]', '"u"'), {}, "missing_input a-u: its input src/u.ts does not exist"],
  ["a later kind's input", later('inputs: ["specs/*.md"]'), {}, 'no file matches its input "specs/*.md"'],
  ["a source", later('sources: ["prompt.md"]'), {}, "missing_source"],
  [
    "a field that is no param",
    later('params: z.object({ file: z.string() }), inputs: ["{params.flie}"]'),
    {},
    'did you mean "file"?',
  ],
  ["changes outside the workspace", later('changes: ["../{unit}"]'), {}, "bad_paths"],
  ["an option's value", later("retries: -1"), {}, "bad_declaration a: retries"],
  ["a service", later('services: ["db"]'), {}, 'the config has no service "db"'],
  [
    "a service's program",
    later('services: ["db"]'),
    { config: { services: { db: { command: ["no-such-db"] } } } },
    "is not on PATH",
  ],
  [
    "a service with no command",
    later('services: ["db"]'),
    { config: { services: { db: {} } } },
    "bad_config services.db.command",
  ],
  ["a price with a gap", later(""), { config: { prices: { m: { input: 1 } } } }, "bad_config prices.m.output"],
  [
    "a long prompt",
    first('instructions: ({ params }) => "l\\n".repeat(params.n)', "{ n: 5 }"),
    { config: { defaults: { maxPromptLines: 4 } } },
    "its prompt has 5 lines, and maxPromptLines allows 4",
  ],
  [
    "a long role",
    later('plugin: "plugin", role: "reviewer"'),
    { files: role, config: { tasks: { a: { maxPromptLines: 2 } } } },
    "long_prompt",
  ],
])("%s is one problem", async (_, source, setting, message, at) => {
  const report = await checked(source, setting);
  expect(brief(report.problems)).toEqual([expect.stringContaining(message)]);
  expect(report).toMatchObject({ ok: false, warnings: [], problems: [at ? { at } : {}] });
});

const writer = (changes) => `const w = task("w", { changes: ["${changes}"], run() {} });\n`;
const both = 'export const main = () => Promise.all(["x", "y", "z"].map((unit) => w(unit)));';

test.each([
  [
    "two declarations",
    `task("a", { run() {} });\n${later("")}`,
    {},
    "duplicate_kind a: it is also declared, differently, at flow.ts:3",
  ],
  [
    "overlapping changes",
    writer("out/*.md") + both,
    {},
    "overlapping_changes w-y: its changes (out/*.md) overlap those of w-x",
  ],
  [
    "a misspelt kind in the config",
    'task("review", { run() {} });\nexport const main = () => 1;',
    { config: { tasks: { reveiw: {}, deploy: {} } } },
    'did you mean "review"?',
  ],
  ["a repeated route", later(""), routed("mine"), "bad_route"],
  ["params that no tape can hold", first("", "{ f() {} }"), {}, "unstorable_params"],
  [
    "an input that a later kind writes",
    writer("notes/{unit}.md") + first('inputs: ["notes/a.md"]'),
    {},
    "missing_input",
  ],
])("%s is one warning", async (_, source, setting, message) => {
  const report = await checked(source, setting);
  expect(brief(report.warnings)).toEqual([expect.stringContaining(message)]);
  expect(report).toMatchObject({ ok: true, problems: [] });
});

test.each([
  ["changes of each unit's own", writer("out/{unit}.md") + both],
  [
    "one declaration made twice",
    'const make = () => task("a", { output: z.int(), run: () => 1 });\nmake();\nmake();\nexport const main = make;',
  ],
  ["a later input that another kind writes", writer("notes/{unit}.md") + later('inputs: ["notes/*.md"]')],
  ["an input that the task creates", first('inputs: ["log.md"], changes: ["log.md"]')],
  [
    "a validator's script that the task writes",
    later('changes: ["t.mjs"], validators: { v: { command: ["node", "t.mjs"] } }'),
  ],
  ["an example that only a real unit fits", later("output: z.string().regex(/^T-/).meta({ examples: ['{unit}'] })")],
  ["instructions that need real params", later("instructions: ({ params }) => params.a.b")],
])("%s is no fault", async (_, source) => {
  expect(await checked(source)).toMatchObject({ ok: true, problems: [], warnings: [] });
});

test("one mistake in many calls is one problem, and a wrong option hides no other", async () => {
  const { problems } = await checked(
    `const a = task("a", { params: z.int(), retries: "two", run() {} });\nexport const main = () => Promise.all(["x", "y"].map((u) => a(u, "1")));`,
  );
  expect(problems.map(({ code }) => code)).toEqual(["bad_declaration", "bad_params"]);
});

test("no task starts, in a nested run or withTape either, and slow branches are seen", async () => {
  const project = createProject();
  let runs = 0;
  const step = task("step", { run: () => runs++ });
  const flow = async () => {
    const early = step("early");
    await new Promise((resolve) => setTimeout(resolve, 120));
    await Promise.all([
      early,
      readFile(project.path("package.json")).then(() => step.settle("read")),
      runFlow(() => step("nested"), {}, { record: true, cwd: project.root }),
      withTape({ deck: "deck", name: "t", mode: "record", cwd: project.root }, () => step("taped")),
    ]);
    await step("never");
  };
  const { kinds } = await check(flow, {}, { cwd: project.root });
  expect(kinds.map(({ created }) => created.sort())).toEqual([
    ["step-early", "step-nested", "step-read", "step-taped"],
  ]);
  expect([runs, project.exists("runs"), project.exists("deck")]).toEqual([0, false, false]);
});

test("a flow given as a function has the kinds declared beside it, and not those of other tests", async () => {
  const now = task("now", { run() {} });
  const then = agentTask("then", { instructions: "x", agent: "nobody", output: z.int() });
  const report = await check(() => now().then(() => then()), {}, { cwd: createProject().root });
  expect(report.kinds.map(({ kind }) => kind)).toEqual(["now", "then"]);
  expect(report.problems).toMatchObject([{ code: "bad_agent", kind: "then" }]);
});

test("a flow that halts at once passes", async () => {
  expect((await check(() => halt("approval"), {}, { cwd: createProject().root })).ok).toBe(true);
});

test("the flow's own request to a model is not sent", async () => {
  let requests = 0;
  const server = createServer((_, response) => response.end(`${++requests}`)).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await new Promise((resolve) => server.on("listening", resolve));
  const flow = () => fetch(`http://127.0.0.1:${server.address().port}/v1/messages`, { method: "POST", body: "{}" });
  const { ok, warnings } = await check(flow, {}, { cwd: createProject().root });
  expect([requests, ok, brief(warnings)]).toEqual([0, true, [expect.stringMatching(/^request_refused .*POST/)]]);
});

test.each([
  ["waits for nothing", "export const main = () => new Promise(() => {});", 1, "neither ended nor waited for a task"],
  [
    "throws astray",
    `${first("")}\nexport const stray = Promise.resolve().then(() => setTimeout(() => { throw new Error("astray"); }, 10));`,
    1,
    "astray",
  ],
  ["cannot be loaded", "export const main = (;", 2, "cannot load the flow"],
  ["shows a secret", "export const main = () => { throw new Error(process.env.MY_TOKEN); };", 1, "the flow threw"],
])("the command explains a flow that %s", async (_, source, exit, text) => {
  const project = createProject({ "flow.ts": HEAD + source, "agent.mjs": "", "flowtape.config.json": AGENT });
  const { code, stdout, stderr } = await project.cli("check flow.ts:main", {
    env: { MY_TOKEN: "made-up-0123456789abcdef" },
  });
  expect([code, stdout + stderr]).toEqual([exit, expect.stringContaining(text)]);
  expect(stdout + stderr).not.toContain("0123456789abcdef");
});

test("a validator or gate that no task uses is a warning, and other unused code is not", async () => {
  const files = {
    "gates.ts":
      "export const used = () => [];\nexport const renamed = () => [];\nexport function forgotten() { return []; }",
    "all/validators.ts": "export const spread = () => [];",
  };
  const { ok, warnings } = await checked(
    `import { forgotten, renamed as other, used } from "./gates.ts";
import * as all from "./all/validators.ts";
const short = (text: string) => (text.length < 9 ? [] : ["too long"]);
const lint = { command: ["node", "lint.js"] };
const reviewGate = () => [];
const gateway = () => [];
const work = task("work", { run: () => 1, validators: { used, other, ...all } });
export const validateDocs = () => work();
export const main = () => work();`,
    { files },
  );
  expect([ok, ...warnings.map(({ code, message, at }) => `${code} ${message.split(" ")[0]} ${at}`)]).toEqual([
    true,
    "unused_validator short flow.ts:5",
    "unused_validator lint flow.ts:6",
    "unused_validator reviewGate flow.ts:7",
    "unused_validator forgotten gates.ts:3",
  ]);
});
