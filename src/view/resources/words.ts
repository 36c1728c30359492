/** The text in which the page searches. */

import { orNothing } from "../../core/fallible.ts";
import { isObject } from "../../core/json.ts";
import { textOf } from "../../http/body/body.ts";
import type { Part } from "../../http/models/parts.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { blobOf } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import {
  bodyValue,
  type Call,
  callsOf,
  newEntries,
  type Turn,
  transcriptTurns,
} from "../../upkeep/read/conversation.ts";
import { exchangesOf, transcriptOf } from "../../upkeep/read/snapshot.ts";

/** Past this length only words that have not come yet are kept. That finds the same tapes, with rougher excerpts. */
const KEPT_VERBATIM = 16_000;

/** Every word of a tape. A part that cannot be read is left out, and the tape's page says so. */
export function wordsOf(tape: Tape, blobs: BlobSource): string {
  const texts = new Set<string>();
  const collect = (value: unknown): void => {
    if (typeof value === "object" && value !== null) Object.values(value).forEach(collect);
    else if (value !== undefined && value !== null) texts.add(String(value));
  };
  collect(contentOf(tape, blobs));
  const all = [...texts].join(" ").replace(/\s+/g, " ").trim();
  const cut = all.indexOf(" ", KEPT_VERBATIM);
  return cut < 0 ? all : all.slice(0, cut) + [...new Set(all.slice(cut).split(" "))].join(" ");
}

function contentOf(tape: Tape, blobs: BlobSource): unknown {
  const { scope, definition, params, blindSpots, attempts } = tape;
  return [scope, definition.instructions, params.params, blindSpots, attempts.map((one) => attemptContent(one, blobs))];
}

function attemptContent(attempt: Attempt, blobs: BlobSource): unknown {
  const { reason, output, message, model, corrections, logs, saves, git } = attempt;
  return [
    [reason, output, message, model, corrections, logs, saves, git?.commits?.map((commit) => commit.message)],
    orNothing(() => transcriptTurns(transcriptOf(attempt, blobs)).map(turnContent)),
    orNothing(() => callsOf(exchangesOf(attempt, blobs)).map(callContent)),
    attempt.files?.map(({ path, after }) => {
      const hash = blobOf(after);
      return [path, hash && orNothing(() => textOf(blobs.get(hash)))];
    }),
    attempt.tasks?.map((nested) => [nested.key, contentOf(nested, blobs)]),
  ];
}

function callContent({ exchange: { request, response }, turn }: Call): unknown {
  if (!turn) return [request.url, bodyValue(request.body), bodyValue(response?.body)];
  const reply = (response?.status ?? 0) >= 400 ? bodyValue(response?.body) : undefined;
  return [turnContent(turn), isObject(reply) ? (reply.error ?? reply) : reply, request.url];
}

function turnContent(turn: Turn): unknown {
  return newEntries(turn).map(({ part }) => partContent(part));
}

function partContent(part: Part): unknown {
  if (part.type === "image") return part.url.startsWith("data:") ? undefined : part.url;
  if (part.type === "result") return part.content.map(partContent);
  return "text" in part ? part.text : [part.name, part.type === "call" ? part.input : part.value];
}
