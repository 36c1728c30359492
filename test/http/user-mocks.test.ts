import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";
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

test("in a replay, axios still takes a plain request to the user's own mock", async () => {
  const main = `import axios from "axios"; import nock from "nock"; import { withTape } from "flowtape";
    nock("http://shop.invalid").get("/price").reply(200, "mocked");
    console.log(await withTape({ deck: "tapes/t", name: "one" }, async () => (await axios.get("http://shop.invalid/price")).data));`;
  const project = createProject({ "main.mjs": main }, { packages: ["axios", "nock"] });
  expect(await project.node(["main.mjs"])).toMatchObject({ code: 0, stdout: "mocked\n" });
});
