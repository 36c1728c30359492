// Checks that a deck recorded on each of Node 20, 22 and 24 is fresh on the others, then runs the tests that can differ
// by version on those that are not this one. Arguments go to Vitest. The other versions are conda-forge's builds.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { canInstallNodes, installNode } from "./install.mjs";

const root = fileURLToPath(new URL("../..", import.meta.url));
const EXAMPLE = "docs/examples/pipeline";

if (!canInstallNodes()) {
  console.log("skipped: the other Node versions are installed with micromamba, which is not on PATH");
  process.exit(0);
}

function run(node, args, options) {
  const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}` };
  return execFileSync(node, args, { env, encoding: "utf8", stdio: "pipe", ...options });
}

const nodes = ["20", "22", "24"].map(installNode);
const versionOf = (node) => run(node, ["--version"]).trim();
const cwd = mkdtempSync(join(tmpdir(), "flowtape-nodes-"));
process.on("exit", () => rmSync(cwd, { recursive: true, force: true }));
cpSync(join(root, EXAMPLE), join(cwd, EXAMPLE), { recursive: true });
const flowtape = (node, ...args) => run(node, [join(root, "dist/cli/main.js"), ...args], { cwd });

for (const [index, node] of nodes.entries()) {
  const setup = ["--config", `${EXAMPLE}/flowtape.config.ts`, "--workspace", `${EXAMPLE}/project`];
  flowtape(
    node,
    "run",
    `${EXAMPLE}/flow.ts:docs`,
    "--record",
    `tapes/${index}`,
    "--kwargs",
    '{"units":["alpha","beta"]}',
    ...setup,
  );
}
for (const node of nodes) {
  const { tapes } = JSON.parse(flowtape(node, "freshness", "--json"));
  assert.deepEqual(
    tapes.map(({ status }) => status),
    Array(27).fill("fresh"),
  );
  console.log(`${versionOf(node)}: the decks of ${nodes.map(versionOf).join(", ")} are fresh`);
}

// undici 8 needs Node 22, so it is no dependency of the project's own.
execFileSync("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], {
  cwd: join(root, "test/nodes/undici-8"),
  stdio: "inherit",
});

const config = ["--config", "test/nodes/vitest.config.ts"];
for (const node of nodes.filter((other) => other !== process.execPath)) {
  console.log(`\nThe tests on ${versionOf(node)}`);
  run(node, [join(root, "node_modules/vitest/vitest.mjs"), "run", ...config, ...process.argv.slice(2)], {
    cwd: root,
    stdio: "inherit",
  });
}
