import { expect, test } from "vitest";
import { createProject, temporaryDirectory } from "../../support/project.ts";
import { json, serve } from "../support/servers.ts";
import { echoTwice, serveBedrock, serveWebSocket } from "../support/transport-servers.ts";

const PACKAGES = ["@aws-sdk/client-bedrock-runtime", "undici", "ws"];
const SECRET = "m4deUp".repeat(7);

const flowFor = (bedrock, realtime, chat) => `
import { once } from "node:events";
import { BedrockRuntimeClient, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";
import { task } from "flowtape";
import { Agent, request } from "undici";
import { WebSocket } from "ws";

const ask = task("ask", {
  async run() {
    const client = new BedrockRuntimeClient({ region: "us-east-1", endpoint: "${bedrock}" });
    const messages = [{ role: "user", content: [{ text: "Hi" }] }];
    let text = "";
    for await (const event of (await client.send(new ConverseStreamCommand({ modelId: "m", messages }))).stream)
      text += event.contentBlockDelta?.delta.text ?? "";
    const socket = new WebSocket("${realtime}");
    await once(socket, "message");
    socket.send(text);
    const [echo] = await once(socket, "message");
    socket.close();
    const { body } = await request("${chat}/v1/chat/completions", { method: "POST", body: echo, dispatcher: new Agent() });
    return body.json();
  },
});

export const main = async () => console.log("answer:", JSON.stringify(await ask()));
`;

test("a task on three transports replays in a clone with no server and no key, and its deck can be read", async () => {
  const [bedrock, realtime] = [await serveBedrock(), await serveWebSocket(echoTwice)];
  const chat = await serve((request, response) => json(response, JSON.parse(request.body).heard));
  const project = createProject({ "flow.js": flowFor(bedrock.url, realtime.url, chat.url) }, { packages: PACKAGES });
  const noLogin = Object.keys(process.env).flatMap((name) => (name.startsWith("AWS_") ? [[name, undefined]] : []));
  const env = { ...Object.fromEntries(noLogin), HOME: temporaryDirectory(), AWS_EC2_METADATA_DISABLED: "true" };
  const answered = { code: 0, stdout: expect.stringContaining('"Hello"') };
  const login = { AWS_ACCESS_KEY_ID: `AKIA${"MADEUP23".repeat(2)}`, AWS_SECRET_ACCESS_KEY: SECRET };
  expect(await project.cli("run flow.js:main --record tapes/main", { env: { ...env, ...login } })).toMatchObject(
    answered,
  );
  bedrock.stop();
  realtime.stop();
  chat.server.close().closeAllConnections();

  const clone = project
    .commit()
    .clone()
    .link(...PACKAGES);
  expect(await clone.cli("run flow.js:main --replay tapes/main --execute ask", { env })).toMatchObject(answered);
  expect((await clone.cli("verify tapes/main")).code).toBe(0);
  const { stdout } = await clone.cli("show tapes/main --key ask");
  for (const line of ["/model/m/converse-stream", "GET ws://localhost/v1/realtime", "SEND ws://localhost/v1/realtime"])
    expect(stdout).toContain(line);
  clone.edit("tapes/main/ask/ask.json", '"text": "Hello"', '"text": "Goodbye"');
  expect((await clone.cli(["diff", project.path("tapes/main"), "tapes/main", "--verbose"])).stdout).toContain(
    "Goodbye",
  );
});

test("a test's changed WebSocket message is to be recorded from the start, by the replay and by freshness", async () => {
  const server = await serveWebSocket((socket) => socket.on("message", (data) => socket.send(`heard ${data}`)));
  const suite = `import { once } from "node:events"; import { test } from "node:test"; import { WebSocket } from "ws";
    test("talks", async () => {
      const socket = new WebSocket("${server.url}");
      await once(socket, "open");
      socket.send(process.env.SAY);
      await Promise.race([once(socket, "message"), once(socket, "close")]);
      socket.close();
    });`;
  const project = createProject({ "a.test.mjs": suite }, { packages: ["ws"] });
  const run = (FLOWTAPE_MODE, SAY) =>
    project.node(["--import=flowtape/node-test", "--test", "a.test.mjs"], { env: { FLOWTAPE_MODE, SAY } });
  await run("record", "old");
  const command = "env FLOWTAPE_MODE=record node --import=flowtape/node-test --test a.test.mjs";
  expect((await run("replay", "new")).stdout).toContain(`record it from its start: ${command}`);
  expect((await project.cli("freshness --json")).json.next).toEqual([command]);
  expect([(await run("record", "new")).code, (await run("replay", "new")).code]).toEqual([0, 0]);
});
