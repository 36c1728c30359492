import { CLI, createProject } from "../support/project.ts";

const FLOW = `import { readFileSync } from "node:fs";
import { join } from "node:path";
import { agentTask, task } from "flowtape";
import { z } from "zod";

const prepare = task("prepare", {
  inputs: ["src/{params.file}"],
  run: ({ params, cwd }) => ({ text: readFileSync(join(cwd, "src", params.file), "utf8") }),
});
const summarize = agentTask("summarize", {
  instructions: ({ unit, params }) => \`Be brief.\\nSummarize \${unit} in three points:\\n\${params.text}\`,
  output: z.object({ summary: z.string() }),
  validators: { present: ({ summary }) => (summary.length > 0 ? [] : ["it is empty"]) },
  changes: ["notes/{params.file}"],
  retries: 1,
});
const review = agentTask("review", {
  instructions: ({ params }) => \`Review: \${params.summary}\`,
  output: z.object({ approved: z.boolean() }),
});

export async function docs({ units }) {
  const reviews = [];
  for (const [index, unit] of units.entries()) {
    const file = \`\${index}.txt\`;
    const { summary } = await summarize(unit, { file, ...(await prepare(unit, { file })) });
    reviews.push(await review(unit, { summary }));
  }
  return reviews;
}
`;

/** The agent's script. `answer` is source text for the summary, and `first` runs before all else. */
export function script({ answer = '"about " + params.text', first = "" } = {}) {
  return `({ kind, unit, key, attempt, params, fs, cost }) => {
    ${first};
    cost(kind === "summarize" ? 0.04 : 0.01);
    if (kind !== "summarize") return { approved: true };
    const summary = ${answer};
    fs.mkdirSync("notes", { recursive: true });
    fs.writeFileSync("notes/" + params.file, summary + "\\n");
    return { summary };
  }`;
}

/** A project whose flow prepares, summarizes and reviews each unit in turn, run once with `flags`. */
export async function pipeline({ units = ["alpha"], flags = ["--record"], agentScript = script(), code = 0 } = {}) {
  const project = createProject({ "flow.ts": FLOW, "src/0.txt": "one", "src/1.txt": "two" });
  const agent = project.agent(agentScript, { defaults: { backoffMs: 0 } });
  const run = await project.cli(["run", "flow.ts:docs", "--kwargs", JSON.stringify({ units }), ...flags]);
  if (run.code !== code) throw new Error(run.stderr);
  let seen = agent.launches;
  return {
    project,
    agent,
    at: { cwd: project.root },
    /** The keys that the agent was launched for since the last question. */
    launched() {
      const keys = agent.calls.slice(seen).map((call) => call.key);
      seen += keys.length;
      return keys;
    },
    editPrompt: () => project.edit("flow.ts", "three points", "five points"),
    /** Runs a proposed command in a shell, as it was printed. */
    shell: (command) => project.start("bash", ["-c", `flowtape() { node ${CLI} "$@"; }; ${command}`]).ended,
    editTape(id, change, deck = "tapes/docs") {
      const tape = project.readJson(`${deck}/${id}.json`);
      change(tape);
      project.write({ [`${deck}/${id}.json`]: tape });
    },
  };
}

export const statuses = (report) => Object.fromEntries(report.tapes.map(({ key, status }) => [key, status]));

export function blobPath(project, id) {
  const { hash } = project.readJson(`tapes/docs/${id}.json`).attempts.at(-1).files[0].after;
  return `tapes/docs/_blobs/${hash.slice(0, 2)}/${hash}`;
}
