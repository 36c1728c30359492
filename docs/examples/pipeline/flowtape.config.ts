import { defineConfig } from "flowtape";

export default defineConfig({
  // To run the pipeline on Claude Code, set `agent: "claude"` and record again.
  defaults: { agent: "offline" },
  agents: { offline: { type: "command", command: ["node", "docs/examples/pipeline/agent.mjs"] } },
});
