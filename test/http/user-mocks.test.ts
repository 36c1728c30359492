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

test.each(["nock", "msw"].flatMap((library) => ["before", "after"].map((order) => [library, order])))(
  "in a replay, %s, started %s flowtape, sees the real address of a local model's base URL",
  async (library, order) => {
    const url = "http://localhost:4000/v1/embeddings";
    const mocks = {
      nock: `const { default: nock } = await import("nock");
        nock("http://localhost:4000").persist().post("/v1/embeddings", "sent").reply(200, "mocked");`,
      msw: `const [msw, { setupServer }] = [await import("msw"), await import("msw/node")];
        const answer = async ({ request }) => (await request.text()) === "sent" && new Response("mocked");
        setupServer(msw.http.post("${url}", answer)).listen({ onUnhandledRequest: "bypass" });`,
    };
    const main = `import axios from "axios"; import { withTape } from "flowtape";
      const mock = async () => { ${mocks[library]} };
      ${order === "before" ? "await mock();" : ""}
      await withTape({ deck: "tapes/t", name: "one" }, async () => {
        ${order === "after" ? "await mock();" : ""}
        const [url, init] = [process.env.OPENAI_BASE_URL + "/embeddings", { method: "POST", body: "sent" }];
        console.log((await axios.post(url, "sent")).data);
        console.log(await (await fetch(url, init)).text());
        console.log(await (await fetch(new Request(url, init))).text());
      });`;
    const project = createProject({ "main.mjs": main }, { packages: ["axios", library] });
    const env = { OPENAI_BASE_URL: "http://localhost:4000/v1" };
    expect(await project.node(["main.mjs"], { env })).toMatchObject({ code: 0, stdout: "mocked\n".repeat(3) });
  },
);
