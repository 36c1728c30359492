import { agentTask } from "flowtape";

const write = agentTask("write", {
  instructions: ({ unit }) => `Write notes on src/${unit}.js to notes/${unit}.md.`,
  inputs: ["src/{unit}.js"],
  changes: ["notes/{unit}.md"],
});

/** One agent task for each module: the smallest flow that shows how an agent's process is handled. */
export const edit = ({ units }: { units: string[] }) => Promise.all(units.map((unit) => write(unit)));
