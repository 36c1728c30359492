import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { captureOf } from "../../flow/journal/run-format.ts";
import type { Manifest } from "../../tape/format.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { isFile } from "../../workspace/disk.ts";
import { ProjectDeck, requireDecks, type UpkeepOptions } from "../decks.ts";
import type { Names } from "../selection.ts";
import { listOf, requireKnown } from "../selection.ts";
import { detailsOf, type TapeDetails } from "./details.ts";
import { keyOf } from "./snapshot.ts";

export interface ShowOptions extends UpkeepOptions {
  /** Only the tapes with these keys. */
  key?: Names;
}

export interface ShownDeck extends Partial<Pick<Manifest, "type" | "complete" | "run">> {
  deck: string;
  /** In finishing order. */
  tapes: (TapeDetails & { id: string })[];
  corrupt: { id: string; problem: string }[];
}

export interface ShowReport {
  /** False when something could not be read. */
  ok: boolean;
  decks: ShownDeck[];
}

export function show(path?: string, options: ShowOptions = {}): ShowReport {
  const cwd = resolve(options.cwd ?? ".");
  const keys = listOf(options.key);
  const { decks, id: onlyId } = locate(path, cwd);
  const known: string[] = [];
  const shown = decks.map((deck): ShownDeck => {
    const read = orError(() => deck.manifest());
    const { type, complete, run } = unlessError(read) ?? {};

    const result: ShownDeck = { deck: deck.shown, type, complete, run, tapes: [], corrupt: [] };
    if (read instanceof FlowtapeError) result.corrupt.push({ id: "deck", problem: read.message });
    for (const id of onlyId === undefined ? deck.orderedIds() : [onlyId]) {
      const tape = deck.tryRead(id);
      if (!tape) continue;
      known.push(keyOf(id, tape));
      if (keys.length > 0 && !keys.includes(keyOf(id, tape))) continue;
      const details = tape instanceof FlowtapeError ? tape : orError(() => detailsOf(tape, deck.blobs));
      if (details instanceof FlowtapeError) result.corrupt.push({ id, problem: details.message });
      else result.tapes.push({ id, ...details });
    }
    return result;
  });
  requireKnown("key", keys, known);
  const found = keys.length > 0 ? shown.filter(({ tapes, corrupt }) => tapes.length + corrupt.length > 0) : shown;
  return { ok: found.every(({ corrupt }) => corrupt.length === 0), decks: found };
}

function locate(given: string | undefined, cwd: string): { decks: ProjectDeck[]; id?: string } {
  const path = resolve(cwd, given ?? "tapes");
  const capture = new ProjectDeck(captureOf(path).directory, cwd);
  if (existsSync(join(path, "run.json")) && existsSync(capture.directory)) return { decks: [capture] };
  const file = [path, `${path}.json`].find(isFile);
  if (file === undefined) return { decks: requireDecks(given, { cwd }) };
  let directory = dirname(file);
  while (!existsSync(join(directory, MANIFEST_FILE)) && directory !== dirname(directory))
    directory = dirname(directory);
  if (!file.endsWith(".json") || !existsSync(join(directory, MANIFEST_FILE))) {
    throw new UsageError("no_decks", `${given} is not a tape in a deck`, `list the tapes: ${FLOWTAPE} show`);
  }
  return {
    decks: [new ProjectDeck(directory, cwd)],
    id: directory === dirname(file) ? undefined : toPosix(relative(directory, file)).slice(0, -5),
  };
}
