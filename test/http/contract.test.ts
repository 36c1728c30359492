import { once } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { brotliCompressSync, createGzip, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { afterEach, describe, expect, test, vi } from "vitest";
import { PathPlaceholders } from "../../src/core/redact/path-placeholders.ts";
import { Redactor } from "../../src/core/redact/redactor.ts";
import { chatDelta, json, serve, sse, stream } from "./support/servers.ts";
import * as taping from "./support/taping.ts";
import { WAYS } from "./support/ways.ts";

const CHAT = "/v1/chat/completions";
const SECRET = "an0ther-kind-of-credential-9f8e7d";
const ask = (content, more = {}) => ({ body: JSON.stringify({ messages: [{ role: "user", content }], ...more }) });
const echo = (request, response, count) => json(response, { count, heard: request.body.toString() });
const failureOf = (promise) => promise.then(() => undefined).catch((error) => error);

afterEach(() => vi.useRealTimers());

describe.each(Object.keys(WAYS))("through %s", (way) => {
  /** A server, and the two halves of a test against it. No replay may reach it. */
  async function setUp(handle) {
    const upstream = await serve(handle);
    const http = { hosts: [`127.0.0.1:${upstream.port}`] };
    const using = (work) => async (traffic) => work(await WAYS[way](upstream.url, traffic));
    const record = (work, options = {}) => taping.record(using(work), { http, ...options });
    const replay = async (tape, work, options = {}) => {
      const before = upstream.requests.length;
      const result = await taping.replay(tape, using(work), { ...options, http: { ...http, ...options.http } });
      expect(upstream.requests.length).toBe(before);
      return result;
    };
    const both = async (work) => {
      const live = await record(work);
      const played = await replay(live.tape, work);
      expect([live.misses, played.misses]).toEqual([[], []]);
      return { live: live.value, played: played.value, tape: live.tape };
    };
    return { upstream, record, replay, both };
  }
  const textOf = (path, init) => async (call) => (await call(path, init)).text();
  const whole = (path, init) => async (call) => {
    const response = await call(path, init);
    return { ...response, text: await response.text() };
  };

  test.each([
    ["gzip", gzipSync],
    ["deflate", deflateSync],
    ["deflate", deflateRawSync],
    ["br", brotliCompressSync],
  ])("a %s reply that echoes a secret is stored decoded and redacted", async (encoding, compress) => {
    const { both } = await setUp((request, response) => {
      const body = compress(JSON.stringify({ you: request.headers.authorization }));
      response.writeHead(200, { "content-encoding": encoding, "content-length": body.length }).end(body);
    });
    const { live, played, tape } = await both(whole("/who", { headers: { authorization: `Bearer ${SECRET}` } }));
    expect(JSON.parse(live.text)).toEqual({ you: `Bearer ${SECRET}` });
    expect(tape.exchanges.calls[0].response.json).toEqual({ you: "Bearer [REDACTED:secret]" });
    expect(tape.onDisk).not.toContain(SECRET);
    expect(played.text).toBe('{"you":"Bearer [REDACTED:secret]"}');
    expect(played.headers["content-encoding"]).toBeUndefined();
    expect(Number(played.headers["content-length"] ?? played.text.length)).toBe(played.text.length);
  });

  test.each([
    ["HEAD", 200],
    ["GET", 204],
    ["GET", 304],
  ])("%s answered %i with a content-encoding has no body and no error", async (method, status) => {
    const { both } = await setUp((_, response) => response.writeHead(status, { "content-encoding": "gzip" }).end());
    const { live, played } = await both(whole("/thing", { method }));
    for (const response of [live, played]) expect(response).toMatchObject({ status, text: "" });
  });

  test("content-length counts the bytes of a non-ASCII body that redaction shortened", async () => {
    const { both } = await setUp((_, response) => json(response, { text: `größe 日本 sk-proj-${"A1b2".repeat(20)}` }));
    const { played } = await both(whole(CHAT, ask("é")));
    expect(played.text).toBe('{"text":"größe 日本 [REDACTED:key]"}');
    expect(played.headers["content-length"]).toBe(String(Buffer.byteLength(played.text)));
  });

  test("a multipart upload matches under a new boundary, and misses when one byte changes", async () => {
    const { record, replay, upstream } = await setUp((_, response) => json(response, { id: "file-1" }));
    const upload = (last) => {
      const body = new FormData();
      body.set("purpose", "batch");
      body.set("file", new Blob([new Uint8Array([0, 255, 13, 10, last])]), "a.bin");
      return whole("/files", { body });
    };
    const { tape } = await record(upload(1));
    expect(upstream.requests[0].body.includes(Buffer.from([0, 255, 13, 10, 1]))).toBe(true);
    expect(await replay(tape, upload(1))).toMatchObject({ misses: [], value: { text: '{"id":"file-1"}' } });
    const changed = await replay(tape, upload(2));
    expect(changed.value.status).toBe(400);
    expect(changed.misses[0]).toContain("file.blob");
  });

  test("a binary upload that holds a secret matches its redacted recording", async () => {
    const { record, replay } = await setUp((_, response) => json(response, { id: "file-1" }));
    const bytes = Buffer.from("\0\xff sk-ant-0123456789abcdefgh", "latin1");
    const form = new FormData();
    form.set("file", new Blob([bytes]), "a.bin");
    for (const body of [bytes, form]) {
      const { tape } = await record(whole("/files", { body }));
      expect(await replay(tape, whole("/files", { body }))).toMatchObject({ misses: [], value: { status: 200 } });
    }
  });

  test("two link headers are both kept", async () => {
    const { both } = await setUp((_, response) =>
      json(response, {}, 200, { link: ["</a>; rel=next", "</b>; rel=last"] }),
    );
    const { live, played } = await both(whole("/page"));
    expect([played.headers.link].flat().join(", ")).toBe("</a>; rel=next, </b>; rel=last");
    expect(played.headers.link).toEqual(live.headers.link);
  });

  test("a redirect ends where it did live", async () => {
    const { both, upstream } = await setUp((request, response) =>
      request.url === "/dir/old"
        ? response.writeHead(302, { location: "new" }).end()
        : json(response, { at: request.url }),
    );
    const { live, played } = await both(whole("/dir/old"));
    expect([played.status, played.text]).toEqual([live.status, live.text]);
    if (way === "fetch") expect([live.url, played.url]).toEqual(Array(2).fill(`${upstream.url}/dir/new`));
    else if (way === "proxy") expect(played.text).toBe('{"at":"/dir/new"}');
    else expect(played.headers.location).toBe("new");
  });

  test("a character split across chunks is intact, and so are the chunks", async () => {
    const bytes = Buffer.from(chatDelta("日本語") + sse("[DONE]"));
    const cut = bytes.indexOf("本") + 1;
    const chunks = [bytes.subarray(0, cut), bytes.subarray(cut, cut + 9), bytes.subarray(cut + 9)];
    const { both } = await setUp((_, response) => stream(response, chunks));
    const { played, tape } = await both(async (call) => (await call(CHAT, ask("hi"))).rest());
    expect(Buffer.concat(played)).toEqual(bytes);
    expect(tape.exchanges.calls[0].response.reply.text).toBe("日本語");
    // A busy machine may join chunks on a real socket: the upstream's, and the one between the proxy and its client.
    if (way !== "proxy") expect(played.map((chunk) => chunk.length)).toEqual(tape.read()[0].response.chunks);
  });

  test.each(["plain", "gzip"])("recording passes on a %s event before the next is sent", async (encoding) => {
    const received = new EventTarget();
    const { both } = await setUp(async (_, response) => {
      const out = encoding === "gzip" ? createGzip({ flush: 2 }) : response;
      if (encoding === "gzip") out.pipe(response.writeHead(200, { "content-encoding": "gzip" }));
      out.write(chatDelta("one"));
      await once(received, "first");
      out.end(chatDelta("two"));
    });
    const { live, played, tape } = await both(async (call) => {
      const response = await call(CHAT, ask("hi"));
      const first = await response.next();
      received.dispatchEvent(new Event("first"));
      return first + (await response.text());
    });
    expect([live, played]).toEqual(Array(2).fill(chatDelta("one") + chatDelta("two")));
    expect(tape.read()[0].response.chunks).toEqual([chatDelta("one").length, chatDelta("two").length]);
  });

  test.each([
    ["closes on [DONE]", chatDelta("all") + sse("[DONE]")],
    ["cancels mid-stream", chatDelta("some")],
  ])("a client that %s is saved and replayed so", async (_, sent) => {
    const { both } = await setUp((_, response) => stream(response, [sent], { end: false }));
    const { played, tape } = await both(async (call) => {
      const response = await call(CHAT, ask("hi"));
      const first = await response.next();
      await response.cancel();
      return first.toString();
    });
    expect(played).toBe(sent);
    expect(tape.exchanges.calls[0].ended).toBe("client");
  });

  test("a server that drops is saved and replayed so", async () => {
    const received = new EventTarget();
    const { both } = await setUp(async (_, response) => {
      response.write(chatDelta("some"));
      await once(received, "first");
      response.destroy();
    });
    const { live, played, tape } = await both(async (call) => {
      const response = await call(CHAT, ask("hi"));
      const first = (await response.next()).toString();
      received.dispatchEvent(new Event("first"));
      const { name, message } = await failureOf(response.text());
      return { first, message, isTypeError: name === "TypeError" };
    });
    expect(played).toEqual(live);
    expect(tape.exchanges.calls[0].ended).toBe("server");
  });

  test("a stream that never ends is saved, and stays open in replay", async () => {
    const { both } = await setUp((_, response) => stream(response, [sse("tick")], { end: false }));
    const { played, tape } = await both(async (call) => {
      const response = await call("/events");
      const first = (await response.next()).toString();
      return [first, await Promise.race([response.next().catch(() => "broke"), pause(50, "still open")])];
    });
    expect(played).toEqual([sse("tick"), "still open"]);
    // Closing the proxy cuts its client off.
    expect(tape.exchanges.calls[0].ended).toBe(way === "proxy" ? "client" : "open");
  });

  test("an abort before the headers gives the usual error, live and replayed", async () => {
    const arrived = new EventTarget();
    const { record, replay } = await setUp(() => arrived.dispatchEvent(new Event("request")));
    const abortAfter = (moment) => async (call) => {
      const aborts = new AbortController();
      moment().then(() => aborts.abort());
      return (await failureOf(call(CHAT, { ...ask("hi"), signal: aborts.signal }))).name;
    };
    const live = await record(abortAfter(() => once(arrived, "request")));
    expect(live).toMatchObject({ value: "AbortError", misses: [] });
    const played = await replay(
      live.tape,
      abortAfter(() => pause(50)),
    );
    expect(played).toMatchObject({ value: "AbortError", misses: [] });
  });

  test("an abort during the body gives the error that it gives untaped", async () => {
    const { both, upstream } = await setUp((_, response) => stream(response, [chatDelta("a")], { end: false }));
    const work = async (call) => {
      const aborts = new AbortController();
      const response = await call(CHAT, { ...ask("hi"), signal: aborts.signal });
      await response.next();
      const failure = failureOf(response.text());
      aborts.abort();
      const { name, code } = await failure;
      return { name, code };
    };
    const untaped = await work(WAYS[way === "proxy" ? "fetch" : way](upstream.url));
    expect(await both(work)).toMatchObject({ live: untaped, played: untaped });
  });

  test("a miss shows the one thing that differs", async () => {
    const { record, replay } = await setUp(echo);
    const request = ({ model = "m1", system = "Be kind.\nBe brief.", type = "string", result = "12" } = {}) => ({
      body: JSON.stringify({
        model,
        system,
        tools: [{ name: "add", input_schema: { properties: { a: { type } } } }],
        messages: [{ content: "add" }, { role: "tool", content: result }],
      }),
    });
    const { tape } = await record(async (call) => {
      await textOf(CHAT, ask("something else"))(call);
      await textOf(CHAT, request())(call);
    });
    for (const [change, shown] of [
      [{ system: "Be kind.\nBe long." }, "system, line 2\n    - Be brief.\n    + Be long."],
      [{ type: "number" }, "tools[0].input_schema.properties.a.type\n    - string\n    + number"],
      [{ model: "m2" }, "model\n    - m1\n    + m2"],
      [{ result: "13" }, "messages[1].content\n    - 12\n    + 13"],
    ]) {
      const { value, misses } = await replay(tape, whole(CHAT, request(change)));
      const url = way === "proxy" ? `$MODEL_URL${CHAT}` : `http://localhost${CHAT}`;
      const nearest = "the nearest is exchange 2 of 2; - is as recorded, + is as sent now";
      const message = `the test: no recorded answer to POST ${url}\n  ${nearest}\n  ${shown}\n  record it: flowtape run --record`;
      expect(misses).toEqual([message]);
      expect([value.status, JSON.parse(value.text).error.message]).toEqual([400, `flowtape: ${message}\n`]);
    }
  });

  test("a 429 and then a 200 replay in order, with nothing to wait for", async () => {
    const { both } = await setUp((_, response, count) =>
      count === 1 ? json(response, {}, 429, { "retry-after": "30" }) : json(response, { ok: true }),
    );
    const { live, played } = await both(async (call) => [
      await whole(CHAT, ask("a"))(call),
      await whole(CHAT, ask("a"))(call),
    ]);
    expect(played.map(({ status }) => status)).toEqual([429, 200]);
    expect([live[0].headers["retry-after"], played[0].headers["retry-after"]]).toEqual(["30", "0"]);
  });

  test("calls match in another order, with other headers and other key order", async () => {
    const { record, replay } = await setUp(echo);
    const { tape, value } = await record(async (call) => [
      await textOf(CHAT, { body: '{"a":1,"b":2}', headers: { "x-stainless-package-version": "1" } })(call),
      await textOf(CHAT, ask("two"))(call),
    ]);
    const played = await replay(tape, async (call) => [
      await textOf(CHAT, ask("two"))(call),
      await textOf(CHAT, { body: '{ "b": 2.0, "a": 1 }', headers: { "x-stainless-package-version": "2" } })(call),
    ]);
    expect(played).toMatchObject({ value: value.reverse(), misses: [], warnings: [], used: [0, 1] });
  });

  test("a normaliser added after recording applies to the old tape", async () => {
    const { record, replay } = await setUp(echo);
    const on = (day) => textOf(CHAT, ask(`Today is 2026-01-0${day}.`, { metadata: { run: day } }));
    const { tape, value } = await record(on(1));
    expect((await replay(tape, on(2))).misses).toHaveLength(1);
    const http = { ignore: ["metadata.run"], replace: [{ pattern: "\\d{4}-\\d\\d-\\d\\d", with: "DATE" }] };
    expect(await replay(tape, on(2), { http })).toMatchObject({ value, misses: [] });
  });

  test("the workspace's path matches in another directory, and comes back as that one", async () => {
    const { record, replay } = await setUp((request, response) => {
      const [path] = JSON.parse(request.body).messages[0].content;
      const call = JSON.stringify({ path });
      const piece = (text) => chatDelta({ tool_calls: [{ index: 0, function: { arguments: text } }] });
      return stream(response, [call.slice(0, 12), call.slice(12, 16), call.slice(16)].map(piece));
    });
    const inside = (root) => [
      textOf(CHAT, ask([`${root}/a.ts`, JSON.stringify({ cwd: root }), pathToFileURL(`${root}/a.ts`).href])),
      { places: new PathPlaceholders({ workspace: [root] }) },
    ];
    const { tape } = await record(...inside('/srv/first "one"'));
    expect(tape.onDisk).not.toContain("first");
    const { value, misses } = await replay(tape, ...inside('/opt/ünï "two"'));
    const pieces = value
      .trim()
      .split("\n\n")
      .map((event) => JSON.parse(event.slice(6)).choices[0].delta.tool_calls[0]);
    expect(misses).toEqual([]);
    expect(JSON.parse(pieces.map((piece) => piece.function.arguments).join(""))).toEqual({
      path: '/opt/ünï "two"/a.ts',
    });
  });

  test("a miss tells the client not to retry, and counts although it was caught", async () => {
    const { replay } = await setUp(echo);
    const { value, misses } = await replay(undefined, whole(CHAT, ask("new")));
    expect(value).toMatchObject({ status: 400, headers: { "x-should-retry": "false" } });
    expect(misses).toEqual([expect.stringContaining("no exchanges are recorded for it")]);
  });

  test("secrets in a response header, a query and a form never reach the tape, and it still matches", async () => {
    const secrets = ["cookie-value-0123456789", "query-value-0123456789", "form/value 0123456789", SECRET];
    const { record, replay } = await setUp((request, response) =>
      json(response, { url: request.url, form: request.body.toString(), session: secrets[0] }, 200, {
        "set-cookie": `session=${secrets[0]}; Path=/`,
        "x-echo": request.headers["x-api-key"],
      }),
    );
    const login = (query, password, key) =>
      whole(`/login?api_key=${query}&page=2`, {
        headers: { "x-api-key": key },
        body: new URLSearchParams({ user: "ann", password }),
      });
    const { tape } = await record(login(...secrets.slice(1)));
    const rewritten = taping.store(tape.read(), { redactor: new Redactor([], {}) });
    for (const { onDisk } of [tape, rewritten]) expect(onDisk).not.toMatch(/0123456789|9f8e7d/);
    expect(rewritten.text).toBe(tape.text);
    const matched = { misses: [], value: { status: 200 } };
    expect(await replay(rewritten, login(secrets[1], secrets[2], "z"))).toMatchObject(matched);
    // The query's value is secret by its name alone, so another matches only under a rule. A password has no digest to differ in.
    const { misses } = await replay(rewritten, login("x", "y", "z"));
    expect(misses[0]).toContain('redact: [{ field: "api_key" }]');
    const redactor = new Redactor([{ field: "api_key" }]);
    expect(await replay(rewritten, login("x", "y", "z"), { redactor })).toMatchObject(matched);
  });

  test("fifty calls at once, some identical, are each saved under their owner", async () => {
    const { record, replay } = await setUp(async (...args) => {
      await pause(args[2] % 7);
      echo(...args);
    });
    const many = (owner) => (call) =>
      Promise.all(Array.from({ length: 10 }, (_, n) => textOf(CHAT, ask(n < 4 ? "same" : `${owner} ${n}`))(call)));
    const owners = ["a", "b", "c", "d", "e"];
    const live = await Promise.all(owners.map((owner) => record(many(owner))));
    const played = await Promise.all(owners.map((owner, at) => replay(live[at].tape, many(owner))));
    for (const [at, { value, tape }] of live.entries()) {
      expect(tape.exchanges.calls).toHaveLength(10);
      expect(played[at]).toMatchObject({ misses: [], warnings: [], played: 10 });
      expect(played[at].value.toSorted()).toEqual(value.toSorted());
    }
  });

  test("a call that outlives its owner fails, and fails the owner", async () => {
    const arrived = new EventTarget();
    const { record } = await setUp(() => arrived.dispatchEvent(new Event("request")));
    const { value, misses, tape } = await record(async (call) => {
      const late = failureOf(call(CHAT, ask("slow")));
      await once(arrived, "request");
      return { late };
    });
    expect(await value.late).toBeInstanceOf(Error);
    // A child's call ends with the child, so through the proxy it is a call that its client cut.
    if (way === "proxy") return expect(tape.exchanges.calls).toMatchObject([{ ended: "client" }]);
    expect((await value.late).message).toContain("was still running when the task or test ended");
    expect([misses, tape]).toEqual([[(await value.late).message], undefined]);
  });

  test("another try starts from the first answer, and fake timers stall nothing", async () => {
    const { record, replay } = await setUp((_, response, count) =>
      stream(response, [chatDelta("n"), chatDelta(`${count}`)]),
    );
    const twice = async (call) => [await textOf(CHAT, ask("a"))(call), await textOf(CHAT, ask("a"))(call)];
    const { tape, value } = await record(twice);
    // The proxy's client stands for another process, whose own connections need timers.
    if (way !== "proxy") vi.useFakeTimers();
    for (const _try of [1, 2]) expect((await replay(tape, twice)).value).toEqual(value);
  });

  test("a refused connection is saved and replayed as one", async () => {
    const { both, upstream } = await setUp(echo);
    upstream.server.close();
    const { live, played, tape } = await both((call) =>
      call(CHAT, ask("hi")).then(
        ({ status }) => status,
        (error) => error.code ?? error.cause.code,
      ),
    );
    expect([live, played]).toEqual(Array(2).fill(way === "proxy" ? 502 : "ECONNREFUSED"));
    expect(tape.exchanges.calls[0]).toMatchObject({ ended: "server", error: { code: "ECONNREFUSED" } });
  });

  test("JSON that is malformed is taped as text, and JSON past 512 levels is refused unsent", async () => {
    const { both, record, upstream } = await setUp(echo);
    const headers = { "content-type": "application/json" };
    const { live, played } = await both(textOf(CHAT, { body: '{"a":', headers }));
    expect([JSON.parse(live).heard, played]).toEqual(['{"a":', live]);
    const deep = await record(whole(CHAT, { body: "[".repeat(513) + "]".repeat(513), headers }));
    expect([deep.value.status, upstream.requests.length]).toEqual([400, 1]);
    expect(deep.misses).toEqual([expect.stringContaining("its JSON nests past 512 levels")]);
  });
});
