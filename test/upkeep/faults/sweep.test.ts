import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { MADE_UP_KEY } from "../../support/counting-model.ts";
import { CLI } from "../../support/project.ts";
import { outcomesOf, projectOf } from "./support.ts";

async function swept(body, flags, files) {
  const made = await projectOf(body, files);
  await made.record();
  const [paid, tapes] = [made.server.requests.length, made.project.tree(".", { ignore: ["node_modules", "runs"] })];
  const ended = await made.cli(`faults --json ${flags}`.trim());
  expect(ended.json?.trials, ended.stderr).toBeDefined();
  expect(made.server.requests).toHaveLength(paid);
  expect(made.project.tree(".", { ignore: ["node_modules", "runs"] })).toEqual(tapes);
  return { ...made, ...ended, outcomes: outcomesOf(ended.json) };
}

const TWO_STEPS = `import { writeFileSync } from "node:fs";
const plan = task("plan", { run: ({ unit }) => trusting(unit) });
const write = task("write", { retries: 1, run: async ({ params }) => writeFileSync("post.md", await careful(params.plan)) });
export async function main() { await write({ plan: await plan("tea") }); await plan("milk"); }`;

test("a half answer that is carried on is a finding, shown once, with a command that repeats it", async () => {
  const { code, json, outcomes, project, cli, env } = await swept(TWO_STEPS, "");
  expect([code, json.ok, json.problems]).toEqual([1, false, []]);
  const of = (place) =>
    Object.entries(outcomes).flatMap(([name, outcome]) =>
      name.startsWith(place) ? `${name.slice(place.length)} ${outcome}` : [],
    );
  const aloud = ["rate_limit", "overloaded", "server_error", "disconnect", "timeout"];
  const silent = ["truncate", "length", "refusal", "empty"];
  expect(of("plan-tea#1=")).toEqual([
    ...aloud.map((fault) => `${fault} failed`),
    ...silent.map((fault) => `${fault} wrong`),
  ]);
  expect(of("write#1=")).toEqual([...aloud, ...silent].map((fault) => `${fault} recovered`));
  const trial = json.trials.find(({ key, fault }) => key === "plan-tea" && fault === "truncate");
  expect(trial.why).toEqual([{ path: "the output of plan-tea", before: "An answer to tea", after: "An answe" }]);
  const repeated = await project.start("bash", ["-c", `flowtape() { node ${CLI} "$@"; }; ${trial.command}`], { env })
    .ended;
  expect(repeated.stderr).toContain("An answe");

  const text = await cli("faults --kind plan --only truncate,empty");
  expect(text.stdout).toMatch(
    /^wrong: plan-tea#1, plan-milk#1 \(POST .*\) after truncate, empty\n[\s\S]*\n4 trials: 4 wrong; 1 finding/,
  );
  expect((await cli("faults --key plan-tea --only empty --format github")).stdout).toMatch(
    /^::error file=tapes\/main\/deck.json,title=wrong/,
  );
  expect((await cli("faults --key plan-tea --only empty --format markdown")).stdout).toContain(
    '```diff\nwith plan-tea#1=empty:\nthe output of plan-tea\n- "An answer to tea"',
  );
  project.write({
    "flowtape.config.json": { ...project.readJson("flowtape.config.json"), faults: { allow: ["plan=empty"] } },
  });
  expect(await cli("faults --only empty --json")).toMatchObject({
    code: 0,
    json: { trials: [{ allowed: true }, {}, { allowed: true }] },
  });
  expect(await cli("faults --only trunkate")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean "truncate"?'),
  });
  expect(await cli("faults --key plan-te")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean "plan-tea"?'),
  });
});

