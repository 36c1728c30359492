/** A model's answer in each API's own shape, whole and as a stream. */
import type { Json, JsonObject } from "../../core/json.ts";
import { jsonOf } from "../body/body.ts";
import type { ModelApi } from "./model-reply.ts";

export type Dialect = ModelApi | "converse";

export interface ModelAnswer {
  id: string;
  model: string;
  text: string;
  reasoning?: string;
  /** OpenAI's APIs give this in place of the text. */
  refusal?: string;
  /** `written` is the text of the arguments, which need not be valid. */
  calls: { id: string; name: string; written: string }[];
  /** In the API's words. */
  stop: string;
  tokens: { input: number; output: number };
  /** A chat reply has no tokens unless the request asked for them. */
  hasUsage: boolean;
  /** A chat stream has a chunk with no choice for them, which a client expects only if it has asked for that. */
  hasUsageChunk?: boolean;
}

export interface Shape {
  stops: Record<"end" | "tool" | "length" | "refusal", string>;
  whole(answer: ModelAnswer): object;
  stream(answer: ModelAnswer, events: Events): void;
}

export class Events {
  readonly all: [name: string, data: JsonObject][] = [];
  /** How many events there are up to the last that carries content. A stream that is cut there lacks its closing ones. */
  carrying = 0;

  add(name: string, data: object): void {
    this.all.push([name, data as JsonObject]);
  }

  /** One event for each word of `text`, as `eventOf` makes it. */
  addText(name: string, text: string | undefined, eventOf: (piece: string) => object): void {
    for (const piece of text?.match(/\s*\S+|\s+/g) ?? []) this.add(name, eventOf(piece));
    if (text) this.carrying = this.all.length;
  }

  /** An event that a client needs before any content. */
  open(name: string, data: object): void {
    this.add(name, data);
    this.carrying = this.all.length;
  }
}

/** For the APIs that send arguments as an object, and so cannot send broken ones. */
const argumentsOf = (written: string): Json => jsonOf(written) ?? {};
const CREATED = 1;

function chatUsage({ hasUsage, tokens: { input, output } }: ModelAnswer) {
  return hasUsage && { usage: { prompt_tokens: input, completion_tokens: output, total_tokens: input + output } };
}

const chatCall = (id: string, name: string, text: string) => ({
  id,
  type: "function",
  function: { name, arguments: text },
});

const chat: Shape = {
  stops: { end: "stop", tool: "tool_calls", length: "length", refusal: "stop" },
  whole(answer) {
    const { id, model, text, reasoning, refusal, calls, stop } = answer;
    const toolCalls = calls.map(({ id, name, written }) => chatCall(id, name, written));
    const message = {
      role: "assistant",
      content: text === "" && (refusal || calls.length > 0) ? null : text,
      refusal: refusal ?? null,
      reasoning_content: reasoning || undefined,
      tool_calls: calls.length > 0 ? toolCalls : undefined,
    };
    const choices = [{ index: 0, message, logprobs: null, finish_reason: stop }];
    return { id, object: "chat.completion", created: CREATED, model, choices, ...chatUsage(answer) };
  },
  stream(answer, events) {
    const { id, model, text, reasoning, refusal, calls, stop, hasUsageChunk } = answer;
    const head = { id, object: "chat.completion.chunk", created: CREATED, model };
    const chunk = (delta: object, finish_reason: string | null = null) => ({
      ...head,
      choices: [{ index: 0, delta, finish_reason }],
    });
    events.open("", chunk({ role: "assistant", content: refusal || calls.length > 0 ? null : "" }));
    events.addText("", reasoning, (reasoning_content) => chunk({ reasoning_content }));
    events.addText("", text, (content) => chunk({ content }));
    events.addText("", refusal, (piece) => chunk({ refusal: piece }));
    for (const [index, { id, name, written }] of calls.entries()) {
      events.open("", chunk({ tool_calls: [{ index, ...chatCall(id, name, "") }] }));
      events.addText("", written, (piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] }));
    }
    const usage = chatUsage(answer);
    events.add("", { ...chunk({}, stop), ...(!hasUsageChunk && usage) });
    if (hasUsageChunk) events.add("", { ...head, choices: [], ...usage });
  },
};

