import { expect, test } from "vitest";
import { countingModel } from "../support/counting-model.ts";
import { createProject } from "../support/project.ts";

test("a model call at the top level of the config is sent by a recording, and refused wherever nothing may be spent", async () => {
  const model = await countingModel();
  const project = createProject(
    {
      "flowtape.config.js": `const body = JSON.stringify({ messages: [{ content: "hello" }] });
        const asked = fetch("${model.url}/v1/chat/completions", { method: "POST", body });
        asked.then(({ status }) => process.stderr.write("status " + status + "\\n"));
        export default {};`,
      "flow.js": `import { task } from "flowtape";
        const wait = task("wait", { run: () => new Promise((done) => setTimeout(done, 500)) });
        export const docs = () => wait();`,
      "scoped.js": `import { withTape } from "flowtape"; await withTape({ deck: "tapes/t", name: "t" }, () => {});`,
      "vitest.config.js": `import { flowtape } from "flowtape/vitest"; export default { plugins: [flowtape()] };`,
      "a.test.js": `import { test } from "vitest"; test("passes", () => {});`,
    },
    { packages: ["vitest"] },
  );
  expect((await project.cli("run flow.js:docs --record")).stderr).toContain("status 200");
  const sent = model.requests.length;
  for (const command of ["run flow.js:docs --replay", "verify", "check flow.js:docs"]) {
    expect((await project.cli(command)).stderr).toContain("status 400");
  }
  expect((await project.cli("freshness")).code).toBe(0);
  for (const args of [
    ["scoped.js"],
    ["--import", "flowtape/register", "-e", ""],
    ["node_modules/vitest/vitest.mjs", "run"],
  ]) {
    expect((await project.node(args)).stderr).toContain("status 400");
  }
  expect(model.requests).toHaveLength(sent);
});