test("a POST that a retry makes again is a finding, whoever retries, unless it has the same idempotency key", async () => {
  const { outcomes } = await swept(
    `const twice = async (work) => work().catch(work);
const byTask = task("byTask", { retries: 1, run: async () => [await post(), await careful("a")] });
const byLoop = task("byLoop", { run: () => twice(async () => [await post(), await careful("b")]) });
const byFlow = task("byFlow", { run: async () => [await post(), await careful("c")] });
const keyed = task("keyed", { retries: 1, run: async () => [await post({ "idempotency-key": "7" }), await careful("d")] });
const order = task("order", { run: () => post() });
const last = task("last", { run: () => careful("e") });
export const main = async () => [await byTask(), await byLoop(), await twice(() => byFlow()), await keyed(), await twice(async () => [await order(), await last()])];`,
    "--only rate_limit,disconnect",
  );
  expect(outcomes).toMatchObject({
    ...{ "byTask#1=rate_limit": "recovered", "byTask#1=disconnect": "repeated", "byTask#2=rate_limit": "repeated" },
    ...{ "byLoop#2=rate_limit": "repeated", "byFlow#1=rate_limit": "recovered", "byFlow#2=rate_limit": "repeated" },
    ...{ "keyed#1=disconnect": "recovered", "keyed#2=rate_limit": "recovered", "last#1=rate_limit": "repeated" },
  });
});

test("a wait for ever, a busy loop, a fallback model and a crash are told apart, and no trial inherits a module's state", async () => {
  const { outcomes } = await swept(
    `import { once } from "./state.mjs";
const waits = task("waits", { run: () => new Promise((resolve) => careful("a").then(resolve, () => {})) });
const spins = task("spins", { run: () => careful("b").catch(() => { for (;;); }) });
const falls = task("falls", { run: () => careful("c").catch(() => careful("another")) });
const strays = task("strays", { run: () => new Promise((resolve) => void careful("d").then(resolve)) });
let isFirst = true;
const state = task("state", { run: () => careful("e").catch((error) => {
  if (!isFirst || !once()) throw error;
  isFirst = false;
  return careful("e");
}) });
export const main = async () => [await waits(), await spins(), await falls(), await strays(), await state()];`,
    "--only rate_limit,empty --timeout 5 --concurrency 2",
    { "state.mjs": "let calls = 0;\nexport const once = () => calls++ === 0;" },
  );
  const expected = { waits: "hung", spins: "hung", falls: "unrecorded", strays: "failed", state: "recovered" };
  for (const [key, outcome] of Object.entries(expected))
    expect([outcomes[`${key}#1=rate_limit`], outcomes[`${key}#1=empty`]], key).toEqual([outcome, outcome]);
});

test("a result that differs from run to run is reported as that, and gives no finding", async () => {
  const { code, json, outcomes } = await swept(
    `const lucky = task("lucky", { run: async () => [await trusting("a"), Math.random()] });
const steady = task("steady", { run: () => careful("b") });
export const main = async () => [await lucky(), await steady()];`,
    "--only truncate",
  );
  expect([code, outcomes]).toEqual([1, { "steady#1=truncate": "failed" }]);
  expect(json.problems).toEqual([
    expect.stringMatching(/when lucky really runs.*differs from run to run[\s\S]*the output of lucky\[1\]/),
  ]);
});

test("state in a global gets each trial a process of its own", async () => {
  const { outcomes, json } = await swept(
    `const cached = task("cached", { run: async () => (globalThis.answer ??= await trusting("a")) });
export const main = () => cached();`,
    "--only truncate,empty",
  );
  expect([outcomes, json.problems]).toEqual([{ "cached#1=truncate": "wrong", "cached#1=empty": "wrong" }, []]);
});

