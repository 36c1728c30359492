import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";

test("a deck that was recorded, committed and cloned replays without its agent", async () => {
  const project = createProject({
    "flow.ts": `import { agentTask } from "flowtape";
const write = agentTask("write", { instructions: ({ unit }) => "Write " + unit, changes: ["{unit}.md"] });
export const docs = () => write("alpha");`,
  });
  const agent = project.agent(({ fs, unit, prompt }) => {
    fs.writeFileSync(`${unit}.md`, prompt);
    return "written";
  });
  project.commit();
  expect(await project.cli("run flow.ts:docs --record --json")).toMatchObject({ code: 0, json: { value: "written" } });
  project.git("add", "tapes");
  project.git("commit", "-m", "Record");

  const clone = project.clone();
  const replay = await clone.cli("run flow.ts:docs --replay --strict --json");
  expect(replay).toMatchObject({ code: 0, json: { value: "written", tasks: [{ source: "played", stale: false }] } });
  expect(clone.tree()).toEqual(project.tree());
  expect(agent.launches).toBe(1);
});
