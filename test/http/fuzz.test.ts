import fc from "fast-check";
import { Packr } from "msgpackr";
import { expect, test } from "vitest";
import { FlowtapeError } from "../../src/core/errors.ts";
import { PathPlaceholders } from "../../src/core/redact/path-placeholders.ts";
import { Redactor } from "../../src/core/redact/redactor.ts";
import { restoreBody } from "../../src/http/body/clean-body.ts";
import { findEvents } from "../../src/http/body/events.ts";
import { parseMultipart, printMultipart } from "../../src/http/body/multipart.ts";
import { describeExchange, readExchanges } from "../../src/http/exchanges.ts";
import { exchangeBlobs, exchangesSchema } from "../../src/tape/exchanges/format.ts";
import { ANTHROPIC_STREAM, CHAT_STREAM, RESPONSES_STREAM } from "./support/model-streams.ts";
import { chatDelta } from "./support/servers.ts";
import { exchange, store, WORKSPACE } from "./support/taping.ts";

const settings = { seed: 4, numRuns: Number(process.env.FLOWTAPE_FUZZ_RUNS ?? 100) };
const check = (...args) => fc.assert(fc.property(...args), settings);

const word = fc.constantFrom(
  "@lines",
  "@@lines",
  "@same",
  "@blob",
  "@json",
  "items",
  "__proto__",
  "toJSON",
  "a",
  "choices",
  "delta",
  "type",
  "index",
);
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      word,
      fc.integer({ min: -1, max: 3 }),
      fc.constant(null),
      fc.constantFrom("x\n".repeat(90), "y".repeat(200), "\ud800"),
    ),
    fc.array(tie("json"), { maxLength: 5 }),
    fc.array(fc.tuple(word, tie("json")), { maxLength: 4 }).map(Object.fromEntries),
  ),
}));
const cuts = fc.array(fc.nat(), { maxLength: 8 });

function cutAt(whole, places) {
  const ends = [...places.map((place) => place % (whole.length + 1)), whole.length].sort((a, b) => a - b);
  return ends.map((end, index) => whole.slice(ends[index - 1] ?? 0, end));
}

/** `bytes` with a few of them replaced, and perhaps cut short. */
const damaged = (bytes) =>
  fc
    .tuple(fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.nat(255)), { maxLength: 4 }), fc.nat(bytes.length * 3))
    .map(([edits, end]) => {
      const copy = Buffer.from(bytes);
      for (const [at, byte] of edits) copy[at] = byte;
      return copy.subarray(0, end);
    });

function readsOrRefuses(exchanges, blobs) {
  try {
    exchangeBlobs(exchanges, blobs);
    readExchanges(exchanges, blobs).map(describeExchange);
  } catch (error) {
    expect(error).toBeInstanceOf(FlowtapeError);
  }
}

test("any conversation of JSON requests comes back equal", () => {
  check(
    fc.array(json, { maxLength: 6 }),
    fc.array(fc.tuple(fc.array(fc.nat(5)), json), { minLength: 1, maxLength: 5 }),
    (pool, turns) => {
      const bodies = turns.map(([picks, other]) =>
        JSON.stringify({ messages: picks.map((pick) => pool[pick] ?? 0), other }),
      );
      const read = store(bodies.map((body) => exchange(body, body))).read();
      expect(read.map(({ request, response }) => [`${request.body}`, `${response.body}`])).toEqual(
        bodies.map((body) => [body, body]),
      );
    },
  );
});

test("any response, cut anywhere, comes back with its bytes and its cuts", () => {
  const streams = [CHAT_STREAM, ANTHROPIC_STREAM, RESPONSES_STREAM].map((events) =>
    damaged(Buffer.from(events.join(""))),
  );
  const events = fc
    .array(json)
    .map((values) => Buffer.from(values.map((value) => `data: ${JSON.stringify(value)}\n\n`).join("")));
  check(fc.oneof(fc.uint8Array({ minLength: 1 }).map(Buffer.from), events, ...streams), cuts, (body, places) => {
    fc.pre(body.length > 0);
    const given = exchange("a", cutAt(body, places));
    const [read] = store([given]).read();
    expect([Buffer.from(read.response.body), read.response.chunks]).toEqual([body, given.response.chunks]);
    expect(describeExchange(read)).toEqual(describeExchange(given));
  });
});

