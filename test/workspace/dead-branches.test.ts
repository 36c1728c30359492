import { expect, test } from "vitest";
import { counted, createWorkspace } from "../support/runs.ts";

const warningsOf = async (options) => {
  const workspace = createWorkspace({ "src/a.js": "", "src/b.ts": "", "lib/c.js": "" });
  return (await workspace.record(counted("read", () => 1, options))).warnings.join("\n");
};

test.each([
  [{ inputs: ["src/*.{js, ts}"] }, 'write "src/*.{js,ts}"'],
  [{ changes: ["out/*.{js, ts}"] }, 'write "out/*.{js,ts}"'],
  [{ inputs: ["src/*.@(js| ts)"] }, 'write "src/*.@(js|ts)"'],
  [{ inputs: ["{src,lbi}/*.js"] }, "lbi/*.js"],
  [{ inputs: ["src/*.{js,.ts}"] }, "src/*..ts"],
  [{ sources: ["{src,lbi}/*.js"] }, 'no file matches "lbi/*.js"'],
])("an alternative that matches nothing is warned of: %j", async (options, warning) => {
  expect(await warningsOf(options)).toContain(warning);
});

test.each(["{src,lib}/*.js", "src/*.{js,ts,tsx}"])("%s gets no warning", async (glob) => {
  expect(await warningsOf({ inputs: [glob] })).toBe("");
});
