import { expect, test } from "vitest";
import { jest, mocha, nodeOf, nodeTest, vitest } from "./runners.ts";
import { createSuite, testFile } from "./suite.ts";

/** The runner with its config under another name, which `flags` must give. */
function renamed(runner, name, flags) {
  return {
    ...runner,
    files: { [name]: { ...Object.values(runner.files)[0], spec: undefined } },
    args: [...runner.args, ...flags],
  };
}
const flagged = (runner, flags) => ({ ...runner, args: [...runner.args, ...flags] });

const SETUP = ["--setupFilesAfterEnv", "./setup.cjs"];
const IN_WORKERS = ["--config=it.json", ...SETUP, "--maxWorkers=2"];
const inWorkers = (runner) => ({ ...runner, args: runner.args.slice(0, 1) });
const withoutPreset = jest(30, "commonjs", { runtime: "flowtape/jest-runtime" });
const OF_MOCHA = ["--config", "it.json", "-r", "./setup.cjs", "--exit", "a.test.js", "b.test.js"];
const CONFIG = `import { flowtape } from "flowtape/vitest";
  export default ({ mode }) => ({ plugins: [flowtape()], test: { setupFiles: mode === "full" ? ["./setup.cjs"] : [] } });`;
const ofVitest = (major) => ({
  ...flagged(vitest(major), ["-c", "it.config.js", "--mode", "full", "--globals", ".test.js"]),
  files: { "it.config.js": CONFIG },
});

test.for([
  ["Jest 29", renamed(jest(29, "commonjs"), "it.json", ["-c", "it.json", ...SETUP, "--ci", ".test.js"])],
  ["Jest 30's workers", renamed(inWorkers(jest(30, "commonjs")), "it.json", IN_WORKERS)],
  ["Jest's workers with no preset", renamed(inWorkers(withoutPreset), "it.json", IN_WORKERS)],
  ["Mocha 10", renamed(mocha(10, "commonjs"), "it.json", OF_MOCHA)],
  ["Mocha 12's workers", renamed(mocha(12, "commonjs"), "it.json", [...OF_MOCHA, "--parallel", "--jobs=2"])],
  ["Mocha 10 with a flag of Node's", flagged(mocha(10, "commonjs"), ["--import=./setup.cjs"])],
  ["Mocha 12 with a flag of Node's", flagged(mocha(12, "commonjs"), ["--import=./setup.cjs"])],
  ["Vitest 3", ofVitest(3)],
  ["Vitest 4", ofVitest(4)],
  ["node:test", flagged(nodeTest(process.execPath, "commonjs"), ["-C", "full", "--import", "./setup.mjs"])],
  ["node:test on Node 24", flagged(nodeTest(nodeOf(24), "commonjs"), ["-C", "full", "--import", "./setup.mjs"])],
])("%s: a proposed command loads the config and the setup of its run", async ([, runner], { skip }) => {
  skip(!runner.node);
  const body = (name) => `test("${name}", () => ask("old " + globalThis.fromSetup.length));`;
  const suite = await createSuite(runner, {
    "package.json": { type: runner.type, imports: { "#setup": { full: "./setup.cjs" } } },
    "setup.mjs": 'import "#setup";',
    "setup.cjs": "globalThis.fromSetup = [];",
    "a.test.js": testFile(runner, body("a")),
    "b.test.js": testFile(runner, body("b")),
  });
  const { project, model } = suite;
  const { output } = await suite.run("replay");
  const proposed = /record it: (.* a\.test\.js[^\]\n]*)/.exec(output)?.[1];
  expect(proposed, output).not.toMatch(/b\.test|[wW]orkers|jobs/);
  const recorded = await suite.shell(proposed);
  expect(recorded.code, `${proposed}\n${recorded.output}`).toBe(0);
  expect(suite.names("a.test.js")).toEqual(["a"]);

  await suite.pass("record-missing");
  expect(JSON.stringify(project.tree("tapes"))).not.toContain(project.root);
  project.edit("a.test.js", "old", "new").edit("b.test.js", "old", "new");
  await suite.run("replay");
  const { commands, causes } = (await project.cli("freshness --json")).json;
  expect(commands).toEqual([expect.stringMatching(/^flowtape rerecord -- .* a.test.js b.test.js/)]);
  const accept = causes[0].accept.replace("flowtape", `node node_modules/flowtape/dist/cli/main.js`);
  const accepted = await suite.shell(accept);
  expect(accepted.code, accepted.output).toBe(0);
  await suite.pass("replay");
  expect(model.requests).toHaveLength(2);
});

test("a secret among the flags does not reach the deck", async () => {
  const secret = "a8Fk29LmQ0zXc7Vb41Nn";
  const runner = flagged(jest(30, "commonjs"), [`--globals={"key":"${secret}"}`]);
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, `test("a", asks("a"));`) });
  await suite.pass("record", [], { SHOP_API_KEY: secret });
  expect(JSON.stringify(suite.project.tree("tapes"))).toContain("--globals");
  expect(JSON.stringify(suite.project.tree("tapes"))).not.toContain(secret);
});

test("nor does one that only its flag's name gives away", async () => {
  const runner = flagged(mocha(10, "commonjs"), ["--shop-token=a8Fk29LmQ0zXc7Vb41Nn"]);
  const suite = await createSuite(runner, { "a.test.js": testFile(runner, `test("a", asks("a"));`) });
  await suite.pass("record");
  expect(JSON.stringify(suite.project.tree("tapes"))).toContain("--shop-token");
  expect(JSON.stringify(suite.project.tree("tapes"))).not.toContain("a8Fk29");
});
