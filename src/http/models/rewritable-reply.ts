import { asBuffer } from "../../core/bytes.ts";
import type { Json } from "../../core/json.ts";
import { awsEventsOf, awsFrame } from "../body/aws-events.ts";
import { type ModelMessage, replyDocuments, replyIn } from "./model-reply.ts";
import { fieldsOf, itemsOf, stringOf } from "./parts.ts";
import { type Dialect, Events, type ModelAnswer, SHAPES } from "./reply-shapes.ts";

/** How a reply travels. Without `alt=sse`, Gemini streams the items of one JSON array. */
type Framing = "whole" | "events" | "array" | "aws";

/** A model's recorded reply, in whose place another answer can be written as the same API would send it. */
export interface RewritableReply {
  dialect: Dialect;
  answer: ModelAnswer;
  framing: Framing;
}

/** Undefined for a body that is no reply with one choice from an API that flowtape can write. */
export function rewritableReply(body: Uint8Array): RewritableReply | undefined {
  const events = itemsOf(replyDocuments(body).documents);
  const { api, model = "", messages, usage, error, streamed } = replyIn(body);
  const dialect = api ?? (events.some((event) => "stopReason" in event) ? "converse" : undefined);
  const [message] = messages;
  const [first = {}] = events;
  const isLegacy = first.object === "text_completion";
  if (!dialect || !message || messages.length > 1 || error || isLegacy) return undefined;
  const answer: ModelAnswer = {
    id: stringOf(first.id ?? first.responseId ?? fieldsOf(first.response ?? first.message).id),
    model,
    text: message.text,
    reasoning: message.reasoning,
    calls: callsOf(message.toolCalls),
    stop: message.stop ?? SHAPES[dialect].stops.end,
    tokens: { input: usage?.inputTokens ?? 0, output: usage?.outputTokens ?? 0 },
    hasUsage: usage !== undefined,
    hasUsageChunk: events.some((chunk) => chunk.usage && itemsOf(chunk.choices).length === 0),
  };
  return { dialect, answer, framing: framingOf(body, streamed) };
}

function framingOf(body: Uint8Array, streamed: boolean): Framing {
  if (awsEventsOf(body)) return "aws";
  if (streamed) return "events";
  return /^\s*\[/.test(asBuffer(body).toString("utf8", 0, 16)) ? "array" : "whole";
}

/** The answer as a tape's `reply` has it now. Its tool calls keep their recorded ids. */
export function editedAnswer({ answer, dialect }: RewritableReply, reply: Json): ModelAnswer {
  const { model, text, reasoning, toolCalls, stop } = fieldsOf(reply);
  const calls = itemsOf(toolCalls).map(({ name, input = {} }, at) => ({
    id: answer.calls[at]?.id,
    name: stringOf(name),
    input,
  }));
  const { stops } = SHAPES[dialect];
  const usual = calls.length > 0 ? stops.tool : stops.end;
  // Whoever adds or removes a call need not know the API's word for it.
  const isUsual = [stops.tool, stops.end, ""].includes(stringOf(stop));
  return {
    ...answer,
    model: stringOf(model) || answer.model,
    text: stringOf(text),
    reasoning: stringOf(reasoning),
    calls: callsOf(calls),
    stop: isUsual ? usual : stringOf(stop),
  };
}

/** The chunks of the body. A stream that `isCut` ends after its last content. */
export function writeReply(
  { dialect, framing }: RewritableReply,
  answer: ModelAnswer,
  { isCut = false } = {},
): Buffer[] {
  if (framing === "whole") return [Buffer.from(JSON.stringify(SHAPES[dialect].whole(answer)))];
  const events = new Events();
  SHAPES[dialect].stream(answer, events);
  const sent = isCut ? events.all.slice(0, events.carrying) : events.all;
  const chunks = sent.map(([name, data], at) => {
    const json = JSON.stringify(data);
    if (framing === "events") return Buffer.from(`${name && `event: ${name}\n`}data: ${json}\n\n`);
    if (framing === "array") return Buffer.from(at > 0 ? `,\n${json}` : json);
    // Bedrock's InvokeModel wraps the model's own events.
    if (dialect === "converse") return awsFrame(name, data);
    return awsFrame("chunk", { bytes: Buffer.from(json).toString("base64") });
  });
  if (framing === "array") chunks.unshift(Buffer.from("["));
  if (framing === "array" && !isCut) chunks.push(Buffer.from("]"));
  if (framing === "events" && dialect === "openai-chat" && !isCut) chunks.push(Buffer.from("data: [DONE]\n\n"));
  return chunks;
}

function callsOf(calls: ModelMessage["toolCalls"]): ModelAnswer["calls"] {
  return calls.map(({ id, name, input }, at) => ({
    id: id ?? `call_${at + 1}`,
    name,
    written: typeof input === "string" ? input : JSON.stringify(input),
  }));
}
