/** What a model said, in its order. A stream is first put together into the message that it stands for. */
import type { Json, JsonObject } from "../../core/json.ts";
import { plural } from "../../core/text.ts";
import type { ModelApi, ModelReply } from "./model-reply.ts";
import { fieldsOf, inlineImage, itemsOf, type Part, partsOf, stringOf } from "./parts.ts";

/** One list for each choice. `reply` is what `assembleReply` made of the same documents. */
export function replyParts(documents: readonly Json[], reply: ModelReply): Part[][] {
  const events = documents.map(fieldsOf);
  const read = (reply.api ? CHOICES[reply.api](events) : otherChoices(events)).map((one) => partsOf(one, "assistant"));
  const choices = read.some((parts) => parts.length > 0) ? read : assembledParts(reply);
  const made = events.flatMap(({ data }) => itemsOf(data)).flatMap(generated);
  return made.length > 0 ? [made] : choices;
}

const CHOICES: Record<ModelApi, (events: JsonObject[]) => Json[]> = {
  anthropic: (events) => [anthropicBlocks(events)],
  "openai-responses": (events) => [responseItems(events)],
  "openai-chat": chatMessages,
  gemini: geminiParts,
};

/** For a stream whose text and calls come apart, and so have no order of their own. */
function assembledParts({ messages }: ModelReply): Part[][] {
  return messages.map(({ reasoning, text, toolCalls }) => [
    ...partsOf({ role: "assistant", reasoning: reasoning ?? "", content: text }, "assistant"),
    ...toolCalls.map((call): Part => ({ role: "assistant", type: "call", ...call })),
  ]);
}

function chatMessages(events: JsonObject[]): Json[] {
  const choices = events.flatMap((event) => itemsOf(event.choices));
  const isStreamed = choices.some(({ delta }) => delta);
  return isStreamed
    ? []
    : choices.flatMap(({ message }) => (message ? { role: "assistant", ...fieldsOf(message) } : []));
}

function anthropicBlocks(events: JsonObject[]): Json[] {
  const blocks = new Map<unknown, JsonObject>();
  for (const event of events) {
    const message = event.type === "message" ? event : fieldsOf(event.message);
    for (const [index, block] of itemsOf(message.content).entries()) blocks.set(index, { ...block });
    if (event.content_block) blocks.set(event.index, { ...fieldsOf(event.content_block) });
    if (event.type !== "content_block_delta") continue;
    const block = blocks.get(event.index) ?? {};
    blocks.set(event.index, block);
    const { type: _, partial_json, citation, ...pieces } = fieldsOf(event.delta);
    if (partial_json) block.input = stringOf(block.input) + stringOf(partial_json);
    if (citation) block.citations = [...itemsOf(block.citations), citation];
    for (const [field, piece] of Object.entries(pieces)) block[field] = stringOf(block[field]) + stringOf(piece);
  }
  return [...blocks.values()];
}

function responseItems(events: JsonObject[]): Json[] {
  const outputs = events.map((event) => itemsOf((event.object ? event : fieldsOf(event.response)).output));
  const whole = outputs.findLast((output) => output.length > 0);
  if (whole) return whole;
  const having = (type: string) => events.filter((event) => event.type === `response.output_item.${type}`);
  // Of a stream that was cut in the middle of an item, only the deltas tell all.
  return having("done").length < having("added").length ? [] : having("done").map(({ item }) => item ?? null);
}

function geminiParts(events: JsonObject[]): Json[] {
  const choices = new Map<unknown, JsonObject[]>();
  for (const { index = 0, content, groundingMetadata } of events.flatMap((event) => itemsOf(event.candidates))) {
    const parts = choices.get(index) ?? [];
    choices.set(index, parts);
    for (const part of itemsOf(fieldsOf(content).parts)) {
      const last = parts.at(-1);
      const goesOn = typeof last?.text === "string" && typeof part.text === "string" && last.thought === part.thought;
      if (goesOn) last.text += stringOf(part.text);
      else parts.push({ ...part });
    }
    if (Object.keys(fieldsOf(groundingMetadata)).length > 0)
      parts.push({ type: "grounding", ...fieldsOf(groundingMetadata) });
  }
  return [...choices.values()];
}

/** Bedrock's Converse, Gemini's Interactions API, Ollama's own API and Anthropic's text completions. */
function otherChoices(events: JsonObject[]): Json[] {
  const whole = events.flatMap(
    (event) => fieldsOf(event.output).message ?? fieldsOf(event.interaction ?? event).outputs ?? [],
  );
  if (whole.length > 0) return [whole];
  const joined = (read: (message: JsonObject, event: JsonObject) => unknown) =>
    events.map((event) => stringOf(read(fieldsOf(event.message), event))).join("");
  const content = joined((message, event) => message.content ?? event.response ?? event.completion);
  const thinking = joined((message, event) => message.thinking ?? event.thinking);
  const tool_calls = events.flatMap(({ message }) => itemsOf(fieldsOf(message).tool_calls));
  return [{ role: "assistant", thinking, content, tool_calls }];
}

/** An item of what an images or embeddings endpoint returns. */
function generated({ revised_prompt, url, b64_json, embedding }: JsonObject): Part[] {
  const role = "assistant";
  const size = Array.isArray(embedding) ? embedding.length : Buffer.byteLength(stringOf(embedding), "base64") / 4;
  return [
    ...partsOf(revised_prompt, role),
    ...(typeof url === "string" ? [{ role, type: "image", url } as const] : []),
    ...(b64_json ? [inlineImage(role, "image/png", b64_json)] : []),
    ...(embedding ? [{ role, type: "data", name: "embedding", value: plural(size, "number") } as const] : []),
  ];
}
