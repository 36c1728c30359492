import { execFileSync } from "node:child_process";
import { task } from "flowtape";
import { ask } from "./ask.mjs";

const hidden = () => execFileSync("node", ["-p", "process.env.HIDDEN"], { encoding: "utf8" }).trim();
const blind = task("blind", { inputs: ["style.md"], run: () => ask(hidden()) });

export const doubted = () => blind();
