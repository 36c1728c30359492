// Walks through flowtape on a copy of an example that declares nothing. A scripted server stands in for the model.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const project = mkdtempSync(join(tmpdir(), "flowtape-demo-"));
process.on("exit", () => rmSync(project, { recursive: true, force: true }));
cpSync(fileURLToPath(new URL("post", import.meta.url)), project, { recursive: true });

let calls = 0;
const model = createServer((_, response) => {
  const message = { role: "assistant", content: `Answer ${++calls}` };
  response.setHeader("content-type", "application/json").end(JSON.stringify({ choices: [{ message }] }));
});
await once(model.listen(0, "127.0.0.1").unref(), "listening");
const env = {
  ...process.env,
  OPENAI_BASE_URL: `http://127.0.0.1:${model.address().port}/v1`,
  OPENAI_API_KEY: "made-up-key-for-the-demo",
};

async function step(title, command, expectedCode = 0) {
  console.log(`\n# ${title}\n$ flowtape ${command}`);
  const before = calls;
  const child = spawn(process.execPath, [CLI, ...command.split(" ")], { cwd: project, env, stdio: "inherit" });
  const [code] = await once(child, "exit");
  console.log(`(calls that reached the model: ${calls - before})`);
  if (code === expectedCode) return;
  console.error(`The demo expected exit code ${expectedCode}, and got ${code}.`);
  process.exit(1);
}

function edit(name, before, after) {
  const path = join(project, name);
  writeFileSync(path, readFileSync(path, "utf8").replace(before, after));
}

const REPLAY = "run flow.ts:post --replay --strict";
await step("Record docs/examples/post. Its model is scripted, so this is free.", "run flow.ts:post --record");
await step("Replay it.", REPLAY);

edit("prompts.ts", /`Write the post.*`/, '"Write the post from this outline: ".concat(plan)');
await step("Refactor prompts.ts, which no task declares.", "freshness", 1);
await step("The task still sends the same requests, so its tape is mended for nothing.", "refresh");

edit("style.md", "short", "long");
await step("Edit style.md, which goes into the last of that task's three prompts.", "freshness", 1);
await step("Record again. The first two answers are reused.", "rerecord --yes");
await step("All is fresh again.", REPLAY);
