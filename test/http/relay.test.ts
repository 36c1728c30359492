import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { expect, test } from "vitest";
import { newAuthority, serverCertificate } from "../../src/http/proxy/certificates.ts";
import { userProxyFor } from "../../src/http/proxy/user-proxy.ts";
import { countingModel, MADE_UP_KEY } from "../support/counting-model.ts";
import { createProject } from "../support/project.ts";
import { providers } from "../support/providers.ts";
import { json, serve, testCertificate } from "./support/servers.ts";

const ASK = `
  export async function ask(url, prompt = "hello") {
    const headers = { authorization: "Bearer " + process.env.MODEL_API_KEY };
    const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: prompt }] });
    const response = await fetch(url, { method: "POST", headers, body });
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()).choices[0].message.content;
  }`;
const GROQ = "https://api.groq.com/openai/v1/chat/completions";

async function command(main, files = {}, packages = []) {
  const remote = await providers();
  const project = createProject(
    { "ask.mjs": ASK, "main.mjs": `import { ask } from "./ask.mjs";\n${main}`, ...files },
    { packages },
  );
  const live = { ...remote.behindProxy, MODEL_API_KEY: MADE_UP_KEY };
  const run = (mode, env) => project.cli(`exec --${mode} tapes/t -- node main.mjs`, { env });
  return { remote, project, record: (env) => run("record", { ...live, ...env }), replay: (env) => run("replay", env) };
}

test("a gateway that only .env names gets its own key and prompts, and a clone replays without that file", async () => {
  const { remote, project, record } = await command(
    `import { existsSync } from "node:fs";
    import OpenAI from "openai";
    if (existsSync(".env")) process.loadEnvFile();
    const client = new OpenAI();
    const reply = await client.chat.completions.create({ model: "small", messages: [{ role: "user", content: "hello" }] });
    console.log(client.baseURL, reply.choices[0].message.content);`,
    {
      ".env": `OPENAI_BASE_URL=https://gateway.example.com/llm/v1\nOPENAI_API_KEY=${MADE_UP_KEY}\n`,
      ".gitignore": "node_modules\n.env\n",
    },
    ["openai"],
  );
  const passed = { code: 0, stdout: "https://gateway.example.com/llm/v1 hello #1\n" };
  expect(await record()).toMatchObject(passed);
  expect(remote.seen).toEqual([{ url: "gateway.example.com/llm/v1/chat/completions", key: `Bearer ${MADE_UP_KEY}` }]);
  expect(remote.tunnels).toEqual(["gateway.example.com:443"]);
  expect(JSON.stringify(project.tree("tapes"))).not.toMatch(/Zq8Xw2|made-up|flowtape-[0-9a-f]{32}/);
  const clone = project.commit().clone().link("openai");
  expect(await clone.cli("exec --replay tapes/t -- node main.mjs", { env: remote.behindProxy })).toMatchObject(passed);
  expect(remote.tunnels).toHaveLength(1);
});

test("a built-in address is taped, and its miss fails a command that falls back", async () => {
  const { remote, record, replay } = await command(
    `console.log(process.env.OPENAI_BASE_URL, await ask("${GROQ}", process.env.PROMPT).catch(() => "fallback"));`,
  );
  expect(await record()).toMatchObject({ code: 0, stdout: "undefined hello #1\n" });
  expect(await replay()).toMatchObject({ code: 0, stdout: "undefined hello #1\n" });
  const missed = await replay({ ...remote.behindProxy, PROMPT: "goodbye" });
  expect(missed).toMatchObject({ code: 1, stderr: expect.stringContaining(`no recorded answer to POST ${GROQ}`) });
  expect(remote.seen).toHaveLength(1);
});

test.for([
  [
    "node:https",
    `import https from "node:https"; import { text } from "node:stream/consumers";
    https.get("https://search.example.com/q", async (reply) => console.log(JSON.parse(await text(reply)).choices[0].message.content));`,
    "/q #1",
  ],
  [
    "axios, which obeys the proxy variables",
    `import axios from "axios";
    console.log((await axios.get("https://search.example.com/q")).data.choices[0].message.content);`,
    "/q #1",
  ],
  [
    "undici's proxy agent",
    `import { EnvHttpProxyAgent, request } from "undici";
    const { body } = await request("https://search.example.com/q", { dispatcher: new EnvHttpProxyAgent() });
    console.log((await body.json()).choices[0].message.content);`,
    "/q #1",
  ],
  [
    "a worker thread",
    `import { Worker } from "node:worker_threads";
    new Worker('import("./ask.mjs").then(({ ask }) => ask("${GROQ}")).then(console.log)', { eval: true });`,
    "hello #1",
  ],
])("a Node child's %s is taped", async ([, main, answer]) => {
  const { remote, record, replay } = await command(main, {}, ["axios", "undici"]);
  expect(await record()).toMatchObject({ code: 0, stdout: `${answer}\n` });
  expect(await replay()).toMatchObject({ code: 0, stdout: `${answer}\n` });
  expect(remote.seen).toHaveLength(1);
});

