/** Two conversations, lined up turn by turn. */
import { diffArrays } from "diff";
import { sha256 } from "../../core/hash.ts";
import { fitsRedacted } from "../../core/redact/marks.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import type { Part } from "../../http/models/parts.ts";
import type { Turn } from "../../http/models/turns.ts";
import { asText } from "./value-text.ts";

/** A turn's number in its own conversation, and all that is new in it. */
export interface TurnText {
  turn: number;
  text: string;
}

/** A side is absent where only the other conversation has such a turn. */
export interface TurnPair {
  before?: TurnText;
  after?: TurnText;
  isSame: boolean;
}

/** Pairs equal turns first, so that one added turn does not make all later ones differ. */
export function lineUp(before: string[], after: string[]): TurnPair[] {
  const [old, current] = [numbered(before), numbered(after)];
  const pairs: TurnPair[] = [];
  let unpaired: TurnPair[] = [];
  for (const { added, removed, count } of diffArrays(before, after, { comparator: fitsRedacted })) {
    if (!added) unpaired = [];
    for (let left = count; left > 0; left--) {
      const replaced = unpaired.length > 0 && added ? unpaired.shift() : undefined;
      const pair = replaced ?? { before: added ? undefined : old.shift(), isSame: !added && !removed };
      if (!replaced) pairs.push(pair);
      if (removed) unpaired.push(pair);
      else pair.after = current.shift();
    }
  }
  return pairs;
}

function numbered(texts: string[]): TurnText[] {
  return texts.map((text, at) => ({ turn: at + 1, text }));
}

const labelled = (label: string, text: string) => `[${label}]${text.includes("\n") ? "\n" : " "}${text.trimEnd()}`;

/** A turn ends with the results of its tools, or before the next prompt. */
export function transcriptTurns(events: TranscriptEvent[]): string[] {
  const turns: string[][] = [];
  for (const [at, event] of events.entries()) {
    const isAnswered = events[at - 1]?.type === "tool_result" && event.type !== "tool_result";
    if (at === 0 || isAnswered || event.type === "prompt") turns.push([]);
    let label: string = event.type;
    if (event.type === "tool_result") label = event.failed ? "failed result" : "result";
    const line =
      event.type === "tool_call"
        ? labelled(`call ${event.name}`, asText(event.input ?? null))
        : labelled(label, event.text);
    turns.at(-1)?.push(line);
  }
  return turns.map((lines) => lines.join("\n"));
}

/** What a turn sent for the first time, and its reply. Ids are left out, since they differ in every recording. */
export function turnText({ sent, replies }: Turn): string {
  return [sent, ...replies]
    .flatMap((entries) => entries.flatMap(({ part, repeats }) => (repeats ? [] : partText(part))))
    .join("\n");
}

function partText(part: Part): string {
  switch (part.type) {
    case "call":
      return labelled(`call ${part.name}`, asText(part.input));
    case "result": {
      const texts = part.content.map((inner) => ("text" in inner ? inner.text : partText(inner)));
      return labelled(part.failed ? "failed result" : "result", texts.join("\n"));
    }
    case "data":
      return labelled(part.name, asText(part.value));
    case "image":
      return labelled("image", part.url.startsWith("data:") ? sha256(part.url).slice(0, 12) : part.url);
    default:
      return labelled(part.type === "thinking" ? part.type : part.role, part.text);
  }
}
