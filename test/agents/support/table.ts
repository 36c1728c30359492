import { readFileSync } from "node:fs";

const rows = readFileSync(new URL("../../../docs/agents.md", import.meta.url), "utf8")
  .split("## What each agent supports")[1]
  .split("\n## ")[0]
  .split("\n")
  .filter((line) => /^\|(?! ?-)/.test(line))
  .map((line) =>
    line
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );

export const [[, ...COLUMNS]] = rows;
export const FEATURES = rows.slice(1).map(([feature]) => feature);

/** What the docs' table says of one feature on one program. */
export function documented(feature, program) {
  return rows.find(([name]) => name === feature)?.[COLUMNS.indexOf(program.title) + 1];
}
