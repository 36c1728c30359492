import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** The tests that `npm test` runs briefly, and the full lane at length. */
const fuzzers = () =>
  execFileSync("git", ["grep", "-l", 'from "fast-check"', "--", "test/*.test.ts"], { cwd: ROOT, encoding: "utf8" })
    .trim()
    .split("\n");

const isShort = process.env.FLOWTAPE_STRESS === "short";

export default defineConfig({
  test: {
    root: ROOT,
    include: ["test/stress/**/*.test.ts", ...(isShort ? [] : fuzzers())],
    exclude: ["**/node_modules/**", ...(isShort ? ["test/stress/mutations.test.ts"] : [])],
    env: { FLOWTAPE_FUZZ_RUNS: process.env.FLOWTAPE_FUZZ_RUNS ?? (isShort ? "100" : "2500") },
    setupFiles: ["test/support/clean-environment.ts"],
    maxWorkers: "100%",
    testTimeout: isShort ? 300_000 : 1_800_000,
  },
});
