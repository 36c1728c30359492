import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { agentTask, task } from "flowtape";
import { shout } from "shouting";
import { ask, send } from "./ask.mjs";
import { Refusal } from "./errors.mjs";
import { settings } from "./settings.mjs";

const read = (path) => readFileSync(path, "utf8");

export const uses = task("uses", {
  run({ params }) {
    const texts = [process.env.TONE, read("local/note.txt"), read(`${tmpdir()}/outside.txt`), process.env.FLAVOUR];
    return [shout(`${readdirSync("local").length} file, ${texts.join("").length} letters`), JSON.stringify(params)];
  },
});

export const translates = task("translates", { run: () => `in ${settings.language}` });

export const writes = task("writes", {
  run() {
    writeFileSync("traced.txt", "traced\n");
    mkdirSync("cache", { recursive: true });
    writeFileSync("cache/unkept.txt", "unkept\n");
  },
});

export const refuses = task("refuses", {
  run() {
    throw new Refusal("no", { cause: new RangeError("too far") });
  },
});

export const headers = task("headers", { run: () => ask("with headers", { "x-tenant": "north", "x-plan": "gold=3; a/b" }) });

export const logsIn = task("logs-in", {
  run: ({ params }) => send({ password: params.password, messages: [{ role: "user", content: "log in" }] }),
});

export const program = task("program", { run: () => execFileSync("node", ["-p", "6 * 7"], { encoding: "utf8" }).trim() });

export const searches = agentTask("searches", { instructions: "Find the kettle." });

export const styled = task("styled", { run: () => ask(read("style.md")) });
