import { describe, expect, test } from "vitest";
import { PathPlaceholders } from "../../../src/core/redact/path-placeholders.ts";
import { Redactor } from "../../../src/core/redact/redactor.ts";
import { Codec } from "../../../src/fingerprint/codec.ts";
import { readExchanges, storeExchanges } from "../../../src/http/exchanges.ts";
import { verify } from "../../../src/index.ts";
import { MemoryBlobs } from "../../../src/tape/blobs.ts";
import { sse } from "../../http/support/servers.ts";
import { exchange, post, replay, store } from "../../http/support/taping.ts";
import { counted, createWorkspace } from "../../support/runs.ts";

const [KEY, OTHER] = ["Zq2bbX81kfP0s7Lm2Qw9Rt4u", "9f1c2b7e-55aa-4c1d-8e2f-0a1b2c3d4e5f"];
const ask = async (body) => (await post(body)).text();
const encoded = (value) => new Codec(new Redactor([], {}), new PathPlaceholders({})).encode(value, "output");

describe.each([
  ["a list", (key) => ({ ApiTokens: [key] })],
  ["a list under a singular name", (key) => ({ api_key: [key] })],
  ["an object", (key) => ({ api_key: { value: key } })],
  ["a table", (key) => ({ secrets: { prod: { stripe: key } } })],
  ["a list of objects", (key) => ({ data: { api_keys: [{ name: "ci" }, { scopes: ["read"], token: key }] } })],
])("a key in %s", (_, holding) => {
  test("is hidden in a request, a reply, a stream and a tool's result, and matches itself alone", async () => {
    for (const value of [holding(KEY), { content: JSON.stringify(holding(KEY), null, 2) }]) {
      const exchanges = [exchange(value), exchange("a", value), exchange("b", [sse(value), sse("[DONE]")])];
      for (const one of exchanges) expect(store([one]).onDisk).not.toContain(KEY);
    }
    const tape = store([exchange(holding(KEY), "first"), exchange(holding(OTHER), "second")]);
    const { value } = await replay(tape, async () => [await ask(holding(OTHER)), await ask(holding(KEY))]);
    expect(value).toEqual(["second", "first"]);
  });

  test("is hidden in params and in an output, and another makes the tape stale", async () => {
    const job = counted("job", () => holding(OTHER));
    const workspace = createWorkspace();
    await workspace.record(async () => void (await job(holding(KEY))));
    expect(JSON.stringify([workspace.tree("tapes"), workspace.tree("runs")])).not.toContain(KEY);
    expect(JSON.stringify([workspace.tree("tapes"), workspace.tree("runs")])).not.toContain(OTHER);
    expect((await verify(undefined, { cwd: workspace.root })).problems).toEqual([]);
    expect((await workspace.replay(() => job(holding(KEY)))).ok).toBe(true);
    expect((await workspace.replay(() => job(holding(OTHER)))).ok).toBe(false);
  });

  test("that an older tape holds in clear leaves it fresh, and verify names it", async () => {
    const job = counted("job", () => "done");
    const workspace = createWorkspace();
    const config = { redact: [{ allow: KEY }] };
    await workspace.record(() => job(holding(KEY)), { config });
    expect(JSON.stringify(workspace.tape("job/job"))).toContain(KEY);
    expect(await workspace.replay(() => job(holding(KEY)))).toMatchObject({ ok: true, problems: [] });
    expect(JSON.stringify((await verify(undefined, { cwd: workspace.root })).problems)).toContain("holds a secret");

    const [blobs, redactor, places] = [new MemoryBlobs(), new Redactor(config.redact), new PathPlaceholders({})];
    const tape = { blobs, exchanges: storeExchanges([exchange(holding(KEY), "old")], { blobs, redactor, places }) };
    expect(new Redactor().secretIn(readExchanges(tape.exchanges, blobs)[0].request.body)).toBeDefined();
    expect(await replay(tape, () => ask(holding(KEY)))).toMatchObject({ value: "old", misses: [] });
  });
});

test("a listed key is hidden where an earlier reply shows it under no name", () => {
  const tape = store([exchange("a", { note: `use ${KEY}` }), exchange("b", { ApiTokens: [KEY] })]);
  expect(tape.onDisk).not.toContain(KEY);
});

test("more keys than are remembered are all hidden", () => {
  const api_keys = Array.from({ length: 400 }, (_, at) => ({ secret_part: `${KEY}${at}` }));
  expect(store([exchange("a", [sse({ api_keys }), sse("[DONE]")])]).onDisk).not.toContain(KEY);
  expect(JSON.stringify(encoded({ api_keys }))).not.toContain(KEY);
});

test("a password in a list or an object gets no digest", () => {
  const mark = "[REDACTED:password]";
  const [given, hidden] = [
    ["Summer2024!", "Winter2025!"],
    [mark, mark],
  ].map(([first, second]) => ({
    passwords: [first],
    password: { value: second },
  }));
  expect(new Redactor([], {}).json(given)).toEqual(hidden);
  expect(encoded(given)).toEqual(hidden);
});

test.each([
  { tokens: ["the", "Ġinternationalization", KEY], keys: [OTHER] },
  { max_tokens: 5, usage: { input_tokens: 3, prompt_tokens_details: { cached_tokens: 0 } }, request: KEY },
  { properties: { api_key: { type: "string", description: "The key of the account", title: "AccountApiKeyInput" } } },
  { api_key: { id: KEY, projectId: OTHER, created_by: KEY, owner: { login: KEY }, last_used: "2026-01-05T10:00:00Z" } },
  { secrets: ["database_password_production", "GITHUB_TOKEN"], api_keys: { data: [], next_cursor: KEY } },
  { api_keys: [], after: [KEY], next_page_tokens: [KEY] },
])("%j holds no secret", (value) => {
  const text = JSON.stringify(value);
  expect(new Redactor([], {}).json(value)).toEqual(value);
  expect(new Redactor([], {}).text(text)).toBe(text);
  expect(encoded(value)).toEqual(value);
});
