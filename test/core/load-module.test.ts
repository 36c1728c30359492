import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { loadModule } from "../../src/core/load/load-module.ts";
import { createProject } from "../support/project.ts";

test.each(["flow.ts", "flow.mjs"])(
  "%s is loaded anew once it has been edited, and again when the edit is undone",
  async (name) => {
    const project = createProject();
    for (const answer of [1, 2, 2, 1, 1]) {
      project.write({ [name]: `export const answer = ${answer};` });
      expect((await loadModule(project.path(name), "the flow")).answer).toBe(answer);
    }
  },
);

test("equal files share their compiled code, unless it holds their path", async () => {
  const [plain, placed] = ["export const at: number = 1;", "export const at: string = import.meta.url;"];
  const project = createProject({
    "a/plain.ts": plain,
    "b/plain.ts": plain,
    "a/placed.ts": placed,
    "b/placed.ts": placed,
  }).withOwnCache();
  for (const folder of ["a", "b"]) {
    expect((await loadModule(project.path(folder, "plain.ts"), "the flow")).at).toBe(1);
    expect((await loadModule(project.path(folder, "placed.ts"), "the flow")).at).toContain(`/${folder}/placed.ts`);
  }
  expect(readdirSync(project.path("node_modules/.cache/flowtape"))).toHaveLength(3);
});
