import { existsSync, readdirSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { FlowtapeError, UsageError } from "../core/errors.ts";
import { orNothing } from "../core/fallible.ts";
import { pathWithin, shownPath, toPosix } from "../core/fs/paths.ts";
import { sha256 } from "../core/hash.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { runsDirectoryOf } from "../core/state.ts";
import { captureOf, readRunInfo } from "../flow/journal/run-format.ts";
import { isDeck } from "../tape/deck.ts";
import { MANIFEST_FILE, SCOPES_DIRECTORY } from "../tape/names.ts";
import { findDecks, ProjectDeck } from "../upkeep/decks.ts";
import { isDirectory, lookThrough, signatureOf } from "../workspace/disk.ts";
import type { ViewOptions } from "./index.ts";
import { isProblem } from "./protocol.ts";
import { orProblem } from "./resources/text.ts";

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

/** The shape of what `Deck.ids` gives: a file in a kind's directory, with no step upward. */
const TAPE_ID = /^(_tests\/[^/\\\0.][^/\\\0]*\/)?[^/\\\0.][^/\\\0]*\/[^/\\\0.][^/\\\0]*$/;

/** A deck that reads no file outside its directory, whatever id a request names. */
class ConfinedDeck extends ProjectDeck {
  override read(id: string) {
    if (!TAPE_ID.test(id)) return undefined;
    confine(this.directory, `${id}.json`);
    return super.read(id);
  }

  override manifest() {
    confine(this.directory, MANIFEST_FILE);
    return super.manifest();
  }

  override undeclared() {
    confine(this.directory, "undeclared.json");
    return super.undeclared();
  }
}

const isRun = (directory: string) => existsSync(join(directory, "run.json"));

function runsIn(directory: string): string[] {
  return isRun(directory) ? [directory] : foldersIn(directory).filter(isRun);
}

/** None where the directory is gone, as a deck may be at any moment. */
function foldersIn(directory: string): string[] {
  const entries = orNothing(() => readdirSync(directory, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => entry.isDirectory()).map((entry) => join(directory, entry.name));
}

export type SiteOptions = ViewOptions & { directory?: string; out?: string };

/** The decks and runs that may be shown. A request names one of these, and never supplies a path of its own. */
export class Catalog {
  readonly cwd: string;
  readonly #options: SiteOptions;
  decks = new Map<string, ProjectDeck>();
  runs = new Map<string, string>();

  constructor(options: SiteOptions) {
    this.cwd = resolve(options.cwd ?? ".");
    this.#options = options;
    const { directory } = options;
    if (directory !== undefined && !isDirectory(resolve(this.cwd, directory))) {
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
    const { cwd } = this;
    const { directory, runsDir, suite } = this.#options;
    const given = suite?.cases.flatMap(({ runDir }) => runDir ?? []);
    const root = resolve(cwd, directory ?? "tapes");
    const named = given?.map((run) => resolve(cwd, run)).filter(isRun) ?? runsIn(root);

    const known = new Set(isRun(root) ? [] : findDecks(root, cwd).map((deck) => deck.directory));
    const played = [...new Set(named.flatMap((run) => this.deckPathOf(run) ?? []))].filter(
      (path) => !known.has(path) && pathWithin(cwd, path) !== undefined && isDeck(path),
    );
    const beside = (named.length > 0 || given ? [] : runsIn(runsDirectoryOf(cwd, runsDir))).filter(
      (run) => directory === undefined || known.has(this.deckPathOf(run) ?? ""),
    );
    this.decks = new Map([...known, ...played].map((path) => [this.nameOf(path), new ConfinedDeck(path, cwd)]));
    this.runs = new Map([...named, ...beside].map((run) => [this.nameOf(run), run]));
  }

  /** Changes when a tape is written or removed. flowtape writes by renaming, which changes the tape's directory. */
  stamp(): string {
    const folders = [...this.decks.values()].flatMap(({ directory }) => {
      const scopes = foldersIn(join(directory, SCOPES_DIRECTORY));
      return [directory, ...foldersIn(directory), ...scopes.flatMap(foldersIn)];
    });
    return sha256(folders.map((folder) => signatureOf(lookThrough(folder))).join()).slice(0, 16);
  }

  nameOf(path: string): string {
    return toPosix(shownPath(resolve(this.cwd, path), this.cwd));
  }

  deckPathOf(run: string): string | undefined {
    const info = orProblem(() => readRunInfo(run));
    return isProblem(info) || info.deck === null ? undefined : resolve(run, info.root, info.deck);
  }

  deck(name = ""): ProjectDeck {
    const deck = this.decks.get(name);
    if (!deck) throw notShown(`The deck ${name}`);
    return deck;
  }

  run(name = ""): string {
    const run = this.runs.get(name);
    if (!run) throw notShown(`The run ${name}`);
    return run;
  }

  /** The tapes of the tasks that ran live. */
  capture(run: string | undefined): ProjectDeck {
    confine(this.run(run), "capture");
    return new ConfinedDeck(captureOf(this.run(run)).directory, this.cwd);
  }
}
