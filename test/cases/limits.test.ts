import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseCases } from "../../src/cases/load/case-file.ts";
import { resolveProfile } from "../../src/cases/load/profiles.ts";
import { STOPS } from "../../src/core/types/task-result.ts";
import { REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { suiteProject } from "./support.ts";

const HEAD = "flow: flow.ts:flow\ncases:\n  - name: one\n";
const keys = (indent) => Array.from({ length: 50_000 }, (_, index) => `${indent}key${index}: 1\n`).join("");

test("50,000 keys are read where they may stand, and refused briefly where they may not", () => {
  expect(Object.keys(parseCases(`${HEAD}    kwargs:\n${keys("      ")}`, "a.yaml")[0].spec.kwargs)).toHaveLength(
    50_000,
  );
  expect(() => parseCases(HEAD + keys("    "), "a.yaml")).toThrow(
    /^a.yaml:4: unknown key "key0"(.*\n){100}and 49900 more\n/,
  );
});

test.each([600, 5000, 50_000])("%i levels are refused as too deep", (depth) => {
  const text = `${HEAD}    kwargs: { a: ${"[".repeat(depth)}${"]".repeat(depth)} }\n`;
  expect(() => parseCases(text, "a.yaml")).toThrow(/^a.yaml:\d: it nests deeper than 512 levels\n/);
});

test("a scripted case is refused the kwargs that a recording is refused", () => {
  const text = `${HEAD}    kwargs: { a: &big ${"x".repeat(2 ** 20)}, b: [${Array(69).fill("*big")}] }\n`;
  expect(() => parseCases(text, "a.yaml")).toThrow("a.yaml:4: one: kwargs is larger than 64 MB");
});

test("--stress-runs has that many runs at once, of a single case too", async () => {
  // Each run waits until two others have begun.
  const { cases, run } = suiteProject(`export async function flow({ meeting }) {
    fs.writeFileSync(meeting + "/" + process.pid, "");
    while (fs.readdirSync(meeting).length < 3) await new Promise((done) => setTimeout(done, 20));
    return 1;
  }`);
  cases([{ name: "meets", kwargs: { meeting: temporaryDirectory() }, timeoutMs: 60_000, expect: { value: 1 } }]);
  expect(await run({ stress: 0.001, stressRuns: 3, concurrency: 1 })).toMatchObject({
    counts: { pass: 1, fail: 0 },
    stress: { rounds: 1 },
  });
  await expect(run({ stressRuns: 3 })).rejects.toThrow("--stress-runs needs a time");
});

test("dev-live spends little", () => {
  expect(resolveProfile("dev-live")).toMatchObject({ mode: "live", models: "first", maxCost: 1, retries: 0 });
});

test("the page on cases lists every failure code", () => {
  const codesIn = (folder, pattern) =>
    readdirSync(join(REPOSITORY, folder), { recursive: true })
      .filter((name) => name.endsWith(".ts"))
      .flatMap((name) => [...readFileSync(join(REPOSITORY, folder, name), "utf8").matchAll(pattern)])
      .map(([, code]) => code);
  const checks = ["src/flow", "src/cases"].flatMap((folder) => codesIn(folder, /\brefusal\(\s*"(\w+)"/g));
  const errors = codesIn("src/cases", /(?:Usage|Flowtape)Error\(\s*"(\w+)"/g);
  // These become the message of one case's failure, so no user sees them.
  const inner = ["bad_declaration", "bad_workbook", "not_a_run"];
  const [, section] = readFileSync(join(REPOSITORY, "docs/cases.md"), "utf8").split("## Failure codes");
  expect([checks, errors]).toEqual([expect.arrayContaining(["schema"]), expect.arrayContaining(["bad_ref"])]);
  const unlisted = [...checks, ...STOPS, ...errors].filter((code) => !section.includes(`\`${code}\``));
  expect(unlisted.filter((code) => !inner.includes(code))).toEqual([]);
});
