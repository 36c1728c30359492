import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** The tests that `npm test` runs briefly, and the full lane at length. */
const FUZZERS = readdirSync(join(ROOT, "test"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && !["agents", "browser", "package"].includes(entry.name))
  .flatMap(({ name }) =>
    readdirSync(join(ROOT, "test", name), { recursive: true }).map((path) => `test/${name}/${path}`),
  )
  .filter((path) => path.endsWith(".test.ts") && readFileSync(join(ROOT, path), "utf8").includes('from "fast-check"'));

const isShort = process.env.FLOWTAPE_STRESS === "short";

export default defineConfig({
  test: {
    root: ROOT,
    include: ["test/stress/**/*.test.ts", ...(isShort ? [] : FUZZERS)],
    exclude: ["**/node_modules/**", ...(isShort ? ["test/stress/mutations.test.ts"] : [])],
    env: { FLOWTAPE_FUZZ_RUNS: process.env.FLOWTAPE_FUZZ_RUNS ?? (isShort ? "100" : "2500") },
    setupFiles: ["test/support/clean-environment.ts"],
    maxWorkers: "100%",
    testTimeout: isShort ? 300_000 : 1_800_000,
  },
});
