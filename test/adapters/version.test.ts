import { expect, test } from "vitest";
import { installedVersion, versionInUserAgent } from "../../src/agents/launch/version.ts";
import { agentTask } from "../../src/index.ts";
import { createWorkspace } from "../support/runs.ts";

test.for([
  ["claude-cli/2.1.358 (external, sdk-cli)", "2.1.358"],
  ["codex_exec/0.177.3 (Debian 12; x86_64)", "0.177.3"],
  ["GeminiCLI-acp/0.72.0/gemini-2.5-pro (linux; x64)", "0.72.0"],
  ["Anthropic/JS 0.90.0", undefined],
])("the version in the user agent %j is %s", ([userAgent, version]) => {
  expect(versionInUserAgent(userAgent)).toBe(version);
});

test("the version of another package is not taken for an agent's", () => {
  const project = createWorkspace({ "package.json": { name: "mine", version: "1.0.0" }, "agent.mjs": "" });
  expect(installedVersion([process.execPath, project.path("agent.mjs")])).toBeUndefined();
});

test("a tape holds the version of the agent's package, and another version leaves it fresh", async () => {
  const manifest = (version) => ({ "pi/package.json": { name: "@mariozechner/pi-coding-agent", version } });
  const workspace = createWorkspace({ ...manifest("1.2.3"), "pi/dist/cli.cjs": "console.log('done')" });
  const config = {
    agents: { mine: { type: "command", command: [process.execPath, workspace.path("pi/dist/cli.cjs")] } },
  };
  workspace.write({ "flowtape.config.mjs": `export default ${JSON.stringify(config)}` });
  const flow = () => agentTask("ask", { agent: "mine", instructions: "Go", version: 1 })("u");
  await workspace.record(flow);
  expect(workspace.tape("ask/ask-u").attempts[0].agentVersion).toBe("1.2.3");
  workspace.write(manifest("2.0.0"));
  expect((await workspace.replay(flow, { strict: true })).value).toBe("done");
});