test.for(["NODE_OPTIONS=--no-warnings node main.mjs", 'env -i PATH="$PATH" node main.mjs'])(
  "Node is taped under a script that replaces its variables: %s",
  async (line) => {
    const { remote, project } = await command(`process.env = {}; console.log(await ask("${GROQ}"));`, { script: line });
    for (const mode of ["record", "replay"]) {
      const ended = await project.cli(`exec --${mode} tapes/t -- sh script`, { env: remote.behindProxy });
      expect(ended).toMatchObject({ code: 0, stdout: "hello #1\n" });
    }
    expect(remote.seen).toHaveLength(1);
  },
);

test("Bedrock gets all that its client signed, over HTTP/2, and a replay needs no login", async () => {
  let unsigned = ["no request"];
  const remote = await providers((request, response) => {
    unsigned = /SignedHeaders=([^,]+)/
      .exec(request.headers.authorization)[1]
      .split(";")
      .filter((name) => !(name in request.headers));
    json(response, {
      output: { message: { role: "assistant", content: [{ text: request.httpVersion }] } },
      stopReason: "end_turn",
    });
  });
  const main = `import { BedrockRuntimeClient, ConverseCommand } from "@aws-sdk/client-bedrock-runtime";
    const command = new ConverseCommand({ modelId: "small", messages: [{ role: "user", content: [{ text: "hello" }] }] });
    console.log((await new BedrockRuntimeClient({ region: "us-west-2" }).send(command)).output.message.content[0].text);`;
  const project = createProject({ "main.mjs": main }, { packages: ["@aws-sdk/client-bedrock-runtime"] });
  const login = {
    AWS_ACCESS_KEY_ID: "AKIAMADEUPMADEUP1234",
    AWS_SECRET_ACCESS_KEY: "made-up-secret-for-the-scripted-model",
  };
  const quiet = { HOME: project.root, AWS_EC2_METADATA_DISABLED: "true" };
  const run = (mode, env) => project.cli(`exec --${mode} tapes/t -- node main.mjs`, { env: { ...quiet, ...env } });
  expect(await run("record", { ...remote.behindProxy, ...login })).toMatchObject({ code: 0, stdout: "2.0\n" });
  expect(unsigned).toEqual([]);
  expect(await run("replay")).toMatchObject({ code: 0, stdout: "2.0\n" });
  expect(remote.seen).toHaveLength(1);
});

test.for([
  ["spawn", `String((await promisify(cp.execFile)("node", ["main.mjs"])).stdout)`],
  ["execSync", `String(cp.execSync("node main.mjs"))`],
  ["a worker thread", `text(new Worker("./main.mjs", { stdout: true }).stdout)`],
  ["a thread with shared variables", `text(new Worker("./main.mjs", { stdout: true, env: SHARE_ENV }).stdout)`],
])("a test's child from %s is taped at a built-in address", async ([, start]) => {
  const { remote, project } = await command(`console.log(await ask("${GROQ}"));`, {
    "test.mjs": `import cp from "node:child_process"; import { promisify } from "node:util"; import { SHARE_ENV, Worker } from "node:worker_threads";
      import { text } from "node:stream/consumers"; import { withTape } from "flowtape";
      process.stdout.write(await withTape({ deck: "tapes/t", name: "one" }, async () => ${start}));`,
  });
  for (const FLOWTAPE_MODE of ["record", "replay"]) {
    const ended = await project.node(["test.mjs"], { env: { ...remote.behindProxy, FLOWTAPE_MODE } });
    expect(ended).toMatchObject({ code: 0, stdout: "hello #1\n", stderr: "" });
  }
  expect(remote.seen).toHaveLength(1);
});

test("a server whose certificate is not trusted gets nothing, and the good tape stays", async () => {
  const { remote, project, record } = await command(`console.log(await ask("${GROQ}"));`);
  await record();
  const before = project.tree("tapes");
  const { code, stderr } = await record({ SSL_CERT_FILE: undefined });
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/nothing was sent to api.groq.com, whose certificate is not trusted.*\n.*SSL_CERT_FILE/),
  ]);
  expect([remote.seen.length, project.tree("tapes")]).toEqual([1, before]);
});

