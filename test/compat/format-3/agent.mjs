// A scripted ACP program. It names itself as opencode does, so its requests are stored as an agent's.
import { createInterface } from "node:readline";
import { send } from "./ask.mjs";

const write = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (update) => write({ method: "session/update", params: { sessionId: "one", update } });

async function turn() {
  const system = { role: "system", content: `# Rules\n${"Answer with care. ".repeat(30)}\n# End` };
  const tools = [{ type: "function", function: { name: "grep", description: "Searches the files." } }];
  const ask = (...messages) => send({ tools, messages: [system, ...messages] }, { "user-agent": "opencode/1.0.0" });
  const question = { role: "user", content: "Where is the kettle? Leave local/ alone." };
  const first = await ask(question);
  const found = "docs/tea.md:1:Fill the kettle.";
  const call = { toolCallId: "1", title: "grep", kind: "search", rawInput: { pattern: "kettle", path: "docs" } };
  const content = [{ type: "content", content: { type: "text", text: found } }];
  update({ sessionUpdate: "tool_call", ...call, status: "completed", content });
  const text = await ask(question, { role: "assistant", content: first }, { role: "user", content: found });
  update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  return { stopReason: "end_turn" };
}

const METHODS = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, agentInfo: { name: "own", version: "1.2.3" } }),
  "session/new": () => ({ sessionId: "one" }),
  "session/prompt": turn,
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) write({ id, result: (await METHODS[method]?.(params)) ?? {} });
}
