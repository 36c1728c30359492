// Shows that the tests of replay and of fingerprints can fail: plants one fault at a time in a copy of the source, and
// counts how many of them a test notices. Some faults change nothing that a user could see, so the floor is below 100%.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Project, REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { mutantsOfFolder } from "./support/mutants.ts";
import { spread } from "./support/size.ts";

const FLOOR = 0.5;
const PER_FOLDER = Number(process.env.FLOWTAPE_STRESS_FAULTS ?? 40);

/** By source folder, the tests that should notice a fault there. */
const TESTS = {
  "src/replay": ["test/replay/", "test/workspace/files", "test/tape/secrets"],
  "src/fingerprint": ["test/fingerprint/", "test/tape/secrets"],
  "src/flow/call": ["test/flow/tasks", "test/fingerprint/parts", "test/replay/", "test/workspace/files"],
  "src/workspace/apply": ["test/workspace/"],
  "src/workspace/capture": ["test/workspace/", "test/replay/recording"],
};
/** The first is long. The second runs the built package, which has no fault planted. */
const LEFT_OUT = ["test/replay/random-flows.test.ts", "test/fingerprint/loaders.test.ts"];

function copyOfTree() {
  const copy = new Project(temporaryDirectory());
  const filter = (path) => !/node_modules|test.(agents|compat)/.test(path.slice(REPOSITORY.length));
  for (const name of ["src", "test", "package.json", "vitest.config.ts"]) {
    cpSync(join(REPOSITORY, name), copy.path(name), { recursive: true, filter });
  }
  for (const name of ["node_modules", "dist"]) symlinkSync(join(REPOSITORY, name), copy.path(name));
  return copy;
}

/** Runs tests up to the first that fails. Gives "passed", "failed", "hung", or "crashed" where no test got to fail. */
async function runTests(copy, tests, limitMs) {
  // A fault may let a test write beside its own directory.
  const TMPDIR = join(temporaryDirectory(), "a/b");
  mkdirSync(TMPDIR, { recursive: true });
  const flags = [
    "--bail=1",
    "--maxWorkers=1",
    "--no-isolate",
    "--no-cache",
    "--reporter=json",
    "--outputFile=out.json",
  ];
  const excluded = LEFT_OUT.map((path) => `--exclude=${path}`);
  const vitest = spawn(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...tests, ...flags, ...excluded], {
    cwd: copy.remove("out.json").root,
    env: { PATH: process.env.PATH, HOME: TMPDIR, TMPDIR },
    stdio: "ignore",
    // In a group of its own, so that a worker in an endless loop can be ended with it.
    detached: true,
  });
  const timer = setTimeout(() => process.kill(-vitest.pid, "SIGKILL"), limitMs);
  const [code, signal] = await once(vitest, "exit").finally(() => clearTimeout(timer));
  if (signal === "SIGKILL") return "hung";
  if (code === 0) return "passed";
  return copy.exists("out.json") && copy.readJson("out.json").numFailedTests > 0 ? "failed" : "crashed";
}

test.for(Object.keys(TESTS))("the tests notice most faults that are planted in %s", async (folder) => {
  const copy = copyOfTree();
  const started = Date.now();
  expect(await runTests(copy, TESTS[folder], 600_000), "with no fault planted").toBe("passed");
  const limitMs = 5 * (Date.now() - started);

  const mutants = mutantsOfFolder(copy.root, folder);
  const results = { passed: [], failed: [], hung: [], crashed: [] };
  for (const { path, line, fault, text } of spread(PER_FOLDER, mutants.length).map((place) => mutants[place - 1])) {
    const original = copy.read(path);
    results[await runTests(copy.write({ [path]: text }), TESTS[folder], limitMs)].push(`${path}:${line}: ${fault}`);
    copy.write({ [path]: original });
  }

  // A file that does not load proves nothing either way.
  const noticed = results.failed.length + results.hung.length;
  const counted = noticed + results.passed.length;
  const summary = `${folder}: ${noticed} of ${counted} faults noticed, from ${mutants.length} possible. Not noticed:`;
  console.log([summary, ...results.passed].join("\n  "));
  expect(noticed / counted).toBeGreaterThanOrEqual(FLOOR);
});
