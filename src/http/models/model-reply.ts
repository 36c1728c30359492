/** Reads a model's reply, whole or streamed, from any API. What does not fit is passed over. */

import { asBuffer } from "../../core/bytes.ts";
import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { total } from "../../core/lists.ts";
import { getOrInsert, memoized, memoizedOnce } from "../../core/memo.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import { awsEventLines, awsEventsOf } from "../body/aws-events.ts";
import { documentsOf } from "../body/events.ts";
import { fieldsOf, HIDDEN, itemsOf, type Part, partsOf, stringOf } from "./parts.ts";

export type ModelApi = "openai-chat" | "openai-responses" | "anthropic" | "gemini";

export interface ToolCall {
  id?: string;
  name: string;
  /** The arguments, parsed; as text where they are not JSON. */
  input: Json;
}

export interface ModelMessage {
  text: string;
  reasoning?: string;
  toolCalls: ToolCall[];
  /** Why the model stopped, in its API's words. */
  stop?: string;
}

export interface ModelReply {
  api?: ModelApi;
  model?: string;
  /** One for each choice. */
  messages: ModelMessage[];
  usage?: Usage;
  /** The parts of `usage`, where the provider sampled several times for one reply, perhaps from several models. */
  iterations?: { model?: string; usage: Usage }[];
  error?: string;
  streamed: boolean;
}

const count = (value: unknown) => (typeof value === "number" && value >= 0 ? value : undefined);

const sum = (...figures: unknown[]) => total(figures.map(count));

/** A stream may repeat these in every delta. Any other string is a piece of a longer one. */
const NAMING_FIELDS = ["type", "role", "id", "name"];

/** One choice of a reply, as blocks in a shape that `partsOf` reads. */
class Draft {
  stop = "";
  readonly blocks = new Map<unknown, JsonObject>();

  /** Adds a delta to the block at `position`, which it starts if there is none. */
  extend(position: unknown, delta: Partial<JsonObject>): void {
    const block = { ...this.blocks.get(position) };
    for (const [field, piece = null] of Object.entries(delta)) {
      if (piece === null) continue;
      if (NAMING_FIELDS.includes(field)) block[field] ||= piece;
      else if (typeof piece === "string") block[field] = stringOf(block[field]) + piece;
      else block[field] = Array.isArray(piece) ? [...[block[field] || []].flat(), ...piece] : piece;
    }
    this.blocks.set(position, block);
  }

  /** Takes the blocks of a whole message in place of what deltas have given. */
  replace(blocks: JsonObject[]): void {
    if (blocks.length > 0) this.blocks.clear();
    for (const [position, block] of blocks.entries()) this.blocks.set(position, block);
  }
}

function messageOf(parts: Part[], stop: string): ModelMessage {
  const joined = (type: "text" | "thinking") =>
    parts.map((part) => (part.type === type && part.text !== HIDDEN ? part.text : "")).join("");
  const toolCalls = parts
    .filter((part) => part.type === "call")
    .map(({ id, name, input }) => ({ id: id || undefined, name, input }));
  return { text: joined("text"), reasoning: joined("thinking") || undefined, toolCalls, stop: stop || undefined };
}

class Assembly {
  api: ModelApi | undefined;
  model = "";
  error = "";
  readonly usage: Usage = {};
  iterations: ModelReply["iterations"];
  readonly drafts = new Map<unknown, Draft>();

  draft(choice: unknown = 0): Draft {
    return getOrInsert(this.drafts, choice, () => new Draft());
  }

  /** Later figures replace earlier ones: every API counts from the start of the reply. */
  note(figures: Partial<Record<keyof Usage, unknown>>): void {
    for (const [name, figure] of Object.entries(figures)) {
      if (count(figure) !== undefined) this.usage[name as keyof Usage] = count(figure);
    }
  }

