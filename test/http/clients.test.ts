import { execFile } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { streamText } from "ai";
import axios from "axios";
import nodeFetch3 from "node-fetch";
import nodeFetch2 from "node-fetch-2";
import OpenAI from "openai";
import supertest from "supertest";
import { Agent, FormData, getGlobalDispatcher, interceptors, request, fetch as undiciFetch } from "undici";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { ANTHROPIC_STREAM, CHAT_STREAM, RESPONSES_STREAM } from "./support/model-streams.ts";
import { json, serve, stream, testCertificate } from "./support/servers.ts";
import { exchange, post, record, replay, store } from "./support/taping.ts";

const KEY = `sk-proj-${"Re4l".repeat(12)}`;
const CHAT = "/v1/chat/completions";
const messages = [{ role: "user", content: "add" }];
const echo = (request, response) => json(response, { heard: request.body.toString(), url: request.url });

afterEach(() => vi.unstubAllEnvs());

async function roundTrip(upstream, work, options = {}) {
  const live = await record(work, options);
  const sent = upstream.requests.length;
  const played = await replay(live.tape, work, options);
  expect(played).toMatchObject({ value: live.value, misses: [], warnings: [], sent: 0, played: sent });
  expect(upstream.requests).toHaveLength(sent);
  expect(live.tape.onDisk).not.toContain(KEY);
  return live;
}

test("openai streams a tool call, with its key and address from the environment, and is priced", async () => {
  const upstream = await serve((_, response) => stream(response, CHAT_STREAM));
  vi.stubEnv("OPENAI_API_KEY", KEY);
  vi.stubEnv("OPENAI_BASE_URL", `${upstream.url}/v1`);
  const options = {
    prices: { "gpt-test": { input: 2, output: 10, cacheRead: 1 } },
  };
  const work = () => new OpenAI().chat.completions.stream({ model: "gpt-test", messages }).finalMessage();
  const { value, usage, model } = await roundTrip(upstream, work, options);
  expect(value.tool_calls[0].function).toMatchObject({ name: "add", arguments: '{"a":1}' });
  expect(usage).toEqual({ inputTokens: 10, cacheReadTokens: 20, outputTokens: 7, costUsd: 0.00011 });
  expect(model).toBe("gpt-test");
});

test("Anthropic's client streams over TLS", async () => {
  const upstream = await serve((_, response) => stream(response, ANTHROPIC_STREAM), { tls: testCertificate() });
  const dispatcher = new Agent({ connect: { ca: testCertificate().cert } });
  onTestFinished(() => dispatcher.destroy());
  const client = () => new Anthropic({ apiKey: KEY, baseURL: upstream.url, fetchOptions: { dispatcher } });
  const work = () => client().messages.stream({ model: "claude-test", max_tokens: 9, messages }).finalMessage();
  const { value, usage } = await roundTrip(upstream, work);
  expect(value.content).toMatchObject([{ text: "Let me add." }, { name: "add", input: { a: 1 } }]);
  expect(usage).toEqual({ inputTokens: 10, cacheReadTokens: 20, outputTokens: 7 });
});

test("Vercel's ai streams from the Responses API", async () => {
  const upstream = await serve((_, response) => stream(response, RESPONSES_STREAM));
  const model = createOpenAI({ apiKey: KEY, baseURL: `${upstream.url}/v1` })("gpt-test");
  const { value } = await roundTrip(upstream, () => streamText({ model, prompt: "add" }).text);
  expect(value).toBe("Let me add.");
});

test("an SDK retries a recorded 429 without waiting its 30 seconds", async () => {
  const limited = exchange({ model: "m", messages }, { error: {} }, { status: 429 });
  limited.response.headers = [["retry-after", "30"]];
  const answered = exchange({ model: "m", messages }, { id: "second" });
  answered.response.headers = [["content-type", "application/json"]];
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const { value } = await replay(store([limited, answered]), () =>
    new OpenAI({ baseURL: "https://model.invalid/v1" }).chat.completions.create({ model: "m", messages }),
  );
  expect(value.id).toBe("second");
  expect(timers.mock.calls.map(([, ms]) => ms)).toContain(1);
});

