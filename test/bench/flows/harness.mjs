// Makes projects, and times whole processes in them.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { verdict } from "../tables.mjs";

export const ROUNDS = Number(process.env.FLOWTAPE_BENCH_ROUNDS ?? 5);
export const repository = fileURLToPath(new URL("../../..", import.meta.url));
export const here = (name) => fileURLToPath(new URL(name, import.meta.url));
export const CLI = join(repository, "dist/cli/main.js");
const root = process.env.FLOWTAPE_BENCH_KEEP ?? mkdtempSync(join(tmpdir(), "flowtape-bench-"));
if (!process.env.FLOWTAPE_BENCH_KEEP) process.on("exit", () => rmSync(root, { recursive: true, force: true }));

export function project(name, files = {}) {
  const directory = join(root, name);
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(join(directory, "node_modules"), { recursive: true });
  symlinkSync(repository, join(directory, "node_modules/flowtape"));
  for (const one of ["zod", "vitest"])
    symlinkSync(join(repository, "node_modules", one), join(directory, "node_modules", one));
  cpSync(here("flow.ts"), join(directory, "flow.ts"));
  for (const [path, text] of Object.entries({ "package.json": '{ "type": "module" }', ...files })) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), text);
  }
  return directory;
}

export const filesOf = (count, entry) => Object.fromEntries(Array.from({ length: count }, (_, at) => entry(at)));

export function committed(directory) {
  const commit = "-c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0 commit -qm Start";
  for (const args of ["init -q", "add -A", commit]) execFileSync("git", args.split(" "), { cwd: directory });
  return directory;
}

export const environment = { PATH: process.env.PATH, NO_COLOR: "1" };

/** Starts a scripted model that answers at once, and puts its address into the `environment`. */
export async function startModel() {
  const model = spawn(process.execPath, [here("model.mjs")], { stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => model.kill());
  environment.OPENAI_BASE_URL = `http://127.0.0.1:${Number((await once(model.stdout, "data"))[0])}/v1`;
}

export const node = (cwd, ...args) => timed(cwd, args);

function timed(cwd, args, { program = process.execPath, env } = {}) {
  const began = performance.now();
  const options = { cwd, env: { ...environment, ...env }, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 30 };
  return { stdout: execFileSync(program, args, options), ms: performance.now() - began };
}

/** A job is `[cwd, args, check]`, and then any other `{ program, env }`. The first round warms the caches, and does not count. */
export function medians(jobs, rounds = ROUNDS) {
  const times = Object.fromEntries(Object.keys(jobs).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, [cwd, args, check, start]] of Object.entries(jobs)) {
      const { stdout, ms } = timed(cwd, args, start);
      check?.(stdout);
      if (round > 0) times[name].push(ms);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, all]) => [name, all.sort((a, b) => a - b)[rounds >> 1]]));
}

export const says = (text) => (stdout) =>
  assert.ok(stdout.includes(text), `expected "${text}" in: ${stdout.slice(-300)}`);

export const HEADING = ["Work", "flowtape", "Against", "Ratio", "Target, at most", ""];

export function row(work, own, floor, floorFigure, target, unit = "ms") {
  const [, ...judged] = verdict(work, own / floorFigure, target);
  return [work, `${own.toFixed(0)} ${unit}`, `${floor}, ${floorFigure.toFixed(0)} ${unit}`, ...judged];
}