test("programs need consent, and a commit that is made twice is a finding", async () => {
  const { project, cli, record } = await projectOf(`import { execSync } from "node:child_process";
const note = task("note", { retries: 1, run: async () => {
  execSync("git -c user.name=Someone -c user.email=a@example.invalid commit -q --allow-empty -m Noted");
  return careful("a");
} });
export const main = () => note();`);
  project.commit();
  await record("--scratch");
  const head = project.git("rev-parse", "HEAD");
  const refused = await cli("faults --only rate_limit,empty --json");
  expect(refused).toMatchObject({
    code: 1,
    json: { trials: [], skipped: [{ key: "note", starts: [expect.stringContaining("git ")] }] },
  });
  const { json } = await cli("faults --only rate_limit,empty --concurrency 1 --yes --json");
  expect(json.trials.map(({ problem }) => problem)).toEqual(Array(2).fill('the commit "Noted" was made 2 times'));
  expect(project.git("rev-parse", "HEAD")).toBe(head);
});

test("an agent's task is struck as a whole, with no agent started, and so are the calls of the flow's body", async () => {
  const { project, cli, record } = await projectOf(`const judge = agentTask("judge", { instructions: () => "Judge." });
export async function main() {
  const verdict = await judge.settle();
  return [verdict.ok ? verdict.output : "fine", await trusting("a")];
}`);
  const agent = project.agent(() => "poor", { defaults: { fallbacks: [{ agent: "scripted", model: "spare" }] } });
  await record();
  const { json } = await cli("faults --only rate_limit,server_error,malformed,length --json");
  expect(agent.launches).toBe(1);
  expect(outcomesOf(json)).toEqual({
    ...{ "judge=rate_limit": "recovered", "judge=server_error": "wrong", "judge=malformed": "recovered" },
    ...{ "flow#1=rate_limit": "failed", "flow#1=server_error": "failed", "flow#1=length": "wrong" },
  });
});

test("an MCP tool's error that is taken for a result is a finding, and so is a second call of the tool", async () => {
  const server = fileURLToPath(new URL("../../http/support/notes-server.mjs", import.meta.url));
  const { project, cli, record } = await projectOf(`import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
const note = task("note", { run: async () => {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: "node", args: ${JSON.stringify([CLI, "mcp", "--", "node", server])} }));
  const add = () => client.callTool({ name: "add", arguments: { text: "milk" } });
  return (await add().catch(add).finally(() => client.close())).content[0].text;
} });
export const main = () => note();`);
  project.link("@modelcontextprotocol/sdk");
  await record();
  const { json } = await cli("faults --yes --json");
  expect(json.trials.map(({ request, fault, outcome }) => `${request}: ${fault} ${outcome}`)).toEqual(
    ["overloaded recovered", "server_error wrong", "timeout repeated"].map((end) => `the MCP tool add: ${end}`),
  );
});

test("a command is judged by its exit code and its output, and runs in a copy", async () => {
  const script = `import { writeFileSync } from "node:fs";
import { careful, trusting } from "./llm.mjs";
writeFileSync("answer.txt", await careful("a"));
console.log(await trusting("b"));`;
  const { project, cli } = await projectOf("", { "script.mjs": script });
  expect((await cli("exec --record tapes/script -- node script.mjs")).code).toBe(0);
  const alone = await cli("faults");
  expect([alone.code, alone.stdout]).toEqual([
    1,
    expect.stringContaining("flowtape faults tapes/script -- node script.mjs"),
  ]);
  const { json } = await cli("faults --json --only truncate -- node script.mjs");
  expect(json.trials).toMatchObject([
    { key: "command", call: 1, outcome: "failed" },
    { call: 2, outcome: "wrong", why: [{ path: "output", before: "An answer to b", after: "An answ" }] },
  ]);
  expect(project.read("answer.txt")).toBe("An answer to a");
  expect(await cli("exec --replay tapes/script --fault 2=say:mine -- node script.mjs")).toMatchObject({
    code: 0,
    stdout: "mine\n",
  });
  const beyond = await cli("exec --replay tapes/script --fault 3=empty -- node script.mjs");
  expect(beyond).toMatchObject({ code: 1, stderr: expect.stringContaining("struck nothing: command made 2 calls") });
});

