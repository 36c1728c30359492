/** What a deck tells of the test file that it belongs to. */

import { basename, dirname, join, relative, sep } from "node:path";
import { pathWithin, toPosix } from "../../core/fs/paths.ts";
import { type DeckUsage, unrecordedDecks } from "../../run/deck/usage.ts";
import { commandDeckOf, execWordsOf, SESSION_DECK } from "../../run/owners/command/tests/test-decks.ts";
import { FILE_SCOPE } from "../../run/owners/test/file/test-names.ts";
import type { Deck } from "../../tape/deck.ts";
import { FORMAT, type Manifest } from "../../tape/format.ts";
import { isFile } from "../../workspace/disk.ts";
import { git } from "../../workspace/git.ts";
import { ProjectDeck } from "../decks.ts";

/** The words that run a deck's test file, in whichever mode the environment says. */
export function testCommandOf(manifest: Manifest | undefined): string[] | undefined {
  if (manifest?.type !== "test") return undefined;
  const [env, mode, ...words] = manifest.command ?? [];
  if (env !== "env" || !mode?.startsWith("FLOWTAPE_MODE=")) return execWordsOf(manifest)?.command;
  return words[0]?.includes("=") ? ["env", ...words] : words;
}

/** Where the deck's test file stands among the words of its command, or -1. */
export function fileIndex(words: string[], deck: Deck): number {
  return words.findIndex((word) => basename(word) === basename(deck.directory));
}

/**
 * Whether the deck's test file has been deleted. A runner's deck lies at `<decks>/<the file's path>`, and `prune` acts on
 * a yes, so any file that the deck could belong to makes it a no. That covers a deck which was moved with its file.
 */
export function hasLostItsFile(deck: ProjectDeck): boolean {
  if (deck.outer) return hasLostItsFile(deck.outer);
  const { directory } = deck;
  const manifest = deck.intactManifest();
  const named = namedFile(deck, manifest);
  if (named === undefined || manifest?.root === undefined) return false;

  const shortest = toPosix(directory).endsWith(`/${named}`) ? named.split("/").length : 1;
  const candidates: string[] = [];
  for (let project = dirname(directory); project !== dirname(project); project = dirname(project)) {
    const steps = relative(project, directory).split(sep);
    const unescaped = steps.map((step) => (step === "_up" ? ".." : step));
    for (let length = shortest; length < steps.length; length++)
      candidates.push(join(project, ...unescaped.slice(-length)));
  }
  const project = join(directory, manifest.root);

  if ([join(project, named), ...candidates].some(isFile)) return false;
  // A file that git ignores is built from another, and is absent from a fresh clone.
  return git(project, "check-ignore", "--", named) === undefined;
}

/** The path of a deck's test file, as its command gives it, or else as its place in a command's deck does. */
function namedFile(deck: Deck, manifest: Manifest | undefined): string | undefined {
  const outer = commandDeckOf(deck);
  const words = testCommandOf(manifest) ?? [];
  if (!outer) return words[fileIndex(words, deck)];
  const way = toPosix(relative(outer.directory, deck.directory));
  return way === SESSION_DECK ? undefined : way.replace(/(?<=^|\/)_up(?=\/)/g, "..");
}

/** Stands for the deck of a test file that had a miss, and has never been recorded. */
class UnrecordedDeck extends ProjectDeck {
  readonly #manifest: Manifest;

  constructor(directory: string, { project, cwd }: ProjectDeck, { command }: DeckUsage) {
    super(directory, cwd);
    const root = toPosix(relative(directory, project));
    this.#manifest = { format: FORMAT, type: "test", root, command, complete: true, order: [] };
  }

  override manifest(): Manifest {
    return this.#manifest;
  }
}

/** The decks that test files lack under the directory `within`, in the projects of `decks`. */
export function lackingDecks(within: string, decks: ProjectDeck[], runsDir: string | undefined): ProjectDeck[] {
  const byRuns = new Map(decks.map((deck) => [deck.runsDirectory(runsDir), deck]));
  return [...byRuns].flatMap(([runs, beside]) =>
    unrecordedDecks(runs)
      .filter(({ directory }) => pathWithin(within, directory) !== undefined)
      .map(({ directory, usage }) => new UnrecordedDeck(directory, beside, usage)),
  );
}

/** For a deck that has lost its file: the deck that is lacked by a file with the same tests. */
export function likelyNewPlace(deck: ProjectDeck, runsDir: string | undefined): string | undefined {
  if (deck.outer) return likelyNewPlace(deck.outer, runsDir);
  const names = new Set([...deck.readable().values()].map(({ scope, key }) => scope ?? key));
  const alike = unrecordedDecks(deck.runsDirectory(runsDir)).filter(({ usage: { misses = [] } }) => {
    // A miss in a hook may keep all the tests from running. Otherwise it says little, since any file may have one.
    const ofTests = misses.filter(({ scope }) => scope !== FILE_SCOPE);
    return (ofTests.length > 0 ? ofTests : misses).some(({ scope }) => names.has(scope));
  });
  return (alike.find(({ directory }) => basename(directory) === basename(deck.directory)) ?? alike[0])?.directory;
}

/** The command of a deck that has been moved `to` the place of another test file, which exists. */
export function commandAfterMove(deck: ProjectDeck, { command }: Manifest, project: string, to: string) {
  const at = fileIndex(command ?? [], deck);
  const [named, from] = [command?.[at], toPosix(deck.directory)];
  if (!named || !from.endsWith(`/${named}`)) return command;
  const file = pathWithin(from.slice(0, -named.length), to);
  return file && isFile(join(project, file)) ? command?.with(at, file) : command;
}
