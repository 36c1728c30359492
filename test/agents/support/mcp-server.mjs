// An MCP server on stdio with one tool, whose answer comes from its environment.
import { createInterface } from "node:readline";

const tool = {
  name: process.argv[2] ?? "lookup",
  description: "Looks up the word.",
  inputSchema: { type: "object", properties: {} },
};
const answers = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "facts", version: "1.0.0" },
  }),
  ping: () => ({}),
  "tools/list": () => ({ tools: [tool] }),
  "tools/call": () => ({ content: [{ type: "text", text: `the word is ${process.env.WORD}` }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const reply = answers[method]
    ? { result: answers[method](params) }
    : { error: { code: -32601, message: "no such method" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
}
