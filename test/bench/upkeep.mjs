/**
 * Recording, `freshness`, `refresh`, `accept` and `faults` beside their floors, as Markdown. Run `npm run build` first.
 * Arguments name the rows to measure; the default is all.
 */
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  CLI,
  committed,
  environment,
  filesOf,
  HEADING,
  here,
  medians,
  node,
  project,
  ROUNDS,
  row,
  says,
  startModel,
} from "./flows/harness.mjs";
import { table } from "./tables.mjs";

await startModel();

const FEW_ROUNDS = Math.min(ROUNDS, 3);

const ROWS = {
  exec() {
    const directory = project("exec");
    const client = [here("client.mjs"), "calls"];
    const recorded = (stdout) => {
      says("calls done")(stdout);
      says("calls done")(node(directory, CLI, "exec", "--replay", "tapes/exec", "--", "node", ...client).stdout);
      rmSync(join(directory, "tapes"), { recursive: true });
    };
    const { taped, plain } = medians(
      {
        taped: [directory, [CLI, "exec", "--record", "tapes/exec", "--", "node", ...client], recorded],
        plain: [directory, client, says("calls done")],
      },
      FEW_ROUNDS,
    );
    return [row("`exec --record` of 1,000 streamed calls", taped, "the same client untaped", plain, 2.5)];
  },

  memory() {
    const directory = project("memory");
    const peakOf = (...args) => {
      says(" done")(node(directory, "--import", here("peak-memory.mjs"), ...args).stdout);
      return Number(readFileSync(join(directory, "peak-memory"), "utf8"));
    };
    const talking = [here("client.mjs"), "conversation"];
    const [untaped, taped] = [peakOf(...talking), peakOf(...talking, "tapes/own")];
    const underExec = peakOf(CLI, "exec", "--record", "tapes/exec", "--", "node", ...talking);
    says(" done")(node(directory, CLI, "exec", "--replay", "tapes/exec", "--", "node", ...talking).stdout);
    const [bare, image] = [[], ["tapes/image"]].map((deck) => peakOf(here("client.mjs"), "image", ...deck));
    return [
      row("Peak memory to record 500 turns of JSON replies", taped, "the same client untaped", untaped, 2, "MB"),
      row("The same, of the `exec` process", underExec, "the same client untaped", untaped, 2, "MB"),
      [
        "Peak memory to record one 50 MB image",
        `${image.toFixed(0)} MB`,
        `the same client untaped, ${bare.toFixed(0)} MB`,
        "–",
        "400 MB",
        image <= 400 ? "met" : "MISSED",
      ],
    ];
  },

  glob() {
    const directory = project("glob");
    const recording = (count) => [
      directory,
      [CLI, "run", "flow.ts:sharing", "--record", "--kwargs", JSON.stringify({ count })],
      (stdout) => {
        says(`recorded ${count} tapes in tapes/sharing: ${count} files`)(stdout);
        for (const made of ["out", "tapes", "runs"]) rmSync(join(directory, made), { recursive: true });
      },
    ];
    const { many, few } = medians({ many: recording(1000), few: recording(100) }, FEW_ROUNDS);
    return [row("Record 1,000 tasks that share one `changes` glob", many, "recording 100", few, 10)];
  },

  freshness() {
    const inputs = filesOf(20_000, (at) => [
      `src/${at % 200}/${Math.floor(at / 200)}.txt`,
      `${at}\n${"a line\n".repeat(100)}`,
    ]);
    const directory = committed(project("freshness", { ...inputs, ".gitignore": "node_modules\n" }));
    node(directory, CLI, "run", "flow.ts:reading", "--record");
    const { freshness, replay } = medians(
      {
        freshness: [directory, [CLI, "freshness"], says("200 fresh")],
        replay: [directory, [CLI, "run", "flow.ts:reading", "--replay", "--strict"], says("200 played")],
      },
      FEW_ROUNDS,
    );
    return [row("`freshness` with 20,000 input files", freshness, "their replay", replay, 1.5)];
  },

  refresh() {
    const directory = project("refresh");
    node(directory, CLI, "run", "flow.ts:asking", "--record");
    const { refresh, live } = medians({
      refresh: [directory, [CLI, "refresh", "--all"], says("100 same")],
      live: [directory, [CLI, "run", "flow.ts:asking"], says("100 live")],
    });
    return [row("`refresh --all` on 100 function tasks", refresh, "running them on an instant model", live, 2)];
  },

  accept() {
    const suite = `import { test } from "node:test";
      for (let n = 0; n < 1000; n++) test("case " + n, async () => {
        const body = JSON.stringify({ model: "bench", temperature: Number(process.env.HEAT), messages: [{ role: "user", content: "Tell me of " + n }] });
        await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body })).text();
      });`;
    const directory = project("accept", { "a.test.js": suite });
    const tests = ["--import=flowtape/node-test", "--test"];
    Object.assign(environment, { HEAT: "0", FLOWTAPE_MODE: "record" });
    node(directory, ...tests);
    delete environment.FLOWTAPE_MODE;
    // Each round accepts another temperature, and then replays it.
    const { accept, replay } = medians(
      {
        accept: [
          directory,
          [CLI, "accept", "--reason", "warmer", "--yes", "--", "node", ...tests],
          (stdout) => says(Number(environment.HEAT) > 0 ? "accepted 1000 tapes" : "nothing to accept")(stdout),
        ],
        replay: [
          directory,
          tests,
          (stdout) => {
            says("pass 1000")(stdout);
            environment.HEAT++;
          },
        ],
      },
      FEW_ROUNDS,
    );
    return [row("`accept` of one cause on the tapes of 1,000 tests", accept, "their replay", replay, 3)];
  },

  faults() {
    // The model's last word ends in 1049. Every fault is retried, so no trial ends early.
    const flow = `import { task } from "flowtape";
      async function ask(content) {
        const body = JSON.stringify({ model: "bench", messages: [{ role: "user", content }] });
        const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
        const text = await response.text();
        if (!text.includes("1049")) throw new Error("no whole answer");
        return text.length;
      }
      const step = task("step", { retries: 1, run: async ({ unit }) => [await ask("a" + unit), await ask("b" + unit), await ask("c" + unit)] });
      export async function main() {
        for (let n = 0; n < 50; n++) await step("u" + n);
      }`;
    const directory = committed(project("faults", { "sweep.ts": flow, ".gitignore": "node_modules\n" }));
    node(directory, CLI, "run", "sweep.ts:main", "--record");
    const only = "rate_limit,overloaded,server_error,disconnect,timeout,truncate,length";
    const { sweep, replay } = medians(
      {
        sweep: [directory, [CLI, "faults", "--only", only], says("1050 trials: 1050 recovered")],
        replay: [directory, [CLI, "run", "sweep.ts:main", "--replay", "--execute", "**"], says("50 executed")],
      },
      FEW_ROUNDS,
    );
    return [
      row(
        "`faults`: 1,050 trials that each go through all 50 tasks",
        sweep,
        "one replay that executes them",
        replay,
        30,
      ),
    ];
  },
};

const named = process.argv.slice(2);
assert.deepEqual(
  named.filter((name) => !ROWS[name]),
  [],
  `the rows are ${Object.keys(ROWS)}`,
);
table([HEADING, ...(named.length > 0 ? named : Object.keys(ROWS)).flatMap((name) => ROWS[name]())]);
process.exit();
