import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  console.log(JSON.stringify({ jsonrpc: "2.0", method: "notifications/message", params: { data: method } }));
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result: { answered: method } }));
}