  /** For the APIs whose input figure includes the cached tokens. */
  noteInclusive(input: unknown, outputTokens: unknown, cacheReadTokens: unknown, cacheWriteTokens?: unknown): void {
    const cached = sum(cacheReadTokens, cacheWriteTokens) ?? 0;
    const inputTokens = typeof input === "number" ? Math.max(0, input - cached) : undefined;
    this.note({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens });
  }
}

/** The JSON documents of a reply, also where they come in AWS's binary frames. They must not be changed. */
export const replyDocuments = memoizedOnce((body: Uint8Array) => {
  const aws = awsEventsOf(body);
  return documentsOf(aws ? awsEventLines(aws.events) : asBuffer(body).toString());
});

/** What a model answered. A recording asks this of each reply several times: for its cost, its ending and its tape. */
export const replyIn = memoized((body: Uint8Array): ModelReply => {
  const { choices: _, ...reply } = assembleReply(body);
  return reply;
});

/** `choices` holds all that each of the `messages` was made of, in the model's order. */
export function assembleReply(body: Uint8Array): ModelReply & { choices: Part[][] } {
  const { documents, streamed } = replyDocuments(body);
  const reply = new Assembly();
  for (const event of documents.map(fieldsOf)) {
    const type = stringOf(event.type);
    if (Array.isArray(event.choices) || "prompt_tokens" in fieldsOf(event.usage)) readChat(event, reply);
    else if (type.startsWith("response.") || event.object === "response") readResponses(event, reply);
    else if (/^(message(_start|_delta)?|content_block_\w+)$/.test(type)) readAnthropic(event, reply);
    else if (Array.isArray(event.candidates) || isObject(event.usageMetadata)) readGemini(event, reply);
    else if (isGatewayUsage(event)) readGatewayUsage(fieldsOf(event.usage), reply);
    else readOther(event, reply);
    reply.error ||= stringOf(fieldsOf(event.error).message) || (type === "error" ? stringOf(event.message) : "");
  }
  const { api, model, iterations, error } = reply;
  const usage = sumUsage(iterations?.map((iteration) => iteration.usage) ?? []) ?? reply.usage;
  const drafts = [...reply.drafts].sort(([a], [b]) => (count(a) ?? 0) - (count(b) ?? 0)).map(([, draft]) => draft);
  const choices = drafts.map(({ blocks }) => partsOf([...blocks.values()], "assistant"));
  return {
    api,
    model: model || undefined,
    choices,
    messages: drafts.map(({ stop }, at) => messageOf(choices[at] ?? [], stop)),
    usage: Object.keys(usage).length > 0 ? usage : undefined,
    iterations,
    error: error || undefined,
    streamed,
  };
}

function readChat(event: JsonObject, reply: Assembly): void {
  reply.api = "openai-chat";
  reply.model ||= stringOf(event.model);
  for (const choice of itemsOf(event.choices)) {
    const draft = reply.draft(choice.index);
    const { tool_calls, function_call, ...message } = fieldsOf(choice.delta ?? choice.message);
    draft.extend("message", { ...message, role: "assistant" });
    if (choice.text !== undefined) draft.extend("message", { content: choice.text });
    draft.stop = stringOf(choice.finish_reason) || draft.stop;
    const legacy: JsonObject[] = isObject(function_call) ? [{ function: function_call }] : [];
    for (const [position, piece] of [...itemsOf(tool_calls), ...legacy].entries()) {
      const { name, arguments: written, input } = fieldsOf(piece.function ?? piece.custom);
      draft.extend(piece.index ?? position, { type: "tool_use", id: piece.id, name, input: written ?? input });
    }
  }
  if (!event.usage) return;
  const usage = fieldsOf(event.usage);
  const cache = fieldsOf(usage.prompt_tokens_details);
  // xAI and Gemini's compatible API leave thinking out of `completion_tokens`, but not out of the total.
  const beyondPrompt = (count(usage.total_tokens) ?? 0) - (count(usage.prompt_tokens) ?? Infinity);
  const output = count(usage.completion_tokens);
  reply.noteInclusive(
    usage.prompt_tokens,
    output === undefined ? undefined : Math.max(output, beyondPrompt),
    cache.cached_tokens ?? usage.prompt_cache_hit_tokens,
    cache.cache_write_tokens ?? usage.cache_creation_input_tokens,
  );
}

