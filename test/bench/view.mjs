/**
 * How the viewer opens and scrolls a deck of 10,000 tapes, beside one of 100, as Markdown. Run `npm run build` first;
 * it needs `chromium` on PATH. Each figure is the median of `FLOWTAPE_BENCH_ROUNDS` fresh servers and pages (3).
 */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { Deck } from "../../dist/src/tape/deck.js";

const ROUNDS = Number(process.env.FLOWTAPE_BENCH_ROUNDS ?? 3);
const SIZES = [100, 10_000];
const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const root = mkdtempSync(join(tmpdir(), "flowtape-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

const median = (figures) => figures.toSorted((a, b) => a - b)[figures.length >> 1];

function writeDeck(name, size) {
  const source = new Deck(fileURLToPath(new URL("../../tapes/docs", import.meta.url)));
  const tape = source.read("summarize/summarize-alpha");
  const deck = new Deck(join(root, name), { durable: false });
  const order = Array.from({ length: size }, (_, at) =>
    deck.write({ ...tape, unit: `u${at}`, key: `summarize-u${at}` }, at === 0 ? source.blobs : undefined),
  );
  deck.writeManifest({ format: 1, type: "test", complete: true, order });
}

/** Runs in the page: scrolls by 300 pixels a frame, back and forth, and gives each frame's length. */
async function scrollFrames() {
  const times = [];
  for (let frame = 0, by = 300; frame < 120; frame++) {
    const before = scrollY;
    scrollBy(0, by);
    if (scrollY === before) by = -by;
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, at) => time - times[at]);
}

async function measure(browser, url, deck) {
  const page = await browser.newPage();
  const shown = async (text) => {
    const found = (wanted) => document.querySelector("main")?.textContent.includes(wanted) && performance.now();
    return (await page.waitForFunction(found, text, { timeout: 120_000 })).jsonValue();
  };
  await page.goto(`${url}#deck?deck=${deck}`, { waitUntil: "commit" });
  const figures = { "first rows": await shown("summarize-u0"), "every column": await shown("Summarize alpha") };
  await page.waitForFunction(() => document.querySelector("main .filters button"), null, { timeout: 120_000 });
  figures["a frame of scrolling"] = median(await page.evaluate(scrollFrames));
  await page.close();
  return figures;
}

async function served(browser, deck) {
  const server = spawn(process.execPath, [CLI, "view", deck, "--port", "0"], { cwd: root });
  try {
    const [line] = await once(server.stdout, "data");
    return await measure(browser, /http:\S+/.exec(line)[0], deck);
  } finally {
    server.kill();
    await once(server, "close");
  }
}

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const results = new Map();
const files = [];
for (const size of SIZES) {
  writeDeck(`deck${size}`, size);
  const args = [CLI, "view", `deck${size}`, "--out", `deck${size}.html`, "--json"];
  const began = performance.now();
  const { bytes } = JSON.parse(execFileSync(process.execPath, args, { cwd: root, stdio: "pipe" }));
  files.push(`${size} tapes: ${(bytes / 1e6).toFixed(1)} MB in ${((performance.now() - began) / 1000).toFixed(1)} s`);
}
for (let round = 0; round < ROUNDS; round++) {
  for (const [column, size] of SIZES.entries()) {
    const deck = `deck${size}`;
    const file = pathToFileURL(join(root, `${deck}.html`)).href;
    const ways = { Server: await served(browser, deck), File: await measure(browser, file, deck) };
    for (const [way, figures] of Object.entries(ways)) {
      for (const [name, ms] of Object.entries(figures)) {
        const label = `${way}: ${name}`;
        if (!results.has(label)) results.set(label, [[], []]);
        results.get(label)[column].push(ms);
      }
    }
  }
}
console.log(
  `Chromium ${browser.version()}, Node ${process.version}, ${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}\n`,
);
await browser.close();
console.log("| | 100 tapes | 10,000 tapes | Ratio |\n| --- | --: | --: | --: |");
for (const [label, columns] of results) {
  const [small, large] = columns.map(median);
  console.log(`| ${label} | ${small.toFixed(0)} ms | ${large.toFixed(0)} ms | ${(large / small).toFixed(1)} |`);
}
console.log(`\nThe exported file: ${files.join("; ")}.`);
