// Walks through flowtape on a copy of the example pipeline: record, replay, edit a prompt, record only that again.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const EXAMPLE = "docs/examples/pipeline";
const repository = fileURLToPath(new URL("../..", import.meta.url));
const sandbox = mkdtempSync(join(tmpdir(), "flowtape-demo-"));
process.on("exit", () => rmSync(sandbox, { recursive: true, force: true }));
const [project, bin] = [join(sandbox, "project"), join(sandbox, "bin")];
const inExample = (name) => join(project, EXAMPLE, name);

cpSync(join(repository, EXAMPLE), inExample(""), { recursive: true });
mkdirSync(bin);
writeFileSync(join(bin, "flowtape"), '#!/bin/sh\nexec "$DEMO_NODE" "$DEMO_CLI" "$@"\n', { mode: 0o755 });
const env = {
  ...process.env,
  PATH: `${bin}${delimiter}${process.env.PATH}`,
  DEMO_NODE: process.execPath,
  DEMO_CLI: join(repository, "dist/cli/main.js"),
};

function step(title, command, expectedCode = 0) {
  console.log(`\n# ${title}\n$ ${command}`);
  const { status } = spawnSync("sh", ["-c", command], { cwd: project, env, stdio: "inherit" });
  if (status === expectedCode) return;
  console.error(`The demo expected exit code ${expectedCode}, and got ${status}.`);
  process.exit(1);
}

const flow = `${EXAMPLE}/flow.ts:docs`;
step(
  "Record the pipeline. Its agent is a small offline program, so this is free.",
  `flowtape run ${flow} --record --kwargs '{"units":["alpha","beta"]}' \\\n    --config ${EXAMPLE}/flowtape.config.ts --workspace ${EXAMPLE}/project`,
);

renameSync(inExample("agent.mjs"), join(sandbox, "agent.mjs"));
step("Replay it with the agent gone.", `flowtape run ${flow} --replay --strict`);

const source = readFileSync(inExample("flow.ts"), "utf8");
writeFileSync(inExample("flow.ts"), source.replace("in three points", "in three short points"));
step("Edit the prompt of summarize, and ask what went stale.", "flowtape freshness", 1);

renameSync(join(sandbox, "agent.mjs"), inExample("agent.mjs"));
const { stdout } = spawnSync("sh", ["-c", "flowtape freshness --json"], { cwd: project, env, encoding: "utf8" });
const [proposed] = JSON.parse(stdout).commands;
step(
  "Bring the agent back, and run the proposed command. The answers are the same, so no review runs.",
  `${proposed} --yes`,
);
step("All is fresh again.", "flowtape freshness");
