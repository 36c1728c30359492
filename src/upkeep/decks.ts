import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Config } from "../core/config/config.ts";
import { findConfig } from "../core/config/find-config.ts";
import { UsageError } from "../core/errors.ts";
import { unlessError } from "../core/fallible.ts";
import { ancestorsOf, byCodeUnit, pathWithin, shownPath } from "../core/fs/paths.ts";
import { removeTree } from "../core/fs/remove.ts";
import { fromRepositoryRoot } from "../core/fs/repository-root.ts";
import { makeTemporaryDirectory } from "../core/fs/temporary-directory.ts";
import { groupBy } from "../core/lists.ts";
import { suggestPath } from "../core/nearest.ts";
import { FLOWTAPE, shellQuote } from "../core/process/shell.ts";
import { runsDirectoryOf, State } from "../core/state.ts";
import { parseEntry } from "../run/plan/entry.ts";
import { loadSealedConfig } from "../run/plan/sealed-config.ts";
import { Deck } from "../tape/deck.ts";
import { busyWith } from "../tape/deck-lock.ts";
import type { Manifest } from "../tape/format.ts";
import { INNER_RUNS_DIRECTORY, MANIFEST_FILE } from "../tape/names.ts";
import { isDirectory } from "../workspace/disk.ts";

export interface UpkeepOptions {
  /** What paths are relative to. Default: the process's directory. */
  cwd?: string;
}

/** A deck in its project, as it is seen from the directory in which a command was given. */
export class ProjectDeck extends Deck {
  readonly cwd: string;
  /** Its path, as the user would type it. */
  readonly shown: string;
  #project: string | undefined;

  constructor(directory: string, cwd = ".") {
    super(resolve(cwd, directory));
    this.cwd = resolve(cwd);
    this.shown = shownPath(this.directory, this.cwd);
  }

  get type(): Manifest["type"] | undefined {
    return this.intactManifest()?.type;
  }

  /** The directory that its run belongs to: where the deck says, unless the deck has moved, and else `cwd`. */
  get project(): string {
    if (this.#project !== undefined) return this.#project;
    const { root, run } = this.intactManifest() ?? {};
    const stated = root === undefined ? this.cwd : resolve(this.directory, root);
    const hasMoved = run?.entry && !existsSync(parseEntry(run.entry, stated).file);
    this.#project = hasMoved ? this.cwd : stated;
    return this.#project;
  }

  get state(): State {
    return new State(runsDirectoryOf(this.project));
  }

  /** Where its tests or its command leave what they used. `chosen` is the user's `--runs-dir`. */
  runsDirectory(chosen: string | undefined): string {
    return chosen ? resolve(this.cwd, chosen) : runsDirectoryOf(this.project);
  }

  /** For the deck of a run inside a flow or a test: the deck of that flow or test. */
  get outer(): ProjectDeck | undefined {
    const holder = dirname(this.directory);
    return basename(holder) === INNER_RUNS_DIRECTORY ? new ProjectDeck(dirname(holder), this.cwd) : undefined;
  }

  get isBeingRecorded(): boolean {
    return busyWith(this, "recording").length > 0;
  }

  /** The config that it was recorded with, or else its project's. */
  config(): Promise<Config> {
    const stated = this.intactManifest()?.run?.config;
    const path = stated && resolve(this.project, stated);
    return loadSealedConfig(path && existsSync(path) ? path : findConfig(this.project));
  }

  /** Its tapes' ids in finishing order, followed by those that its run did not reach. */
  orderedIds(): string[] {
    const ids = new Set(this.ids());
    const order = this.intactManifest()?.order ?? [];
    return [...new Set([...order.filter((id) => ids.has(id)), ...ids])];
  }

  shownFile(id: string): string {
    return shownPath(this.pathOf(id), this.cwd);
  }

  /** A command line that runs `command` in its project. */
  inProject(command: string): string {
    const way = shownPath(this.project, this.cwd);
    return way === "." ? command : `(cd ${shellQuote(way)} && ${command})`;
  }
}

/** Every deck at or under `directory`, also one that has lost its `deck.json`. */
export function findDecks(directory: string, cwd: string): ProjectDeck[] {
  if (!isDirectory(directory)) return [];
  const entries = readdirSync(directory, { withFileTypes: true });
  const deck = new ProjectDeck(directory, cwd);
  const has = (name: string) => entries.some((entry) => entry.name === name);
  const holdsTape = () =>
    deck
      .ids()
      .slice(0, 20)
      .some((id) => unlessError(deck.tryRead(id)));
  const isDeck = has(MANIFEST_FILE)
    ? has(".gitattributes") || deck.intactManifest() || holdsTape()
    : has("_blobs") || (has(".gitattributes") && holdsTape());
  const below = entries
    .filter((entry) => entry.isDirectory() && !/^(\.|node_modules$|_blobs$)/.test(entry.name))
    .map((entry) => join(directory, entry.name))
    // A run directory's capture is no deck of the project's.
    .filter((path) => !existsSync(join(path, "run.json")) || !existsSync(join(path, "capture")))
    .sort(byCodeUnit);
  return [...(isDeck ? [deck] : []), ...below.flatMap((path) => findDecks(path, cwd))];
}

/** As `findDecks`, for a directory that the user named. Finding none is an error, so that no check passes on nothing. */
export function requireDecks(directory: string | undefined, { cwd = "." }: UpkeepOptions): ProjectDeck[] {
  const named = new ProjectDeck(directory ?? "tapes", cwd);
  const decks = findDecks(named.directory, named.cwd);
  if (decks.length > 0) return decks;
  throw new UsageError(
    "no_decks",
    `there is no deck in ${named.shown}${suggestPath(named.directory, named.cwd)}`,
    `name the directory that holds your tapes, or record some: ${FLOWTAPE} run file.ts:flow --record`,
  );
}

/** Gives `work` a directory that is removed afterwards. */
export async function inTemporaryDirectory<T>(purpose: string, work: (directory: string) => Promise<T>): Promise<T> {
  const directory = makeTemporaryDirectory(purpose);
  try {
    return await work(directory);
  } finally {
    removeTree(directory);
  }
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
