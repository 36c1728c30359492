import { expect, test } from "vitest";
import { MADE_UP_KEY } from "../../support/counting-model.ts";
import { contract } from "./contract.ts";
import { jest } from "./runners.ts";
import { createSuite, testFile } from "./suite.ts";

const AS_ENVIRONMENT = { testEnvironment: "flowtape/jest", setupFiles: ["flowtape/jest-setup"] };

contract("Jest 29, CommonJS", jest(29, "commonjs"));
contract("Jest 29, ESM, as an environment", jest(29, "module", AS_ENVIRONMENT));
contract("Jest 30, CommonJS, as an environment", jest(30, "commonjs", AS_ENVIRONMENT));
contract("Jest 30, ESM", jest(30, "module"));

test.each([29, 30])("Jest %i: workers, setup files, callbacks, fake timers and expected failures", async (major) => {
  const options = { flowtape: { tapes: "recorded" } };
  const runner = jest(major, "commonjs", {
    preset: "flowtape",
    setupFiles: ["./setup.js"],
    testEnvironmentOptions: options,
  });
  runner.args = runner.args.with(-1, "--maxWorkers=2");
  // With its default transform, Jest compiles a linked flowtape's modules too.
  delete runner.files["jest.config.json"].transform;
  const suite = await createSuite(runner, {
    "setup.js": `process.env.LOADED_API_KEY = "loaded-by-a-setup-file-4711";`,
    "a.test.js": testFile(
      runner,
      `test("callback", (done) => { ask("callback").then((text) => done(saw("callback", text)), done); });
      test("timers", async () => { runner.useFakeTimers(); await asks("timers")(); runner.useRealTimers(); });
      test("own environment", async () => { process.env = { ...process.env }; await ask(process.env.LOADED_API_KEY); });
      test("key", async () => {
        const thread = new Worker('require("node:worker_threads").parentPort.postMessage(process.env.OPENAI_API_KEY)', { eval: true });
        saw("key", await new Promise((resolve) => thread.once("message", resolve)));
      });
      test("testing", () => expect(stubAgent).toEqual(expect.any(Function)));
      test.failing("fails", async () => expect(await ask("old")).toBe("never"));`,
      { "flowtape/testing": "{ stubAgent }", "node:worker_threads": "{ Worker }" },
    ),
    "b.test.js": testFile(runner, `test("b", asks("b"));`),
  });
  const { key, ...answers } = (await suite.pass("record")).seen;
  expect(key).toBe(MADE_UP_KEY);
  expect(JSON.stringify(suite.project.tree("recorded"))).toContain("LOADED_API_KEY");
  expect(JSON.stringify(suite.project.tree("recorded"))).not.toContain("4711");
  suite.project.edit("a.test.js", '"old"', '"new"');
  const replayed = await suite.run("replay");
  expect(replayed.seen).toEqual({ ...answers, key: expect.stringContaining("placeholder") });
  expect(replayed.output).toMatch(/fails: no recorded answer.*1 failed, 6 passed/s);
  expect(suite.model.requests).toHaveLength(5);
});

test.each([29, 30])("Jest %i: beside another preset, a file that names its own environment is taped", async (major) => {
  const runner = jest(major, "commonjs", { preset: "./other/jest-preset.json", runtime: "flowtape/jest-runtime" });
  const suite = await createSuite(runner, {
    "other/jest-preset.json": {},
    "a.test.js": `/** @jest-environment node */\n${testFile(runner, `test("a", asks("a"));`)}`,
  });
  const { seen } = await suite.pass("record");
  expect((await suite.pass("replay")).seen).toEqual(seen);
  expect(suite.model.requests).toHaveLength(1);
});

test("Jest: the environment alone warns of docblocks, and its setup file refuses a file that has one", async () => {
  const runner = jest(30, "commonjs", { testEnvironment: "flowtape/jest" });
  const asking = (name) => testFile(runner, `test("${name}", asks("${name}"));`);
  const suite = await createSuite(runner, { "a.test.js": asking("a") });
  expect((await suite.run("record")).output).toContain('put "flowtape/jest-setup" first');
  suite.project.write({
    "jest.config.json": { ...runner.files["jest.config.json"], setupFiles: ["flowtape/jest-setup"] },
    "b.test.js": `/** @jest-environment node */\n${asking("b")}`,
  });
  const { output } = await suite.run("replay");
  expect(output).toMatch(/flowtape cannot tape this file.*1 failed, 1 passed/s);
  expect(output).not.toContain("could spend");
  expect(suite.model.requests).toHaveLength(1);
});
