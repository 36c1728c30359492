/** The lists of a deck's tapes. The page loads them separately from each tape's details. */

import { basename } from "node:path";
import { nextTurn } from "../../core/clock.ts";
import { orNothing } from "../../core/fallible.ts";
import { shellQuote } from "../../core/process/shell.ts";
import { plural, someOf } from "../../core/text.ts";
import { describeExchange, readExchange } from "../../http/exchanges.ts";
import { finalAttempt, instructionsOf, tapeUsage } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { projectOfDeck } from "../../upkeep/decks.ts";
import { readOutcomes } from "../../upkeep/survey/last-outcomes.ts";
import { confine, notShown, stampOf } from "../catalog.ts";
import type { Resources } from "../model.ts";
import { type DeckView, isProblem, type TapeRow } from "../model.ts";
import { type Fields, firstLine, inOneLine, inProject, orProblem } from "./fields.ts";
import { durationOf } from "./tape.ts";
import { wordsOf } from "./words.ts";

/** The shape of what `Deck.ids` gives: a file in a kind's directory, with no step upward. */
const TAPE_ID = /^(_tests\/[^/\\\0.][^/\\\0]*\/)?[^/\\\0.][^/\\\0]*\/[^/\\\0.][^/\\\0]*$/;
const FIRST_ROWS = 50;
const LONGEST_TURN_MS = 10;

export function readTape(deck: Deck, id = ""): Tape {
  if (!TAPE_ID.test(id)) throw notShown(`The tape ${id}`);
  confine(deck.directory, `${id}.json`);
  const tape = deck.read(id);
  if (!tape) throw notShown(`The tape ${id}`);
  return tape;
}

function readBeside<T>(deck: Deck, name: string, read: () => T) {
  return orProblem(() => {
    confine(deck.directory, name);
    return read();
  });
}

/** The deck's tape ids in finishing order, followed by those that its run did not reach. */
function orderedIds(deck: Deck): string[] {
  const manifest = readBeside(deck, MANIFEST_FILE, () => deck.manifest());
  const ids = new Set(deck.ids());
  const order = isProblem(manifest) ? [] : (manifest?.order ?? []);
  return [...new Set([...order.filter((id) => ids.has(id)), ...ids])];
}

export function deckView(deck: Deck, cwd: string, fields: Fields): DeckView {
  const read = readBeside(deck, MANIFEST_FILE, () => deck.manifest());
  const undeclared = readBeside(deck, "undeclared.json", () => deck.undeclared());
  const manifest = isProblem(read) ? undefined : read;
  const paths = isProblem(undeclared) ? [] : Object.values(undeclared ?? {}).flat();
  const warnings = [read, undeclared].filter(isProblem).map(({ problem }) => problem);
  if (manifest?.complete === false) warnings.push("The recording of this deck has not ended, or was cut short.");
  const changed = `The run changed ${plural(paths.length, "file")} that no task declared`;
  if (paths.length > 0) warnings.push(`${changed}, and a replay does not: ${someOf(paths, 10)}`);
  const ids = orderedIds(deck);
  return {
    ids,
    firstRows: ids.slice(0, FIRST_ROWS).map((id) => tapeRow(deck, id)),
    type: manifest?.type,
    origin: manifest?.command
      ? manifest.command.map(shellQuote).join(" ")
      : (manifest?.run?.entry ?? manifest?.run?.flow),
    kwargs: fields.data(manifest?.run?.kwargs),
    warnings,
    refreshed: readOutcomes("refreshed", { deck, project: projectOfDeck(deck, manifest, cwd) }).map(
      ({ hash, causes, problem, ...finding }) => ({
        ...finding,
        problem: problem && inProject(problem),
      }),
    ),
  };
}

/**
 * Summarises each of a deck's tapes, and caches the summary until the tape's file changes. It yields often, so that the
 * server stays responsive.
 */
export class Listing<Summary> {
  readonly #known = new Map<string, { stamp: string; summary: Summary }>();
  readonly #summarize: (deck: Deck, id: string) => Summary;

  constructor(summarize: (deck: Deck, id: string) => Summary) {
    this.#summarize = summarize;
  }

  async of(deck: Deck): Promise<Summary[]> {
    const summaries: Summary[] = [];
    let yieldedAt = performance.now();
    for (const id of orderedIds(deck)) {
      const path = deck.pathOf(id);
      const stamp = stampOf(path);
      const known = this.#known.get(path);
      const entry = known?.stamp === stamp ? known : { stamp, summary: this.#summarize(deck, id) };
      this.#known.set(path, entry);
      summaries.push(entry.summary);
      if (performance.now() - yieldedAt < LONGEST_TURN_MS) continue;
      await nextTurn();
      yieldedAt = performance.now();
    }
    return summaries;
  }
}

export function tapeRow(deck: Deck, id: string): TapeRow {
  const tape = orProblem(() => readTape(deck, id));
  if (isProblem(tape)) return { id, key: basename(id) };
  const { params } = tape.params;
  return {
    id,
    key: tape.key,
    scope: tape.scope,
    gist: firstLine(instructionsOf(tape) ?? (params === undefined ? firstRequest(tape, deck) : inOneLine(params))),
    stop: finalAttempt(tape).stop,
    attempts: tape.attempts.length,
    costUsd: tapeUsage(tape)?.costUsd,
    durationMs: durationOf(tape),
    recordedAt: tape.recordedAt,
    blindSpots: tape.blindSpots?.length,
  };
}

/** What the tape's first request asked a model, or else its URL. */
function firstRequest({ attempts }: Tape, { blobs }: Deck): string {
  const stored = attempts.find(({ exchanges }) => exchanges?.calls.length)?.exchanges;
  const asked = stored && orNothing(() => describeExchange(readExchange(stored, blobs, 0)).request.lastMessage);
  return asked || (stored?.calls[0]?.request.url ?? "");
}

export function tapeWords(deck: Deck, id: string): Resources["words"][number] {
  const tape = orProblem(() => readTape(deck, id));
  return isProblem(tape)
    ? { id, key: basename(id), words: "" }
    : { id, key: tape.key, words: wordsOf(tape, deck.blobs) };
}
