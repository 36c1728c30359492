/** Transcripts and exchanges, both as the steps of a conversation. */
import { isUtf8 } from "node:buffer";
import { isObject } from "../../core/json.ts";
import { clip, formatBytes } from "../../core/text.ts";
import { jsonOf } from "../../http/body/body.ts";
import { describeExchange, type Exchange, readExchanges } from "../../http/exchanges.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { readTranscript } from "../../tape/contents.ts";
import type { StoredExchanges } from "../../tape/exchanges/format.ts";
import type { ExchangeView, Step } from "../model.ts";
import { asText, type Fields, firstLine } from "./fields.ts";

function said(type: Step["type"], text: string, fields: Fields): Step {
  return { type, text: fields.text(text), gist: firstLine(text) };
}

function toolCall(name: string, input: unknown, fields: Fields): Step {
  const first = (isObject(input) ? Object.values(input) : [input]).find((value) => typeof value === "string");
  const gist = firstLine(first ?? JSON.stringify(input) ?? "");
  return { type: "tool", label: name, gist, text: input === undefined ? undefined : fields.text(asText(input)) };
}

/** A tool's result is shown with its call. */
export function transcriptSteps(hash: string, blobs: BlobSource, fields: Fields): Step[] {
  const steps: Step[] = [];
  const unanswered: { id?: string; step: Step }[] = [];
  for (const event of readTranscript(hash, blobs)) {
    if (event.type === "tool_call") {
      const step = toolCall(event.name, event.input, fields);
      steps.push(step);
      unanswered.push({ id: event.id, step });
    } else if (event.type === "tool_result") {
      const at = unanswered.findIndex(({ id }) => id === event.id);
      const call = at < 0 ? undefined : unanswered.splice(at, 1)[0]?.step;
      const answer = { result: fields.text(event.text), failed: event.failed };
      if (call) Object.assign(call, answer);
      else steps.push({ type: "tool", label: "result", gist: firstLine(event.text), ...answer });
    } else {
      const label = event.type === "prompt" && event.round ? `Correction ${event.round}` : undefined;
      steps.push({ ...said(event.type, event.text, fields), label });
    }
  }
  return steps;
}

const ENDINGS = {
  whole: undefined,
  client: "The client cut it short.",
  server: "The server cut it short.",
  open: "It was still open when its owner ended.",
};

export function exchangeViews(stored: StoredExchanges, blobs: BlobSource, fields: Fields): ExchangeView[] {
  return readExchanges(stored, blobs).map((exchange) => exchangeView(exchange, fields));
}

function exchangeView(exchange: Exchange, fields: Fields): ExchangeView {
  const { method, url, status, streamed, request, ended, error, usage, messages } = describeExchange(exchange);
  const replies = messages.flatMap(({ reasoning, text, toolCalls }) => [
    ...(reasoning ? [said("thinking", reasoning, fields)] : []),
    ...(text ? [said("message", text, fields)] : []),
    ...toolCalls.map(({ name, input }) => toolCall(name, input, fields)),
  ]);
  const bodies = Object.entries({ "Request body": exchange.request.body, "Response body": exchange.response?.body });
  return {
    ...{ method, status, streamed, usage },
    url: clip(url, 2000),
    summary: request.summary,
    trouble: clip([ENDINGS[ended], error].filter(Boolean).join(" "), 2000) || undefined,
    steps: [...(request.lastMessage ? [said("prompt", request.lastMessage, fields)] : []), ...replies],
    bodies: bodies.flatMap(([label, body]) =>
      body?.length ? [{ label, bytes: body.length, address: fields.later(body, () => bodyText(body)) }] : [],
    ),
  };
}

export function bodyText(body: Uint8Array): string {
  if (!isUtf8(body)) return `${formatBytes(body.length)} that are not text`;
  const text = Buffer.from(body).toString();
  const json = jsonOf(text);
  return json === undefined ? text : JSON.stringify(json, null, 2);
}
