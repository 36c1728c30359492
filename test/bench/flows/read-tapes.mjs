// The floor of a replay: reading, parsing and hashing each tape.
import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import stableStringify from "fast-json-stable-stringify";

const directory = "tapes/many/summarize";
const hashes = readdirSync(directory).map((name) =>
  hash("sha256", stableStringify(JSON.parse(readFileSync(`${directory}/${name}`, "utf8")))),
);
console.log(`${new Set(hashes).size} tapes`);
