import { exec, execFileSync, execSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import tls from "node:tls";
import { promisify } from "node:util";
import OpenAI from "openai";
import { Agent, ProxyAgent, request } from "undici";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { processState, withScope } from "../../src/core/scope.ts";
import { intercept } from "../../src/http/intercept/intercept.ts";
import { sealedVariables } from "../../src/http/seal/environment.ts";
import { seal } from "../../src/http/seal/seal.ts";
import { runFlow, withTape } from "../../src/index.ts";
import { MemoryBlobs } from "../../src/tape/blobs.ts";
import { json, lookup, serve, testCertificate, viaSocket } from "./support/servers.ts";
import { own, post, record, replay } from "./support/taping.ts";
import { serveHttp2 } from "./support/transport-servers.ts";

const KEY = `sk-proj-${"Re4l".repeat(12)}`;
const CHAT = "/v1/chat/completions";
const ok = (_, response) => json(response, { choices: [] });
const failureOf = (promise) => promise.then(() => undefined).catch((error) => error);
const sealed = (work, options = {}) => replay(undefined, work, options);
const send = async (url, dispatcher) => (await request(url, { method: "POST", body: "{}", dispatcher })).body.text();
const MISSED = [expect.stringContaining("the test: no recorded answer")];
const REFUSED = [expect.stringContaining("the test: a replay refused a connection for")];

/** A client that flowtape cannot tape, which keeps its connection. */
function untapedClient(secure = false) {
  const agent = new (secure ? https : http).Agent({ keepAlive: true, ca: testCertificate().cert, lookup });
  onTestFinished(() => agent.destroy());
  return async (url) => {
    const call = new http.ClientRequest(url, { method: "POST", agent, _defaultAgent: agent });
    return (await once(call.end("{}"), "response"))[0].toArray();
  };
}

function ownDispatcher(options = {}) {
  const agent = new Agent({ connect: { ca: testCertificate().cert, lookup }, ...options });
  onTestFinished(() => agent.destroy());
  return agent;
}

afterEach(() => vi.unstubAllEnvs());

describe("sockets", () => {
  test.each([
    ["a remote host", false, (url) => url.replace("127.0.0.1", "model.invalid")],
    ["a remote host over TLS", true, (url) => url.replace("127.0.0.1", "model.invalid")],
    ["a model's path on loopback", false, (url) => url + CHAT],
    ["a model's path on loopback over TLS", true, (url) => url + CHAT],
  ])(
    "neither an untaped client nor an own dispatcher can reach %s, on a new connection or an old one",
    async (_, secure, target) => {
      const upstream = await serve(ok, { tls: secure && testCertificate() });
      const url = target(upstream.url);
      const [warmClient, warmDispatcher] = [untapedClient(secure), ownDispatcher({ connections: 1 })];
      await Promise.all([warmClient(url), send(url, warmDispatcher)]);
      for (const client of [untapedClient(secure), warmClient]) {
        expect(await sealed(() => failureOf(client(url)))).toMatchObject({
          value: { code: "sealed" },
          misses: REFUSED,
        });
      }
      for (const dispatcher of [ownDispatcher(), warmDispatcher]) {
        expect((await sealed(() => send(url, dispatcher))).misses).toEqual(MISSED);
      }
      expect(upstream.requests).toHaveLength(2);
    },
  );

  test("nor a model's path over HTTP/2", async () => {
    let streams = 0;
    const server = http2.createSecureServer(testCertificate(), (_, response) => response.end(`${++streams}`));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const dispatcher = ownDispatcher({ allowH2: true });
    onTestFinished(() => void server.close());
    const url = `https://127.0.0.1:${server.address().port}${CHAT}`;
    expect(await send(url, dispatcher)).toBe("1");
    expect((await sealed(() => send(url, dispatcher))).misses).toEqual(MISSED);
    expect(await send(url, ownDispatcher({ allowH2: true }))).toBe("2");
  });

  test("with a real-looking key, an SDK with an untaped client fails its owner although it retries and is caught", async () => {
    const upstream = await serve(ok);
    vi.stubEnv("OPENAI_API_KEY", KEY);
    const client = new OpenAI({ baseURL: `${upstream.url}/v1`, fetch: untapedClient(), maxRetries: 1 });
    const { misses } = await sealed(() => failureOf(client.chat.completions.create({ model: "m", messages: [] })));
    expect([misses, upstream.requests]).toEqual([REFUSED, []]);
  });

  test("withTape and a stubbed flow fail on such a client, and its server hears nothing more", async () => {
    const upstream = await serve(ok);
    const cwd = mkdtempSync(join(tmpdir(), "flowtape-seal-"));
    onTestFinished(() => rmSync(cwd, { recursive: true }));
    vi.stubEnv("OPENAI_API_KEY", KEY);
    const client = new OpenAI({ baseURL: `${upstream.url}/v1`, fetch: untapedClient(), maxRetries: 0 });
    const ask = () => failureOf(client.chat.completions.create({ model: "m", messages: [] }));
    const tape = { cwd, deck: "tapes", name: "own" };
    await expect(withTape({ ...tape, mode: "record" }, ask)).rejects.toThrow("is not on the tape");
    await expect(withTape({ ...tape, mode: "replay" }, ask)).rejects.toThrow("a replay refused a connection");
    expect(await runFlow(ask, {}, { cwd, stub: true })).toMatchObject({
      ok: false,
      problems: [expect.stringContaining("refused")],
    });
    expect(upstream.requests).toHaveLength(1);
  });

  test("a base-URL variable's address and a listed host are refused before they connect", async () => {
    const [byVariable, listed] = [await serve(ok), await serve(ok)];
    vi.stubEnv("ANTHROPIC_BASE_URL", byVariable.url);
    for (const upstream of [byVariable, listed]) {
      const http = { hosts: [`localhost:${listed.port}`] };
      const { misses } = await sealed(() => failureOf(untapedClient()(`${upstream.url}/other`)), { http });
      expect([misses, upstream.seen.connections]).toEqual([REFUSED, 0]);
    }
  });

  test("every way to call connect is guarded", async () => {
    const { port, seen } = await serve(ok);
    const options = { host: "model.invalid", port, lookup };
    const { value } = await sealed(() =>
      Promise.all(
        [
          net.connect(options),
          net.connect(port, "model.invalid"),
          new net.Socket().connect(String(port), "model.invalid"),
          tls.connect(options),
          new http.ClientRequest(options).end(),
          http2.connect(`http://model.invalid:${port}`, { createConnection: () => net.connect(options) }),
        ].map(async (client) => (await once(client, "error"))[0].code),
      ),
    );
    expect([value, seen.connections]).toEqual([Array(6).fill("sealed"), 0]);
  });

  test("a proxy on loopback is no way out", async () => {
    const proxy = await serve(ok);
    const tunnels = [];
    proxy.server.on("connect", (request, socket) => tunnels.push(request.url) && socket.destroy());
    const dispatcher = new ProxyAgent(proxy.url);
    onTestFinished(() => dispatcher.destroy());
    expect((await sealed(() => send(`https://model.invalid${CHAT}`, dispatcher))).misses).toEqual(MISSED);
    const tunnel = () => http.request(proxy.url, { method: "CONNECT", path: "model.invalid:443" }).end();
    const { misses } = await sealed(() => once(tunnel(), "error"));
    expect([misses, tunnels]).toEqual([REFUSED, []]);
  });

  test("the app under test and pass-through hosts stay open", async () => {
    const app = await serve(ok);
    const urls = [`${app.url}/api/messages`, `http://db.invalid:${app.port}${CHAT}`];
    const work = async () => [await (await fetch(urls[0])).text(), await send(urls[1], ownDispatcher())];
    const result = await sealed(work, { http: { passthrough: ["db.invalid"] } });
    expect(result).toMatchObject({ value: Array(2).fill('{"choices":[]}'), misses: [], played: 0 });
  });

  test("a sealed scope sends nothing even when it is told to record, or has no owner", async () => {
    const upstream = await serve(ok);
    const call = async () => (await post({}, upstream.url + CHAT)).status;
    expect(await own(call, { sealed: true, record: new MemoryBlobs() })).toMatchObject({ value: 400, sent: 0 });
    const undos = [intercept(), seal()];
    const unowned = await call();
    for (const undo of undos) undo();
    expect([unowned, upstream.requests.length, await call()]).toEqual([400, 0, 200]);
  });

  test("work that outlives its replay still cannot spend", async () => {
    const upstream = await serve(ok);
    const gate = new EventTarget();
    const { value } = await sealed(() => ({ late: once(gate, "open").then(() => post({}, upstream.url + CHAT)) }));
    gate.dispatchEvent(new Event("open"));
    await value.late.catch(() => {});
    expect([processState.seals, upstream.requests]).toEqual([0, []]);
  });
});

describe("the environment", () => {
  test("keys are placeholders, also where they were unset, until the last undo", () => {
    vi.stubEnv("OPENAI_API_KEY", KEY);
    vi.stubEnv("DATABASE_API_KEY", "not-a-provider");
    const [before, object] = [{ ...process.env }, process.env];
    const [first, second] = [seal(), seal()];
    first();
    first();
    const during = { ...process.env };
    second();
    expect(during).toMatchObject({
      OPENAI_API_KEY: expect.stringContaining("placeholder"),
      ANTHROPIC_API_KEY: expect.stringContaining("placeholder"),
      DATABASE_API_KEY: "not-a-provider",
    });
    expect(during.ANTHROPIC_AUTH_TOKEN).toBeUndefined();
    expect({ ...process.env }).toEqual(before);
    expect(process.env).toBe(object);
  });

  test("a live run beside a replay has its keys, its children and its network", async () => {
    const upstream = await serve(ok);
    vi.stubEnv("OPENAI_API_KEY", KEY);
    vi.stubEnv("OPENAI_BASE_URL", `${upstream.url}/v1`);
    onTestFinished(seal());
    const { value } = await record(async () => {
      await new OpenAI().chat.completions.create({ model: "m", messages: [] });
      await send(upstream.url + CHAT, ownDispatcher());
      return [execSync('echo "$OPENAI_API_KEY|$HTTPS_PROXY"').toString().trim(), "ANTHROPIC_API_KEY" in process.env];
    });
    expect(value).toEqual([expect.stringMatching(`^${KEY}\\|http://flowtape-`), false]);
    expect(upstream.requests.map((request) => request.headers.authorization)).toEqual([`Bearer ${KEY}`, undefined]);
  });

  test("a client that was made during a replay works in a later live run", async () => {
    const upstream = await serve(ok);
    vi.stubEnv("OPENAI_API_KEY", KEY);
    vi.stubEnv("OPENAI_BASE_URL", `${upstream.url}/v1`);
    const { value: client } = await sealed(() => new OpenAI());
    const ask = () => client.chat.completions.create({ model: "m", messages: [] });
    const { tape } = await record(ask);
    expect(await replay(tape, ask)).toMatchObject({ misses: [], played: 1 });
    expect(upstream.requests.map((request) => request.headers.authorization)).toEqual([`Bearer ${KEY}`]);
  });
});

describe("child processes", () => {
  const PRINT = 'echo "$OPENAI_API_KEY $OPENAI_BASE_URL $HTTPS_PROXY $http_proxy"';
  const given = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: "http://127.0.0.1:4000/v1" };

  test.each([
    ["spawnSync", (options) => spawnSync("/bin/sh", ["-c", PRINT], options).stdout],
    ["execSync", (options) => execSync(PRINT, options)],
    ["execFileSync", (options) => execFileSync("/bin/sh", ["-c", PRINT], options)],
    ["exec", async (options) => (await promisify(exec)(PRINT, options)).stdout],
  ])("%s gives no key, no loopback model and the relay for a proxy, inherited or given", async (_, run) => {
    for (const [name, value] of Object.entries(given)) vi.stubEnv(name, value);
    for (const options of [undefined, { env: given }]) {
      expect((await sealed(() => run(options))).value.toString().trim().split(" ")).toEqual([
        "flowtape-replay-placeholder-OPENAI_API_KEY",
        // The owner's relay, which answers from the tape.
        expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/flowtape-[0-9a-f]{32}\/\d$/),
        ...Array(2).fill(expect.stringMatching(/^http:\/\/flowtape-[0-9a-f]{32}:-@127\.0\.0\.1:\d+$/)),
      ]);
    }
  });

  test("any variable that leads to a listed loopback host leads to the tape instead; the app's does not", async () => {
    vi.stubEnv("GATEWAY", "http://localhost:4000");
    vi.stubEnv("APP_BASE_URL", "http://localhost:3000/v1");
    const { value } = await sealed(() => execSync('echo "$GATEWAY $APP_BASE_URL"'), {
      http: { hosts: ["localhost:4000"] },
    });
    expect(`${value}`).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/flowtape-[0-9a-f]{32}\/\d http:\/\/localhost:3000\/v1\n$/);
    // A child that belongs to no task or test has no tape to go to.
    expect(sealedVariables(process.env, { hosts: ["localhost:4000"] }).GATEWAY).toBe(
      "http://localhost.port-4000.flowtape.invalid",
    );
  });

  test("a child that honours the proxy is refused at once, while its parent waits", async () => {
    const script = "import urllib.request; urllib.request.urlopen('https://model.invalid/v1/messages')";
    const run = () => spawnSync("python3", ["-c", script], { encoding: "utf8" });
    const { value, misses } = await sealed(run);
    expect([value.stderr, ...misses]).toEqual([expect.stringContaining("400"), expect.stringContaining("no recorded")]);
    const unowned = await sealed(() => withScope({ traffic: undefined }, run));
    expect(unowned.value.stderr).toContain("Connection refused");
  });

  test("a Node child prints nothing that it would not print live", async () => {
    const { value } = await sealed(() => spawnSync(process.execPath, ["-e", "new Headers()"], { encoding: "utf8" }));
    expect(value).toMatchObject({ status: 0, stdout: "", stderr: "" });
  });

  test("a scope inside a replay cannot unseal itself", async () => {
    vi.stubEnv("OPENAI_API_KEY", KEY);
    const { value } = await sealed(() => withScope({ sealed: false }, () => execSync(PRINT).toString()));
    expect(value).not.toContain(KEY);
  });
});

