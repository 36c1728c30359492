import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { task } from "flowtape";
import { z } from "zod";

const pointsOf = (unit) => [1, 2, 3].map((n) => `Point ${n} of ${unit} says what it does, and why that matters.`);

const summarize = task("summarize", {
  params: z.object({ text: z.string() }),
  output: z.object({ points: z.array(z.string()) }),
  validators: { threePoints: ({ points }) => (points.length === 3 ? [] : ["exactly three points expected"]) },
  run: ({ unit }) => ({ points: pointsOf(unit) }),
});

const write = task("write", {
  inputs: ["src/{unit}/0.txt"],
  changes: ["out/{unit}.txt"],
  run: ({ unit, cwd }) => {
    mkdirSync(join(cwd, "out"), { recursive: true });
    writeFileSync(join(cwd, "out", `${unit}.txt`), `${unit}\n`);
  },
});

const share = task("share", {
  changes: ["out/**"],
  run: ({ unit, cwd }) => {
    mkdirSync(join(cwd, "out"), { recursive: true });
    writeFileSync(join(cwd, "out", `${unit}.txt`), `${unit}\n`);
  },
});

const read = task("read", { inputs: ["src/{unit}/**"], run: ({ unit }) => unit });

const ask = task("ask", {
  run: async ({ unit }) => {
    const body = JSON.stringify({ model: "bench", messages: [{ role: "user", content: `Tell me of ${unit}` }] });
    return (await (await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body })).text())
      .length;
  },
});

const unitsTo = (count) => Array.from({ length: count }, (_, index) => String(index));

export async function many({ count }) {
  const isRight = async (unit) => {
    const { points } = await summarize(unit, { text: `The text of module ${unit}. `.repeat(8) });
    return String(points) === String(pointsOf(unit));
  };
  return `${(await Promise.all(unitsTo(count).map(isRight))).filter(Boolean).length} right`;
}

export async function writing({ count = 100 }) {
  return `${(await Promise.all(unitsTo(count).map((unit) => write(unit)))).length} written`;
}

export const sharing = ({ count }) => Promise.all(unitsTo(count).map((unit) => share(unit)));
export const reading = () => Promise.all(unitsTo(200).map((unit) => read(unit)));
export const asking = () => Promise.all(unitsTo(100).map((unit) => ask(unit)));
