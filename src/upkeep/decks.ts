import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Config } from "../core/config/config.ts";
import { findConfig } from "../core/config/find-config.ts";
import { type FlowtapeError, UsageError, writeFailure } from "../core/errors.ts";
import { orError, unlessError } from "../core/fallible.ts";
import { ancestorsOf, byCodeUnit, pathWithin, shownPath } from "../core/fs/paths.ts";
import { fromRepositoryRoot } from "../core/fs/repository-root.ts";
import { groupBy } from "../core/lists.ts";
import { suggestPath } from "../core/nearest.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import type { Mode } from "../flow/journal/run-format.ts";
import { openingManifest, refuseOccupied } from "../run/deck/deck-directory.ts";
import { parseEntry } from "../run/plan/entry.ts";
import { loadSealedConfig } from "../run/plan/sealed-config.ts";
import { Deck } from "../tape/deck.ts";
import { busyWith } from "../tape/deck-lock.ts";
import type { Manifest } from "../tape/format.ts";
import { MANIFEST_FILE } from "../tape/names.ts";
import { lookAt } from "../workspace/disk.ts";

export interface UpkeepOptions {
  /** What paths are relative to. Default: the process's directory. */
  cwd?: string;
}

/** Every deck at or under `directory`, also one that has lost its `deck.json`. */
export function findDecks(directory: string): Deck[] {
  if (!lookAt(directory, statSync)?.isDirectory()) return [];
  const entries = readdirSync(directory, { withFileTypes: true });
  const deck = new Deck(directory);
  const has = (name: string) => entries.some((entry) => entry.name === name);
  const isDeck = has(MANIFEST_FILE)
    ? has(".gitattributes") || deck.intactManifest() || holdsTape(deck)
    : has("_blobs") || (has(".gitattributes") && holdsTape(deck));
  const below = entries
    .filter((entry) => entry.isDirectory() && !/^(\.|node_modules$|_blobs$)/.test(entry.name))
    .map((entry) => join(directory, entry.name))
    // A run directory's capture is no deck of the project's.
    .filter((path) => !existsSync(join(path, "run.json")) || !existsSync(join(path, "capture")))
    .sort(byCodeUnit);
  return [...(isDeck ? [deck] : []), ...below.flatMap(findDecks)];
}

function holdsTape(deck: Deck): boolean {
  return deck
    .ids()
    .slice(0, 20)
    .some((id) => unlessError(deck.tryRead(id)));
}

/** As `findDecks`, for a directory that the user named. Finding none is an error, so that no check passes on nothing. */
export function requireDecks(directory: string | undefined, { cwd = process.cwd() }: UpkeepOptions): Deck[] {
  const path = resolve(cwd, directory ?? "tapes");
  const decks = findDecks(path);
  if (decks.length > 0) return decks;
  throw new UsageError(
    "no_decks",
    `there is no deck in ${shownPath(path, resolve(cwd))}${suggestPath(path, resolve(cwd))}`,
    `name the directory that holds your tapes, or record some: ${FLOWTAPE} run file.ts:flow --record`,
  );
}

/** Decks that lie in one repository, so that one git command in `holder` serves them all. */
export interface DeckGroup {
  holder: string;
  /** By its path from `holder`, which is empty or ends in a slash. */
  decks: Map<string, Deck>;
}

export function byRepository(decks: readonly Deck[]): DeckGroup[] {
  const placed = decks.map((deck) => ({ deck, real: realpathSync(deck.directory) }));
  return [...groupBy(placed, ({ real }) => fromRepositoryRoot(real)[0]).values()].map((group) => {
    let holder = group[0]?.real as string;
    for (const { real } of group) while (pathWithin(holder, real) === undefined) holder = dirname(holder);
    const wayTo = (real: string) => (real === holder ? "" : `${pathWithin(holder, real)}/`);
    return { holder, decks: new Map(group.map(({ deck, real }) => [wayTo(real), deck])) };
  });
}

/** Those of these paths from a group's `holder` that lie in each deck, by their path in it. */
export function pathsByDeck({ decks }: DeckGroup, paths: Iterable<string>): Map<Deck, string[]> {
  const found = new Map([...decks.values()].map((deck) => [deck, [] as string[]]));
  for (const path of paths) {
    for (const way of ancestorsOf(path).map((folder) => folder && `${folder}/`))
      found.get(decks.get(way) as Deck)?.push(path.slice(way.length));
  }
  return found;
}

/** Runs `work`, and explains a write that fails as one to `path`. */
export function writing(path: string, work: () => void): void {
  try {
    work();
  } catch (error) {
    throw writeFailure(path, error);
  }
}

export function isBeingRecorded(deck: Deck): boolean {
  return busyWith(deck, "recording").length > 0;
}

export function manifestOf(deck: Deck): Manifest | FlowtapeError | undefined {
  return orError(() => deck.manifest());
}

/** The directory that a deck's run belongs to: where the deck says, unless the deck has moved, and else `cwd`. */
export function projectOfDeck(deck: Deck, manifest: Manifest | undefined, cwd = process.cwd()): string {
  if (manifest?.root === undefined) return resolve(cwd);
  const stated = resolve(deck.directory, manifest.root);
  const entry = manifest.run?.entry;
  return !entry || existsSync(parseEntry(entry, stated).file) ? stated : resolve(cwd);
}

/** The config that a deck was recorded with, or else its project's. */
export function configOfDeck(deck: Deck, cwd: string): Promise<Config> {
  const manifest = deck.intactManifest();
  const project = projectOfDeck(deck, manifest, cwd);
  const stated = manifest?.run?.config && resolve(project, manifest.run.config);
  return loadSealedConfig(stated && existsSync(stated) ? stated : findConfig(project));
}

/** Opens a deck that tapes are to be added to, and gives its manifest. Refuses a directory that holds other files. */
export function manifestForAdding(deck: Deck, project: string, mode: Mode = "record-missing"): Manifest | undefined {
  const existing = openingManifest(deck.directory, project, mode);
  if (!existing) refuseOccupied(deck.directory);
  return existing;
}
