import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { agentTask, halt, task } from "flowtape";
import { z } from "zod";

const prepare = task("prepare", {
  params: z.object({ file: z.string() }),
  inputs: ({ params }) => [params.file],
  output: z.object({ text: z.string() }),
  run: async ({ params, cwd }) => ({ text: await readFile(join(cwd, params.file), "utf8") }),
});

const summarize = agentTask("summarize", {
  params: z.object({ text: z.string() }),
  instructions: ({ unit, params }) => `Summarize ${unit} in three points:\n${params.text}`,
  output: z.object({ points: z.array(z.string()) }).meta({ examples: [{ points: ["a", "b", "c"] }] }),
  validators: { threePoints: ({ points }) => (points.length === 3 ? [] : ["exactly three points expected"]) },
  changes: ["notes/{unit}.md"],
  retries: 1,
  partialOn: ["timeout"],
});

const review = agentTask("review", {
  instructions: ({ unit }) => `Review notes/${unit}.md. It must name every function that src/${unit}.js exports.`,
  inputs: ["notes/{unit}.md", "src/{unit}.js"],
  output: z
    .object({ approved: z.boolean(), missing: z.array(z.string()) })
    .meta({ examples: [{ approved: true, missing: [] }] }),
});

const revise = agentTask("revise", {
  params: z.object({ missing: z.array(z.string()) }),
  instructions: ({ unit, params }) => `Add to notes/${unit}.md what it leaves out: ${params.missing.join(", ")}`,
  inputs: ["notes/{unit}.md"],
  changes: ["notes/{unit}.md"],
});

const report = task("report", {
  params: z.object({ modules: z.array(z.object({ unit: z.string(), points: z.array(z.string()), reviews: z.int() })) }),
  changes: ["report.md"],
  output: z.object({ file: z.string(), modules: z.int() }),
  run: async ({ params, cwd, log }) => {
    const sections = params.modules.map(({ unit, points, reviews }) => {
      log("reviews", { unit, reviews });
      return `## ${unit}\n\n${points.map((point) => `- ${point}\n`).join("")}`;
    });
    await writeFile(join(cwd, "report.md"), `# Modules\n\n${sections.join("\n")}`);
    return { file: "report.md", modules: sections.length };
  },
});

const MOST_REVIEWS = 3;

async function document(unit: string) {
  const { points } = await summarize(unit, await prepare(unit, { file: `src/${unit}.js` }));
  for (let reviews = 1; reviews <= MOST_REVIEWS; reviews++) {
    const { approved, missing } = await review(unit);
    if (approved) return { unit, points, reviews };
    if (reviews < MOST_REVIEWS) await revise(unit, { missing });
  }
  return halt("approval");
}

/** Writes notes on each module, has them reviewed and revised until they are approved, and reports on them all. */
export async function docs({ units }: { units: string[] }) {
  return report({ modules: await Promise.all(units.map(document)) });
}