test.each([
  [
    "openai",
    () => new OpenAI({ baseURL: "https://model.invalid/v1" }).chat.completions.create({ model: "m", messages }),
  ],
  [
    "Anthropic",
    () => new Anthropic({ baseURL: "https://model.invalid" }).messages.create({ model: "m", max_tokens: 1, messages }),
  ],
])("a miss reaches the error of %s's client, which sends it once", async (_, ask) => {
  const { value, misses } = await replay(undefined, () => {
    const calls = vi.spyOn(globalThis, "fetch");
    return ask()
      .catch((error) => [error.status, error.message, calls.mock.calls.length])
      .finally(() => calls.mockRestore());
  });
  expect(value).toEqual([400, expect.stringContaining("no recorded answer to POST https://model.invalid/v1/"), 1]);
  expect(misses).toHaveLength(1);
});

test("axios posts JSON, a stream and a form over TLS, and follows a redirect", async () => {
  const handle = (request, response) =>
    request.url === "/old" ? response.writeHead(307, { location: CHAT }).end() : echo(request, response);
  const upstream = await serve(handle, { tls: testCertificate() });
  const client = axios.create({ baseURL: upstream.url, httpsAgent: new https.Agent({ ca: testCertificate().cert }) });
  const work = async () => [
    (await client.post("/old", { messages }, { headers: { authorization: `Bearer ${KEY}` }, timeout: 60_000 })).data,
    (await client.post(CHAT, Readable.from(["a", "b", "c"]))).data,
    (await client.postForm(CHAT, { purpose: "batch" })).status,
  ];
  const { value } = await roundTrip(upstream, work, { http: { hosts: ["localhost"] } });
  expect(value).toMatchObject([{ heard: JSON.stringify({ messages }) }, { heard: "abc" }, 200]);
});

test.each(["http", "https"])("the refusing proxy does not divert axios from its tape of an %s host", async (scheme) => {
  const url = `${scheme}://model.invalid${CHAT}`;
  const { value, misses } = await replay(store([exchange({ a: 1 }, { b: 2 }, { url })]), () =>
    axios.post(url, { a: 1 }),
  );
  expect([value.data, misses]).toEqual([{ b: 2 }, []]);
});

test("a node:http timeout fires while recording and in replay", async () => {
  const upstream = await serve(() => {});
  const work = async () => {
    const call = http.get(upstream.url + CHAT, { timeout: 300 });
    call.on("timeout", () => call.destroy(new Error("too slow")));
    return (await once(call, "error"))[0].message;
  };
  expect((await roundTrip(upstream, work)).value).toBe("too slow");
});

test("undici's fetch, forms, queries and composed interceptors are taped", async () => {
  const upstream = await serve(echo);
  const work = async () => {
    const form = new FormData();
    form.set("a", "1");
    const dispatcher = getGlobalDispatcher().compose(interceptors.retry());
    return [
      await (await undiciFetch(upstream.url + CHAT, { method: "POST", body: "one" })).json(),
      await (await request(upstream.url + CHAT, { query: { q: "a b" }, dispatcher })).body.json(),
      await (await request(upstream.url + CHAT, { method: "POST", body: form })).body.dump().then(() => "sent"),
    ];
  };
  const { value, tape } = await roundTrip(upstream, work);
  expect(value).toMatchObject([{ heard: "one" }, { url: `${CHAT}?q=a%20b` }, "sent"]);
  expect(tape.exchanges.calls[2].request.parts).toEqual([{ name: "a", text: "1" }]);
});

test("an app under supertest is left alone, and its own model call is taped", async () => {
  const upstream = await serve(echo);
  const app = async (_, response) => response.end(await (await post("from the app", upstream.url + CHAT)).text());
  const { tape } = await roundTrip(upstream, async () => (await supertest(app).get("/ask")).text);
  expect(tape.exchanges.calls).toHaveLength(1);
});

test("a client that took hold of fetch works between runs and is taped in the next", async () => {
  const upstream = await serve(echo);
  const original = fetch;
  const { value: held } = await record(() => fetch);
  expect(fetch).toBe(original);
  const call = async () => (await held(new Request(upstream.url + CHAT, { method: "POST", body: "x" }))).clone().url;
  expect(await call()).toBe(upstream.url + CHAT);
  expect(await record(call)).toMatchObject({ value: upstream.url + CHAT, sent: 1 });
});

