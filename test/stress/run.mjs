// Runs the stress lane: all of it, or with --short a sample. Other arguments go to Vitest.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const args = process.argv.slice(2);
const vitest = [path("../../node_modules/vitest/vitest.mjs"), "run", "--config", path("vitest.config.ts")];
const { status } = spawnSync(process.execPath, [...vitest, ...args.filter((arg) => arg !== "--short")], {
  stdio: "inherit",
  env: { ...process.env, FLOWTAPE_STRESS: args.includes("--short") ? "short" : "full" },
});
process.exit(status ?? 1);
