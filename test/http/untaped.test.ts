import { spawn } from "node:child_process";
import { once } from "node:events";
import axios from "axios";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { json, serve, viaSocket } from "./support/servers.ts";
import { post, record, replay } from "./support/taping.ts";

const CHAT = "/v1/chat/completions";
const ok = (_, response) => json(response, { ok: true });

afterEach(() => vi.unstubAllEnvs());

describe("a socket that flowtape cannot tape", () => {
  test("fails a recording if it carries a model call, with a way out that works", async () => {
    const { url } = await serve(ok);
    const { misses } = await record(() => viaSocket(url + CHAT));
    expect(misses).toEqual([
      expect.stringMatching(/a model call to .* is not on the tape.*\n.*let the client use fetch/),
    ]);
    const http = { passthrough: [/list "(.*)" under/.exec(misses[0])[1]] };
    expect((await record(() => viaSocket(url + CHAT), { http })).misses).toEqual([]);
    expect((await replay(undefined, () => viaSocket(url + CHAT), { http })).misses).toEqual([]);
  });

  test("gets a warning if a replay would refuse it, and none if it goes to the app", async () => {
    const { url, port } = await serve(ok);
    expect(await record(() => viaSocket(`http://db.invalid:${port}/rows`))).toMatchObject({
      misses: [],
      warnings: [expect.stringContaining('list "db.invalid" under http.passthrough')],
    });
    expect(await record(() => viaSocket(`${url}/rows`))).toMatchObject({ misses: [], warnings: [] });
  });

  test("fails the recording of a test, whose replay would refuse it", async () => {
    const { port } = await serve(ok);
    const { misses } = await record(() => viaSocket(`http://db.invalid:${port}/rows`), { rerunsInReplay: true });
    expect(misses).toEqual([expect.stringContaining('list "db.invalid" under http.passthrough')]);
  });

  test("is left alone in a live run that makes no tape", async () => {
    const { url } = await serve(ok);
    expect(await record(() => viaSocket(url + CHAT), { isForDeck: false })).toMatchObject({ misses: [], warnings: [] });
  });
});

test("what looks like a model in another process is refused, unless passthrough lists it", async () => {
  const script = `require("http").createServer((_, r) => r.end("{}")).listen(0, "127.0.0.1", function () { console.log(this.address().port) })`;
  const child = spawn(process.execPath, ["-e", script]);
  onTestFinished(() => void child.kill());
  const url = `http://127.0.0.1:${Number.parseInt((await once(child.stdout, "data"))[0], 10)}`;
  const warningsOf = async (call, http) => (await replay(undefined, call, { http })).warnings;
  const warned = [expect.stringContaining("this replay reaches it for real")];
  expect(await warningsOf(() => post({}, url + CHAT), { passthrough: ["localhost"] })).toEqual(warned);
  const refused = { value: { status: 400 }, misses: [expect.stringContaining("a replay would reach it")] };
  for (const call of [() => post({}, `${url}/completion`), () => axios.post(`${url}/api/chat`, {}).catch((e) => e)]) {
    expect(await replay(undefined, call)).toMatchObject(refused);
    expect(await record(call, { rerunsInReplay: true })).toMatchObject(refused);
  }
  expect(await warningsOf(() => axios.post(`${url}/api/chat`, {}), { passthrough: ["localhost/api"] })).toEqual([]);
  expect(await warningsOf(() => post({ id: "1", messages: [] }, `${url}/api/chat`))).toEqual([]);
});

describe("Ollama's own API", () => {
  const serveOllama = () => serve((_, response) => json(response, { done: true, prompt_eval_count: 4, eval_count: 2 }));

  test("is known by its address or its body, and counted; an app's /api/chat is not taped", async () => {
    const { url, port } = await serveOllama();
    const chat = (body) => () => post(body, `${url}/api/chat`).then((response) => response.json());
    const recorded = await record(chat({ model: "llama", messages: [] }));
    expect(recorded).toMatchObject({ sent: 1, usage: { inputTokens: 4, outputTokens: 2 } });
    expect((await replay(recorded.tape, chat({ model: "llama", messages: [] }))).played).toBe(1);
    expect((await record(chat({ id: "1", model: "llama", messages: [] }))).sent).toBe(0);
    vi.stubEnv("OLLAMA_HOST", `127.0.0.1:${port}`);
    expect((await record(() => axios.get(`${url}/api/tags`))).sent).toBe(1);
  });

  test("is a miss, and is not reached, under a tape that is older", async () => {
    const { url, requests } = await serveOllama();
    const { misses } = await replay(undefined, () => post({ model: "m" }, `${url}/api/generate`), { captured: [] });
    expect([requests.length, misses]).toEqual([0, [expect.stringContaining("no recorded answer")]]);
  });
});

describe("telemetry", () => {
  const upload = (url) => () => post({ at: Math.random() }, url).then((response) => response.json());

  test.each(["/v1/traces", "/v1/traces/ingest", "/api/public/ingestion"])(
    "to %s is dropped by default",
    async (path) => {
      const { url, requests } = await serve(ok);
      const options = { http: { hosts: ["localhost"] } };
      const dropped = { value: {}, sent: 0, played: 0, misses: [] };
      expect(await record(upload(url + path), options)).toMatchObject(dropped);
      expect(await replay(undefined, upload(url + path), options)).toMatchObject(dropped);
      expect(requests).toEqual([]);
    },
  );

  test("is sent by a live run, to a local collector and to a path that passes; and taped if hosts names its path", async () => {
    const { url, requests } = await serve(ok);
    const sentWith = async (options) => (await record(upload(`${url}/v1/traces`), options)).sent;
    expect(await sentWith({ http: { hosts: ["localhost"] }, isForDeck: false })).toBe(0);
    expect(await sentWith({})).toBe(0);
    expect(await sentWith({ http: { drop: ["localhost"], passthrough: ["localhost/v1/traces"] } })).toBe(0);
    expect(await sentWith({ http: { hosts: ["localhost/v1/traces"] } })).toBe(1);
    expect(requests).toHaveLength(4);
  });

  test("of another kind misses with the line that drops it", async () => {
    const work = upload("https://logs.invalid/v2/ingest?batch=1");
    const { misses } = await replay(undefined, work);
    const drop = JSON.parse(/drop: (\[.*\])/.exec(misses[0])[1]);
    expect(await replay(undefined, work, { http: { drop } })).toMatchObject({ value: {}, misses: [] });
  });
});
