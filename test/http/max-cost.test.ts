import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { createGateway, generateText, streamText } from "ai";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { priced } from "../../src/http/models/prices.ts";
import { agentTask, task } from "../../src/index.ts";
import { createProject } from "../support/project.ts";
import { createWorkspace, inTurn } from "../support/runs.ts";
import { chatDelta, json, serve, sse, stream } from "./support/servers.ts";

/** One input token of `m` costs a dollar. */
const config = { prices: { m: { input: 1e6, output: 0 } } };
const numbers = (count) => Array.from({ length: count }, (_, at) => at);

/**
 * Answers as the model that was asked for, with as many input tokens as the request's `tokens`. After its first answer,
 * it gives no other until it has had `holdsFor` requests in all.
 */
async function meteredModel({ holdsFor = 0 } = {}) {
  let running = 0;
  const model = await serve(async (request, response) => {
    const { model: name, tokens = 1 } = JSON.parse(request.body);
    const isFirst = model.atOnce.push(++running) === 1;
    do await sleep(30);
    while (!isFirst && model.atOnce.length < holdsFor);
    running--;
    json(response, { model: name, choices: [], usage: { prompt_tokens: tokens, completion_tokens: 0 } });
  });
  model.atOnce = [];
  model.ask = async (fields, init) => {
    const body = JSON.stringify({ model: "m", messages: [], ...fields });
    const response = await fetch(`${model.url}/v1/chat/completions`, { method: "POST", body, ...init });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return model;
}

const asking = (model) => task("ask", { version: 1, run: ({ params }) => model.ask(params) });

describe("with 30 calls at once, --max-cost", () => {
  test.for([
    ["tasks", (model) => () => Promise.all(numbers(30).map((n) => asking(model).settle(`u${n}`, { n })))],
    ["the flow's body", (model) => () => Promise.allSettled(numbers(30).map((n) => model.ask({ n })))],
  ])("pays only for those of %s that fit, and fails", async ([, flowOf]) => {
    const model = await meteredModel({ holdsFor: 5 });
    const report = await createWorkspace().record(flowOf(model), { maxCost: 5.5, config });
    expect(report).toMatchObject({ ok: false, costUsd: 5 });
    expect(report.problems[0]).toContain("--max-cost 5.5 is reached, with $5.00 spent and up to $1.00 more to come");
    expect(model.atOnce).toEqual([1, 1, 2, 3, 4]);
  });

  test("sends all that fit together, once the first has been priced", async () => {
    const model = await meteredModel();
    const flow = () => Promise.all(numbers(30).map((n) => model.ask({ n })));
    expect(await createWorkspace().record(flow, { maxCost: 30, config })).toMatchObject({ ok: true, costUsd: 30 });
    expect(model.atOnce.slice(0, 2)).toEqual([1, 1]);
    expect(Math.max(...model.atOnce)).toBeGreaterThan(5);
  });

  test("stops after one whose model has no price, and names the line to add", async () => {
    const model = await meteredModel();
    const flow = () => Promise.allSettled(numbers(30).map((n) => model.ask({ n, model: "mine" })));
    const report = await createWorkspace().record(flow, { maxCost: 0.01 });
    expect([report.ok, model.requests.length]).toEqual([false, 1]);
    expect(report.problems[0]).toMatch(/mine has no price\n.*prices: \{ "mine": \{ input/);
  });

  test("does not take a cheap model's price for that of another", async () => {
    const model = await meteredModel();
    const prices = { ...config.prices, free: { input: 0, output: 0 } };
    const flow = async () => {
      await model.ask({ model: "free" });
      await Promise.allSettled(numbers(30).map((n) => model.ask({ n })));
    };
    expect(await createWorkspace().run(flow, { maxCost: 3, config: { prices } })).toMatchObject({ costUsd: 3 });
  });

  test("holds for a command under exec", async () => {
    const model = await meteredModel();
    const program = `await Promise.all(Array.from({ length: 30 }, (_, n) =>
      fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: JSON.stringify({ model: "m", n }) })));`;
    const project = createProject({ "ask.mjs": program, "flowtape.config.json": config });
    const env = { OPENAI_BASE_URL: `${model.url}/v1` };
    const { code } = await project.cli("exec --record tapes/ask --max-cost 3 -- node ask.mjs", { env });
    expect([code, model.requests.length]).toEqual([1, 3]);
  });
});

test("a run whose last call went over --max-cost fails, and keeps what it paid for", async () => {
  const [model, workspace] = [await meteredModel(), createWorkspace()];
  const flow = () => inTurn([1, 9], (tokens) => asking(model)(`u${tokens}`, { tokens }));
  const report = await workspace.record(flow, { maxCost: 5, config });
  expect(report).toMatchObject({
    ok: false,
    problems: [expect.stringContaining("went over --max-cost 5, with $10.00")],
  });
  expect(await workspace.recordMissing(flow, { maxCost: 5, config })).toMatchObject({ ok: true, costUsd: null });
});

test("a call that is aborted while it waits for room is never sent", async () => {
  const model = await meteredModel();
  const flow = async () => {
    const waiting = new AbortController();
    const calls = Promise.allSettled([model.ask({ n: 1 }), model.ask({ n: 2 }, { signal: waiting.signal })]);
    while (model.requests.length === 0) await sleep(1);
    waiting.abort();
    return (await calls).map(({ status }) => status);
  };
  const report = await createWorkspace().run(flow, { maxCost: 5, config });
  expect([report.ok, report.value, model.requests.length]).toEqual([true, ["fulfilled", "rejected"], 1]);
});

test("a stream that is cut before its usage keeps its room, and a refused call gives it back", async () => {
  const model = await serve(async (_, response, count) => {
    if (count === 1) return json(response, { model: "m", choices: [], usage: { prompt_tokens: 1 } });
    if (count === 2) return json(response, { error: { message: "slow down" } }, 429);
    await stream(response, [chatDelta("hi")], { end: false });
    response.destroy();
  });
  const ask = async () => (await fetch(`${model.url}/v1/chat/completions`, { method: "POST", body: "{}" })).text();
  const flow = () => inTurn(numbers(10), () => ask().catch(() => "cut"));
  const report = await createWorkspace().run(flow, { maxCost: 3, config });
  expect([report.ok, report.costUsd, model.requests.length]).toEqual([false, 1, 4]);
});

test("a stream with no usage stops a run under --max-cost, and no other", async () => {
  const model = await serve((_, response) => stream(response, [chatDelta("hi"), sse("[DONE]")]));
  const ask = async () => (await fetch(`${model.url}/v1/chat/completions`, { method: "POST", body: "{}" })).text();
  const twice = async () => [await ask(), await ask()];
  const report = await createWorkspace().run(twice, { maxCost: 1 });
  expect([report.ok, model.requests.length]).toEqual([false, 1]);
  expect(report.problems[0]).toContain("include_usage: true");
  expect(await createWorkspace().run(twice)).toMatchObject({ ok: true, warnings: [] });
});

test("children that are started synchronously keep --max-cost together", async () => {
  const project = createProject({
    "flowtape.config.json": config,
    "server.mjs": `import { createServer } from "node:http";
      const reply = JSON.stringify({ model: "m", choices: [], usage: { prompt_tokens: 1 } });
      const server = createServer((_, response) => { console.log("paid"); response.end(reply); });
      server.listen(0, "127.0.0.1", () => console.log(server.address().port));`,
    "ask.mjs": `for (const n of [1, 2]) await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: "{}" });`,
  });
  const { output } = project.start(process.execPath, ["server.mjs"]);
  await expect.poll(() => output.stdout).toContain("\n");
  const env = { ...process.env, OPENAI_BASE_URL: `http://127.0.0.1:${Number.parseInt(output.stdout, 10)}/v1` };
  const flow = () => numbers(3).map(() => String(execFileSync(process.execPath, [project.path("ask.mjs")], { env })));
  const report = await createWorkspace().record(flow, { maxCost: 3, config });
  expect(report).toMatchObject({ ok: false, costUsd: 3 });
  expect(report.problems.join()).toContain("--max-cost 3 is reached");
  await expect.poll(() => output.stdout.match(/paid/g)).toHaveLength(3);
});

describe("the built-in prices", () => {
  const usage = { inputTokens: 1000, outputTokens: 1000 };

  test.for([
    ["gpt-4o-2024-08-06", "https://api.openai.com/v1/chat/completions", 0.0125],
    ["gpt-4o-2024-08-06", "http://127.0.0.1:4000/v1/chat/completions", 0.0125],
    ["anthropic/claude-sonnet-4.5", "https://ai-gateway.vercel.sh/v3/ai/language-model", 0.018],
    ["us.anthropic.claude-sonnet-4-5-20250929-v1:0", "https://bedrock-runtime.us-east-1.amazonaws.com/model", 0.0198],
    ["a-model-of-my-own", "https://api.openai.com/v1/chat/completions", undefined],
  ])("give %s at %s its cost", ([model, url, costUsd]) => {
    expect(priced(usage, model, undefined, { url }).costUsd).toBe(costUsd);
  });

  test("give way to the config's, also under the name that was asked for", () => {
    const prices = { mine: { input: 1000, output: 0 } };
    expect(priced(usage, "gpt-4o", prices, { model: "mine" }).costUsd).toBe(1);
  });

  test("are loaded by a recording, and not by its replay", async () => {
    const model = await meteredModel();
    const project = createProject({
      "flow.mjs": `import { createRequire } from "node:module";
        export default async () => {
          const body = JSON.stringify({ model: "gpt-4o", tokens: 1000 });
          await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body })).text();
          return Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("genai-prices"));
        };`,
    });
    const env = { OPENAI_BASE_URL: `${model.url}/v1` };
    const recorded = await project.cli("run flow.mjs --record --max-cost 1 --json", { env });
    expect(recorded.json).toMatchObject({ ok: true, costUsd: 0.0025, value: true });
    expect((await project.cli("run flow.mjs --replay --json", { env })).json).toMatchObject({ ok: true, value: false });
  });
});

test("calls through Vercel's AI Gateway are counted, whole or streamed", async () => {
  const usage = { inputTokens: { total: 2, noCache: 2 }, outputTokens: { total: 1 } };
  const end = { finishReason: { unified: "stop" }, usage };
  const server = await serve((request, response) =>
    request.headers["ai-language-model-streaming"] === "true"
      ? stream(response, [sse({ type: "finish", ...end })])
      : json(response, { content: [{ type: "text", text: "hi" }], ...end }),
  );
  const model = createGateway({ baseURL: `${server.url}/v3/ai`, apiKey: "made-up" })("acme/m");
  const flow = async () => {
    await generateText({ model, prompt: "one" });
    await streamText({ model, prompt: "two" }).consumeStream();
    await generateText({ model, prompt: "three" });
  };
  expect(await createWorkspace().run(flow, { maxCost: 5, config })).toMatchObject({ ok: false, costUsd: 4 });
  expect(server.requests).toHaveLength(2);
});

describe("work that a provider does later", () => {
  const http = { hosts: ["127.0.0.1"] };

  test("is not started under --max-cost if it is a batch", async () => {
    const server = await serve((_, response) => json(response, { id: "batch_1" }));
    const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "made-up" });
    const batch = { input_file_id: "file_1", endpoint: "/v1/responses", completion_window: "24h" };
    const flow = () => client.batches.create(batch).catch(() => "fallback");
    const report = await createWorkspace().run(flow, { maxCost: 5, config: { http } });
    expect([report.ok, report.problems[0], server.requests.length]).toEqual([
      false,
      expect.stringContaining("batch"),
      0,
    ]);
    expect(await createWorkspace().run(flow, { config: { http } })).toMatchObject({ ok: true });
  });

  test.for([
    ["in the background", true, 5],
    ["in the background, with no limit,", true, undefined],
    ["at once", false, 5],
  ])("is counted once if it is a response made %s and then fetched three times", async ([, background, maxCost]) => {
    const reply = { id: "resp_1", object: "response", model: "m", background, output: [] };
    const done = { ...reply, status: "completed", usage: { input_tokens: 2, output_tokens: 0 } };
    const server = await serve((_, response, count) =>
      json(response, background && count <= 2 ? { ...reply, status: "queued" } : done),
    );
    const { responses } = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "made-up" });
    const start = task("start", { version: 1, run: () => responses.create({ model: "m", input: "hi", background }) });
    const flow = async () => {
      const { id } = await start();
      await inTurn(numbers(3), () => responses.retrieve(id));
    };
    expect(await createWorkspace().run(flow, { maxCost, config })).toMatchObject({ ok: true, costUsd: 2 });
  });

  test("fails a run under --max-cost that never learns its cost", async () => {
    const server = await serve((_, response) => json(response, { id: "r", object: "response", status: "queued" }));
    const { responses } = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "made-up" });
    const flow = () => responses.create({ model: "m", input: "hi", background: true });
    const { problems } = await createWorkspace().run(flow, { maxCost: 5, config });
    expect(problems).toEqual([expect.stringContaining("no call has reported its cost")]);
  });
});

