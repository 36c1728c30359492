/** How each runner is set up, started and spoken to. The contract's test files are the same for all of them. */
import { join } from "node:path";
import { REPOSITORY } from "../../support/project.ts";

const pinned = (path) => join(REPOSITORY, "test/runners/contract/node_modules", path);
/** Undefined where that version of Node could not be installed. */
export const nodeOf = (major) => JSON.parse(process.env.FLOWTAPE_RUNNER_NODES ?? "{}")[major];

/** Each `dialect` declares `retried(title, fn)`, `together(tests)` and `todo(title)`, and Vitest's names for the rest. */
export function jest(major, type, config = { preset: "flowtape", testEnvironment: "node" }) {
  return {
    type,
    node: process.execPath,
    files: {
      "jest.config.json": { ...config, transform: {}, testTimeout: 60_000, cacheDirectory: "<rootDir>/runs/jest" },
    },
    args: [
      ...(type === "module" ? ["--experimental-vm-modules"] : []),
      pinned(`${major === 29 ? "jest29" : "jest"}/bin/jest.js`),
      "--maxWorkers=1",
    ],
    filter: (title) => ["-t", title],
    imports: { "@jest/globals": "{ jest as runner }" },
    dialect: `
      const retried = (title, fn) => { runner.retryTimes(1); test(title, fn); };
      const together = (tests) => { for (const [title, fn] of Object.entries(tests)) test.concurrent(title, fn); };
      const { todo } = test;`,
  };
}

export function mocha(major, type) {
  return {
    type,
    node: process.execPath,
    files: { ".mocharc.json": { require: ["flowtape/mocha"], spec: "*.test.js", timeout: 60_000 } },
    args: [pinned(`${major === 10 ? "mocha10" : "mocha"}/bin/mocha.js`)],
    filter: (title) => ["--grep", title],
    imports: {},
    dialect: `
      const [test, beforeAll, afterAll] = [it, before, after];
      const retried = (title, fn) => it(title, fn).retries(1);
      const together = (tests) => { for (const [title, fn] of Object.entries(tests)) it(title, fn); };
      const todo = (title) => it(title);`,
  };
}

export function nodeTest(node, type) {
  return {
    type,
    node,
    files: {},
    args: ["--import", "flowtape/node-test", "--test"],
    filter: (title) => [`--test-name-pattern=${title}`],
    imports: { "node:test": "{ after as afterAll, afterEach, before as beforeAll, beforeEach, describe, test }" },
    dialect: `
      const retried = undefined;
      const together = (tests) => { for (const [title, fn] of Object.entries(tests)) test(title, fn); };
      const { todo } = test;`,
  };
}

export function vitest(major) {
  const directory = major === 4 ? join(REPOSITORY, "node_modules/vitest") : pinned(`vitest${major}`);
  return {
    type: "module",
    node: process.execPath,
    links: { vitest: directory },
    files: {
      "vitest.config.js": `import { flowtape } from "flowtape/vitest";
        export default { plugins: [flowtape()], test: { testTimeout: 60_000, hookTimeout: 60_000 } };`,
    },
    args: [join(directory, "vitest.mjs"), "run", "--maxWorkers=1"],
    filter: (title) => ["-t", title],
    imports: { vitest: "{ afterAll, afterEach, beforeAll, beforeEach, describe, test }" },
    dialect: `
      const retried = (title, fn) => test(title, { retry: 1 }, fn);
      const together = (tests) => { for (const [title, fn] of Object.entries(tests)) test.concurrent(title, fn); };
      const { todo } = test;`,
  };
}
