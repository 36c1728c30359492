/** One measurement, in a process of its own. With no port it records, against a model that it starts. */
import assert from "node:assert/strict";
import { TOOLS } from "./tools.mjs";
import { REQUESTS, replyEvents, startModel } from "./workloads.mjs";

const { tool, workload, count, directory, port: recordedPort } = JSON.parse(process.argv[2]);
// The others keep no chunk boundaries, so their recordings come out the same, and sooner, from whole replies.
const port = recordedPort ?? (await startModel({ atOnce: tool !== "flowtape" })).address().port;
const run = await TOOLS[tool]();

let chunks = 0;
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

const { user, system } = process.cpuUsage();
const figures = {
  port,
  cpuS: (user + system) / 1e6,
  peakMiB: process.resourceUsage().maxRSS / 1024,
  chunks: chunks / count,
};
process.stdout.write(`\n${JSON.stringify(figures)}`, () => process.exit());
