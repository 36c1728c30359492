import { expect, test, vi } from "vitest";
import { nodeTest } from "./contract/runners.ts";
import { createSuite, testFile } from "./contract/suite.ts";

vi.setConfig({ testTimeout: 120_000 });

const runner = nodeTest(process.execPath, "module");
const BODY = `test("makes no call", () => {
  saw("isLoaded", Symbol.for("flowtape.outsideRuns") in globalThis);
  saw("passes", process.env.NO_PROXY.split(",").at(-1));
});`;
const typed = (host) => `import { type Config, defineConfig } from "flowtape";
  export default defineConfig({ http: { passthrough: [${host}], replace: [{ pattern: /a+/g }] } }) satisfies Config;`;

async function replayer(files) {
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, BODY), ...files });
  suite.project.withOwnCache();
  return { suite, replay: async (env) => (await suite.pass("replay", [], env)).seen };
}

test("a config that is plain data is loaded once for all files with no call, and again after an edit", async () => {
  const { suite, replay } = await replayer({ "flowtape.config.ts": typed('"one.invalid"') });
  expect(await replay()).toEqual({ isLoaded: true, passes: "one.invalid" });
  expect(await replay()).toEqual({ isLoaded: false, passes: "one.invalid" });
  suite.project.edit("flowtape.config.ts", "one.invalid", "two.invalid");
  expect(await replay()).toEqual({ isLoaded: true, passes: "two.invalid" });

  suite.project.edit("flowtape.config.ts", "passthrough", "passthru");
  for (const _ of [1, 2]) expect((await suite.run("replay")).output).toContain("is not a valid config");
});

test("a config that computes a value is loaded every time", async () => {
  const { replay } = await replayer({ "flowtape.config.ts": typed("process.env.PASSED_HOST") });
  for (const PASSED_HOST of ["one.invalid", "two.invalid"])
    expect(await replay({ PASSED_HOST })).toEqual({ isLoaded: true, passes: PASSED_HOST });
});
