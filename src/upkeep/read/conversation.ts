/**
 * What an attempt said and was told, as `show`, `diff` and the viewer all read it. An agent's transcript and the
 * exchanges on a tape both become turns here, so each reader lays out one shape.
 */
import { sha256 } from "../../core/hash.ts";
import type { Json } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import { lazy } from "../../core/memo.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import { jsonOf, textOf } from "../../http/body/body.ts";
import { type Exchange, NO_BYTES } from "../../http/exchange.ts";
import { describeExchange, type ExchangeDescription } from "../../http/models/describe.ts";
import type { Part } from "../../http/models/parts.ts";
import { type Entry as TapedEntry, type Turn as TapedTurn, turnsOf } from "../../http/models/turns.ts";
import { asText } from "./value-text.ts";

export interface Entry extends TapedEntry {
  /** In a transcript: the event that it was read from. */
  event?: TranscriptEvent;
}

export interface Turn {
  sent: Entry[];
  /** One list for each choice. A transcript does not tell what was sent, so all of its turn is one reply. */
  replies: Entry[][];
}

/** A turn ends with the results of its tools, or before the next prompt. */
export function transcriptTurns(events: TranscriptEvent[]): Turn[] {
  const turns: Entry[][] = [];
  const unanswered: { id?: string; entry: Entry }[] = [];
  for (const [at, event] of events.entries()) {
    const isAnswered = events[at - 1]?.type === "tool_result" && event.type !== "tool_result";
    if (at === 0 || isAnswered || event.type === "prompt") turns.push([]);
    const entry: Entry = { part: partOf(event), event };
    turns.at(-1)?.push(entry);
    if (event.type === "tool_call") unanswered.push({ id: event.id, entry });
    const answered = event.type === "tool_result" ? unanswered.findIndex(({ id }) => id === event.id) : -1;
    if (answered >= 0) entry.call = unanswered.splice(answered, 1)[0]?.entry;
  }
  return turns.map((entries) => ({ sent: [], replies: [entries] }));
}

function partOf(event: TranscriptEvent): Part {
  if (event.type === "tool_call")
    return { role: "assistant", type: "call", id: event.id, name: event.name, input: (event.input ?? null) as Json };
  const { type, text } = event;
  if (type !== "tool_result")
    return { role: type === "prompt" ? "user" : "assistant", type: type === "thinking" ? type : "text", text };
  const content: Part[] = [{ role: "user", type: "text", text }];
  return { role: "user", type: "result", id: event.id, failed: event.failed, content };
}

/** An exchange, read. Each part is worked out when it is first asked for, since most readers need only one. */
export interface Call {
  exchange: Exchange;
  readonly description: ExchangeDescription;
  /** Absent for plain HTTP. */
  readonly turn: TapedTurn | undefined;
}

export function callsOf(exchanges: Exchange[]): Call[] {
  const turns = lazy(() => turnsOf(exchanges));
  return exchanges.map((exchange, at) => {
    const description = lazy(() => describeExchange(exchange));
    return {
      exchange,
      get description() {
        return description();
      },
      get turn() {
        return turns()[at];
      },
    };
  });
}

/** What a turn sent for the first time, and its reply. */
export function newEntries({ sent, replies }: Turn): Entry[] {
  return [sent, ...replies].flat().filter(({ repeats }) => !repeats);
}

/** The tools that an agent or a model called, each with its result where that is known. */
export function toolUses(transcript: Turn[], calls: Call[]) {
  const told = transcript.flatMap(newEntries).map(({ part }) => part);
  const toldCalls = told.filter((part) => part.type === "call");
  const isTold = toldCalls.length > 0;
  // With no transcript, a result is known from the request that gives it back to the model.
  const parts = isTold ? told : calls.flatMap(({ turn }) => turn?.sent ?? []).map(({ part }) => part);
  const results = groupBy(
    parts.filter((part) => part.type === "result"),
    ({ id }) => id,
  );
  const replies = calls.flatMap(({ description }) => description.messages);
  const uses = isTold ? toldCalls : replies.flatMap(({ toolCalls }) => toolCalls);
  return uses.map(({ id, name, input }) => ({ name, input, results: (id && results.get(id)) || [] }));
}

/** A turn's new entries, each under a label. Ids are left out, since they differ in every recording. */
export function turnText(turn: Turn): string {
  return newEntries(turn)
    .map(({ part, event }) => labelledText(part, event?.type))
    .join("\n");
}

function labelledText(part: Part, speaker: string = part.role): string {
  const labelled = (label: string, text: string) => `[${label}]${text.includes("\n") ? "\n" : " "}${text.trimEnd()}`;
  switch (part.type) {
    case "call":
      return labelled(`call ${part.name}`, asText(part.input));
    case "result": {
      const texts = part.content.map((inner) => ("text" in inner ? inner.text : labelledText(inner)));
      return labelled(part.failed ? "failed result" : "result", texts.join("\n"));
    }
    case "data":
      return labelled(part.name, asText(part.value));
    case "image":
      return labelled("image", part.url.startsWith("data:") ? sha256(part.url).slice(0, 12) : part.url);
    default:
      return labelled(part.type === "thinking" ? part.type : speaker, part.text);
  }
}

export const INLINE_IMAGE = /^data:image\/[\w+.-]+;base64,/;

/** All the words of a part. An image that was sent inline has none. */
export function plainText(part: Part): string {
  if ("text" in part) return part.text;
  if (part.type === "image") return INLINE_IMAGE.test(part.url) ? "" : `An image at ${part.url}`;
  if (part.type === "result") return part.content.map(plainText).join("\n");
  if (part.type === "call") return `${part.name}\n${asText(part.input)}`;
  return asText(part.name === "data" ? part.value : { [part.name]: part.value });
}

/** A body as JSON, or else as text. Undefined for one that is neither. */
export function bodyValue(body: Uint8Array = NO_BYTES): Json | undefined {
  const text = textOf(body);
  return jsonOf(text ?? "") ?? text;
}
