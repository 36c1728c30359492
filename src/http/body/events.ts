import type { Json } from "../../core/json.ts";
import { jsonOf } from "./body.ts";

/** One event of a stream: its data, and where that stands in the text. */
export interface StreamEvent {
  data: string;
  start: number;
  end: number;
}

/** The events of server-sent events or of JSON lines; undefined for other text. A last, unfinished event counts. */
export function findEvents(text: string): StreamEvent[] | undefined {
  if (/^\uFEFF?[\r\n]*(data|event|id|retry)?:/.test(text)) return serverSentEvents(text);
  if (!/^\{[^\n]*\}\r?\n\s*\{/.test(text)) return undefined;
  return Array.from(text.matchAll(/[^\r\n]+/g), ({ 0: data, index }) => ({
    data,
    start: index,
    end: index + data.length,
  }));
}

function serverSentEvents(text: string): StreamEvent[] {
  const events: StreamEvent[] = [];
  let open: StreamEvent | undefined;
  for (const { 1: line = "", index } of text.matchAll(/([^\r\n]*)(?:\r\n|\r|\n|$)/g)) {
    const prefix = /^\uFEFF?data: ?/.exec(line)?.[0].length;
    const end = index + line.length;
    if (prefix === undefined) open = undefined;
    else if (open) Object.assign(open, { data: `${open.data}\n${line.slice(prefix)}`, end });
    else {
      open = { data: line.slice(prefix), start: index + prefix, end };
      events.push(open);
    }
  }
  return events;
}

/** The JSON documents of a body: its one value, the items of an array, or one for each event. */
export function documentsOf(text: string): { documents: Json[]; streamed: boolean } {
  const whole = jsonOf(text);
  if (whole !== undefined) return { documents: Array.isArray(whole) ? whole : [whole], streamed: false };
  const events = findEvents(text) ?? [];
  return { documents: events.map((event) => jsonOf(event.data) ?? null), streamed: events.length > 0 };
}