test("a file or a POST that a swallowed error leaves out is a finding, though the recording's file is there", async () => {
  const { json } = await swept(
    `import { writeFileSync } from "node:fs";
const file = task("file", { changes: ["out.md"], run: () => careful("a").then((text) => writeFileSync("out.md", text), () => {}) });
const order = task("order", { run: () => careful("b").then(() => post()).then(() => {}, () => {}) });
export const main = async () => [await file(), await order()];`,
    "--only length",
  );
  expect(json.trials.map(({ why }) => why)).toEqual([
    [{ path: "the file out.md", before: "An answer to a", after: null, absent: "after" }],
    [{ path: expect.stringMatching(/^how often it made POST .*orders$/), before: 1, after: 0 }],
  ]);
});

test("a damaged file is a finding also where its task does not declare it", async () => {
  const { json } = await swept(
    `import { writeFileSync } from "node:fs";
const file = task("file", { run: async () => writeFileSync("out.md", await trusting("a")) });
export const main = () => file();`,
    "--only length",
  );
  expect(json.trials[0].why).toEqual([{ path: "the file out.md", before: "An answer to a", after: "An answ" }]);
});

test("a git-ignored file that a swallowed error leaves out is a finding, though the recording's is there", async () => {
  const { project, cli, record } = await projectOf(
    `import { readFileSync, writeFileSync } from "node:fs";
const read = task("read", { run: () => careful("b").catch(() => (readFileSync("local.txt"), careful("b"))) });
const file = task("file", { run: () => careful("a").then((text) => writeFileSync("out.md", text), () => {}) });
export const main = async () => [await read(), await file()];`,
    { ".gitignore": "node_modules\nout.md\nlocal.txt\n", "local.txt": "only here" },
  );
  project.commit();
  await record();
  const { json } = await cli("faults --only length --json");
  expect([outcomesOf(json), json.problems]).toEqual([{ "read#1=length": "recovered", "file#1=length": "wrong" }, []]);
});

test("an error that a trial leaves behind is not held against the next", async () => {
  const { outcomes, json } = await swept(
    `const arm = () => (globalThis.isArmed = true);
const read = task("read", { run: () => trusting("a").catch((error) => Promise.reject((arm(), error))) });
export async function main() {
  // Stands for work of an earlier run in this process that throws once that run has ended.
  if (globalThis.isArmed) await new Promise((resolve) => setImmediate(() => { setImmediate(resolve); throw new Error("late"); }));
  return read();
}`,
    "--only rate_limit,truncate --concurrency 1",
  );
  expect([outcomes, json.problems]).toEqual([{ "read#1=rate_limit": "failed", "read#1=truncate": "wrong" }, []]);
});

test("calls that race keep the numbers that they have on the tape", async () => {
  const race = `async () => {
  const after = (isLate, call) => new Promise((resolve) => setTimeout(resolve, isLate ? 100 : 0)).then(call);
  const isRecording = process.env.OPENAI_API_KEY === "${MADE_UP_KEY}";
  return Promise.all([after(!isRecording, () => trusting("a")), after(isRecording, () => post())]);
}`;
  for (const [key, main] of [
    ["both", `() => both()`],
    ["flow", race],
  ]) {
    const { outcomes, json } = await swept(
      `const both = task("both", { run: ${race} });\nexport const main = ${main};`,
      "--only empty",
    );
    expect([outcomes, json.problems]).toEqual([{ [`${key}#1=empty`]: "wrong" }, []]);
  }
});

test("a call of a child that the flow waits for is not said to have met a fault", async () => {
  const { outcomes, cli } = await swept(
    `import { execFileSync } from "node:child_process";
export const main = async () => [await careful("a"), String(execFileSync(process.execPath, ["child.mjs"]))];`,
    "--only empty --yes",
    { "child.mjs": `import { trusting } from "./llm.mjs"; console.log(await trusting("b"));` },
  );
  expect(outcomes).toEqual({ "flow#1=empty": "failed" });
  expect(await cli("run flow.ts:main --replay --fault flow#2=empty")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("struck nothing"),
  });
});
