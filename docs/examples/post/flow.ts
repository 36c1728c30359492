import { readFile } from "node:fs/promises";
import { task } from "flowtape";
import { ask } from "./llm.ts";
import { draft, outline, polish } from "./prompts.ts";

const write = task("write", {
  run: async ({ unit }) => {
    const plan = await ask(outline(`${unit}`));
    const text = await ask(draft(plan));
    return ask(polish(text, await readFile("style.md", "utf8")));
  },
});

const tag = task("tag", { run: ({ unit }) => ask(`Give one tag for a post on ${unit}.`) });

export async function post() {
  return { text: await write("tea"), tag: await tag("tea") };
}
