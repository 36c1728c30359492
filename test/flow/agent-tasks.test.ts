import { expect, test } from "vitest";
import { z } from "zod";
import { jsonIn } from "../../src/flow/attempt/agent-output.ts";
import { agentTask } from "../../src/index.ts";
import { serve } from "../http/support/servers.ts";
import { createWorkspace } from "../support/runs.ts";

const output = z.object({ n: z.number() });

async function recorded(script, options, config = { defaults: { backoffMs: 0 } }) {
  const workspace = createWorkspace();
  const agent = workspace.agent(script, config);
  const flow = () => agentTask("ask", { instructions: "Count", version: 1, ...options }).settle("u");
  const { value: result } = await workspace.record(flow);
  const replayed = await workspace.replay(flow, { strict: true });
  expect(replayed.value).toMatchObject({ stop: result.stop, reason: result.reason, attempts: result.attempts });
  expect(replayed.value.output).toEqual(result.output);
  return { result, agent, attempts: workspace.tape("ask/ask-u").attempts };
}

test("a refused output is sent back within its attempt", async () => {
  const validators = { two: ({ n }) => (n === 2 ? [] : ["two expected"]) };
  const { result, agent, attempts } = await recorded(({ round }) => ({ n: round || "none" }), { output, validators });
  expect(result).toMatchObject({ output: { n: 2 }, attempts: 1 });
  expect(agent.calls.map((call) => call.prompt)).toEqual([
    expect.stringMatching(/^Count/),
    expect.stringContaining("output.n: Invalid input"),
    expect.stringContaining("two: two expected"),
  ]);
  expect(attempts[0].corrections).toHaveLength(2);
});

test("when its corrections run out, a retry is a new attempt", async () => {
  const { result, agent } = await recorded(() => ({}), { output, corrections: 1, retries: 1 });
  expect(result).toMatchObject({ stop: "invalid_output", attempts: 2 });
  expect(agent.calls.map(({ attempt, round }) => `${attempt}.${round}`)).toEqual(["1.0", "1.1", "2.0", "2.1"]);
});

test("an output can come from the message, which is kept whole", async () => {
  const script = ({ say }) => say('Given {"n": "x"}, I say:\n```json\n{"n": 3}\n```\nDone.');
  const { result, attempts } = await recorded(script, { output, outputFrom: "message" });
  expect(result.output).toEqual({ n: 3 });
  expect(attempts[0].message).toMatch(/^Given.*Done\.$/s);
});

test("JSON is found in prose, the last first", () => {
  expect(jsonIn('First {"a": "}"} [broken then {"b": [1]}.')).toEqual([{ b: [1] }, { a: "}" }]);
});

test("a valid output counts as partial after a stop that partialOn names, and only then", async () => {
  const script = ({ fs, outputPath }) => {
    fs.writeFileSync(outputPath, '{"n": 1}');
    process.exit(75);
  };
  expect((await recorded(script, { output, partialOn: ["rate_limited"] })).result).toMatchObject({
    stop: "partial",
    output: { n: 1 },
  });
  expect((await recorded(script, { output, partialOn: ["timeout"] })).result.stop).toBe("rate_limited");
});

test("a timeout ends the agent", async () => {
  const { result } = await recorded(() => new Promise(() => setInterval(() => {}, 1000)), { timeoutMs: 200 });
  expect(result).toMatchObject({ stop: "timeout", reason: "timed out after 200 ms" });
});

test("an agent that takes flowtape's own refusal for a rate limit is not run again on a fallback", async () => {
  const upstream = await serve((_, response) => response.end());
  const script = async ({ params }) => {
    await fetch(params.url, { method: "POST", headers: { "content-type": "application/grpc" } });
    process.exit(75);
  };
  const workspace = createWorkspace();
  const agent = workspace.agent(script, { defaults: { fallbacks: [{ model: "other" }] } });
  const ask = agentTask("ask", { instructions: "Count", version: 1, retries: 0 });
  const { value } = await workspace.record(() => ask.settle("u", { url: `${upstream.url}/v1/messages` }));
  expect(value).toMatchObject({ stop: "error", reason: expect.stringContaining("code 75") });
  expect(agent.calls).toHaveLength(1);
});