function responseItems({ id, text, reasoning, refusal, calls, stop }: ModelAnswer): JsonObject[] {
  const status = stop === "incomplete" ? stop : "completed";
  const part: JsonObject = refusal ? { type: "refusal", refusal } : { type: "output_text", text, annotations: [] };
  const items: JsonObject[] = [];
  if (reasoning)
    items.push({ id: `rs_${id}`, type: "reasoning", summary: [{ type: "summary_text", text: reasoning }] });
  if (text !== "" || calls.length === 0)
    items.push({ id: `msg_${id}`, type: "message", role: "assistant", status, content: [part] });
  for (const { id, name, written } of calls)
    items.push({ id: `fc_${id}`, type: "function_call", status, call_id: id, name, arguments: written });
  return items;
}

const responses: Shape = {
  stops: { end: "completed", tool: "completed", length: "incomplete", refusal: "completed" },
  whole(answer) {
    const {
      id,
      model,
      stop,
      tokens: { input, output },
    } = answer;
    return {
      ...{ id, object: "response", created_at: CREATED, model, status: stop, error: null },
      incomplete_details: stop === "incomplete" ? { reason: "max_output_tokens" } : null,
      output: responseItems(answer),
      usage: {
        input_tokens: input,
        input_tokens_details: { cached_tokens: 0 },
        output_tokens: output,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: input + output,
      },
    };
  },
  stream(answer, events) {
    const response = responses.whole(answer);
    events.open("response.created", {
      response: { ...response, status: "in_progress", incomplete_details: null, output: [], usage: null },
    });
    for (const [output_index, item] of responseItems(answer).entries()) {
      const place = { item_id: item.id, output_index };
      const emptied = { message: { content: [] }, function_call: { arguments: "" } }[item.type as string];
      events.open("response.output_item.added", {
        output_index,
        item: { ...item, ...emptied, ...(emptied && { status: "in_progress" }) },
      });
      if (item.type === "message") streamResponsePart((item.content as JsonObject[])[0] as JsonObject, place, events);
      if (item.type === "function_call") {
        events.addText("response.function_call_arguments.delta", item.arguments as string, (delta) => ({
          ...place,
          delta,
        }));
        events.add("response.function_call_arguments.done", { ...place, name: item.name, arguments: item.arguments });
      }
      events.add("response.output_item.done", { output_index, item });
    }
    events.add(`response.${answer.stop}`, { response });
    for (const [sequence_number, [type, data]] of events.all.entries()) Object.assign(data, { type, sequence_number });
  },
};

function streamResponsePart(part: JsonObject, item: object, events: Events): void {
  const place = { ...item, content_index: 0 };
  const field = part.type === "refusal" ? "refusal" : "text";
  events.open("response.content_part.added", { ...place, part: { ...part, [field]: "" } });
  events.addText(`response.${part.type}.delta`, part[field] as string, (delta) => ({ ...place, delta }));
  events.add(`response.${part.type}.done`, { ...place, [field]: part[field] });
  events.add("response.content_part.done", { ...place, part });
}

const anthropic: Shape = {
  stops: { end: "end_turn", tool: "tool_use", length: "max_tokens", refusal: "refusal" },
  whole: ({ id, model, text, reasoning, calls, stop, tokens }) => ({
    ...{ id, type: "message", role: "assistant", model },
    content: [
      ...(reasoning ? [{ type: "thinking", thinking: reasoning, signature: "" }] : []),
      ...(text ? [{ type: "text", text }] : []),
      ...calls.map(({ id, name, written }) => ({ type: "tool_use", id, name, input: argumentsOf(written) })),
    ],
    stop_reason: stop,
    stop_sequence: null,
    usage: { input_tokens: tokens.input, output_tokens: tokens.output },
  }),
  stream(answer, events) {
    const { text, reasoning, calls, stop, tokens } = answer;
    events.open("message_start", { message: { ...anthropic.whole(answer), content: [], stop_reason: null } });
    let index = 0;
    const block = (content_block: object, content: string, deltaOf: (piece: string) => object) => {
      events.open("content_block_start", { index, content_block });
      events.addText("content_block_delta", content, (piece) => ({ index, delta: deltaOf(piece) }));
      events.add("content_block_stop", { index: index++ });
    };
    if (reasoning)
      block({ type: "thinking", thinking: "", signature: "" }, reasoning, (thinking) => ({
        type: "thinking_delta",
        thinking,
      }));
    if (text) block({ type: "text", text: "" }, text, (piece) => ({ type: "text_delta", text: piece }));
    for (const { id, name, written } of calls)
      block({ type: "tool_use", id, name, input: {} }, written, (partial_json) => ({
        type: "input_json_delta",
        partial_json,
      }));
    events.add("message_delta", {
      delta: { stop_reason: stop, stop_sequence: null },
      usage: { output_tokens: tokens.output },
    });
    events.add("message_stop", {});
    for (const [type, data] of events.all) data.type = type;
  },
};

