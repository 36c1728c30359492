import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { readTranscript } from "../../src/tape/contents.ts";
import { recordedPipeline } from "../support/pipeline.ts";

const AGENT = fileURLToPath(new URL("../support/shell-agent.mjs", import.meta.url));

/** Records an agent task that runs `command`. `options` are the task's, as code. */
function recordedAgent(command, files = {}, options = "") {
  const agents = { own: { type: "acp", command: ["node", AGENT] } };
  return recordedPipeline({
    "flowtape.config.json": { agents, defaults: { agent: "own" } },
    "flow.ts": `import { agentTask } from "flowtape";
const job = agentTask("job", { instructions: ${JSON.stringify(command)}, outputFrom: "message", ${options} });
export const post = () => job();`,
    ...files,
  });
}

test("a line that an agent's search would now find makes its tape stale, and what the agent wrote itself does not", async () => {
  const command = "grep -rh kettle notes; echo kettle > notes/made.md; echo kettle again >> notes/b.md";
  const { project, cli, statuses } = await recordedAgent(command, {
    "notes/a.md": "A kettle.\nA stove.\n",
    "notes/b.md": "A cup.\n",
  });
  project.write({ "notes/a.md": "A kettle.\nAn oven.\n", "notes/c.md": "A spoon.\n", "d.md": "A kettle.\n" });
  expect((await cli("run flow.ts:post --replay")).code).toBe(0);
  project.write({ "notes/deep/e.md": "A kettle.\n", "notes/a.md": "A red kettle.\n" });
  expect(await statuses()).toEqual({
    job: "changed what its search for /kettle/ finds in notes/a.md what its search for /kettle/ finds in notes/deep/e.md",
  });
  expect((await cli("accept --key job --reason harmless")).code).toBe(0);
  expect(await statuses()).toEqual({ job: "fresh" });
  project.remove("notes/deep/e.md");
  expect(await statuses()).toEqual({ job: "changed what its search for /kettle/ finds in notes/deep/e.md" });
});

test("an edit to a validator that sent no correction leaves the tape fresh while the output passes", async () => {
  const { project, cli, statuses } = await recordedAgent(
    "echo tea",
    { "rules.ts": 'export const isLong = (text) => text.length > 1 || "too short";' },
    'validators: { long: async (text) => (await import("./rules.ts")).isLong(text) },',
  );
  project.edit("rules.ts", "> 1", ">= 2").edit("flow.ts", "validators: {", "validators: { any: () => [],");
  expect((await cli("run flow.ts:post --replay")).code).toBe(0);
  expect((await cli("refresh")).json).toMatchObject({ ok: true, tapes: [] });
  project.edit("rules.ts", ">= 2", ">= 20");
  expect((await cli("freshness")).json.tapes).toMatchObject([
    { status: "changed", problem: expect.stringContaining("too short") },
  ]);
  project.edit("rules.ts", ">= 20", ">= 2").edit("flow.ts", "echo tea", "echo coffee");
  expect(await statuses()).toMatchObject({ job: expect.stringMatching(/^changed .*instructions/) });
});

test("an edit to a validator that sent a correction is stale", async () => {
  const validators = 'validators: { other: (text) => (text.includes("tea") ? ["not tea"] : []) },';
  const { project, statuses } = await recordedAgent("echo tea", {}, validators);
  project.edit("flow.ts", "not tea", "anything but tea");
  expect(await statuses()).toMatchObject({ job: expect.stringMatching(/^changed source of/) });
});

test("an agent's own script still counts beside validators that sent no correction", async () => {
  const { project, statuses } = await recordedAgent(
    "Say",
    {
      "agent.cjs": 'console.log("tea");',
      "flowtape.config.json": {
        agents: { own: { type: "command", command: ["node", "agent.cjs"] } },
        defaults: { agent: "own" },
      },
    },
    "validators: { any: () => true },",
  );
  project.edit("flow.ts", "() => true", "() => []");
  expect(await statuses()).toEqual({ job: "fresh" });
  project.edit("agent.cjs", "tea", "coffee");
  expect(await statuses()).toMatchObject({ job: expect.stringMatching(/^changed .*agent\.cjs/) });
});

test("a wider changes leaves an agent's tape fresh, unless the agent wrote a file that the tape lacks", async () => {
  const widened = async (command) => {
    const files = { ".gitignore": "node_modules\ncache.txt\n" };
    const { project, statuses } = await recordedAgent(command, files, 'changes: ["a.txt"],');
    project.edit("flow.ts", '["a.txt"]', '["*.txt"]');
    return (await statuses()).job;
  };
  const commands = ["echo a > a.txt", "echo a > a.txt; echo b > cache.txt"];
  expect(await Promise.all(commands.map(widened))).toEqual(["fresh", "changed changes[0]"]);
});

test("a new allowedTools rule leaves the tape fresh, unless the agent was denied a call", async () => {
  const allowed = async (command) => {
    const { project, statuses } = await recordedAgent(command);
    const own = { type: "acp", command: ["node", AGENT], allowedTools: ["fetch"] };
    project.write({ "flowtape.config.json": { agents: { own }, defaults: { agent: "own" } } });
    return (await statuses()).job;
  };
  expect(await Promise.all(["echo tea", "curl"].map(allowed))).toEqual(["fresh", "changed agents.own.allowedTools"]);
});

test("freshness names refresh where the agent is installed in another version than its tape's", async () => {
  const installed = (version) => ({ "node_modules/opencode-ai/package.json": { name: "opencode-ai", version } });
  const own = { type: "acp", command: ["node", "node_modules/opencode-ai/agent.mjs"] };
  const { project, cli } = await recordedAgent("echo tea", {
    ...installed("1.0.0"),
    "node_modules/opencode-ai/agent.mjs": readFileSync(AGENT, "utf8"),
    "flowtape.config.json": { agents: { own }, defaults: { agent: "own" } },
  });
  expect((await cli("freshness")).json.warnings).toEqual([]);
  project.write(installed("1.1.0"));
  expect((await cli("freshness")).json).toMatchObject({
    ok: true,
    warnings: [
      expect.stringMatching(/1 tape of own 1\.0\.0, and 1\.1\.0 is installed\n.*flowtape refresh tapes\/post --all/),
    ],
  });
});

test("a search in a fork, and one that finds an earlier task's file, are fresh in a clone and stale by a new line", async () => {
  const { project, statuses } = await recordedAgent("", {
    "notes/a.md": "A kettle.\n",
    "flow.ts": `import { agentTask, fork } from "flowtape";
const instructions = ({ unit }) => "grep -rh kettle notes; echo kettle > notes/" + unit + ".md";
const job = agentTask("job", { instructions, outputFrom: "message" });
export const post = async () => [await job("first"), (await fork("apart", () => job("second"))).value];`,
  });
  expect((await project.commit().clone().cli("run flow.ts:post --replay")).code).toBe(0);
  project.write({ "notes/b.md": "A kettle.\n" });
  const changed = "changed what its search for /kettle/ finds in notes/b.md";
  expect(await statuses()).toEqual({ "job-first": changed, "apart/job-second": changed });
});

test("a denial that a tape holds only in words is read as one", () => {
  const texts = ["a call of Bash was denied; the agent's allowedTools can permit it", "retrying a request"];
  const lines = texts.map((text) => JSON.stringify({ type: "notice", text }));
  const events = readTranscript("any", { get: () => Buffer.from(lines.join("\n")) });
  expect(events.map(({ denied }) => denied)).toEqual([true, undefined]);
});
