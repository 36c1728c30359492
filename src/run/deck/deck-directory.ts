import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import { type Mode, spends } from "../../flow/journal/run-format.ts";
import { Deck, isDeck } from "../../tape/deck.ts";
import type { Manifest } from "../../tape/format.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { type Entry, parseEntry } from "../plan/entry.ts";

/** Whether a directory that the user named can serve as a deck. */

/** The deck's manifest, once it is clear that the directory can serve as a deck. Only `--record` may replace a broken one. */
export function openingManifest(directory: string, project: string, mode: Mode): Manifest | undefined {
  const deck = new Deck(directory);
  if (existsSync(directory) && !statSync(directory).isDirectory()) throw notADeck(directory, "it is a file");
  if (pathWithin(directory, project) !== undefined) throw notADeck(directory, "the project is inside it");
  const isOurs = existsSync(join(directory, ".gitattributes"));
  let manifest: Manifest | undefined;
  try {
    manifest = deck.manifest();
  } catch (error) {
    if (mode !== "record" || !isOurs || (error as FlowtapeError).code === "newer_format") throw error;
  }
  if (!manifest && !isOurs && spends(mode)) {
    const foreign = deck.ids().find((id) => deck.tryRead(id) instanceof FlowtapeError);
    if (foreign) throw notADeck(directory, `it holds ${foreign}.json, which is not a tape`);
  }
  return manifest;
}

/** Refuses to start a deck in a directory that holds other files. Globs skip decks, so those files would be hidden. */
export function refuseOccupied(directory: string, { writes = true } = {}): void {
  const names = existsSync(directory) ? readdirSync(directory) : [];
  const deck = new Deck(directory);
  if (names.includes(MANIFEST_FILE) || deck.ids().some((id) => !(deck.tryRead(id) instanceof FlowtapeError))) return;
  const others = names.filter((name) => !/^([._]|readme\b|undeclared\.json$)/i.test(name)).sort();
  if (others.length === 0) return;
  const inner = others.find((name) => isDeck(join(directory, name)));
  if (!inner && !writes) return;
  if (inner)
    throw notADeck(directory, "it holds other decks", `name one, such as ${shownPath(join(directory, inner))}`);
  throw notADeck(directory, `it holds other files, such as ${others[0]}`);
}

function notADeck(directory: string, cause: string, remedy = "name a directory of its own, such as tapes/<flow>") {
  return new UsageError("bad_deck", `${shownPath(directory)} cannot be a deck: ${cause}`, remedy);
}

/** Flows of two files can share a name, and so a default deck, in which one's tapes would replace the other's. */
export function refuseOtherFlow(directory: string, recorded: string, entry: Entry, project: string): void {
  const { file } = parseEntry(recorded, project);
  if (!existsSync(file) || !existsSync(entry.file) || realpathSync(file) === realpathSync(entry.file)) return;
  const deck = shownPath(directory);
  throw new UsageError(
    "bad_deck",
    `${deck} is the deck of ${recorded}, another flow of this name`,
    `name a deck for this one, as in --record tapes/NAME; to replace that run, name ${deck}`,
  );
}
