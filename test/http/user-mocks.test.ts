import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { serve } from "./support/servers.ts";
import { echoTwice, serveWebSocket } from "./support/transport-servers.ts";

const PROGRAM = fileURLToPath(new URL("support/user-mocks.mjs", import.meta.url));

test.each([
  ["nock", "before"],
  ["nock", "after"],
  ["msw", "before"],
  ["msw", "after"],
])("%s, started %s flowtape, keeps what it mocks on each client, and the rest is taped", async (library, order) => {
  const upstream = await serve((request, response) => response.end(`real ${request.body}`));
  const sockets = await serveWebSocket(echoTwice);
  const { stdout } = await promisify(execFile)(process.execPath, [
    "--import=tsx",
    PROGRAM,
    library,
    order,
    upstream.url,
    sockets.url,
  ]);
  const run = (mocked) => ({
    answers: ["fetch", "axios", "http"].flatMap((client) => [`real ${client}`, mocked]),
    greeting: '{"type":"session.created"}',
    isDone: true,
    misses: [],
    warnings: [],
  });
  expect(JSON.parse(stdout)).toEqual([
    { ...run("old"), sent: 4, played: 0 },
    { ...run("new"), sent: 0, played: 4 },
  ]);
  expect(upstream.requests).toHaveLength(3);
});
