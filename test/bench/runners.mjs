/**
 * Test files that make no call, with flowtape and without, as Markdown. Run `npm run build` first. Arguments name the
 * runners; the default is all. Each project has a config, and the decks of ten other test files, whose keys these files are given.
 */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { installRunners } from "../runners/contract/install.mjs";
import {
  environment,
  filesOf,
  HEADING,
  medians,
  project,
  ROUNDS,
  repository,
  row,
  says,
  startModel,
} from "./flows/harness.mjs";
import { table } from "./tables.mjs";

const FILES = Number(process.env.FLOWTAPE_BENCH_FILES ?? 100);
const installed = installRunners();
const vitestConfig = (plugins) =>
  `${plugins && 'import { flowtape } from "flowtape/vitest";'} export default { plugins: [${plugins}], test: { dir: "plain" } };`;
const jestConfig = (preset) => JSON.stringify({ preset, roots: ["plain"], transform: {} });

const RUNNERS = {
  Vitest: {
    target: 1.15,
    test: (sum) => `import { expect, test } from "vitest"; test("adds", () => expect(${sum}).toBeGreaterThan(0));`,
    files: { "with.js": vitestConfig("flowtape()"), "without.js": vitestConfig("") },
    args: (name) => [join(repository, "node_modules/vitest/vitest.mjs"), "run", "--config", `${name}.js`],
    passed: `${FILES} passed`,
  },
  "node:test": {
    target: 1.3,
    test: (sum) =>
      `import assert from "node:assert"; import { test } from "node:test"; test("adds", () => assert(${sum}));`,
    args: (name) => [
      ...(name === "with" ? ["--import=flowtape/node-test"] : []),
      "--test",
      "--test-reporter=tap",
      ...PATHS,
    ],
    passed: `# pass ${FILES}`,
  },
  Jest: {
    target: 1.15,
    test: (sum) => `test("adds", () => expect(${sum}).toBeGreaterThan(0));`,
    files: { "with.json": jestConfig("flowtape"), "without.json": jestConfig(), "package.json": "{}" },
    args: (name) => [join(installed, "jest/bin/jest.js"), "--config", `${name}.json`, "--json"],
    passed: `"numPassedTests":${FILES}`,
  },
  Mocha: {
    target: 1.15,
    test: (sum) => `import assert from "node:assert"; it("adds", () => assert(${sum}));`,
    args: (name) => [
      join(installed, "mocha/bin/mocha.js"),
      ...(name === "with" ? ["--require", "flowtape/mocha"] : []),
      ...PATHS,
    ],
    passed: `${FILES} passing`,
  },
};
const PATHS = Object.keys(filesOf(FILES, (at) => [`plain/t${at}.test.js`]));
const CONFIG = `import { defineConfig } from "flowtape"; export default defineConfig({ http: { volatile: ["uuid"] } });`;
const TAPED = `import { test } from "node:test";
  test("asks", async () => void (await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: "{}" })).text()));`;

await startModel();
const recording = { ...environment, FLOWTAPE_MODE: "record" };

function measure(name, work) {
  const { target, test, files, args, passed } = RUNNERS[name];
  const taped = filesOf(10, (at) => [`taped/t${at}.test.mjs`, TAPED]);
  const plain = filesOf(FILES, (at) => [PATHS[at], test(`${at} + 1`)]);
  const directory = project(name.replace(":", "-"), { ...plain, ...taped, ...files, "flowtape.config.ts": CONFIG });
  execFileSync(process.execPath, ["--import=flowtape/node-test", "--test", ...Object.keys(taped)], {
    cwd: directory,
    env: recording,
  });
  const running = (config) => [directory, args(config), says(passed)];
  const times = medians(
    { taped: running("with"), plain: running("without") },
    name === "Vitest" ? Math.min(ROUNDS, 1) : ROUNDS,
  );
  return row(work, times.taped, "without flowtape", times.plain, target);
}

const named = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(RUNNERS);
table([HEADING, ...named.map((name) => measure(name, `${FILES} files under ${name}`))]);
process.exit();
