/** Walks through flowtape on a copy of an example that declares nothing. A scripted server stands in for the model. */

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import { packageFile } from "../../src/core/load/own-files.ts";
import { FLOWTAPE } from "../../src/core/process/shell.ts";
import { complain, print, wantsJson } from "../print/output.ts";
import { respond } from "../print/respond.ts";

const CLI = packageFile("dist/cli/main.js");
const EXAMPLE = packageFile("docs/examples/post");

export function define(command: Command): void {
  command.action(() => respond(runDemo, ({ ok }) => (ok ? `\nstart on your own project: ${FLOWTAPE} init` : "")));
}

interface Step {
  title: string;
  /** Made before the command runs. */
  edit?: { file: string; from: string | RegExp; to: string };
  command: string;
  exitCode?: number;
}

const REPLAY = "run flow.ts:post --replay";
const STEPS: Step[] = [
  { title: "Record docs/examples/post. Its model is scripted, so this is free.", command: "run flow.ts:post --record" },
  { title: "Replay it.", command: REPLAY },
  {
    title: "Refactor prompts.ts, which no task declares.",
    edit: { file: "prompts.ts", from: /`Write the post.*`/, to: '"Write the post from this outline: ".concat(plan)' },
    command: "freshness",
    exitCode: 1,
  },
  { title: "The task still sends the same requests, so its tape is mended at no cost.", command: "refresh" },
  {
    title: "Edit style.md, which goes into the last of that task's three prompts.",
    edit: { file: "style.md", from: "short", to: "long" },
    command: "freshness",
    exitCode: 1,
  },
  { title: "Record again. The first two answers are reused.", command: "rerecord --yes" },
  {
    title: "Set a temperature in llm.ts, which both tasks use. One edit is shown once.",
    edit: { file: "llm.ts", from: 'model: "small"', to: 'model: "small", temperature: 0' },
    command: "freshness",
    exitCode: 1,
  },
  {
    title: "The old answers will do, so accept them. That needs no key.",
    command: "accept --cause CAUSE --reason harmless",
  },
  { title: "All is fresh again.", command: REPLAY },
];

/** Runs the steps in a temporary folder, and stops at the first that does not end as expected. */
async function runDemo(signal: AbortSignal) {
  let calls = 0;
  const model = createServer((_, response) => {
    const message = { role: "assistant", content: `Answer ${++calls}` };
    response.setHeader("content-type", "application/json").end(JSON.stringify({ choices: [{ message }] }));
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const env = {
    ...process.env,
    FLOWTAPE_MODE: undefined,
    OPENAI_BASE_URL: `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1`,
    OPENAI_API_KEY: "made-up-key-for-the-demo",
  };
  const project = mkdtempSync(join(tmpdir(), "flowtape-demo-"));
  const steps: { command: string; exitCode: number | null; modelCalls: number }[] = [];
  try {
    cpSync(EXAMPLE, project, { recursive: true });
    for (const { title, edit, command: written, exitCode: expected = 0 } of STEPS) {
      if (edit) {
        const path = join(project, edit.file);
        writeFileSync(path, readFileSync(path, "utf8").replace(edit.from, edit.to));
      }
      const command = written.replace("CAUSE", () => firstCause(project, env));
      print(`\n# ${title}\n$ ${FLOWTAPE} ${command}`);
      const before = calls;
      const child = spawn(process.execPath, [CLI, ...command.split(" ")], {
        cwd: project,
        env,
        stdio: ["ignore", wantsJson() ? 2 : 1, 2],
      });
      const [exitCode] = await once(child, "exit");
      if (signal.aborted) return { ok: false, steps };
      steps.push({ command, exitCode, modelCalls: calls - before });
      print(`(calls that reached the model: ${calls - before})`);
      if (exitCode === expected) continue;
      complain(`the demo expected exit code ${expected}, and got ${exitCode}`);
      return { ok: false, steps };
    }
    return { ok: true, steps };
  } finally {
    model.close();
    rmSync(project, { recursive: true, force: true });
  }
}

function firstCause(cwd: string, env: NodeJS.ProcessEnv): string {
  const { stdout } = spawnSync(process.execPath, [CLI, "freshness", "--json"], { cwd, env, encoding: "utf8" });
  return JSON.parse(stdout).causes[0].id;
}
