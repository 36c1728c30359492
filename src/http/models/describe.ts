import { asBuffer } from "../../core/bytes.ts";
import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { memoized, memoizedOnce } from "../../core/memo.ts";
import { clip, formatBytes, plural } from "../../core/text.ts";
import type { Ending } from "../../tape/exchanges/format.ts";
import { awsEventLines, awsEventsOf } from "../body/aws-events.ts";
import { jsonOfBody } from "../body/body.ts";
import { documentsOf } from "../body/events.ts";
import { type Exchange, type Header, headerValue, NO_BYTES } from "../exchange.ts";
import { assembleReply, type ModelReply } from "./model-reply.ts";

/**
 * An exchange summarised for display. `messages` is empty unless a model answered. Pass its text through `printable`
 * before printing it.
 */
export interface ExchangeDescription extends ModelReply {
  method: string;
  url: string;
  status?: number;
  ended: Ending;
  streamed: boolean;
  request: {
    /** One line, such as `gpt-5, 3 messages, 2 tools: "What is…"`. */
    summary: string;
    /** The model that was asked for. The reply may name it more exactly. */
    model?: string;
    messageCount?: number;
    /** The text of the newest message. */
    lastMessage?: string;
    tools: string[];
  };
}

export function describeExchange({ request, response, ended, error }: Exchange): ExchangeDescription {
  const { streamed, ...reply } = replyIn(response?.body ?? NO_BYTES);
  const parsed = jsonOfBody(request.body);
  const body = isObject(parsed) ? parsed : {};
  const asked = askedModel(body, request.url, request.headers);
  const given = body.messages ?? body.input ?? body.contents ?? body.prompt;
  const history = given === undefined ? undefined : [given].flat();
  const lastMessage = history && wordsOf(history.at(-1));
  const tools = toolNames(body.tools);
  const facts = [asked, history && plural(history.length, "message"), tools.length > 0 && plural(tools.length, "tool")];
  const quoted = lastMessage ? `: ${JSON.stringify(clip(lastMessage, 80))}` : "";
  const size = request.body.length > 0 ? formatBytes(request.body.length) : "no body";
  const model = reply.model ?? asked;
  return {
    method: request.method,
    url: request.url,
    ...(response ? { status: response.status } : {}),
    ended,
    streamed,
    request: {
      summary: `${facts.filter(Boolean).join(", ") || size}${quoted}`,
      ...(asked ? { model: asked } : {}),
      ...(history ? { messageCount: history.length, lastMessage } : {}),
      tools,
    },
    ...(error ? { error: error.message } : {}),
    ...reply,
    ...(model ? { model } : {}),
  };
}

const documentsIn = memoizedOnce((body: Uint8Array) => {
  const aws = awsEventsOf(body);
  return documentsOf(aws ? awsEventLines(aws.events) : asBuffer(body).toString());
});

/** The JSON documents of a reply, also where they come in AWS's binary frames. They must not be changed. */
export function replyDocuments(body: Uint8Array = NO_BYTES): ReturnType<typeof documentsOf> {
  return documentsIn(body);
}

/** What a model answered. A recording asks this of each reply several times: for its cost, its ending and its tape. */
export const replyIn = memoized((body: Uint8Array): ModelReply & { streamed: boolean } => {
  const { documents, streamed } = documentsIn(body);
  const { choices: _, ...reply } = assembleReply(documents);
  return { ...reply, streamed };
});

/** Most APIs name the model in the body. Gemini and Bedrock name it in the path, and Vercel's AI Gateway in a header. */
export function askedModel(body: JsonObject, url: string, headers: readonly Header[]): string | undefined {
  if (typeof body.model === "string") return body.model;
  const inHeader = headerValue(headers, "ai-language-model-id") ?? headerValue(headers, "ai-model-id");
  if (inHeader !== undefined) return inHeader;
  const [, gemini, bedrock] = /\/models\/([^/:]+):|\/model\/([^/]+)\/(?:invoke|converse)/.exec(url) ?? [];
  return gemini ?? bedrock?.replace(/%3A/gi, ":").replace(/%2F/gi, "/");
}

function wordsOf(message: Json | undefined): string {
  if (typeof message === "string") return message;
  if (Array.isArray(message)) return message.map(wordsOf).filter(Boolean).join("\n");
  return isObject(message) ? wordsOf(message.text ?? message.content ?? message.parts ?? message.output) : "";
}

function toolNames(tools: Json | undefined): string[] {
  return (Array.isArray(tools) ? tools : []).flatMap((tool) => {
    if (!isObject(tool)) return [];
    if (tool.functionDeclarations) return toolNames(tool.functionDeclarations);
    const name = (isObject(tool.function) ? tool.function.name : tool.name) ?? tool.type;
    return typeof name === "string" ? [name] : [];
  });
}