test.each(["before", "during"])(
  "the user's own nock, loaded %s the run, can clean its mocks without harm",
  async (when) => {
    const script = `
    import axios from "axios";
    import { CHAT_URL, exchange, post, replay, store } from ${JSON.stringify(new URL("support/taping.ts", import.meta.url).href)};
    if (${when === "before"}) await import("nock");
    const { value, misses } = await replay(store([exchange("a", "one"), exchange({ b: 1 }, "two")]), async () => {
      const { default: nock } = await import("nock");
      nock.cleanAll();
      nock("http://localhost:9999").get("/mine").reply(200, "mocked");
      const mine = await axios.get("http://localhost:9999/mine");
      return [mine.data, await (await post("a")).text(), (await axios.post(CHAT_URL, { b: 1 })).data];
    });
    console.log(JSON.stringify([value, misses]));`;
    const { stdout } = await promisify(execFile)(process.execPath, [
      "--import=tsx",
      "--input-type=module",
      "-e",
      script,
    ]);
    expect(JSON.parse(stdout)).toEqual([["mocked", "one", "two"], []]);
  },
);

test("neither undici nor nock is loaded for a run that only uses fetch", async () => {
  const script = `
    import { createRequire } from "node:module";
    import { exchange, post, replay, store } from ${JSON.stringify(new URL("support/taping.ts", import.meta.url).href)};
    const { played } = await replay(store([exchange("a")]), () => post("a"));
    const loaded = Object.keys(createRequire(process.cwd() + "/").cache);
    console.log(played, loaded.filter((path) => /node_modules.(undici|nock|msgpackr)/.test(path)).length);`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--import=tsx", "--input-type=module", "-e", script]);
  // The one is msgpackr, which shows that the list is the right one.
  expect(stdout.trim()).toBe("1 1");
});

test.each(["axios", "fetch", "proxy"])("recording through %s honours the proxy, and names the origin", async (way) => {
  const upstream = await serve(echo);
  const proxy = await serve(echo);
  const tunnels = [];
  proxy.server.on("connect", (request, socket) => {
    tunnels.push(request.url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(net.connect(upstream.port, "127.0.0.1").on("error", () => {})).pipe(socket.on("error", () => {}));
  });
  vi.stubEnv("HTTP_PROXY", proxy.url);
  vi.stubEnv("HTTPS_PROXY", proxy.url);
  const url = `http://model.invalid${CHAT}`;
  const { tape } = await record(async (traffic) => {
    if (way === "axios") return axios.post(url, "hi");
    if (way === "fetch") {
      const dispatcher = new (await import("undici")).EnvHttpProxyAgent();
      return post("hi", url, { dispatcher })
        .then((response) => response.text())
        .finally(() => dispatcher.destroy());
    }
    const { urls } = await traffic.relay({ upstreams: { MODEL_URL: "http://model.invalid" } });
    const script = "fetch(process.argv[1], { method: 'POST', body: 'hi' }).then((response) => response.text())";
    return promisify(execFile)(process.execPath, ["-e", script, urls.MODEL_URL + CHAT], { env: {} });
  });
  expect([...tunnels, ...proxy.requests.map((request) => request.url)]).toEqual([
    expect.stringContaining("model.invalid"),
  ]);
  expect(tape.exchanges.calls).toMatchObject([
    { request: { url: way === "proxy" ? `$MODEL_URL${CHAT}` : url }, response: { status: 200 } },
  ]);
});

test.for([
  [2, nodeFetch2],
  [3, nodeFetch3],
])("node-fetch %i tells a cut stream from a whole one", async ([, nodeFetch]) => {
  const upstream = await serve(async (request, response) => {
    await stream(response, ["one", "two"], { end: request.url.endsWith("whole") });
    if (request.url.endsWith("cut")) setTimeout(() => response.destroy(), 20);
  });
  const read = async (how) => {
    const { body } = await nodeFetch(`${upstream.url}${CHAT}?${how}`, { method: "POST", body: "{}" });
    await new Promise((resolve) => (how === "cut" ? resolve() : setTimeout(resolve, 100)));
    return body.toArray().then(
      (chunks) => chunks.join(""),
      () => "broken",
    );
  };
  const { value } = await roundTrip(upstream, async () => [await read("whole"), await read("cut")]);
  expect(value).toEqual(["onetwo", "broken"]);
});