describe("agents under --max-cost", () => {
  const ask = agentTask("ask", { instructions: "Ask" });
  const together = (count) => () => Promise.all(numbers(count).map((n) => ask.settle(`u${n}`)));

  async function callingAgent(workspace, name) {
    const model = await meteredModel();
    const agent = workspace.agent(async () => {
      const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
      const body = JSON.stringify({ model: process.env.MODEL_NAME });
      for (let turn = 0; turn < 10; turn++) if (!(await fetch(url, { method: "POST", body })).ok) process.exit(1);
      return "done";
    });
    agent.settings.env = { OPENAI_BASE_URL: model.url, MODEL_NAME: name };
    return { model, config: agent.config(config) };
  }

  test("are launched only as far as what the first reported allows", async () => {
    const workspace = createWorkspace();
    const agent = workspace.agent(({ cost, unit }) => cost(1) ?? unit);
    expect(await workspace.record(together(8), { maxCost: 3.5 })).toMatchObject({ ok: false, costUsd: 3 });
    expect(agent.launches).toBe(3);
  });

  test("are stopped between two of their calls, and go on from there", async () => {
    const workspace = createWorkspace();
    const { model, config } = await callingAgent(workspace, "m");
    expect(await workspace.record(together(2), { maxCost: 4, config })).toMatchObject({ ok: false, costUsd: 4 });
    expect([model.requests.length, workspace.tapeIds()]).toEqual([4, []]);
    const rest = await workspace.recordMissing(together(2), { maxCost: 16, config });
    expect([rest.ok, rest.costUsd, model.requests.length]).toEqual([true, 16, 20]);
  });

  test("are stopped at a call that has no price", async () => {
    const workspace = createWorkspace();
    const { model, config } = await callingAgent(workspace, "mine");
    const { problems } = await workspace.run(together(3), { maxCost: 4, config });
    expect([problems[0], model.requests.length]).toEqual([expect.stringContaining("mine has no price"), 1]);
  });

  test("end the run after one launch if nothing tells their cost", async () => {
    const workspace = createWorkspace();
    const agent = workspace.agent();
    const { problems } = await workspace.run(together(3), { maxCost: 1 });
    expect([problems[0], agent.launches]).toEqual([expect.stringMatching(/reports no cost.*\n.*--max-launches/), 1]);
  });
});
