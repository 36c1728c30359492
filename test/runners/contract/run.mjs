// Installs the pinned test runners and the versions of Node that they need, then runs the contract suite against them.
// Arguments go to Vitest.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { canInstallNodes, installNode } from "../../nodes/install.mjs";

const here = fileURLToPath(new URL(".", import.meta.url));
const root = join(here, "../../..");

function run(program, args, options) {
  const { status } = spawnSync(program, args, { stdio: "inherit", ...options });
  if (status !== 0) process.exit(status ?? 1);
}

const stamp = join(here, "node_modules/.installed");
const wanted = readFileSync(join(here, "package-lock.json"), "utf8");
if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
  run("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], { cwd: here });
  writeFileSync(stamp, wanted);
}
// Mocha looks for a module that it must require beside itself, where a project would have flowtape.
if (!existsSync(join(here, "node_modules/flowtape")))
  symlinkSync(root, join(here, "node_modules/flowtape"), "junction");

const nodes = Object.fromEntries((canInstallNodes() ? ["22", "24"] : []).map((major) => [major, installNode(major)]));
const vitest = [join(root, "node_modules/vitest/vitest.mjs"), "run", "--config", join(here, "vitest.config.ts")];
run(process.execPath, [...vitest, ...process.argv.slice(2)], {
  cwd: root,
  env: { ...process.env, FLOWTAPE_RUNNER_NODES: JSON.stringify(nodes) },
});
