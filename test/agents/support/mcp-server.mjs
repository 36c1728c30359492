// An MCP server with one tool, whose answer comes from its environment. It serves stdio, or with PORT set, HTTP.
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const name = process.argv[2] ?? "lookup";
const answers = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "facts", version: "1.0.0" },
  }),
  ping: () => ({}),
  "tools/list": () => ({
    tools: [{ name, description: "Looks up the word.", inputSchema: { type: "object", properties: {} } }],
  }),
  "tools/call": (_, word) => ({ content: [{ type: "text", text: `the word is ${word}` }] }),
};

function answer(message, word) {
  const { id, method, params } = JSON.parse(message);
  if (id === undefined) return undefined;
  const reply = answers[method]
    ? { result: answers[method](params, word) }
    : { error: { code: -32601, message: "no such method" } };
  return JSON.stringify({ jsonrpc: "2.0", id, ...reply });
}

if (process.env.PORT) {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const reply = answer(await text(request), request.headers["x-word"]);
    response.writeHead(reply ? 200 : 202, { "content-type": "application/json" }).end(reply);
  }).listen(Number(process.env.PORT), "127.0.0.1", () => console.log(server.address().port));
} else {
  for await (const line of createInterface({ input: process.stdin })) {
    const reply = answer(line, process.env.WORD);
    if (reply) console.log(reply);
  }
}
