import { Deck, isDeck } from "../../../../tape/deck.ts";
import { deckPlacesOf, type FilePlace } from "./test-file.ts";

/** How Vitest and Jest name a project on their command lines. */
const PROJECT_FLAG = /^--(project|selectProjects)$/;

/**
 * The deck of a test file. Projects may run one file differently, so each has a directory of its own where they could
 * meet. A deck that lies outside those still plays, and only the project that recorded it records there again.
 */
export function deckOfFile(file: FilePlace, { records }: { records: boolean }): string {
  const { project } = file;
  const { common, own } = deckPlacesOf(file);
  if (!project || own === undefined) return common;
  if (isDeck(own)) return own;
  if (!isDeck(common)) return project.sharesDecks ? own : common;
  const command = new Deck(common).intactManifest()?.command ?? [];
  const flag = command.findIndex((word) => PROJECT_FLAG.test(word));
  return records && flag >= 0 && command[flag + 1] !== project.name ? own : common;
}
