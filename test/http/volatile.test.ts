import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { chatDelta } from "./support/servers.ts";
import { CHAT_URL, exchange, post, replay, store } from "./support/taping.ts";

const [A, B, X, Y] = Array.from({ length: 4 }, () => randomUUID());
const ALL = ["uuid", "date", "timestamp", "id"];

function ask(recorded, sent, volatile = ALL) {
  const work = async () => {
    const answers = [];
    for (const body of sent) answers.push(await (await post(body)).text());
    return answers;
  };
  return replay(store(recorded.map((pair) => exchange(...pair))), work, { http: { volatile } });
}

describe.each([
  ["uuid", `run ${A}`, `run ${X}`],
  ["date", "Today is 2026-01-05.", "Today is 2027-11-30."],
  ["date", "at 2026-01-05T10:00:00.123Z", "at 2026-01-05T10:00:07.001Z"],
  ["date", "Monday, January 5, 2026", "Tuesday, May 12, 2026"],
  ["date", "1/5/2026, 9:00:01 AM", "11/25/2026, 10:00:01 PM"],
  ["date", "Mon Jan 05 2026 10:00:00 GMT+0000 (Coordinated Universal Time)", "Tue Jan 06 2026 11:00:00 GMT+0100 (CET)"],
  ["timestamp", "sent 1767607200000", "sent 1767607299999"],
  ["id", "msg_a81Bc93kLm02PqRs", "msg_ZZ1Bc93kLm02Pq77"],
])("a %s, as in %s", (kind, before, now) => {
  const recorded = [[{ prompt: before }, { heard: before }]];

  test("misses with the line that mends it, in place of the advice to record", async () => {
    const { misses } = await ask(recorded, [{ prompt: now }], []);
    expect(misses[0].split("\n").at(-1)).toContain(`http: { volatile: ["${kind}"] }`);
    expect(misses[0]).not.toContain("record it");
  });

  test("matches with that line, and is echoed as today's", async () => {
    expect(await ask(recorded, [{ prompt: now }], [kind])).toMatchObject({ value: [`{"heard":"${now}"}`], misses: [] });
  });
});

test.each([
  ["other words", { prompt: `run ${A}` }, { prompt: `walk ${X}` }],
  ["the date of a model", { model: "gpt-4o-2024-08-06" }, { model: "gpt-4o-2024-11-20" }],
  ["long words", { name: "getCustomerAddress" }, { name: "getSupplierAddress" }],
])("%s still differ, and get the advice to record", async (_, before, now) => {
  for (const volatile of [[], ALL])
    expect((await ask([[before]], [now], volatile)).misses[0]).toMatch(/record it: .*$/);
});

test("the line keeps the kinds that the config has, and a number can be a timestamp", async () => {
  const [recorded, sent] = [[[{ id: A, at: 1767607200 }]], [{ id: X, at: 1767607300 }]];
  expect((await ask(recorded, sent, ["uuid"])).misses[0]).toContain('volatile: ["uuid", "timestamp"]');
  expect((await ask(recorded, sent)).misses).toEqual([]);
});

test.each([
  ["one recorded id for two of today's", [[{ from: A, to: A }]], [{ from: X, to: Y }]],
  ["two recorded ids for one of today's", [[{ from: A, to: B }]], [{ from: X, to: X }]],
  ["another id in a later request", [[{ open: A }], [{ close: A }]], [{ open: X }, { close: Y }]],
  ["another id than an answer handed out", [[{ list: 1 }, { ids: [A, B] }], [{ get: A }]], [{ list: 1 }, { get: B }]],
])("%s is a miss", async (_, recorded, sent) => {
  expect((await ask(recorded, sent)).misses).toEqual([expect.stringContaining("do not line up")]);
});

test("requests that differ only in their ids get their own answers in any order", async () => {
  const gets = [
    [{ get: A }, "a"],
    [{ get: B }, "b"],
  ];
  expect((await ask(gets, [{ get: B }, { get: A }])).value).toEqual(["b", "a"]);
  const opens = [[{ first: A }], [{ second: B }]];
  const { value } = await ask([...opens, ...gets], [{ first: X }, { second: Y }, { get: Y }, { get: X }]);
  expect(value.slice(2)).toEqual(["b", "a"]);
});

test("an id in the URL is echoed in a header, and in a stream that cuts it into pieces", async () => {
  const pieces = (id) => [id.slice(0, 10), id.slice(10)].map((piece) => chatDelta(piece));
  const recorded = exchange("hi", pieces(A), { url: `${CHAT_URL}?run=${A}` });
  recorded.response.headers = [["location", `/runs/${A}`]];
  const work = async () => {
    const response = await post("hi", `${CHAT_URL}?run=${X}`);
    return [response.headers.get("location"), await response.text()];
  };
  const { value } = await replay(store([recorded]), work, { http: { volatile: ["uuid"] } });
  expect(value).toEqual([`/runs/${X}`, pieces(X).join("")]);
});

describe.each([
  ["ci-b75751", "ci-928b71", "ci-[0-9a-f]{6}"],
  ["ci-b75751", "ci-928171", "ci-[0-9a-f]{6}"],
  ["tmp_k3x9q", "tmp_zpwmv", "tmp_[0-9a-z]{5}"],
  ["Xk3b9QzT", "p0Lm7aYc", "(?=[a-zA-Z]*[0-9])[0-9a-zA-Z]{8}"],
])("a short tag, as %s and %s", (before, now, pattern) => {
  const recorded = [[{ prompt: `Name it ${before}, please` }, { heard: before }]];
  const sent = [{ prompt: `Name it ${now}, please` }];

  test("misses with the line that mends it, and the advice to record, since it may be an edit", async () => {
    const { misses } = await ask(recorded, sent, ["date"]);
    expect(misses[0]).toContain(`http: { volatile: ["date", { pattern: "${pattern}" }] }`);
    expect(misses[0]).toMatch(/record it: .*$/);
  });

  test("matches with that line, and is echoed as today's", async () => {
    expect(await ask(recorded, sent, ["date", { pattern }])).toMatchObject({
      value: [`{"heard":"${now}"}`],
      misses: [],
    });
  });
});

test.each([
  ["python2", "python3"],
  ["pay 1000", "pay 2575"],
  ["be brief", "be terse"],
  ["open ci-b75751", "shut ci-928b71"],
])("%s and %s are not taken for tags", async (before, now) => {
  expect((await ask([[{ prompt: before }]], [{ prompt: now }], [])).misses[0]).not.toContain("volatile");
});
