import { appendFileSync } from "node:fs";
import { appendFile, mkdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { agentTask, task } from "flowtape";

// It is no part of any fingerprint, and tells a new tape from the one that it replaces.
const era = () => process.env.ERA;

const edit = task("edit", {
  inputs: ["doc.txt", "brief.txt"],
  changes: ["doc.txt"],
  run: async () => {
    await appendFile("doc.txt", `${await readFile("brief.txt", "utf8")}\n`);
    return era();
  },
});

const build = task("build", {
  inputs: ["brief.txt"],
  changes: ["out/{unit}/**", "{unit}.old", "{unit}.txt"],
  run: async ({ unit, log }) => {
    await rm(`out/${unit}`, { recursive: true, force: true });
    await mkdir(`out/${unit}/empty`, { recursive: true });
    await writeFile(`out/${unit}/run.sh`, `echo ${unit} ${era()}\n`.repeat(600), { mode: 0o755 });
    await symlink("run.sh", `out/${unit}/link`);
    await writeFile(`${unit}.txt`, `${unit} ${era()}\n`);
    await rm(`${unit}.old`, { force: true });
    log("built", { unit });
    return era();
  },
});

const chat = task("chat", {
  inputs: ["brief.txt"],
  run: async () => {
    const body = JSON.stringify({ model: "m", stream: true, messages: [{ role: "user", content: era() }] });
    await (await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body })).text();
    return era();
  },
});

const ask = agentTask("ask", { instructions: "Write the note", inputs: ["brief.txt"], changes: ["note.txt"] });

const STEPS = [
  ["edit/edit", () => edit()],
  ["build/build-a", () => build("a")],
  ["chat/chat", () => chat()],
  ["edit/edit~2", () => edit()],
  ["ask/ask", () => ask()],
  ["build/build-b", () => build("b")],
];

/** Notes the id of each task that really ran in the file `FINISHED`, as soon as it has the task's result. */
export async function work({ steps = STEPS.length }) {
  const results = [];
  for (const [id, step] of STEPS.slice(0, steps)) {
    results.push(await step());
    if (process.env.FINISHED && results.at(-1) === era()) appendFileSync(process.env.FINISHED, `${id}\n`);
  }
  return results;
}
