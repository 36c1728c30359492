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
    "thread.mjs": `import { parentPort } from "node:worker_threads";
      const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: "thread" }] });
      const reply = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
      parentPort.postMessage((await reply.json()).choices[0].message.content);`,
    "a.test.js": testFile(
      runner,
      `test("callback", (done) => { ask("callback").then((text) => done(saw("callback", text)), done); });
      test("timers", async () => { runner.useFakeTimers(); await asks("timers")(); runner.useRealTimers(); });
      test("own environment", async () => { process.env = { ...process.env }; await ask(process.env.LOADED_API_KEY); });
      test("key", async () => {
        const thread = new Worker('require("node:worker_threads").parentPort.postMessage(process.env.OPENAI_API_KEY)', { eval: true });
        saw("key", await new Promise((resolve) => thread.once("message", resolve)));
      });
      test("thread", async () => saw("thread", await new Promise((resolve) => new Worker("./thread.mjs").once("message", resolve))));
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
  expect(replayed.output).toMatch(/fails: no recorded answer.*1 failed, 7 passed/s);
  expect(suite.model.requests).toHaveLength(6);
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

test.each([29, 30])(
  "Jest %i: the environment alone refuses a project with a docblock that names another",
  async (major) => {
    const runner = jest(major, "commonjs", { testEnvironment: "flowtape/jest" });
    const configured = (more) => ({ "jest.config.json": { ...runner.files["jest.config.json"], ...more } });
    const asking = (name) => testFile(runner, `test("${name}", asks("${name}"));`);
    const suite = await createSuite(runner, {
      "a.test.js": asking("a"),
      "helper.js": "/** @jest-environment node */",
    });
    expect((await suite.pass("record")).output).not.toContain("warning");

    suite.project.write({ "b.test.js": `/** @jest-environment node */\n${asking("b")}` });
    const refused = await suite.run("replay", ["a.test.js"]);
    expect(refused.code).toBe(1);
    expect(refused.output).toMatch(/flowtape cannot tape b.test.js.*runtime: "flowtape\/jest-runtime"/s);

    suite.project.write(configured({ setupFiles: ["flowtape/jest-setup"] }));
    expect((await suite.run("replay")).output).toMatch(/flowtape cannot tape this file.*1 failed, 1 passed/s);
    expect(suite.model.requests).toHaveLength(1);

    suite.project.write(configured({ testEnvironment: undefined, runtime: "flowtape/jest-runtime" }));
    await suite.pass("record-missing");
    await suite.pass("replay");
    expect(suite.model.requests).toHaveLength(2);
  },
);

test("Jest: withTape is refused where flowtape is not set up outside the sandbox", async () => {
  const runner = jest(30, "module", {});
  const body = 'test("a", () => withTape({ deck: "tapes/a", name: "a" }, asks("a")));';
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, body, { flowtape: "{ withTape }" }) });
  expect(await suite.run("record")).toMatchObject({
    code: 1,
    output: expect.stringContaining('add preset: "flowtape"'),
  });
  expect(suite.model.requests).toEqual([]);
});

test.each([29, 30])("Jest %i: a global setup that only the preset could seal is refused without it", async (major) => {
  const config = { runtime: "flowtape/jest-runtime", globalSetup: "./setup.cjs" };
  const runner = jest(major, "commonjs", config);
  const text = JSON.stringify(runner.files["jest.config.json"]);
  runner.files = { "jest.config.mjs": `export default ${text};` };
  const suite = await createSuite(runner, {
    "setup.cjs": "module.exports = () => {};",
    "a.test.js": testFile(runner, `test("a", asks("a"));`),
  });
  expect(await suite.run("record")).toMatchObject({
    code: 1,
    output: expect.stringMatching(/cannot keep setup.cjs from spending.*flowtape\/jest-preset/s),
  });
  expect(suite.model.requests).toEqual([]);
  suite.project.write({ "jest.config.mjs": `import "flowtape/jest-preset";\nexport default ${text};` });
  await suite.pass("record");
});

test.each([
  [29, "the preset", { preset: "flowtape" }],
  [30, "the preset", { preset: "flowtape" }],
  [30, "projects", { projects: [{ preset: "flowtape" }] }],
  [30, "the runtime", { runtime: "flowtape/jest-runtime" }],
])("Jest %i with %s: a replay refuses the model calls of a global setup and teardown", async (major, how, line) => {
  const config = { ...line, globalSetup: "./setup.js", globalTeardown: "./teardown.js" };
  const runner = jest(major, "commonjs", config);
  runner.args = runner.args.with(-1, "--maxWorkers=2");
  if (how === "the runtime") {
    const text = JSON.stringify(runner.files["jest.config.json"]);
    runner.files = { "jest.config.js": `require("flowtape/jest-preset");\nmodule.exports = ${text};` };
  }
  const hook = (name) =>
    testFile(
      { ...runner, imports: {}, dialect: "" },
      `module.exports = async () => saw("${name}", await ask("${name}").catch((error) => error.message));`,
    );
  const suite = await createSuite(runner, {
    "setup.js": hook("setup"),
    "teardown.js": hook("teardown"),
    "a.test.js": testFile(runner, `test("a", asks("a"));`),
    "b.test.js": testFile(runner, `test("b", () => {});`),
  });
  expect((await suite.pass("record")).seen).toEqual({ setup: "setup #1", a: "a #2", teardown: "teardown #3" });
  const refused = expect.stringContaining("belongs to no task");
  const replayed = await suite.run("replay");
  expect(replayed).toMatchObject({ code: 1, output: refused });
  expect(replayed.seen).toEqual({ setup: refused, a: "a #2", teardown: refused });
  expect(suite.model.requests).toHaveLength(3);
});
