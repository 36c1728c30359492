// An MCP server over stdio, with one tool that answers at once.
import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const result =
    method === "initialize"
      ? { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "words" } }
      : { content: [{ type: "text", text: `${params.arguments.word} means ${"much the same. ".repeat(50)}` }] };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
}
