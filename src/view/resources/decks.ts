/** The lists of a deck's tapes. The page loads them separately from each tape's details. */
import { basename } from "node:path";
import { nextTurn } from "../../core/clock.ts";
import { isObject } from "../../core/json.ts";
import { shellCommand } from "../../core/process/shell.ts";
import { plural } from "../../core/text.ts";
import { finalAttempt, instructionsOf, tapeUsage } from "../../tape/contents.ts";
import { type Deck, MANIFEST_FILE } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { confine, notShown, stampOf } from "../catalog.ts";
import { type DeckView, isProblem, type TapeRow } from "../model.ts";
import { type Fields, firstLine, orProblem } from "./fields.ts";
import { durationOf } from "./tape.ts";

/** The shape of what `Deck.ids` gives: a file in a kind's directory, with no step upward. */
const TAPE_ID = /^(_tests\/[^/\\\0.][^/\\\0]*\/)?[^/\\\0.][^/\\\0]*\/[^/\\\0.][^/\\\0]*$/;
const SEARCHED_CHARACTERS = 8000;
const READ_IN_ONE_TURN = 100;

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

export function deckView(deck: Deck, fields: Fields): DeckView {
  const read = readBeside(deck, MANIFEST_FILE, () => deck.manifest());
  const undeclared = readBeside(deck, "undeclared.json", () => deck.undeclared());
  const manifest = isProblem(read) ? undefined : read;
  const paths = isProblem(undeclared) ? [] : Object.values(undeclared ?? {}).flat();
  const warnings = [read, undeclared].filter(isProblem).map(({ problem }) => problem);
  if (manifest?.complete === false) warnings.push("The recording of this deck has not ended, or was cut short.");
  if (paths.length > 0) {
    const named = [...paths.slice(0, 10), ...(paths.length > 10 ? ["…"] : [])].join(", ");
    warnings.push(
      `The run changed ${plural(paths.length, "file")} that no task declared, and a replay does not: ${named}`,
    );
  }
  return {
    ids: orderedIds(deck),
    type: manifest?.type,
    origin: manifest?.command ? shellCommand(...manifest.command) : (manifest?.run?.entry ?? manifest?.run?.flow),
    kwargs: fields.data(manifest?.run?.kwargs),
    warnings,
  };
}

interface Entry {
  stamp: string;
  row: TapeRow;
  words: string;
}

/**
 * Summarises a deck's tapes, and caches each until its file changes. It yields often, so that the server stays
 * responsive.
 */
export class Listings {
  readonly #entries = new Map<string, Entry>();

  async of(deck: Deck): Promise<Entry[]> {
    const entries: Entry[] = [];
    for (const id of orderedIds(deck)) {
      const path = deck.pathOf(id);
      const stamp = stampOf(path);
      const known = this.#entries.get(path);
      const entry = known?.stamp === stamp ? known : { stamp, ...summarize(deck, id) };
      this.#entries.set(path, entry);
      if (entries.push(entry) % READ_IN_ONE_TURN === 0) await nextTurn();
    }
    return entries;
  }
}

function summarize(deck: Deck, id: string): Omit<Entry, "stamp"> {
  const tape = orProblem(() => readTape(deck, id));
  if (isProblem(tape)) return { row: { id, key: basename(id) }, words: "" };
  const calls = tape.attempts.flatMap((attempt) => attempt.exchanges?.calls ?? []);
  const { params } = tape.params;
  const asked = params === undefined ? (calls[0]?.request.url ?? "") : inOneLine(params);
  const row = {
    id,
    key: tape.key,
    scope: tape.scope,
    gist: firstLine(instructionsOf(tape) ?? asked),
    stop: finalAttempt(tape).stop,
    attempts: tape.attempts.length,
    costUsd: tapeUsage(tape)?.costUsd,
    durationMs: durationOf(tape),
    recordedAt: tape.recordedAt,
  };
  const told = tape.attempts.map((each) => [
    each.reason,
    each.files?.map(({ path }) => path),
    each.output,
    each.message,
  ]);
  const sent = calls.map(({ request, response }) => [request.url, request.json, response?.reply, response?.json]);
  const parts = [tape.scope, tape.definition.instructions, params, told, sent].map(wordsOf);
  return {
    row,
    words: parts
      .map((part) => part.slice(0, SEARCHED_CHARACTERS).replace(/\s+/g, " "))
      .join(" ")
      .trim(),
  };
}

function inOneLine(value: unknown): string {
  if (!isObject(value)) return typeof value === "string" ? value : JSON.stringify(value);
  return Object.entries(value)
    .map(([name, field]) => `${name}: ${inOneLine(field)}`)
    .join(", ");
}

function wordsOf(value: unknown): string {
  if (Array.isArray(value)) return value.map(wordsOf).join(" ");
  return isObject(value) ? wordsOf(Object.values(value)) : String(value ?? "");
}
