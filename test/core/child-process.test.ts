import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { findProgram, OUTPUT_LIMIT, runProgram } from "../../src/core/process/child-process.ts";
import { isAlive } from "../../src/core/process/process-tree.ts";
import { directory, node } from "../adapters/support.ts";

const cwd = process.cwd();
const onLinux = test.runIf(process.platform === "linux");
const STUBBORN = 'process.on("SIGTERM", () => {}); console.log(process.pid); setInterval(() => {}, 1000)';
const startsDetached = (options = "") =>
  `require("child_process").spawn(process.execPath, ["-e", ${JSON.stringify(STUBBORN)}], { detached: true, ${options} })`;

test("passes arguments and input as they are, and returns the output and the code", async () => {
  const lines = [];
  const source =
    "process.stdout.write(require('fs').readFileSync(0)); console.error(process.argv[1]); process.exitCode = 3";
  const input = "a\u2028b\r\né\nlast";
  const command = [...node(source), "$HOME; `x`"];
  const result = await runProgram({ command, cwd, input, onStdoutLine: (line) => lines.push(line) });
  expect(result).toMatchObject({ code: 3, signal: null, stdout: input, stderr: "$HOME; `x`\n" });
  expect(lines).toEqual(["a\u2028b", "é", "last"]);
});

test("says why a program cannot start", async () => {
  const root = directory({ "plain.sh": "echo" });
  const failure = (command, at = root) =>
    runProgram({ command, cwd: at }).catch((error) => `${error.code}: ${error.message}`);
  expect(await failure(["no-such-program"])).toMatch(/^missing_program: .*not on PATH/);
  expect(await failure(["./plain.sh"])).toMatch(/^missing_program: .*not executable/);
  expect(await failure(["sh"], join(root, "gone"))).toMatch(/^missing_program: .*directory .* does not exist/);
});

test("a program that ignores a large input, or prints without end, does no harm", async () => {
  const command = node(`process.stdout.write("x".repeat(${OUTPUT_LIMIT + 5}) + "\\nend")`);
  const lines = [];
  const result = await runProgram({
    command,
    cwd,
    input: "y".repeat(1e6),
    onStdoutLine: (line) => lines.push(line.length),
  });
  expect([result.stdout.length, result.stdout.slice(-5), lines]).toEqual([OUTPUT_LIMIT, "x\nend", [3]]);
});

test("an aborted signal starts nothing", async () => {
  expect((await runProgram({ command: node("1"), cwd, signal: AbortSignal.abort() })).pid).toBeUndefined();
});

test("an abort kills a descendant that left the group, cleared its environment and ignores SIGTERM", async () => {
  const abort = new AbortController();
  const command = node(startsDetached('env: {}, stdio: "inherit"'));
  const result = await runProgram({ command, cwd, signal: abort.signal, onStdoutLine: () => abort.abort() });
  expect(result.signal).toBe("SIGTERM");
  expect(Number(result.stdout)).toBeGreaterThan(0);
  expect([result.pid, Number(result.stdout)].filter(isAlive)).toEqual([]);
});

onLinux("an orphan that left the group goes when the program ends by itself", async () => {
  const source = `${startsDetached()}.stdout.once("data", (pid) => process.stdout.write(pid, () => process.exit()))`;
  const { code, stdout } = await runProgram({ command: node(source), cwd });
  expect([code, Number(stdout) > 0, isAlive(Number(stdout))]).toEqual([0, true, false]);
});

onLinux.each(["exit", "SIGINT", "SIGKILL"])("children go when flowtape's process ends by %s", async (ending) => {
  const module = new URL("../../src/core/process/child-process.ts", import.meta.url).href;
  const program = { command: node(startsDetached('stdio: "inherit"')), cwd };
  const host = spawn(process.execPath, [
    "--import=tsx",
    "-e",
    `import(${JSON.stringify(module)}).then((m) => m.runProgram({ ...${JSON.stringify(program)}, onStdoutLine: console.log }));
     process.stdin.on("data", () => process.exit())`,
  ]);
  const pid = Number((await once(host.stdout, "data"))[0]);
  expect(isAlive(pid)).toBe(true);
  if (ending === "exit") host.stdin.write("\n");
  else host.kill(ending);
  await vi.waitFor(() => expect(isAlive(pid)).toBe(false), { timeout: 30_000 });
});

test("findProgram takes executable files alone", () => {
  const root = directory({ "a/tool": "", "b/tool/x": "", "c/tool": "" });
  chmodSync(join(root, "c/tool"), 0o755);
  expect(findProgram("tool", root, { PATH: "a:b:c" })).toBe(join(root, "c/tool"));
  expect(findProgram("./c/tool", root, { PATH: "" })).toBe(join(root, "c/tool"));
  expect(findProgram("tool", join(root, "c"), { PATH: "" })).toBeUndefined();
});
