import fc from "fast-check";
import { expect, test } from "vitest";
import { acpReader, tokensOf } from "../../src/agents/adapters/acp/updates.ts";
import { claudeReader } from "../../src/agents/adapters/claude/events.ts";
import { readCodexEvent } from "../../src/agents/adapters/codex/events.ts";
import { opencodeReader } from "../../src/agents/adapters/opencode/events.ts";
import { readPiEvent } from "../../src/agents/adapters/pi/events.ts";
import { classify } from "../../src/agents/launch/failure.ts";
import { TurnLog, usageIncrements } from "../../src/agents/launch/turn-log.ts";
import { sumUsage } from "../../src/core/types/task-result.ts";
import { transcriptEventSchema } from "../../src/core/types/transcript.ts";
import { directory, openAgent } from "./support.ts";

const words = (text) => fc.constantFrom(...text.split(" "));
const key = words(
  "type subtype message content text id name input usage modelUsage result errors error item part state tokens cache cost " +
    "role stopReason status data input_tokens inputTokens totalTokens total toolCallId rawInput permission_denials toString",
);
const type = words(
  "system init assistant user result tool_use tool_result thinking rate_limit_event item.started item.completed turn.failed " +
    "turn.completed agent_message mcp_tool_call step_start step_finish text error message_end toolCall toolResult diff " +
    "agent_message_chunk tool_call tool_call_update usage_update completed constructor",
);
const { event } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.jsonValue({ maxDepth: 1 }),
    type,
    tie("event"),
    fc.array(tie("event"), { maxLength: 2 }),
  ),
  event: fc
    .tuple(type, type, fc.dictionary(key, tie("value"), { maxKeys: 6 }))
    .map(([name, role, rest]) => ({ ...rest, type: name, sessionUpdate: name, role })),
}));

test.each([
  ["claude", (log) => claudeReader(log).read],
  ["codex", (log) => (one) => readCodexEvent(one, log)],
  ["opencode", (log) => opencodeReader(log, 0).read],
  ["pi", (log) => (one) => readPiEvent(one, log)],
  ["acp", (log) => acpReader(log).read],
])("the %s reader turns events of any shape into a well-formed reply", (_, reader) => {
  const property = fc.property(fc.array(event, { minLength: 5 }), (events) => {
    const log = new TurnLog();
    events.forEach(reader(log));
    const reply = log.reply();
    for (const entry of reply.transcript) transcriptEventSchema.parse(entry);
    expect(reply.message).toBeTypeOf("string");
    expect(Object.values(sumUsage([reply.usage, log.total]) ?? {}).filter((figure) => !(figure >= 0))).toEqual([]);
  });
  fc.assert(property, { seed: 5, numRuns: Number(process.env.FLOWTAPE_FUZZ_RUNS ?? 150) });
});

test.each(["claude", "codex", "opencode", "pi", "acp"])(
  "a %s program that prints garbage and exits 0 has failed",
  async (type) => {
    const garbage =
      'console.log("not json\\nnull\\n[1]\\n{\\"id\\":9}\\n" + "[".repeat(1e5) + "\\n{\\"type\\":"); console.error("oops")';
    const cwd = directory({ "fake.cjs": garbage });
    const reply = await (await openAgent({ type, command: ["node", "fake.cjs"] }, { cwd })).send();
    expect(reply).toMatchObject({ stop: "error", reason: "mine gave no result and exited with code 0: oops" });
  },
);

test.each([
  ["unexpected status 401 Unauthorized: no", "error", "refused_key"],
  ["Not logged in · Please run /login", "error", "refused_key"],
  ['{"error":{"code":400,"message":"API key not valid. Please pass a valid API key."}}', "error", "refused_key"],
  ["exceeded retry limit, last status: 429 Too Many Requests", "rate_limited", undefined],
  ["You've hit your usage limit.", "rate_limited", undefined],
  ["API Error: 529 Overloaded", "rate_limited", undefined],
  ['API Error: 503 {"error":{"type":"invalid_request_error","message":"Overloaded"}}', "rate_limited", undefined],
  ["Selected model is at capacity. Please try a different model.", "rate_limited", undefined],
  ["Weekly limit reached · resets 10am", "rate_limited", undefined],
  ["API Error: 400 You're out of extra usage.", "rate_limited", undefined],
  ["API Error: 400 You have reached your specified API usage limits.", "rate_limited", undefined],
  ["403 You've reached your usage limit for this billing cycle.", "rate_limited", undefined],
  ["503 Service Unavailable", "error", undefined],
  ["Request timed out.", "timeout", undefined],
  ["400 the prompt speaks of a rate limit and status 429", "error", undefined],
  ["wrote 429 lines, then crashed", "error", undefined],
])("%s is %s", (message, stop, code) => {
  const failure = classify(message);
  expect([failure.stop, failure.code]).toEqual([stop, code]);
});

test("a running total becomes one turn's usage", () => {
  const increment = usageIncrements();
  expect(increment({ inputTokens: 10, costUsd: 0.1 })).toEqual({ inputTokens: 10, costUsd: 0.1 });
  expect(increment({ inputTokens: 30, costUsd: 0.3 })).toEqual({ inputTokens: 20, costUsd: 0.2 });
  expect(increment({ inputTokens: 5, costUsd: undefined })).toEqual({ inputTokens: 5 });
});

test.each([
  ["the Gemini CLI", { totalTokens: 15 }, { quota: { token_count: { output_tokens: 5 } } }, 12],
  ["an agent whose total adds them", { totalTokens: 22 }, {}, 12],
  ["an agent whose output holds them", { totalTokens: 19, outputTokens: 9 }, {}, 9],
])("the thinking tokens of %s count once", (_, more, _meta, outputTokens) => {
  const usage = { inputTokens: 10, outputTokens: 5, thoughtTokens: 7, ...more };
  expect(tokensOf({ usage, _meta })).toMatchObject({ inputTokens: 10, outputTokens });
});
