/** One measurement, in a process of its own. With no port it records, against a model that it starts. */
import assert from "node:assert/strict";
import { TOOLS } from "./tools.mjs";
import { REQUESTS, replyEvents, startModel } from "./workloads.mjs";

const { tool, workload, count, directory, port: recordedPort } = JSON.parse(process.argv[2]);
const port = recordedPort ?? (await startModel()).address().port;
const run = await TOOLS[tool]();
// Node loads its fetch classes on first use, which is no part of any tool's cost for a call.
new Response("");

let chunks = 0;
const before = process.cpuUsage();
await run(directory, recordedPort === undefined, async () => {
  for (let call = 0; call < count; call++) {
    const response = await fetch(`http://127.0.0.1:${port}/v1/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(REQUESTS[workload](call)),
    });
    const reader = response.body.getReader();
    const pieces = [];
    for (let read = await reader.read(); !read.done; read = await reader.read()) pieces.push(read.value);
    assert.equal(Buffer.concat(pieces).toString(), replyEvents(call).join(""));
    chunks += pieces.length;
  }
});

const [calls, whole] = [process.cpuUsage(before), process.cpuUsage()].map(({ user, system }) => (user + system) / 1000);
const peakMiB = process.resourceUsage().maxRSS / 1024;
const figures = { port, cpuMsPerCall: calls / count, cpuS: whole / 1000, peakMiB, chunks: chunks / count };
process.stdout.write(`\n${JSON.stringify(figures)}`, () => process.exit());
