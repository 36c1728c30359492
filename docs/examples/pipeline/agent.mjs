// Stands in for a coding agent, with fixed rules in place of a model, so that the example records with no key.
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

const { kind, unit, attempt, params, outputPath } = JSON.parse(readFileSync(process.env.FLOWTAPE_CALL, "utf8"));
const prompt = readFileSync(0, "utf8");
const notes = `notes/${unit}.md`;

const exportsOf = (source) => [...source.matchAll(/^export function (\w+)/gm)].map(([, name]) => name);
const answer = (output) => writeFileSync(outputPath, JSON.stringify(output));

if (kind === "summarize") {
  if (unit === "beta" && attempt === 1) {
    console.error("the connection was reset");
    process.exit(1);
  }
  const names = exportsOf(params.text);
  const points = [...names.map((name) => `It exports ${name}().`), "It has no side effects."].slice(0, 3);
  mkdirSync("notes", { recursive: true });
  writeFileSync(notes, `# ${unit}\n\n${points.map((point) => `- ${point}\n`).join("")}`);
  answer({ points });
  console.log(`I wrote ${notes}.`);
} else if (kind === "review") {
  const text = readFileSync(notes, "utf8");
  const missing = exportsOf(readFileSync(`src/${unit}.js`, "utf8")).filter((name) => !text.includes(`${name}()`));
  answer({ approved: missing.length === 0, missing });
  console.log(missing.length === 0 ? "The notes are complete." : `The notes leave out ${missing.join(", ")}.`);
} else if (kind === "revise") {
  appendFileSync(notes, params.missing.map((name) => `- It exports ${name}().\n`).join(""));
  console.log(`I added ${params.missing.join(", ")}.`);
} else {
  console.error(`I have no rule for: ${prompt.split("\n")[0]}`);
  process.exit(1);
}
