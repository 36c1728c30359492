import { task } from "flowtape";
import { twice } from "./helper.mjs";

const escaped = task("escaped", { run: () => String.raw`\x41` });
const helped = task("helped", { sources: ["helper.mjs"], run: () => twice("a") });
const decide = task("decide", { run: () => "decided" });
const open = task("open", { run: () => "opened" });

export async function flow() {
  const results = [
    await escaped(),
    await helped(),
    await decide("a", { authorization: process.env.DECISION }),
    await open("docker://node:20-alpine@sha256:abc", { database: process.env.DATABASE, path: `${process.cwd()}/new` }),
  ];
  return results;
}
