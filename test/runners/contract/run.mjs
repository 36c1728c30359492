// Installs the pinned test runners and the versions of Node that they need, then runs the contract suite against them.
// Arguments go to Vitest.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { canInstallNodes, installNode } from "../../nodes/install.mjs";
import { installRunners } from "./install.mjs";

const here = fileURLToPath(new URL(".", import.meta.url));
const root = join(here, "../../..");

function run(program, args, options) {
  const { status } = spawnSync(program, args, { stdio: "inherit", ...options });
  if (status !== 0) process.exit(status ?? 1);
}

installRunners();
const nodes = Object.fromEntries((canInstallNodes() ? ["22", "24"] : []).map((major) => [major, installNode(major)]));
const vitest = [join(root, "node_modules/vitest/vitest.mjs"), "run", "--config", join(here, "vitest.config.ts")];
run(process.execPath, [...vitest, ...process.argv.slice(2)], {
  cwd: root,
  env: { ...process.env, FLOWTAPE_RUNNER_NODES: JSON.stringify(nodes) },
});
