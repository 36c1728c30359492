import { expect, test } from "vitest";
import { countingModel } from "../support/counting-model.ts";
import { createProject, temporaryDirectory } from "../support/project.ts";
import { sized } from "./support/size.ts";

const WORKERS = [0, 1, 2, 3, 4, 5, 6, 7];
const EACH = sized({ short: 5, full: 100 });

// No process begins its work until all eight have started.
const TOGETHER = `import * as fs from "node:fs";
export async function together(directory = "runs/ready") {
  fs.mkdirSync(directory, { recursive: true });
  fs.writeFileSync(directory + "/" + process.pid, "");
  while (fs.readdirSync(directory).length < 8) await new Promise((resolve) => setTimeout(resolve, 5));
}`;

function expectAllPass(commands) {
  const passed = (result) => {
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  return Promise.all(commands.map((command) => command.then(passed)));
}

test("eight processes record tasks into one deck, some of them the same", async () => {
  const project = createProject({
    "together.mjs": TOGETHER,
    "flow.mjs": `import { mkdirSync, writeFileSync } from "node:fs";
      import { task } from "flowtape";
      import { together } from "./together.mjs";
      const make = task("make", {
        changes: ["out/{unit}.*"],
        run: ({ unit }) => {
          mkdirSync("out", { recursive: true });
          writeFileSync("out/" + unit + ".common", "the same in every tape".repeat(2000));
          writeFileSync("out/" + unit + ".own", unit + " by " + process.pid);
          return unit + " by " + process.pid;
        },
      });
      export async function work({ units }) {
        if (process.env.TOGETHER) await together(process.env.TOGETHER);
        return Promise.all(units.map((unit) => make(unit)));
      }`,
  });
  const ready = temporaryDirectory();
  const shared = Array.from({ length: EACH }, (_, n) => `shared-${n}`);
  const own = (worker) => shared.map((_, n) => `own-${worker}-${n}`);
  const run = (units, ...flags) => ["run", "flow.mjs:work", "--kwargs", JSON.stringify({ units }), "--json", ...flags];
  const recordings = WORKERS.map((worker) => {
    const units = shared.flatMap((unit, n) => [unit, own(worker)[n]]);
    return project.cli(run(units, "--record", "--scratch"), { env: { TOGETHER: ready } });
  });
  const results = await expectAllPass(recordings);
  expect(new Set(results.map(({ json }) => json.runDir)).size).toBe(8);

  const units = [...shared, ...WORKERS.flatMap(own)];
  const [replay] = await expectAllPass([project.cli(run(units, "--replay", "--strict")), project.cli("verify")]);
  const made = new Set(results.flatMap(({ json }) => json.value));
  expect(replay.json.value.filter((value) => made.has(value))).toHaveLength(9 * EACH);
  expect(units.map((unit) => project.read(`out/${unit}.own`))).toEqual(replay.json.value);
  expect(Object.keys(project.tree("tapes/work")).filter((path) => /(^|\/)\.(tmp|recording)/.test(path))).toEqual([]);
});

test.each([
  ["tests", (mode, ...workers) => ["node", "client.mjs", mode, ...workers]],
  [
    "commands",
    (mode, ...workers) => ["exec", `--${mode}`, "tapes/all", "--", "node", "client.mjs", "bare", ...workers],
  ],
])("eight %s record exchanges into one deck", async (_, commandOf) => {
  const model = await countingModel();
  const project = createProject({
    "together.mjs": TOGETHER,
    "client.mjs": `import { withTape } from "flowtape";
      import { together } from "./together.mjs";
      const [mode, ...workers] = process.argv.slice(2);
      async function ask(worker) {
        for (let n = 0; n < ${EACH}; n++) {
          const body = JSON.stringify({ messages: [{ content: worker + "/" + n }] });
          const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
          console.log((await response.json()).choices[0].message.content);
        }
        if (workers.length === 1) await together();
      }
      for (const name of workers) await (mode === "bare" ? ask(name) : withTape({ deck: "tapes/all", name, mode }, () => ask(name)));`,
  });
  const run = (...words) => {
    const [first, ...rest] = commandOf(...words);
    return first === "node"
      ? project.node(rest, { env: model.env })
      : project.cli([first, ...rest], { env: model.env });
  };
  const answers = (results) => results.flatMap(({ stdout }) => stdout.match(/^\d\/\d+ #\d+$/gm));
  const recorded = answers(await expectAllPass(WORKERS.map((worker) => run("record", String(worker)))));
  expect(recorded).toHaveLength(8 * EACH);
  expect(answers(await expectAllPass([run("replay", ...WORKERS.map(String))]))).toEqual(recorded);
  await expectAllPass([project.cli("verify")]);
});
