import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";

test("a case's ACP child writes in the case's workspace, also where the project has a file of that name", async () => {
  const project = createProject({
    "notes.txt": "mine",
    "fixture/other.txt": "",
    "flow.ts": `import { readFileSync } from "node:fs";
      import { agentTask } from "flowtape";
      const write = agentTask("write", { instructions: () => "Write.", changes: ["notes.txt"] });
      export const main = () => write().then(() => readFileSync("notes.txt", "utf8"));`,
    "a.cases.yaml": `flow: flow.ts:main
cases:
  - name: writes
    setup: fixture
    acp: { script: complete, write: notes.txt, content: theirs, output: ok }
    expect: { value: theirs }
`,
  });
  const { code, stdout, stderr } = await project.cli("test");
  expect([code, project.read("notes.txt")], stdout + stderr).toEqual([0, "mine"]);
});
