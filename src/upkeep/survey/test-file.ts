/** What a deck tells of the test file that it belongs to. */

import { basename, dirname, join, relative, sep } from "node:path";
import { toPosix } from "../../core/fs/paths.ts";
import { commandDeckOf, execWordsOf, SESSION_DECK } from "../../run/owners/command/tests/test-decks.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Manifest } from "../../tape/format.ts";
import { isFile } from "../../workspace/disk.ts";
import { git } from "../../workspace/git.ts";
import type { ProjectDeck } from "../decks.ts";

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
