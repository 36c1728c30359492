import { createAgent } from "../../../src/agents/registry.ts";
import { directory, environmentFor } from "./programs.ts";
import { startModel } from "./scripted-model.ts";

/** Opens a conversation with a real program. `script` gets its paths, and returns the model's steps. */
export async function converse(context, program, script, { entry, env, ...setup } = {}) {
  const cwd = setup.cwd ?? directory();
  const model = await startModel((request) => script({ cwd, outputPath: conversation.outputPath, request }));
  const agents = {
    [program.name]: {
      ...program.entry,
      requestRetries: 0,
      ...entry,
      env: { ...environmentFor(program, model.url), ...env },
    },
  };
  const abort = new AbortController();
  context.onTestFinished(() => model.stop());
  const conversation = await createAgent(program.name, { agents }).open({
    call: { key: "job", kind: "job", unit: null, attempt: 1, params: null },
    cwd,
    projectRoot: cwd,
    model: program.model,
    outputSchema: { type: "object" },
    signal: AbortSignal.any([abort.signal, AbortSignal.timeout(120_000)]),
    offline: false,
    ...setup,
  });
  context.onTestFinished(() => conversation.close());
  const send = (prompt = "Do the job.", turn = {}) => conversation.send({ prompt, round: 0, ...turn });
  return { conversation, send, model, cwd, abort };
}

/** Codex offers an MCP server's tools only once the model has searched for them. */
export function mcpSteps(program, name = "lookup") {
  const search = program.name === "codex" ? [{ tool: /tool_search/, input: { query: name } }] : [];
  return [...search, { tool: new RegExp(name) }];
}
