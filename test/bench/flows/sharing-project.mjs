const upTo = (count) => Array.from({ length: count }, (_, index) => index);

const moduleText = (n) => `const TITLE = "Section ${n}";
const RULES = ["Be brief.", "Name the file.", "Give one example."];

export function section${n}(unit: string): string {
  const lines = RULES.map((rule, index) => index + 1 + ". " + rule);
  return [TITLE + " of " + unit, ...lines].join("\\n");
}

export function unused${n}(text: string): string[] {
  return text.split("\\n").filter((line) => line.trim() !== "");
}
`;

/** The files of a project in which every task reaches every module, reads one prompt file, and reads one variable. */
export function sharingProject({ calls, kinds, modules }) {
  const declaration = (n) => `  task("kind${n}", { run: ({ unit }) => prompt(unit).length + ${n} }),`;
  return {
    "package.json": '{ "type": "module" }',
    "prompt.md": "Follow each section.\n",
    ...Object.fromEntries(upTo(modules).map((n) => [`module${n}.ts`, moduleText(n)])),
    "prompt.ts": `import { readFileSync } from "node:fs";
${upTo(modules)
  .map((n) => `import { section${n} } from "./module${n}.ts";`)
  .join("\n")}

const SECTIONS = [${upTo(modules)
      .map((n) => `section${n}`)
      .join(", ")}];

export const prompt = (unit: string) =>
  [readFileSync("prompt.md", "utf8"), process.env.TONE, ...SECTIONS.map((section) => section(unit))].join("\\n");
`,
    "flow.ts": `import { task } from "flowtape";
import { prompt } from "./prompt.ts";

const KINDS = [
${upTo(kinds).map(declaration).join("\n")}
];

export const all = async () =>
  (await Promise.all(Array.from({ length: ${calls} }, (_, n) => KINDS[n % ${kinds}](String(n))))).length;
`,
  };
}