const TUNNEL = `import http from "node:http"; import { once } from "node:events";
  const proxy = new URL(process.env.HTTPS_PROXY);
  const tunnel = (path, login = proxy.username) => once(http.request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path,
    headers: { "proxy-authorization": "Basic " + btoa(login + ":-") } }).end(), "connect");`;

test.for([
  [
    "pins its certificates",
    `import https from "node:https"; import { rootCertificates } from "node:tls";
    https.get("https://search.example.com/q", { ca: rootCertificates[0] }).on("error", () => {});`,
    /hung up on search.example.com.*pins certificates.*\n.*--upstream/,
  ],
  [
    "speaks no HTTP",
    `${TUNNEL} (await tunnel("search.example.com:5432"))[1].on("error", () => {}).resume().write("\\0\\0\\0\\b");`,
    /search.example.com:5432 carried no HTTP.*\n.*http.passthrough/,
  ],
  [
    "opens a WebSocket",
    `import WebSocket from "ws"; new WebSocket("wss://search.example.com/live").on("error", () => {});`,
    /WebSocket to search.example.com cannot be taped\n.*http.passthrough/,
  ],
])(
  "a client that %s fails the recording with the way out, and what was paid for is kept",
  async ([, main, problem]) => {
    const { remote, project, record } = await command(`await ask("${GROQ}");\n${main}`, {}, ["ws"]);
    expect(await record()).toMatchObject({ code: 1, stderr: expect.stringMatching(problem) });
    project.write({ "main.mjs": `import { ask } from "./ask.mjs"; console.log(await ask("${GROQ}"));` });
    const again = await project.cli("exec --record-missing tapes/t -- node main.mjs", { env: remote.behindProxy });
    expect([again.stdout, remote.seen.length]).toEqual(["hello #1\n", 1]);
  },
);

test.for(["npm/11.0.0 node/v20.20.0", "OTel-OTLP-Exporter-Rust/0.31.0"])(
  "a request of %s is sent while recording, and is no miss in a replay",
  async (userAgent) => {
    const { remote, record, replay } = await command(`await ask("${GROQ}");
      console.log((await fetch("https://search.example.com/" + Math.random(), { headers: { "user-agent": "${userAgent}" } })).status);`);
    expect(await record()).toMatchObject({ code: 0, stdout: "200\n", stderr: expect.stringContaining("1 exchange") });
    expect(await replay(remote.behindProxy)).toMatchObject({ code: 0, stdout: "404\n" });
    expect(remote.seen).toHaveLength(2);
  },
);

test("an older tape plays through its variable, whatever else its command asks for", async () => {
  const model = await countingModel();
  const { project, record, replay } =
    await command(`console.log(await ask(process.env.OPENAI_BASE_URL + "/chat/completions"));
    if (process.env.ALSO) console.log(await fetch(process.env.ALSO).catch(() => "offline"));`);
  await record(model.urls);
  for (const name of Object.keys(project.tree("tapes/t")).filter((path) => path.endsWith(".json"))) {
    const { environment, ...stored } = project.readJson(`tapes/t/${name}`);
    for (const attempt of stored.attempts ?? []) attempt.captured = ["children", "http2", "mcp", "ollama", "websocket"];
    project.write({ [`tapes/t/${name}`]: stored });
  }
  for (const OPENAI_BASE_URL of [undefined, "https://gateway.example.com/v1"]) {
    const ended = await replay({ OPENAI_BASE_URL, ALSO: "https://search.example.com/q" });
    expect(ended).toMatchObject({ code: 0, stdout: "hello #1\noffline\n" });
  }
});

test("a client without the run's secret gets no tunnel", async () => {
  const { remote, record } = await command(
    `${TUNNEL} await ask("${GROQ}"); console.log((await tunnel("api.groq.com:443", "flowtape-" + "0".repeat(32)))[0].statusCode);`,
  );
  expect(await record()).toMatchObject({ code: 0, stdout: "407\n" });
  expect(remote.tunnels).toHaveLength(1);
});

test("a passthrough host's own certificate reaches the client, through the user's proxy, in a replay too", async () => {
  const { remote, record, replay } = await command(
    `${TUNNEL} import tls from "node:tls"; import fs from "node:fs"; await ask("${GROQ}");
    const [, socket] = await tunnel("search.example.com:443");
    const secure = tls.connect({ socket, servername: "search.example.com", ca: fs.readFileSync(process.env.SSL_CERT_FILE) });
    await once(secure, "secureConnect");
    console.log(secure.getPeerCertificate().issuer.CN);
    secure.destroy();`,
    { "flowtape.config.json": { http: { passthrough: ["search.example.com"] } } },
  );
  expect(await record()).toMatchObject({ code: 0, stdout: "authority\n" });
  expect(await replay(remote.behindProxy)).toMatchObject({ code: 0, stdout: "authority\n" });
  expect(remote.tunnels).toEqual(["api.groq.com:443", "search.example.com:443", "search.example.com:443"]);
});

