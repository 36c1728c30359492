import { describe, expect, test } from "vitest";
import { contract } from "./contract.ts";
import { nodeOf, nodeTest } from "./runners.ts";
import { createSuite, testFile } from "./suite.ts";

contract("node:test on Node 22, CommonJS", nodeTest(nodeOf(22), "commonjs"));
contract("node:test on Node 24, ESM", nodeTest(nodeOf(24), "module"));

describe.each([
  ["this Node", process.execPath],
  ["Node 24", nodeOf(24)],
])("node:test on %s", (_, node) => {
  test.skipIf(!node)("subtests share their test's tape, concurrent tests do not, and a todo may miss", async () => {
    const runner = nodeTest(node, "module");
    runner.args.push("--test-force-exit");
    const suite = await createSuite(runner, {
      "a.test.js": testFile(
        runner,
        `afterAll(asks("after"));
        test("outer", async (t) => { await t.test("inner", asks("inner")); t.after(asks("cleanup")); });
        test("callback", (t, done) => { ask("callback").then((text) => done(saw("callback", text)), done); });
        test("not yet", { todo: true }, async () => { await ask("todo"); throw new Error("not yet"); });
        describe("at once", { concurrency: true }, () => {
          beforeEach(() => ask("each"));
          let release;
          const second = new Promise((resolve) => { release = resolve; });
          test("one", async () => { await second; await asks("one", "same")(); });
          test("two", async () => { await asks("two", "same")(); release(); });
        });`,
      ),
    });
    const { seen } = await suite.pass("record");
    expect(suite.names("a.test.js")).toEqual(["(file)", "at once > one", "at once > two", "callback", "outer"]);
    expect((await suite.pass("replay")).seen).toEqual(seen);
    expect((await suite.project.cli("freshness")).code).toBe(0);
  });
});

test.skipIf(!nodeOf(24))(
  "with flowtape/register required, a replay refuses the model calls of a global setup",
  async () => {
    const runner = nodeTest(nodeOf(24), "module");
    runner.args.push("--require=flowtape/register", "--test-global-setup=./global.js");
    const hook = (name) =>
      `export const ${name} = async () => saw("${name}", await ask("${name}").catch((error) => error.message));`;
    const suite = await createSuite(runner, {
      "global.js": testFile({ ...runner, imports: {}, dialect: "" }, hook("globalSetup") + hook("globalTeardown")),
      "a.test.js": testFile(runner, `test("a", asks("a"));`),
    });
    await suite.pass("record");
    const refused = expect.stringContaining("belongs to no task");
    const replayed = await suite.run("replay");
    expect(replayed).toMatchObject({ code: 1, output: refused });
    expect(replayed.seen).toEqual({ globalSetup: refused, a: "a #2", globalTeardown: refused });
    expect(suite.model.requests).toHaveLength(3);
  },
);

test.skipIf(!nodeOf(24))("a global setup is refused without flowtape/register", async () => {
  const runner = nodeTest(nodeOf(24), "module");
  runner.args.push("--test-global-setup=./global.js");
  const suite = await createSuite(runner, {
    "global.js": "export const globalSetup = () => {};",
    "a.test.js": testFile(runner, `test("a", asks("a"));`),
  });
  expect(await suite.run("record")).toMatchObject({
    code: 1,
    output: expect.stringContaining("add --require flowtape/register"),
  });
  expect(suite.model.requests).toEqual([]);
});

test.for([
  ["a forked child", "fork('./ask.cjs')"],
  ["a worker thread", "new Worker('./ask.cjs')"],
  ["a thread with shared variables", "new Worker('./ask.cjs', { env: SHARE_ENV })"],
])("%s, which inherits the runner's flag, is taped at a loopback address in its code", async ([, start]) => {
  const runner = nodeTest(process.execPath, "commonjs");
  const suite = await createSuite(runner, {
    "a.test.js": testFile(
      runner,
      `const { fork } = require("node:child_process"), { Worker, SHARE_ENV } = require("node:worker_threads");
      test("a", async () => saw("a", await new Promise((resolve, reject) => ${start}.on("message", resolve).on("error", reject))));`,
    ),
  });
  const asking = (content) => ({
    "ask.cjs": `const { parentPort } = require("node:worker_threads");
      const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: "${content}" }] });
      fetch("${suite.model.urls.OPENAI_BASE_URL}/chat/completions", { method: "POST", body })
        .then((response) => response.json())
        .then(({ choices: [{ message }] }) => (parentPort ? parentPort.postMessage(message.content) : process.send(message.content)));`,
  });
  suite.project.write(asking("hello"));
  expect((await suite.pass("record")).seen).toEqual({ a: "hello #1" });
  expect((await suite.pass("replay")).seen).toEqual({ a: "hello #1" });
  suite.project.write(asking("goodbye"));
  expect(await suite.run("replay")).toMatchObject({
    code: 1,
    output: expect.stringMatching(/no recorded answer.*goodbye/s),
  });
  expect(suite.model.requests).toHaveLength(1);
});

test("a filter of one recording is no part of the deck's command", async () => {
  const runner = nodeTest(process.execPath, "module");
  const suite = await createSuite(runner, {
    "a.test.js": testFile(runner, `test("a", asks("a")); test("b", asks("b"));`),
  });
  await suite.pass("record", ["--test-name-pattern=a"]);
  expect((await suite.run("replay", ["--test-name-pattern=b"])).output).toMatch(
    /record-missing node .*--test-name-pattern=b --test a/,
  );
  expect((await suite.project.cli("freshness --json")).json.commands).toEqual([
    "flowtape rerecord tapes/a.test.js -- node --import=flowtape/node-test --test a.test.js",
  ]);
});
