import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { task } from "flowtape";

const note = task("note", {
  inputs: ["pages/{unit}.md"],
  changes: ["notes/{unit}.md"],
  retries: 1,
  run: async ({ unit, cwd }) => {
    const content = ["prompt.md", `pages/${unit}.md`].map((path) => readFileSync(join(cwd, path), "utf8")).join("");
    const body = JSON.stringify({ model: "bench", stream: true, messages: [{ role: "user", content }] });
    const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
    const text = await response.text();
    // The model's last word ends in 1049.
    if (!text.includes("1049")) throw new Error("no whole answer");
    mkdirSync(join(cwd, "notes"), { recursive: true });
    writeFileSync(join(cwd, "notes", `${unit}.md`), `${unit}\n${text.slice(0, 300)}\n`);
    return text.length;
  },
});

export const main = ({ pages }) => Promise.all(Array.from({ length: pages }, (_, at) => note(`p${at}`)));
