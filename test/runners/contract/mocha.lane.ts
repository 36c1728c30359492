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