/** Gemini sends a call in one piece, or not at all. */
const geminiCalls = ({ calls }: ModelAnswer) =>
  calls.flatMap(({ name, written }) =>
    jsonOf(written) === undefined ? [] : { functionCall: { name, args: argumentsOf(written) } },
  );

function geminiReply({ id, model, tokens }: ModelAnswer, parts: object[], finishReason?: string) {
  const content = { role: "model", parts: parts.length > 0 ? parts : undefined };
  const { input, output } = tokens;
  return {
    candidates: [{ content: finishReason === "SAFETY" ? undefined : content, finishReason, index: 0 }],
    usageMetadata: { promptTokenCount: input, candidatesTokenCount: output, totalTokenCount: input + output },
    modelVersion: model,
    responseId: id,
  };
}

const gemini: Shape = {
  stops: { end: "STOP", tool: "STOP", length: "MAX_TOKENS", refusal: "SAFETY" },
  whole(answer) {
    const { text, reasoning, stop } = answer;
    const parts = [reasoning && { text: reasoning, thought: true }, text && { text }].flatMap((part) => part || []);
    return geminiReply(answer, [...parts, ...geminiCalls(answer)], stop);
  },
  stream(answer, events) {
    events.addText("", answer.reasoning, (text) => geminiReply(answer, [{ text, thought: true }]));
    events.addText("", answer.text, (text) => geminiReply(answer, [{ text }]));
    for (const call of geminiCalls(answer)) events.open("", geminiReply(answer, [call]));
    events.add("", geminiReply(answer, [], answer.stop));
  },
};

function converseFigures({ tokens: { input, output } }: ModelAnswer): JsonObject {
  return {
    usage: { inputTokens: input, outputTokens: output, totalTokens: input + output },
    metrics: { latencyMs: 1 },
  };
}

const converse: Shape = {
  stops: { end: "end_turn", tool: "tool_use", length: "max_tokens", refusal: "content_filtered" },
  whole(answer) {
    const uses = answer.calls.map(({ id, name, written }) => ({
      toolUse: { toolUseId: id, name, input: argumentsOf(written) },
    }));
    const content = [...(answer.text ? [{ text: answer.text }] : []), ...uses];
    return { output: { message: { role: "assistant", content } }, stopReason: answer.stop, ...converseFigures(answer) };
  },
  stream(answer, events) {
    let contentBlockIndex = 0;
    const block = (content: string, deltaOf: (piece: string) => object) => {
      events.addText("contentBlockDelta", content, (piece) => ({ contentBlockIndex, delta: deltaOf(piece) }));
      events.add("contentBlockStop", { contentBlockIndex: contentBlockIndex++ });
    };
    events.open("messageStart", { role: "assistant" });
    if (answer.text) block(answer.text, (text) => ({ text }));
    for (const { id, name, written } of answer.calls) {
      events.open("contentBlockStart", { contentBlockIndex, start: { toolUse: { toolUseId: id, name } } });
      block(written, (input) => ({ toolUse: { input } }));
    }
    events.add("messageStop", { stopReason: answer.stop });
    events.add("metadata", converseFigures(answer));
  },
};

export const SHAPES: Record<Dialect, Shape> = {
  "openai-chat": chat,
  "openai-responses": responses,
  anthropic,
  gemini,
  converse,
};