test("a secret and a path are found however deltas and chunks cut them", () => {
  const secret = "zq-välue-of-a-token-zq";
  const said = (token, root) => `é ${token} in ${root}/a.ts\n${root} ${token}`;
  check(cuts, cuts, (deltas, chunks) => {
    const body = Buffer.from(
      cutAt(said(secret, WORKSPACE), deltas)
        .map((piece) => chatDelta(piece))
        .join(""),
    );
    const tape = store([exchange("a", cutAt(body, chunks))], { redactor: new Redactor([], { MY_TOKEN: secret }) });
    const [read] = tape.read();
    const restored = restoreBody(read.response, new PathPlaceholders({ workspace: ["/else/whëre"] }));
    expect(describeExchange({ ...read, response: restored }).messages[0].text).toBe(
      said("[REDACTED:MY_TOKEN]", "/else/whëre"),
    );
    expect(restored.chunks.reduce((sum, size) => sum + size)).toBe(restored.body.length);
    expect(tape.onDisk).not.toMatch(/zq|someone/);
  });
});

test("events are found under any line ending, with their data whole", () => {
  const data = fc.array(fc.stringMatching(/^[a-z:{ ]{0,8}$/), { minLength: 1, maxLength: 3 });
  check(fc.array(data, { minLength: 1 }), fc.constantFrom("\n", "\r\n", "\r"), (events, end) => {
    const text = events
      .map((lines) => `: note${end}${lines.map((line) => `data: ${line}${end}`).join("")}${end}`)
      .join("");
    expect(findEvents(text).map((event) => event.data)).toEqual(events.map((lines) => lines.join("\n")));
  });
});

test("multipart bodies come back equal, and damaged ones are still stored", () => {
  const name = fc.stringMatching(/^[\w ;=é]{0,8}$/);
  const content = fc
    .oneof(fc.uint8Array(), fc.constantFrom("\r\n--", "\r\n\r\n", ""))
    .map((bytes) => Buffer.from(bytes));
  check(fc.array(fc.record({ name, filename: name, content }, { requiredKeys: ["name", "content"] })), (parts) => {
    const { body, contentType } = printMultipart(parts);
    expect(parseMultipart(body, contentType)).toEqual(parts);
  });
  const { body, contentType } = printMultipart(["a", "b"].map((part) => ({ name: part, content: Buffer.from(part) })));
  check(damaged(body), (bytes) => {
    const tape = store([exchange(bytes, "", { headers: [["content-type", contentType]] })]);
    expect(store(tape.read()).exchanges.calls).toEqual(tape.exchanges.calls);
  });
});

test("a damaged sidecar is read or refused with a clear error", () => {
  const { exchanges, blobs } = store([exchange("a", CHAT_STREAM.slice(0, 1)), exchange("b", ['{ "a"', ": 1}"])]);
  const field = fc.constantFrom("headers", "body", "layout", "chunks", "delaysMs", "requestHeaders");
  const shaped = fc.array(fc.dictionary(field, json), { minLength: 2, maxLength: 2 });
  const packed = shaped.map((details) => new Packr({ useRecords: false }).pack(details));
  check(fc.oneof(fc.uint8Array(), damaged(blobs.get(exchanges.sidecars[0].blob)), packed), (content) =>
    readsOrRefuses({ ...exchanges, sidecars: [{ calls: 2, blob: blobs.put(content) }] }, blobs),
  );
});

test("any notation in a tape is read or refused with a clear error", () => {
  const { exchanges, blobs } = store([exchange({ a: [1, 2], items: "x" }), exchange({ a: [] })]);
  const field = fc.constantFrom("json", "text", "form", "parts", "reply");
  check(field, json, fc.constantFrom("request", "response"), (name, value, side) => {
    const [first, second] = exchanges.calls;
    const calls = [first, { ...second, [side]: { ...second[side], json: undefined, [name]: value } }];
    readsOrRefuses(exchangesSchema.parse({ ...exchanges, calls }), blobs);
  });
});