function readResponses(event: JsonObject, reply: Assembly): void {
  reply.api = "openai-responses";
  const response = event.object === "response" ? event : fieldsOf(event.response);
  const draft = reply.draft();
  // The last event repeats the whole reply; the deltas matter when the stream was cut before it.
  draft.replace(itemsOf(response.output));
  readItemEvent(event, draft);
  reply.model ||= stringOf(response.model);
  reply.error ||= stringOf(fieldsOf(response.error).message);
  if (response.status !== "in_progress") draft.stop = stringOf(response.status) || draft.stop;
  const usage = fieldsOf(response.usage);
  const cache = fieldsOf(usage.input_tokens_details);
  reply.noteInclusive(usage.input_tokens, usage.output_tokens, cache.cached_tokens, cache.cache_write_tokens);
}

function readItemEvent({ type: given, item: stated, delta, output_index: index }: JsonObject, draft: Draft): void {
  const type = stringOf(given);
  const item = fieldsOf(stated);
  // Some servers do not number their items.
  const placeOf = (itemType: unknown) => index ?? itemType;
  if (type === "response.output_item.done") {
    draft.blocks.delete(placeOf(item.type));
    draft.blocks.set(item, item);
  } else if (stringOf(item.type).endsWith("_call")) draft.extend(placeOf(item.type), item);
  else if (/^response\.(output_text|refusal)\.delta$/.test(type)) draft.extend(placeOf("message"), { text: delta });
  else if (/^response\.reasoning\w*\.delta$/.test(type))
    draft.extend(placeOf("reasoning"), { type: "thinking", thinking: delta });
  else if (/_call_(arguments|input)\.delta$/.test(type)) draft.extend(placeOf("function_call"), { arguments: delta });
}

function readAnthropic(event: JsonObject, reply: Assembly): void {
  const message = event.type === "message" ? event : fieldsOf(event.message);
  if (event.type === "message" && !Array.isArray(event.content)) return;
  reply.api = "anthropic";
  reply.model ||= stringOf(message.model);
  const draft = reply.draft();
  const delta = fieldsOf(event.delta);
  draft.replace(itemsOf(message.content));
  if (event.content_block) draft.blocks.set(event.index, fieldsOf(event.content_block));
  if (event.type === "content_block_delta") {
    const { type: _, partial_json, citation, ...pieces } = delta;
    draft.extend(event.index, { ...pieces, input: partial_json || null, citations: citation && [citation] });
  }
  draft.stop = stringOf(message.stop_reason ?? delta.stop_reason) || draft.stop;
  const usage = fieldsOf(message.usage ?? event.usage);
  reply.note(anthropicTokens(usage));
  // The figures at the top leave out a compaction's and an advisor's tokens. The iterations hold them all.
  const iterations = itemsOf(usage.iterations).map((one) => ({
    model: stringOf(one.model) || undefined,
    usage: anthropicTokens(one),
  }));
  if (iterations.length > 0) reply.iterations = iterations;
}

function anthropicTokens(usage: JsonObject): Usage {
  return {
    inputTokens: count(usage.input_tokens),
    outputTokens: count(usage.output_tokens),
    cacheReadTokens: count(usage.cache_read_input_tokens),
    cacheWriteTokens: count(usage.cache_creation_input_tokens),
  };
}

