/** Transcripts and exchanges, both as the steps of a conversation. */

import { isUtf8 } from "node:buffer";
import { isObject, type Json } from "../../core/json.ts";
import { clip, formatBytes } from "../../core/text.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import { jsonOf } from "../../http/body/body.ts";
import type { Exchange } from "../../http/exchanges.ts";
import { toolNames } from "../../http/models/describe.ts";
import { fieldsOf, type Part } from "../../http/models/parts.ts";
import {
  callsOf,
  type Entry,
  INLINE_IMAGE,
  plainText,
  type Turn,
  transcriptTurns,
} from "../../upkeep/read/conversation.ts";
import { asText } from "../../upkeep/read/value-text.ts";
import type { Field } from "../protocol.ts";
import { field, gistOf, inOneLine, onRequest } from "./text.ts";

export interface Step {
  type: "system" | "prompt" | "message" | "thinking" | "notice" | "tool" | "history";
  /** A tool's name, the name of data, or the correction round of a prompt. */
  label?: string;
  gist?: string;
  /** For a tool: its input. */
  text?: Field;
  /** `text` is YAML, as for a request's settings or a block that is no text. */
  isData?: boolean;
  result?: Field;
  failed?: boolean;
  /** `data:` URLs. A tool's belong to its result. */
  images?: Field[];
  /** For a history: where the steps that were sent again are shown. */
  repeats?: [exchange: number, step: number][];
}

function textStep(type: Step["type"], text: string): Step {
  return { type, text: field(text), gist: gistOf(text) };
}

function toolCall(name: string, input: Json): Step {
  if (input === null) return { type: "tool", label: name };
  const first = (isObject(input) ? Object.values(input) : [input]).find((value) => typeof value === "string");
  return { type: "tool", label: name, gist: gistOf(first ?? JSON.stringify(input)), text: field(asText(input)) };
}

export function transcriptSteps(events: TranscriptEvent[]): Step[] {
  const placed: Placed = new Map();
  return transcriptTurns(events).flatMap((turn, at) => stepsOf(turn, at, placed));
}

const ENDINGS = {
  whole: undefined,
  client: "The client cut it short.",
  server: "The server cut it short.",
  open: "It was still open when the task or test ended.",
};

export type ExchangeView = ReturnType<typeof exchangeViews>[number];

export function exchangeViews(exchanges: Exchange[]) {
  const placed: Placed = new Map();
  let modelCalls = 0;
  return callsOf(exchanges).map(({ exchange, description, turn }, at) => {
    const { method, url, status, streamed, request, ended, error, usage, messages } = description;
    const steps = turn ? stepsOf(turn, at, placed) : [];
    const isMessage = turn && turn.protocol !== "model";
    return {
      ...{ method, status, streamed, usage, steps },
      url: clip(url, 2000),
      protocol: turn?.protocol,
      turn: turn?.protocol === "model" ? ++modelCalls : undefined,
      summary: isMessage ? [steps[0]?.label, steps[0]?.gist].filter(Boolean).join(" ") : request.summary,
      stop: [...new Set(messages.flatMap(({ stop }) => stop ?? []))].join(", "),
      trouble: clip([ENDINGS[ended], error].filter(Boolean).join(" "), 2000),
      bodies: [
        ...bodyView("Request body", exchange.request.body),
        ...bodyView("Response body", exchange.response?.body),
      ],
    };
  });
}

function bodyView(label: string, body: Uint8Array | undefined) {
  return body?.length ? [{ label, bytes: body.length, ...onRequest(body, () => field(bodyText(body))) }] : [];
}

/** The step of each part of a conversation that has one so far, and where it is shown. */
type Placed = Map<Entry, { step: Step; at: [exchange: number, step: number] }>;

/**
 * A part gets one step, where it first appears, and a tool's result joins the step of its call. A later turn that
 * repeats a part refers to its step, in a history.
 */
function stepsOf({ sent, replies }: Turn, exchange: number, placed: Placed): Step[] {
  const steps: Step[] = [];
  const add = (entry: Entry) => {
    const call = entry.call && placed.get(entry.call);
    const earlier = entry.repeats && placed.get(entry.repeats);
    if (call && call.step.result === undefined && entry.part.type === "result") {
      Object.assign(call.step, resultOf(entry.part));
      placed.set(entry, call);
    } else if (!earlier) {
      const step = { ...stepOf(entry), ...(call && { label: call.step.label }) };
      placed.set(entry, { step, at: [exchange, steps.length] });
      steps.push(step);
    } else if (earlier !== call) {
      if (!steps.at(-1)?.repeats) steps.push({ type: "history", repeats: [] });
      steps.at(-1)?.repeats?.push(earlier.at);
    }
  };
  sent.forEach(add);
  for (const [choice, entries] of replies.entries()) {
    if (replies.length > 1) steps.push(textStep("notice", `Choice ${choice + 1} of ${replies.length}`));
    entries.forEach(add);
  }
  return steps;
}

const SPEAKERS = { system: "system", user: "prompt", assistant: "message" } as const;

function stepOf({ part, event }: Entry): Step {
  const type = event?.type === "notice" ? "notice" : SPEAKERS[part.role];
  switch (part.type) {
    case "call":
      return toolCall(part.name, part.input);
    case "result":
      return { type: "tool", label: part.name || "result", gist: "result", ...resultOf(part) };
    case "data":
      return { type, label: part.name, gist: dataGist(part), text: field(asText(part.value)), isData: true };
    case "image":
      // Any other address is shown as text, since the page loads nothing from the network.
      return INLINE_IMAGE.test(part.url) ? { type, images: [field(part.url)] } : textStep(type, plainText(part));
    default: {
      const label = event?.type === "prompt" && event.round ? `Correction ${event.round}` : undefined;
      return { ...textStep(part.type === "thinking" ? "thinking" : type, part.text), label };
    }
  }
}

function dataGist({ name, value }: { name: string; value: Json }): string {
  const names = name === "tools" ? Object.values(fieldsOf(value)).flatMap(toolNames) : [];
  return gistOf(names.join(", ") || inOneLine(value));
}

function resultOf({ content, failed }: Part & { type: "result" }): Partial<Step> {
  const images = content.flatMap((part) => (part.type === "image" && INLINE_IMAGE.test(part.url) ? part.url : []));
  return {
    result: field(content.map(plainText).filter(Boolean).join("\n")),
    images: images.length > 0 ? images.map(field) : undefined,
    failed: failed || undefined,
  };
}

function bodyText(body: Uint8Array): string {
  if (!isUtf8(body)) return `${formatBytes(body.length)} that are not text`;
  const text = Buffer.from(body).toString();
  const json = jsonOf(text);
  return json === undefined ? text : JSON.stringify(json, null, 2);
}
