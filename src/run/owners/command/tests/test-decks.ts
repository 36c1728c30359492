/** How the decks of a command's tests lie in the command's own. */
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { Deck } from "../../../../tape/deck.ts";
import type { Manifest } from "../../../../tape/format.ts";
import { MANIFEST_FILE } from "../../../../tape/names.ts";

/** The deck of the shared work that belongs to no test file. */
export const SESSION_DECK = "(session)";

/** The decks below a command's. */
export function testDecksIn(directory: string): Deck[] {
  const entries = existsSync(`${directory}/`) ? readdirSync(directory, { withFileTypes: true }) : [];
  return entries
    .filter((entry) => entry.isDirectory() && entry.name !== "_blobs")
    .map(({ name }) => join(directory, name))
    .flatMap((path) => (existsSync(join(path, MANIFEST_FILE)) ? new Deck(path) : testDecksIn(path)));
}

/** The deck of the command under which a test file's deck is recorded, if it is one of those. */
export function commandDeckOf(deck: Deck): Deck | undefined {
  const manifest = deck.intactManifest();
  if (!execWordsOf(manifest) || manifest?.type !== "test") return undefined;
  for (let above = dirname(deck.directory); above !== dirname(above); above = dirname(above)) {
    if (new Deck(above).intactManifest()?.type === "command") return new Deck(above);
  }
  return undefined;
}

/** For a deck that `exec` records: its flags, but for the one that names the deck, and the user's command. */
export function execWordsOf(manifest: Manifest | undefined): { flags: string[]; command: string[] } | undefined {
  const [program, verb, record, ...words] = manifest?.command ?? [];
  const dashes = words.indexOf("--");
  if (program !== "flowtape" || verb !== "exec" || dashes < 0) return undefined;
  return { flags: words.slice(record === "--record" ? 1 : 0, dashes), command: words.slice(dashes + 1) };
}
