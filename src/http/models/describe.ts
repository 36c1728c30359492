import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { clip, formatBytes, plural } from "../../core/text.ts";
import type { Ending } from "../../tape/exchanges/format.ts";
import { jsonOfBody } from "../body/body.ts";
import { type Exchange, type Header, headerValue, NO_BYTES } from "../exchange.ts";
import { type ModelReply, replyIn } from "./model-reply.ts";
import { fieldsOf, itemsOf, stringOf } from "./parts.ts";

/**
 * An exchange summarised for display. `messages` is empty unless a model answered. Pass its text through `printable`
 * before printing it.
 */
export interface ExchangeDescription extends ModelReply {
  method: string;
  url: string;
  status?: number;
  ended: Ending;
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
  const reply = replyIn(response?.body ?? NO_BYTES);
  const body = fieldsOf(jsonOfBody(request.body));
  const asked = askedModel(body, request.url, request.headers);
  const given = body.messages ?? body.input ?? body.contents ?? body.prompt;
  const history = given === undefined ? undefined : [given].flat();
  const lastMessage = history && wordsOf(history.at(-1));
  const tools = toolNames(body.tools);
  const facts = [asked, history && plural(history.length, "message"), tools.length > 0 && plural(tools.length, "tool")];
  const quoted = lastMessage ? `: ${JSON.stringify(clip(lastMessage, 80))}` : "";
  const size = request.body.length > 0 ? formatBytes(request.body.length) : "no body";
  const summary = `${facts.filter(Boolean).join(", ") || size}${quoted}`;
  return {
    method: request.method,
    url: request.url,
    status: response?.status,
    ended,
    request: { summary, model: asked, messageCount: history?.length, lastMessage, tools },
    ...reply,
    error: reply.error ?? error?.message,
    model: reply.model ?? asked,
  };
}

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

export function toolNames(tools: Json | undefined): string[] {
  return itemsOf(tools).flatMap((tool) => {
    if (tool.functionDeclarations) return toolNames(tool.functionDeclarations);
    return stringOf(fieldsOf(tool.function ?? tool).name ?? tool.type) || [];
  });
}
