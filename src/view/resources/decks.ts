/** The lists of a deck's tapes. The page loads them separately from each tape's details. */

import { basename } from "node:path";
import { nextTurn } from "../../core/clock.ts";
import { orNothing, unlessError } from "../../core/fallible.ts";
import { getOrInsert } from "../../core/memo.ts";
import { shellQuote } from "../../core/process/shell.ts";
import { plural, someOf } from "../../core/text.ts";
import { describeExchange, readExchange } from "../../http/exchanges.ts";
import { instructionsOf } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import type { ProjectDeck } from "../../upkeep/decks.ts";
import { readOutcomes } from "../../upkeep/survey/last-outcomes.ts";
import { fileSignature } from "../../workspace/disk.ts";
import { isProblem } from "../protocol.ts";
import { type TapeSummary, tapeSummary } from "./tape.ts";
import { gistOf, inOneLine, orProblem, remark, yamlField } from "./text.ts";
import { wordsOf } from "./words.ts";

const FIRST_ROWS = 50;
const LONGEST_TURN_MS = 10;

export function deckView(deck: ProjectDeck) {
  const read = orProblem(() => deck.manifest());
  const undeclared = orProblem(() => deck.undeclared());
  const manifest = isProblem(read) ? undefined : read;
  const paths = isProblem(undeclared) ? [] : Object.values(undeclared ?? {}).flat();
  const warnings = [read, undeclared].filter(isProblem).map(({ problem }) => problem);
  if (manifest?.complete === false) warnings.push("The recording of this deck has not ended, or was cut short.");
  const changed = `The run changed ${plural(paths.length, "file")} that no task declared`;
  if (paths.length > 0) warnings.push(`${changed}, and a replay does not: ${someOf(paths, 10)}`);
  const ids = deck.orderedIds();
  const refreshed = readOutcomes("refreshed", deck);
  return {
    ids,
    // These fill a first screen, so that it need not wait for all tapes to be read.
    firstRows: ids.slice(0, FIRST_ROWS).map((id) => tapeRow(deck, id)),
    type: manifest?.type,
    origin: manifest?.command?.map(shellQuote).join(" ") ?? manifest?.run?.entry ?? manifest?.run?.flow,
    kwargs: yamlField(manifest?.run?.kwargs),
    warnings,
    refreshed: refreshed.map((found) => ({ ...found, problem: remark(found.problem) })),
  };
}

/**
 * Gives a function that summarises each of a deck's tapes, and caches the summary until the tape's file changes. It
 * yields often, so that the server stays responsive.
 */
export function listing<Summary>(summarize: (deck: Deck, id: string) => Summary) {
  const known = new Map<string, { stamp: string; summary: Summary }>();
  return async (deck: ProjectDeck) => {
    const summaries: Summary[] = [];
    let yieldedAt = performance.now();
    for (const id of deck.orderedIds()) {
      const path = deck.pathOf(id);
      const stamp = fileSignature(path);
      if (known.get(path)?.stamp !== stamp) known.delete(path);
      summaries.push(getOrInsert(known, path, () => ({ stamp, summary: summarize(deck, id) })).summary);
      if (performance.now() - yieldedAt < LONGEST_TURN_MS) continue;
      await nextTurn();
      yieldedAt = performance.now();
    }
    return summaries;
  };
}

/** Of a tape that cannot be read, only the `id` and the `key` are known. */
export type TapeRow = Partial<TapeSummary> & { id: string; key: string; gist?: string; blindSpots?: number };

export function tapeRow(deck: Deck, id: string): TapeRow {
  const tape = unlessError(deck.tryRead(id));
  if (!tape) return { id, key: basename(id) };
  const { params } = tape.params;
  const asked = instructionsOf(tape) ?? (params === undefined ? firstRequest(tape, deck) : inOneLine(params));
  return { id, ...tapeSummary(tape), gist: gistOf(asked), blindSpots: tape.blindSpots?.length };
}

/** What the tape's first request asked a model, or else its URL. */
function firstRequest({ attempts }: Tape, { blobs }: Deck): string {
  const stored = attempts.find(({ exchanges }) => exchanges?.calls.length)?.exchanges;
  const asked = stored && orNothing(() => describeExchange(readExchange(stored, blobs, 0)).request.lastMessage);
  return asked || (stored?.calls[0]?.request.url ?? "");
}

export function tapeWords(deck: Deck, id: string) {
  const tape = unlessError(deck.tryRead(id));
  return { id, key: tape?.key ?? basename(id), words: tape ? wordsOf(tape, deck.blobs) : "" };
}
