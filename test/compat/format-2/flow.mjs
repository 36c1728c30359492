import { execFileSync, execSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { fork, task } from "flowtape";
import WebSocket from "ws";
import { prompt } from "./prompts.mjs";

const observed = task("observed", {
  async run({ unit }) {
    const content = prompt(unit, readFileSync("style.md", "utf8")) + (process.env.TONE ?? "");
    const body = JSON.stringify({ model: "small", messages: [{ role: "user", content }] });
    const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
    return (await response.json()).choices[0].message.content;
  },
});

const child = task("child", { run: () => execFileSync("node", ["ask.mjs"], { encoding: "utf8" }).trim() });

const mcp = task("mcp", {
  run() {
    const input = `${JSON.stringify({ jsonrpc: "2.0", id: 7, method: "tools/list" })}\n`;
    const standIn = ["node_modules/flowtape/dist/cli/main.js", "mcp", "--", "node", "server.mjs"];
    return execFileSync("node", standIn, { input, encoding: "utf8" })
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  },
});

const socket = task("socket", {
  async run() {
    const ws = new WebSocket(`${process.env.OPENAI_BASE_URL.replace("http", "ws")}/realtime`);
    await once(ws, "open");
    ws.send("ping");
    const [answer] = await once(ws, "message");
    ws.close();
    await once(ws, "close");
    return String(answer);
  },
});

const commit = task("commit", {
  run({ unit, cwd }) {
    writeFileSync(`${cwd}/notes.txt`, readFileSync(`${cwd}/notes.txt`, "utf8").replace(unit, unit.toUpperCase()));
    execSync(`git commit -qam "Raise ${unit}" && git tag ${unit}`, { cwd });
  },
});

export async function everything() {
  const said = [await observed("tea"), await child(), await mcp(), await socket()];
  const forks = await Promise.all(["one", "five"].map((name) => fork(name, () => commit(name))));
  for (const one of forks) await one.merge();
  const log = execSync("git log -2 --format='%s by %an'", { encoding: "utf8" });
  return { said, log, notes: readFileSync("notes.txt", "utf8") };
}
