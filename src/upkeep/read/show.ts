import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { captureOf } from "../../flow/journal/run-format.ts";
import type { Manifest, Tape } from "../../tape/format.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { isFile } from "../../workspace/disk.ts";
import { ProjectDeck, requireDecks, type UpkeepOptions } from "../decks.ts";
import { listOf, type Names, requireKnown } from "../selection.ts";
import { detailsOf, type TapeDetails } from "./details.ts";
import { keysOn } from "./snapshot.ts";

export interface ShowOptions extends UpkeepOptions {
  /** Only the tasks with these keys, also those that ran inside another. */
  key?: Names;
}

export interface ShownDeck extends Partial<Pick<Manifest, "type" | "complete" | "run">> {
  deck: string;
  /** In finishing order. A task that ran inside another has the `id` of the tape that holds it, whose key is `inside`. */
  tapes: (TapeDetails & { id: string; inside?: string })[];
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
      const held = keysOn(id, tape);
      known.push(...held);
      if (keys.length > 0 && !held.some((key) => keys.includes(key))) continue;
      const chosen =
        tape instanceof FlowtapeError
          ? tape
          : orError(() =>
              outermostWith(keys, tape).map((task) => ({
                id,
                inside: task === tape ? undefined : tape.key,
                ...detailsOf(task, deck.blobs),
              })),
            );
      if (chosen instanceof FlowtapeError) result.corrupt.push({ id, problem: chosen.message });
      else result.tapes.push(...chosen);
    }
    return result;
  });
  requireKnown("key", keys, known);
  const found = keys.length > 0 ? shown.filter(({ tapes, corrupt }) => tapes.length + corrupt.length > 0) : shown;
  return { ok: found.every(({ corrupt }) => corrupt.length === 0), decks: found };
}

/** A task's details hold those of the tasks inside it, so those are not listed again. */
function outermostWith(keys: string[], tape: Tape): Tape[] {
  if (keys.length === 0 || keys.includes(tape.key)) return [tape];
  return tape.attempts.flatMap(({ tasks = [] }) => tasks).flatMap((task) => outermostWith(keys, task));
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
