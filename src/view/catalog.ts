import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { FlowtapeError, UsageError } from "../core/errors.ts";
import { orNothing } from "../core/fallible.ts";
import { pathWithin, shownPath, toPosix } from "../core/fs/paths.ts";
import { sha256 } from "../core/hash.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { RUNS_DIRECTORY } from "../core/state.ts";
import { readRunInfo } from "../flow/journal/run-format.ts";
import { Deck, isDeck } from "../tape/deck.ts";
import { SCOPES_DIRECTORY } from "../tape/names.ts";
import { findDecks } from "../upkeep/decks.ts";
import { isProblem } from "./model.ts";
import { orProblem } from "./resources/fields.ts";

export function notShown(what: string): FlowtapeError {
  return new FlowtapeError("not_shown", `${what} is not among what this page shows`);
}

/** Throws if `name` leads out of `directory`. A repository could hold a symlink to any file where a tape belongs. */
export function confine(directory: string, name: string): void {
  const path = join(directory, name);
  if (existsSync(path) && pathWithin(realpathSync.native(directory), realpathSync.native(path)) === undefined) {
    throw new FlowtapeError("corrupt_tape", `${shownPath(path)} is a link that leads out of ${shownPath(directory)}`);
  }
}

/** A value that changes whenever the file does. */
export function stampOf(path: string): string {
  const stat = statSync(path, { throwIfNoEntry: false });
  return `${stat?.ino} ${stat?.size} ${stat?.mtimeMs}`;
}

const isRun = (directory: string) => existsSync(join(directory, "run.json"));

function runsIn(directory: string): string[] {
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return [];
  if (isRun(directory)) return [directory];
  return readdirSync(directory, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map((entry) => join(directory, entry.name))
    .filter(isRun);
}

export interface Scope {
  cwd: string;
  directory?: string;
  runsDir?: string;
  /** Run directories to show in place of those under `runsDir`. */
  runs?: string[];
}

/** The decks and runs that may be shown. A request names one of these, and never supplies a path of its own. */
export class Catalog {
  readonly cwd: string;
  readonly #scope: Scope;
  decks = new Map<string, Deck>();
  runs = new Map<string, string>();

  constructor(scope: Scope) {
    this.cwd = scope.cwd;
    this.#scope = scope;
    const { cwd, directory } = scope;
    if (directory !== undefined && !statSync(resolve(cwd, directory), { throwIfNoEntry: false })?.isDirectory()) {
      throw new UsageError(
        "no_directory",
        `${directory} is not a directory`,
        `name a deck, a directory of decks or a run: ${FLOWTAPE} view tapes`,
      );
    }
    this.scan();
  }

  /** Lists the decks and runs again, because they come and go while the page is open. */
  scan(): void {
    const { cwd, directory, runsDir = RUNS_DIRECTORY, runs: given } = this.#scope;
    const root = resolve(cwd, directory ?? "tapes");
    const named = given?.map((run) => resolve(cwd, run)).filter(isRun) ?? runsIn(root);

    const found = isRun(root) ? [] : findDecks(root);
    const known = new Set(found.map((deck) => deck.directory));
    const played = [...new Set(named.flatMap((run) => this.deckPathOf(run) ?? []))].filter(
      (path) => !known.has(path) && pathWithin(cwd, path) !== undefined && isDeck(path),
    );
    const beside = (named.length > 0 || given ? [] : runsIn(resolve(cwd, runsDir))).filter(
      (run) => directory === undefined || known.has(this.deckPathOf(run) ?? ""),
    );
    const decks = [...found, ...played.map((path) => new Deck(path))];
    this.decks = new Map(decks.map((deck) => [this.nameOf(deck.directory), deck]));
    this.runs = new Map([...named, ...beside].map((run) => [this.nameOf(run), run]));
  }

  /** Changes when a tape is written or removed. flowtape writes by renaming, which changes the tape's directory. */
  stamp(): string {
    const foldersIn = (directory: string): string[] => {
      const entries = orNothing(() => readdirSync(directory, { withFileTypes: true })) ?? [];
      return entries.flatMap((entry) => (entry.isDirectory() ? join(directory, entry.name) : []));
    };
    const folders = [...this.decks.values()].flatMap(({ directory }) => {
      const scopes = foldersIn(join(directory, SCOPES_DIRECTORY));
      return [directory, ...foldersIn(directory), ...scopes.flatMap(foldersIn)];
    });
    return sha256(folders.map(stampOf).join()).slice(0, 16);
  }

  nameOf(path: string): string {
    return toPosix(shownPath(resolve(this.cwd, path), this.cwd));
  }

  deckPathOf(run: string): string | undefined {
    const info = orProblem(() => readRunInfo(run));
    return isProblem(info) || info.deck === null ? undefined : resolve(run, info.root, info.deck);
  }

  deck(name = ""): Deck {
    const deck = this.decks.get(name);
    if (!deck) throw notShown(`The deck ${name}`);
    return deck;
  }

  run(name = ""): string {
    const run = this.runs.get(name);
    if (!run) throw notShown(`The run ${name}`);
    return run;
  }
}
