import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";

test("a later kind with no working route ends the run before any task is launched", async () => {
  const project = createProject({
    "flow.ts": `import { agentTask } from "flowtape";
      const first = agentTask("first", { instructions: "Go" });
      const later = agentTask("later", { instructions: "Go on", agent: "broken" });
      export const both = async () => [await first(), await later()];`,
  });
  const agent = project.agent(undefined, { agents: { broken: { type: "command", command: ["false"] } } });
  const { code, stderr } = await project.cli("run flow.ts:both --preflight");
  expect([code, agent.calls.filter(({ kind }) => kind !== "preflight")]).toEqual([1, []]);
  expect(stderr).toContain("preflight found no working route for later");
});
