/**
 * How soon the viewer shows a deck of 10,000 tapes, beside their replay, as Markdown. Run `npm run build` first; it needs
 * `chromium` on PATH. Each figure is the median of `FLOWTAPE_BENCH_ROUNDS` rounds (5), each with a fresh server and page.
 */
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chromium } from "playwright-core";
import { CLI, environment, HEADING, node, project, ROUNDS, row, says } from "./flows/harness.mjs";
import { table } from "./tables.mjs";

const COUNT = 10_000;
const directory = project("view");
node(directory, CLI, "run", "flow.ts:many", "--record", "--kwargs", JSON.stringify({ count: COUNT }));

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });

/** The milliseconds from starting `flowtape view` until an open tab shows the deck's first rows, and its freshness. */
async function viewing() {
  const page = await browser.newPage();
  const began = performance.now();
  const server = spawn(process.execPath, [CLI, "view", "--port", "0"], { cwd: directory, env: environment });
  const shown = async (text) => {
    const holds = (wanted) => document.querySelector("main")?.textContent.includes(wanted);
    await page.waitForFunction(holds, text, { polling: 20, timeout: 120_000 });
    return performance.now() - began;
  };
  try {
    const [line] = await once(server.stdout, "data");
    await page.goto(`${/http:\S+/.exec(line)[0]}#deck?deck=tapes/many`, { waitUntil: "commit" });
    const first = await shown("The text of module 0.");
    assert.match(await page.locator("main").textContent(), /Tapes10,000.*summarize-0.*summarize-10.*module 10\./s);
    return { first, checked: await shown("10,000 fresh") };
  } finally {
    await page.close();
    server.kill();
    await once(server, "close");
  }
}

const rounds = [];
for (let round = 0; round <= ROUNDS; round++) {
  const { stdout, ms } = node(directory, CLI, "run", "flow.ts:many", "--replay", "--strict");
  says(`replay ok: ${COUNT} tasks (${COUNT} played)`)(stdout);
  rounds.push({ replay: ms, ...(await viewing()) });
}
await browser.close();

// The first round warms the caches, and does not count.
const median = (name) =>
  rounds
    .slice(1)
    .map((round) => round[name])
    .sort((a, b) => a - b)[ROUNDS >> 1];
const [replay, checked] = [median("replay"), median("checked")];
table([
  HEADING,
  row("The viewer's first page of 10,000 tapes", median("first"), "their replay", replay, 1),
  ["With every tape's freshness", `${checked.toFixed(0)} ms`, "the same", `${(checked / replay).toFixed(3)}×`, "–", ""],
]);