describe("a path in passthrough or hosts", () => {
  const viaHttp = async (url) => (await once(http.request(url, { method: "POST" }).end("{}"), "response"))[0].toArray();
  const PATHS = ["/v1/traces", CHAT, "/v1/traces/ingest", "/v1/traces-of-others", `/v1/traces/../..${CHAT}`];

  test.each([
    ["fetch", (url) => post({}, url)],
    ["node:http", viaHttp],
    ["undici", (url) => send(url)],
  ])("only that path passes through %s, also under a base URL that the seal disconnected", async (_, client) => {
    const upstream = await serve(ok);
    vi.stubEnv("OPENAI_BASE_URL", upstream.url);
    const work = async () => {
      expect(process.env.OPENAI_BASE_URL).toContain("flowtape.invalid");
      for (const path of PATHS) await client(process.env.OPENAI_BASE_URL + path);
    };
    await sealed(work, { http: { passthrough: [`127.0.0.1:${upstream.port}/v1/traces`] } });
    expect(upstream.requests.map(({ url }) => url)).toEqual(["/v1/traces", "/v1/traces/ingest"]);
  });

  test.each([
    ["a dispatcher of its own", (dispatcher) => (url) => send(url, dispatcher)],
    ["a socket", () => viaSocket],
  ])("only that path of a remote host passes through %s", async (_, clientOf) => {
    const upstream = await serve(ok);
    const client = clientOf(ownDispatcher({ connections: 1 }));
    const work = async () => {
      for (const path of PATHS) await failureOf(client(`http://model.invalid:${upstream.port}${path}`));
    };
    await sealed(work, { http: { passthrough: ["model.invalid/v*/traces"] } });
    expect(upstream.requests.map(({ url }) => url)).toEqual(["/v1/traces", "/v1/traces/ingest"]);
  });

  test("only that path of a remote host passes through node:http2", async () => {
    const paths = [];
    const { url } = await serveHttp2((stream, headers) => {
      paths.push(headers[":path"]);
      stream.respond({}, { endStream: true });
    });
    const work = async () => {
      const session = http2.connect(url.replace("127.0.0.1", "model.invalid"), { lookup });
      for (const path of PATHS) await session.request({ ":path": path }).toArray();
      session.close();
    };
    await sealed(work, { http: { passthrough: ["model.invalid/v*/traces"] } });
    expect(paths).toEqual(["/v1/traces", "/v1/traces/ingest"]);
  });

  test("such a host stays closed to children and to bytes that are no request", async () => {
    const upstream = await serve(ok);
    const work = async () => {
      expect(process.env.NO_PROXY).toBe("localhost,127.0.0.1,::1,db.invalid");
      return failureOf(net.connect({ host: "model.invalid", port: upstream.port, lookup }).end("hello").toArray());
    };
    const passthrough = ["https://model.invalid/v1/traces", "http://db.invalid/"];
    expect((await sealed(work, { http: { passthrough } })).value).toMatchObject({ code: "sealed" });
  });

  test("only that path of a loopback host is taped", async () => {
    const app = await serve(ok);
    const work = async () => [await post({}, `${app.url}/llm/ask`), await post({}, `${app.url}/health`)];
    const { exchanges } = await record(work, { http: { hosts: ["localhost/llm/**"] } });
    expect(exchanges.calls.map(({ request }) => request.url)).toEqual(["http://localhost/llm/ask"]);
  });
});
