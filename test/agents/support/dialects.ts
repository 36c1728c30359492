// The four model APIs that the agent programs speak: how to read a request, and how to stream one step back.

/** What every reply reports as its usage. `input` leaves out the cached tokens. */
export const TOKENS = { input: 100, cached: 40, output: 20 };

const named = (type, data = {}) => `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;
const unnamed = (data) => `data: ${JSON.stringify(data)}\n\n`;
/** Short pieces, so that a path is split across deltas as a real model's would be. */
const pieces = (text) => text.match(/[\s\S]{1,11}/gu) ?? [];

const anthropic = {
  serves: (path) => path.endsWith("/messages"),
  stepsTaken: (body) => body.messages.filter((message) => message.role === "assistant").length,
  tools: (body) => (body.tools ?? []).map((tool) => ({ name: tool.name, schema: tool.input_schema })),
  error: (status, message) => {
    const type = { 401: "authentication_error", 429: "rate_limit_error" }[status] ?? "invalid_request_error";
    return { type: "error", error: { type, message } };
  },
  stream({ id, model, text, call, stop }) {
    const usage = { input_tokens: TOKENS.input, cache_read_input_tokens: TOKENS.cached, output_tokens: 1 };
    const block = call
      ? { type: "tool_use", id: `toolu_${id}`, name: call.name, input: {} }
      : { type: "text", text: "" };
    const deltas = call
      ? pieces(JSON.stringify(call.input)).map((partial_json) => ({ type: "input_json_delta", partial_json }))
      : pieces(text).map((piece) => ({ type: "text_delta", text: piece }));
    return [
      named("message_start", {
        message: { id: `msg_${id}`, type: "message", role: "assistant", model, content: [], usage },
      }),
      named("content_block_start", { index: 0, content_block: block }),
      ...deltas.map((delta) => named("content_block_delta", { index: 0, delta })),
      named("content_block_stop", { index: 0 }),
      named("message_delta", {
        delta: { stop_reason: { length: "max_tokens", filter: "refusal" }[stop] ?? (call ? "tool_use" : "end_turn") },
        usage: { output_tokens: TOKENS.output },
      }),
      named("message_stop"),
    ];
  },
};

const openAiError = (status, message) => {
  const code = { 401: "invalid_api_key", 429: "rate_limit_exceeded" }[status] ?? "bad_request";
  return { error: { type: "invalid_request_error", code, message } };
};

const chat = {
  serves: (path) => path.endsWith("/chat/completions"),
  stepsTaken: anthropic.stepsTaken,
  tools: (body) => (body.tools ?? []).map((tool) => ({ name: tool.function.name, schema: tool.function.parameters })),
  error: openAiError,
  stream({ id, model, text, call }) {
    const head = { id: `chatcmpl-${id}`, object: "chat.completion.chunk", created: 1, model };
    const chunk = (delta, finish_reason = null) => unnamed({ ...head, choices: [{ index: 0, delta, finish_reason }] });
    const opening = call && {
      index: 0,
      id: `call_${id}`,
      type: "function",
      function: { name: call.name, arguments: "" },
    };
    const usage = {
      prompt_tokens: TOKENS.input + TOKENS.cached,
      prompt_tokens_details: { cached_tokens: TOKENS.cached },
      completion_tokens: TOKENS.output,
      total_tokens: TOKENS.input + TOKENS.cached + TOKENS.output,
    };
    return [
      chunk({ role: "assistant", ...(call && { tool_calls: [opening] }) }),
      ...pieces(call ? JSON.stringify(call.input) : text).map((piece) =>
        chunk(call ? { tool_calls: [{ index: 0, function: { arguments: piece } }] } : { content: piece }),
      ),
      chunk({}, call ? "tool_calls" : "stop"),
      unnamed({ ...head, choices: [], usage }),
      "data: [DONE]\n\n",
    ];
  },
};

const responses = {
  serves: (path) => path.endsWith("/responses"),
  stepsTaken: (body) => body.input.filter((item) => item.role === "assistant" || /_call$/.test(item.type)).length,
  tools: (body) =>
    [...(body.tools ?? []), ...body.input.flatMap((item) => item.tools ?? [])].flatMap((tool) =>
      tool.type === "namespace"
        ? tool.tools.map((inner) => ({ name: inner.name, namespace: tool.name, schema: inner.parameters }))
        : { name: tool.name ?? tool.type, schema: tool.parameters },
    ),
  error: openAiError,
  stream({ id, model, text, call, stop }) {
    const incomplete_details = { reason: { length: "max_output_tokens", filter: "content_filter" }[stop] };
    const item = { id: `item_${id}`, status: "completed", ...responseItem(id, text, call) };
    const usage = {
      input_tokens: TOKENS.input + TOKENS.cached,
      input_tokens_details: { cached_tokens: TOKENS.cached },
      output_tokens: TOKENS.output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: TOKENS.input + TOKENS.cached + TOKENS.output,
    };
    return [
      named("response.created", { response: { id: `resp_${id}`, model } }),
      named("response.output_item.done", { output_index: 0, item }),
      stop
        ? named("response.incomplete", {
            response: { id: `resp_${id}`, model, status: "incomplete", incomplete_details, usage },
          })
        : named("response.completed", { response: { id: `resp_${id}`, model, status: "completed", usage } }),
    ];
  },
};

function responseItem(id, text, call) {
  if (!call) return { type: "message", role: "assistant", content: [{ type: "output_text", text }] };
  const { name, namespace, input } = call;
  const call_id = `call_${id}`;
  if (name === "tool_search") return { type: "tool_search_call", call_id, execution: "client", arguments: input };
  if (typeof input === "string") return { type: "custom_tool_call", call_id, name, input };
  return { type: "function_call", call_id, name, namespace, arguments: JSON.stringify(input) };
}

const gemini = {
  serves: (path) => path.endsWith(":streamGenerateContent"),
  stepsTaken: (body) => body.contents.filter((content) => content.role === "model").length,
  tools: (body) =>
    (body.tools ?? [])
      .flatMap((tool) => tool.functionDeclarations ?? [])
      .map((tool) => ({ name: tool.name, schema: tool.parametersJsonSchema })),
  error: (code, message) => {
    const status = { 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED" }[code] ?? "INVALID_ARGUMENT";
    return { error: { code, status, message } };
  },
  stream({ model, text, call, stop }) {
    const part = call ? { functionCall: { name: call.name, args: call.input } } : { text };
    const usageMetadata = {
      promptTokenCount: TOKENS.input + TOKENS.cached,
      cachedContentTokenCount: TOKENS.cached,
      candidatesTokenCount: TOKENS.output,
      totalTokenCount: TOKENS.input + TOKENS.cached + TOKENS.output,
    };
    const candidates = [
      {
        content: { role: "model", parts: [part] },
        finishReason: { length: "MAX_TOKENS", filter: "SAFETY" }[stop] ?? "STOP",
      },
    ];
    return [unnamed({ candidates, usageMetadata, modelVersion: model })];
  },
};

export const DIALECTS = [anthropic, chat, responses, gemini];
