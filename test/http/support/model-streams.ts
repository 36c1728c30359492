import { chatDelta, sse } from "./servers.ts";

/** The same reply, some text and then a call of `add`, as each API streams it. */

export const CHAT_STREAM = [
  chatDelta({ role: "assistant", content: "Let me " }),
  chatDelta("add."),
  chatDelta({
    tool_calls: [{ index: 0, id: "call_1", type: "function", function: { name: "add", arguments: '{"a"' } }],
  }),
  chatDelta({ tool_calls: [{ index: 0, function: { arguments: ":1}" } }] }, { finish_reason: "tool_calls" }),
  sse({
    id: "chatcmpl-1",
    choices: [],
    usage: { prompt_tokens: 30, completion_tokens: 7, prompt_tokens_details: { cached_tokens: 20 } },
  }),
  sse("[DONE]"),
];

const named = (event) => sse(event, event.type);

export const ANTHROPIC_STREAM = [
  {
    type: "message_start",
    message: {
      id: "msg_1",
      type: "message",
      role: "assistant",
      model: "claude-test",
      content: [],
      usage: { input_tokens: 10, cache_read_input_tokens: 20, output_tokens: 1 },
    },
  },
  { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
  { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Let me " } },
  { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "add." } },
  { type: "content_block_stop", index: 0 },
  { type: "content_block_start", index: 1, content_block: { type: "tool_use", id: "call_1", name: "add", input: {} } },
  { type: "content_block_delta", index: 1, delta: { type: "input_json_delta", partial_json: '{"a"' } },
  { type: "content_block_delta", index: 1, delta: { type: "input_json_delta", partial_json: ":1}" } },
  { type: "content_block_stop", index: 1 },
  { type: "message_delta", delta: { stop_reason: "tool_use" }, usage: { output_tokens: 7 } },
  { type: "message_stop" },
].map(named);

const message = { type: "message", id: "msg_1", role: "assistant", content: [] };
const call = { type: "function_call", id: "fc_1", call_id: "call_1", name: "add", arguments: "" };
const response = {
  id: "resp_1",
  object: "response",
  created_at: 1,
  model: "gpt-test",
  status: "in_progress",
  output: [],
};
export const RESPONSE = {
  ...response,
  status: "completed",
  output: [
    { ...message, content: [{ type: "output_text", text: "Let me add.", annotations: [] }] },
    { ...call, arguments: '{"a":1}' },
  ],
  usage: { input_tokens: 30, output_tokens: 7, input_tokens_details: { cached_tokens: 20 } },
};

export const RESPONSES_STREAM = [
  { type: "response.created", response },
  { type: "response.output_item.added", output_index: 0, item: message },
  { type: "response.output_text.delta", item_id: "msg_1", output_index: 0, content_index: 0, delta: "Let me " },
  { type: "response.output_text.delta", item_id: "msg_1", output_index: 0, content_index: 0, delta: "add." },
  { type: "response.output_item.added", output_index: 1, item: call },
  { type: "response.function_call_arguments.delta", item_id: "fc_1", output_index: 1, delta: '{"a":1}' },
  { type: "response.completed", response: RESPONSE },
].map(named);

export const GEMINI_REPLIES = [
  { modelVersion: "gemini-test", candidates: [{ content: { parts: [{ text: "Let me " }] } }] },
  {
    candidates: [
      {
        content: { parts: [{ text: "add." }, { functionCall: { id: "call_1", name: "add", args: { a: 1 } } }] },
        finishReason: "STOP",
      },
    ],
    usageMetadata: {
      promptTokenCount: 30,
      cachedContentTokenCount: 20,
      candidatesTokenCount: 5,
      thoughtsTokenCount: 2,
    },
  },
];