function readGemini(event: JsonObject, reply: Assembly): void {
  reply.api = "gemini";
  reply.model ||= stringOf(event.modelVersion);
  for (const candidate of itemsOf(event.candidates)) {
    const draft = reply.draft(candidate.index);
    for (const part of itemsOf(fieldsOf(candidate.content).parts)) {
      const last = draft.blocks.get(draft.blocks.size - 1);
      const goesOn = typeof last?.text === "string" && typeof part.text === "string" && last.thought === part.thought;
      draft.extend(draft.blocks.size - Number(goesOn), part);
    }
    const grounding = fieldsOf(candidate.groundingMetadata);
    if (Object.keys(grounding).length > 0) draft.extend(draft.blocks.size, { type: "grounding", ...grounding });
    draft.stop = stringOf(candidate.finishReason) || draft.stop;
  }
  const usage = fieldsOf(event.usageMetadata);
  reply.noteInclusive(
    sum(usage.promptTokenCount, usage.toolUsePromptTokenCount),
    sum(usage.candidatesTokenCount, usage.thoughtsTokenCount),
    usage.cachedContentTokenCount,
  );
}

/** Whether this is a reply of Vercel's AI Gateway, or the event that ends one, with its usage. */
function isGatewayUsage(event: JsonObject): boolean {
  return isObject(event.usage) && ("finishReason" in event || Array.isArray(event.embeddings));
}

/** Version 3 of the gateway's protocol splits each figure up. Version 2 gives plain numbers. */
function readGatewayUsage(usage: JsonObject, reply: Assembly): void {
  const input = fieldsOf(usage.inputTokens);
  const output = fieldsOf(usage.outputTokens);
  reply.noteInclusive(
    input.total ?? usage.inputTokens ?? usage.tokens,
    output.total ?? usage.outputTokens,
    input.cacheRead ?? usage.cachedInputTokens,
    input.cacheWrite,
  );
}

/** Gemini's Interactions API, Ollama's own API, Anthropic's text completions and Bedrock's Converse. */
function readOther(event: JsonObject, reply: Assembly): void {
  const whole = fieldsOf(event.interaction ?? event);
  const usage = fieldsOf(whole.usage);
  const isConverseEnd = "stopReason" in whole && ("output" in whole || reply.drafts.size > 0);
  if ("total_input_tokens" in usage && "status" in whole) {
    reply.model ||= stringOf(whole.model);
    if (whole.outputs) reply.draft().replace(itemsOf(whole.outputs));
    reply.noteInclusive(
      sum(usage.total_input_tokens, usage.total_tool_use_tokens),
      sum(usage.total_output_tokens, usage.total_thought_tokens),
      usage.total_cached_tokens,
    );
  } else if (typeof whole.done === "boolean" && ("model" in whole || "eval_count" in whole)) {
    reply.model ||= stringOf(whole.model);
    const message = fieldsOf(whole.message ?? { content: whole.response, thinking: whole.thinking });
    reply.draft().extend("message", { ...message, role: "assistant" });
    reply.note({ inputTokens: whole.prompt_eval_count, outputTokens: whole.eval_count });
  } else if (typeof whole.completion === "string" && "stop_reason" in whole) {
    reply.draft().extend("message", { text: whole.completion });
  } else if ("contentBlockIndex" in whole) {
    reply.draft().extend(whole.contentBlockIndex, converseDelta(fieldsOf(whole.delta ?? whole.start)));
  } else if (isConverseEnd || "latencyMs" in fieldsOf(whole.metrics)) {
    const draft = reply.draft();
    draft.replace(itemsOf(fieldsOf(fieldsOf(whole.output).message).content));
    draft.stop = stringOf(whole.stopReason) || draft.stop;
    reply.note({
      inputTokens: usage.inputTokens,
      outputTokens: usage.outputTokens,
      cacheReadTokens: usage.cacheReadInputTokens,
      cacheWriteTokens: usage.cacheWriteInputTokens,
    });
  }
}

function converseDelta({ text, reasoningContent, toolUse }: JsonObject): Partial<JsonObject> {
  if (reasoningContent) return { type: "thinking", thinking: fieldsOf(reasoningContent).text };
  const { toolUseId: id, name, input } = fieldsOf(toolUse);
  return toolUse ? { type: "tool_use", id, name, input } : { text };
}
