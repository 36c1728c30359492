import { getEventListeners } from "node:events";
import { gzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { Redactor } from "../../src/core/redact/redactor.ts";
import { json, serve } from "./support/servers.ts";
import { CHAT_URL, exchange, post, record, replay, store } from "./support/taping.ts";

const ask = async (body, url = CHAT_URL) => (await post(body, url)).text();
const askAll =
  (bodies, url = CHAT_URL) =>
  async () => {
    const answers = [];
    for (const body of bodies) answers.push(await ask(body, url));
    return answers;
  };

async function countingModel() {
  const upstream = await serve((request, response, count) => response.end(`${request.body}${count}`));
  return { ...upstream, chat: `${upstream.url}/v1/chat/completions` };
}

test("the tape is not read until a request arrives", async () => {
  const play = vi.fn();
  expect(await replay(undefined, () => 1, { play })).toMatchObject({ played: 0, sent: 0, misses: [] });
  expect(play).not.toHaveBeenCalled();
});

test("equal GETs get their answers in order, then the last again, 100 times at most", async () => {
  const polled = (answer) => {
    const one = exchange("", answer, { url: "https://jobs.invalid/1" });
    return { ...one, request: { ...one.request, method: "GET" } };
  };
  const tape = store([polled("1"), exchange("b", "other"), polled("2")]);
  const { value, warnings, misses, used } = await replay(tape, async () => {
    const answers = [];
    while (answers.length < 103) answers.push(await (await fetch("https://jobs.invalid/1")).text());
    return answers;
  });
  expect(value.slice(0, 102)).toEqual(["1", ...Array(101).fill("2")]);
  expect(warnings).toEqual([]);
  expect([misses, used]).toEqual([[expect.stringContaining("over 100 times more than it was recorded")], [0, 2]]);
});

test.each([
  ["64-bit numbers", '{"id":12345678901234567890}', '{"id":12345678901234567891}'],
  ["a number and its text", '{"a":1}', '{"a":"1"}'],
  ["null and absent", '{"a":null}', "{}"],
  ["null and an overflow", '{"a":null}', '{"a":1e999}'],
  ["the order of an array", "[1,2]", "[2,1]"],
  ["__proto__", '{"__proto__":{"a":1}}', '{"__proto__":{"a":2}}'],
  ["a string and its notation", `{"a":"${"x".repeat(60)}\\ny"}`, `{"a":{"@lines":["${"x".repeat(60)}","y"]}}`],
])("%s tell requests apart", async (_, recorded, changed) => {
  const { value, misses } = await replay(store([exchange(recorded, "yes")]), askAll([changed, recorded]));
  expect([value[1], misses.length]).toEqual(["yes", 1]);
});

test("a short ?key= is data, and tells requests apart", async () => {
  const tape = store([exchange("", "yes", { url: `${CHAT_URL}?key=title` })]);
  expect((await replay(tape, () => ask("", `${CHAT_URL}?key=author`))).misses).toHaveLength(1);
});

test("a redacted place matches any value, but not a change beside it; known secrets get their own answers", async () => {
  const env = { A_TOKEN: "first-secret-value-123", B_TOKEN: "second-secret-value-456" };
  const using = (secret) => ({ prompt: `use ${secret} now` });
  const redactor = new Redactor([], env);
  const tape = store([exchange(using(env.A_TOKEN), "A"), exchange(using(env.B_TOKEN), "B")], { redactor });
  expect((await replay(tape, askAll([using(env.B_TOKEN), using(env.A_TOKEN)]), { redactor })).value).toEqual([
    "B",
    "A",
  ]);
  const unset = await replay(tape, askAll([using("undefined"), using("undefined"), using("x and more")]));
  expect([unset.value.slice(0, 2), unset.misses.length]).toEqual([["A", "B"], 1]);
});

test("when every call misses, the first twenty are explained", async () => {
  const { misses } = await replay(store([exchange("old")]), askAll(Array.from({ length: 30 }, (_, n) => `new ${n}`)));
  expect(misses.slice(19)).toEqual([expect.stringContaining("+ new 19"), expect.stringContaining("only the first 20")]);
});

test("fifty calls may share one abort signal, which ends a body that is half read", async () => {
  const aborts = new AbortController();
  const call = () => post("a", CHAT_URL, { signal: aborts.signal });
  const { value } = await replay(store([exchange("a", ["1", "2"])]), () =>
    Promise.all(Array.from({ length: 50 }, call)),
  );
  const reader = value[0].body.getReader();
  await reader.read();
  expect(getEventListeners(aborts.signal, "abort")).toHaveLength(1);
  aborts.abort();
  await expect(reader.read()).rejects.toMatchObject({ name: "AbortError" });
});

test("a miss shows no secret and no control character", async () => {
  const headers = { authorization: "Bearer a-live-credential-123456" };
  const work = () => post({ a: "\u001b[2J a-live-credential-123456" }, CHAT_URL, { headers });
  const { misses } = await replay(store([exchange({ a: "old" })]), work);
  expect(misses[0]).toContain("+ \\u001b[2J [REDACTED:secret]");
});

test("recording what is missing plays the rest, and keeps what this run did not ask for", async () => {
  const { chat, requests } = await countingModel();
  const { tape } = await record(askAll(["a", "b", "b", "c"], chat));
  const again = await record(askAll(["d", "b"], chat), { play: () => tape, keep: () => tape });
  expect(again).toMatchObject({ value: ["d5", "b2"], played: 1, sent: 1, used: [1, 4] });
  expect(again.tape.exchanges.calls.map((call) => call.response.text)).toEqual(["a1", "b2", "b3", "c4", "d5"]);
  const alone = await record(askAll(["d", "b"], chat), { play: () => tape });
  expect(alone.tape.exchanges.calls.map((call) => call.response.text)).toEqual(["d6", "b2"]);
  expect(requests).toHaveLength(6);
});

test("recording again replaces one older answer for each new one, in place", async () => {
  const { chat } = await countingModel();
  const { tape } = await record(askAll(["a", "b", "b", "c"], chat));
  const again = await record(askAll(["b"], chat), { keep: () => tape });
  expect(again.tape.exchanges.calls.map((call) => call.response.text)).toEqual(["a1", "b5", "b3", "c4"]);
});

test("older exchanges that cannot be read do not cost the new ones", async () => {
  const { chat } = await countingModel();
  const broken = { ...store([exchange("old")]), blobs: store([]).blobs };
  const { tape, warnings } = await record(askAll(["a"], chat), { keep: () => broken });
  expect([tape.exchanges.calls.length, warnings]).toEqual([1, [expect.stringContaining("older ones cannot be read")]]);
});

test("a call made after its task ended is refused with a warning", async () => {
  const { chat, requests } = await countingModel();
  let release = () => {};
  const gate = new Promise((resolve) => {
    release = resolve;
  });
  const { value, warnings } = await record(() => {
    const held = fetch;
    return { late: gate.then(() => held(chat)) };
  });
  release();
  expect([(await value.late).status, requests]).toEqual([400, []]);
  expect(warnings).toEqual([expect.stringContaining("after the task or test had ended")]);
});

test("a response that nobody read is recorded whole", async () => {
  const { chat } = await countingModel();
  const { tape } = await record(() => post("a", chat));
  expect(tape.exchanges.calls).toEqual([{ request: expect.anything(), response: { status: 200, text: "a1" } }]);
});

test("a client that waits past the place where the recording was cut gets an error, not a short reply", async () => {
  const tape = store([{ ...exchange("a", "half"), ended: "client" }]);
  const { value, misses } = await replay(tape, () => ask("a").catch((error) => error.message));
  expect([misses, value]).toEqual([[value], expect.stringContaining("was cut short when it was recorded")]);
});

test("pace gives back the recorded waits", async () => {
  const tape = store([{ ...exchange("a", ["1", "2"]), delaysMs: [0, 0, 3_600_000, 0] }]);
  const work = () => post("a", CHAT_URL, { signal: AbortSignal.timeout(500) }).then((response) => response.text());
  expect((await replay(tape, work)).value).toBe("12");
  await expect(replay(tape, work, { pace: 1 })).rejects.toMatchObject({ name: "TimeoutError" });
});

test("fetch follows a redirect that was recorded hop by hop", async () => {
  const moved = exchange("a", "", { status: 307 });
  moved.response.headers = [["location", "https://other.invalid/new"]];
  const tape = store([moved, exchange("a", "arrived", { url: "https://other.invalid/new" })]);
  const { value } = await replay(tape, () => post("a"));
  expect([await value.text(), value.url, value.redirected]).toEqual(["arrived", "https://other.invalid/new", true]);
});

test("a gzipped request is sent as it is, and stored by its content", async () => {
  const upstream = await serve((_, response) => json(response, {}));
  const init = { method: "POST", body: gzipSync('{"a":1}'), headers: { "content-encoding": "gzip" } };
  const { tape } = await record(() => fetch(`${upstream.url}/v1/messages`, init));
  expect([upstream.requests[0].body, tape.exchanges.calls[0].request.json]).toEqual([init.body, { a: 1 }]);
});

test("a request over 256 MB is refused unsent, and such a response is not kept", async () => {
  const upstream = await serve((_, response) => response.end(Buffer.alloc(256 * 1024 * 1024 + 1)));
  const url = `${upstream.url}/v1/messages`;
  const huge = await record(() => post("x".repeat(256 * 1024 * 1024 + 1), url));
  expect([huge.misses, upstream.requests]).toEqual([[expect.stringContaining("over 256 MB")], []]);
  const { value, misses, tape } = await record(async () =>
    (await fetch(url)).body.pipeTo(new WritableStream()).catch((error) => error.code),
  );
  expect([value, misses, tape]).toEqual(["body_too_large", [expect.stringContaining("over 256 MB")], undefined]);
});

test("a damaged tape fails the owner with the reason, and nothing is sent in its place", async () => {
  const { chat, requests } = await countingModel();
  const { tape } = await record(askAll(["a"], chat));
  const broken = { ...tape, blobs: store([exchange("other")]).blobs };
  const { misses } = await record(askAll(["a"], chat), { play: () => broken });
  expect([misses, requests.length]).toEqual([[expect.stringContaining("cannot play POST")], 1]);
});
