import { expect, test } from "vitest";
import { contract } from "./contract.ts";
import { mocha } from "./runners.ts";
import { createSuite, testFile } from "./suite.ts";

contract("Mocha 10, CommonJS", mocha(10, "commonjs"));
contract("Mocha 12, ESM", mocha(12, "module"));

test("Mocha: a root hook plugin has a deck, workers replay, and a miss fails its test alone", async () => {
  const runner = mocha(12, "commonjs");
  runner.args.push("--require", "./hooks.js");
  const suite = await createSuite(runner, {
    "hooks.js": testFile({ ...runner, dialect: "" }, `exports.mochaHooks = { beforeAll: asks("root") };`),
    "a.test.js": testFile(
      runner,
      `it("skips itself", async function () { await ask("old").catch(() => this.skip()); });
      it("callback", (done) => { ask("callback").then((text) => done(saw("callback", text)), done); });`,
    ),
    "b.test.js": testFile(runner, `it("b", asks("b"));`),
  });
  const { seen } = await suite.pass("record");
  expect(suite.names("(root hooks)")).toEqual(["(file)"]);
  await suite.pass("replay", ["--dry-run"]);
  expect((await suite.project.cli("prune --json")).json.tapes).toEqual([]);
  suite.project.edit("a.test.js", '"old"', '"new"');
  const replayed = await suite.run("replay", ["--parallel", "--jobs=2"]);
  expect(replayed).toMatchObject({ code: 1, seen, output: expect.stringMatching(/2 passing.*\n\s+1 failing/) });
  expect(suite.model.requests).toHaveLength(4);
});

test("Mocha: a replay plays a global setup, and fails when a global teardown catches its refusal", async () => {
  const runner = mocha(12, "commonjs");
  runner.args.push("--require", "./fixtures.js");
  const hook = (name) =>
    `exports.mochaGlobal${name} = async () => saw("${name}", await ask("${name}").catch((error) => error.message));`;
  const suite = await createSuite(runner, {
    "fixtures.js": testFile({ ...runner, dialect: "" }, hook("Setup") + hook("Teardown")),
    "a.test.js": testFile(runner, `it("a", asks("a"));`),
  });
  expect((await suite.pass("record")).seen).toEqual({ Setup: "Setup #1", a: "a #2", Teardown: "Teardown #3" });
  const refused = expect.stringContaining("belongs to no task");
  const seen = { Setup: "Setup #1", a: "a #2", Teardown: refused };
  expect(await suite.run("replay")).toMatchObject({ code: 1, output: refused, seen });
  expect(suite.model.requests).toHaveLength(3);
});