test("a local model is known by its request's body, and any other local server is reached for real", async () => {
  const local = await serve((request, response, count) => json(response, `${request.url} #${count}`));
  const { record, replay } = await command(`
    const post = async (path, body) => (await fetch("${local.url}" + path, { method: "POST", body: JSON.stringify(body) })).json();
    console.log(await post("/generate", { inputs: "hello", parameters: {} }), await post("/api/messages", { text: "hi" }));`);
  expect(await record()).toMatchObject({ code: 0, stdout: "/generate #1 /api/messages #2\n" });
  expect(await replay()).toMatchObject({ code: 0, stdout: "/generate #1 /api/messages #3\n" });
});

test.for(["http", "https"])("a local server that the config lists is taped, over %s", async (scheme) => {
  const tls = scheme === "https" ? testCertificate() : undefined;
  const local = await serve((_, response, count) => json(response, count), { tls });
  const { record, replay } = await command(`console.log(await (await fetch("${local.url}/search")).text());`, {
    "flowtape.config.json": { http: { hosts: [`localhost:${local.port}`] } },
    "ca.pem": testCertificate().cert,
  });
  expect(await record({ SSL_CERT_FILE: "ca.pem" })).toMatchObject({ code: 0, stdout: "1\n" });
  expect(await replay()).toMatchObject({ code: 0, stdout: "1\n" });
});

test("a server that the command starts is code under test, even with a model's path", async () => {
  const { remote, project, record, replay } =
    await command(`import http from "node:http"; import { once } from "node:events";
    const app = http.createServer(async (_, response) => response.end(JSON.stringify({ choices: [{ message: { content: "old " + await ask("${GROQ}") } }] })));
    await once(app.listen(0), "listening");
    console.log(await ask("http://localhost:" + app.address().port + "/v1/chat/completions"));
    process.exit();`);
  expect(await record()).toMatchObject({ code: 0, stdout: "old hello #1\n" });
  project.edit("main.mjs", "old ", "new ");
  expect(await replay()).toMatchObject({ code: 0, stdout: "new hello #1\n" });
  expect(remote.seen).toHaveLength(1);
});

test.for([
  ["https://api.example.com", "proxy.example.com:3128"],
  ["https://api.example.com:8443", undefined],
  ["https://llm.corp.example", undefined],
  ["https://notcorp.example", "proxy.example.com:3128"],
  ["https://192.0.2.7", undefined],
  ["https://localhost", undefined],
  ["http://api.example.com", undefined],
])("the user's proxy for %s is %s", ([url, proxy]) => {
  const env = { HTTPS_PROXY: "proxy.example.com:3128", no_proxy: ".corp.example, 192.0.2.0/24,api.example.com:8443" };
  expect(userProxyFor(new URL(url), env)?.host).toBe(proxy);
});

test.for(["api.example.com", "192.0.2.7", "2001:db8::7"])("the authority certifies %s", (host) => {
  const authority = newAuthority();
  const certificate = new X509Certificate(serverCertificate(authority, host).cert);
  expect(certificate.checkIssued(new X509Certificate(authority.certificate))).toBe(true);
  expect(certificate.verify(authority.publicKey)).toBe(true);
  expect(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)).toBe(host);
});

test("axios in a thread with shared variables replays, and the thread still shares them", async () => {
  const thread = `import axios from "axios"; import { parentPort } from "node:worker_threads";
    const body = { model: "small", messages: [{ role: "user", content: process.env.PROMPT }] };
    process.env.ANSWER = (await axios.post("${GROQ}", body)).data.choices[0].message.content;
    parentPort.postMessage("done");`;
  const main = `import { once } from "node:events"; import { SHARE_ENV, Worker } from "node:worker_threads"; import { withTape } from "flowtape";
    await withTape({ deck: "tapes/t", name: "one" }, () => once(new Worker("./thread.mjs", { env: SHARE_ENV }), "message"));
    console.log(process.env.ANSWER);`;
  const { remote, project } = await command("", { "thread.mjs": thread, "test.mjs": main }, ["axios"]);
  for (const [FLOWTAPE_MODE, env] of [["record", remote.behindProxy], ["replay"]]) {
    const ended = await project.node(["test.mjs"], { env: { ...env, FLOWTAPE_MODE, PROMPT: "hello" } });
    expect(ended).toMatchObject({ code: 0, stdout: "hello #1\n" });
  }
  expect(remote.seen).toHaveLength(1);
});
