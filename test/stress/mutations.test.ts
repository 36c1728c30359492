import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Project, REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { MUTATIONS } from "./support/mutations.ts";

/** A copy of the sources and the tests, in which `src` can be broken. */
function copyOfTree() {
  const copy = new Project(temporaryDirectory());
  const filter = (path) => !/node_modules|test.(agents|compat)/.test(path.slice(REPOSITORY.length));
  for (const name of ["src", "test", "package.json", "vitest.config.ts"]) {
    cpSync(join(REPOSITORY, name), copy.path(name), { recursive: true, filter });
  }
  for (const name of ["node_modules", "dist"]) symlinkSync(join(REPOSITORY, name), copy.path(name));
  return copy;
}

/** Runs test files in turn, up to the first test that fails, and gives its name. */
async function firstFailure(copy, files) {
  // A broken rule may let a test write beside its own directory.
  const TMPDIR = join(temporaryDirectory(), "a/b");
  mkdirSync(TMPDIR, { recursive: true });
  const flags = ["--bail=1", "--reporter=json", "--outputFile=result.json", "--pool=forks"];
  for (const file of files) {
    const vitest = ["node_modules/vitest/vitest.mjs", "run", `${file}.test.ts`, ...flags];
    const { code, stderr } = await copy.remove("result.json").node(vitest, { env: { TMPDIR } });
    const tests = copy.readJson("result.json").testResults.flatMap((result) => result.assertionResults);
    const failed = tests.find(({ status }) => status === "failed");
    if (failed) return failed.fullName;
    // A file that does not load proves nothing.
    expect({ code, ran: tests.length > 0 }, stderr).toEqual({ code: 0, ran: true });
  }
}

test("the tests pass while no rule is broken", async () => {
  expect(await firstFailure(copyOfTree(), new Set(MUTATIONS.flatMap(([, tests]) => tests)))).toBeUndefined();
});

for (const [source, tests, rules] of MUTATIONS) {
  test.each(Object.entries(rules))(`${source}: a test fails unless %s`, async (_, [before, after]) => {
    const copy = copyOfTree().edit(`src/${source}.ts`, before, after);
    expect(await firstFailure(copy, tests), "every test still passes").toBeDefined();
  });
}
