import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";

const FLOW = `import { agentTask, runFlow } from "flowtape";
const ask = agentTask("ask", { instructions: "Answer in three words.", model: "small", maxTurns: 5, timeoutMs: 60000,
  mcpServers: { notes: { command: "node", args: ["notes.js"], env: { NOTES_HOME: "not-to-be-shown" } } } });
const plain = agentTask("plain", { instructions: "Answer in three words." });
export const one = () => ask("a");
export const three = async () => [await plain("a"), await plain("b"), await plain("c")];
export const caught = async () => (await plain.settle("a")).ok;
export const outer = async () => (await runFlow(() => plain("a"), {}, { name: "inner", concurrency: 1 })).value;
export const words = () => "see: flowtape docs";
`;
const NPX = { env: { npm_config_user_agent: "npm/10.8.2 node/v20.19.0" } };
const command = (...words) => ({ type: "command", command: [process.execPath, ...words] });
const count = (text, part) => text.split(part).length - 1;

function project(agents = { first: command("-p", "'one'"), second: command("-p", "'two'") }) {
  return createProject({ "flow.ts": FLOW, "flowtape.config.json": { agents, defaults: { agent: "first" } } });
}

test.each([[[]], [["--scratch"]]])(
  "--strict %s names every stale task, shows their diff once, and proposes npx",
  async (flags) => {
    const site = project();
    expect((await site.cli("run flow.ts:three --record")).stdout).toMatch(/recorded 3 tapes in tapes\/three\n$/);
    site.edit("flow.ts", 'three words." }', 'five words." }');
    const { code, stderr } = await site.cli(["run", "flow.ts:three", "--replay", "--strict", ...flags], NPX);
    expect(code).toBe(1);
    for (const key of ["plain-a", "plain-b", "plain-c"])
      expect(stderr).toContain(`record it again: npx flowtape rerecord tapes/three --key ${key}\n`);
    expect([count(stderr, "the tape is stale"), count(stderr, "+ Answer in five words.")]).toEqual([3, 1]);
  },
);

test.each(["three", "caught"])("in the flow %s, a missing script's cause is printed once, and first", async (flow) => {
  const { stderr } = await project({ first: command("gone.js") }).cli(`run flow.ts:${flow}`);
  expect(stderr).toMatch(/plain-a: first exited with code 1: Error: Cannot find module '.*gone\.js'\n/);
  expect(count(stderr, "Cannot find module")).toBe(1);
  expect(stderr).not.toMatch(/Module\._|throw err|requireStack/);
});

test("a flow's value is printed as it is, however flowtape was started", async () => {
  expect((await project().cli("run flow.ts:words", NPX)).stdout).toMatch(/^see: flowtape docs\n/);
});

test("a run inside another proposes the command that records the outer one", async () => {
  const site = project();
  const { stderr } = await site.cli("run flow.ts:outer --replay");
  const [, proposed] = /no tape for plain-a.*\n {2}record it: flowtape (.*)/.exec(stderr);
  expect((await site.cli(proposed)).code).toBe(0);
  expect((await site.cli("run flow.ts:outer --replay --strict --json")).json).toMatchObject({ ok: true, value: "one" });
});

test("--agent replaces the agent, the deck remembers it, and a proposed command repeats it", async () => {
  const site = project();
  expect((await site.cli("run flow.ts:three --record --agent second --json")).json.value).toEqual([
    "two",
    "two",
    "two",
  ]);
  expect((await site.cli("run flow.ts:three --replay --strict")).code).toBe(0);
  expect((await site.cli("run flow.ts:three --replay --strict --agent first")).stderr).toContain(
    "--record-missing --strict --agent first",
  );
  expect(await site.cli("run flow.ts:three --agent secnd")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean "second"?'),
  });
});

test("a stub run prints each kind's routes, and with --verbose each launch, without a variable's value", async () => {
  const site = project({ first: { ...command("-v"), env: { REGION: "not-to-be-shown" } } });
  expect((await site.cli("run flow.ts:one --stub --agent codex")).stderr).toBe("[route] ask: codex\n");
  expect((await site.cli("run flow.ts:one --stub --verbose --max-cost 2")).stderr.split("\n")).toEqual([
    "[route] ask: first (small)",
    "[launch] ask-a: first (small)",
    expect.stringMatching(/^ {2}directory: \S/),
    "  MCP servers: notes (with NOTES_HOME)",
    "  variables, besides this process's: REGION",
    "  limits: 5 turns, 60.0 s, $2.00",
    "",
  ]);
});

test("init names the demo where it finds no agent", async () => {
  const { stdout } = await createProject().cli("init", { env: { ...NPX.env, PATH: "" } });
  expect(stdout).toMatch(
    / {2}npx flowtape run flow.ts:hello --stub[\s\S]*no agent was found[\s\S]*: npx flowtape demo\n/,
  );
});
