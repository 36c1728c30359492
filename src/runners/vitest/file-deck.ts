import { join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { Deck, isDeck } from "../../tape/deck.ts";
import { portableName } from "../../tape/names.ts";
import type { Settings } from "./settings.ts";

/**
 * The deck of the test file at `path`. Projects may run one file differently, so each has a directory of its own where
 * they could meet. A deck that lies outside those still plays, and only the project that recorded it records there again.
 */
export function deckOfFile({ decks, project }: Settings, path: string, { records }: { records: boolean }): string {
  const common = join(decks, path);
  if (!project) return common;
  const own = join(decks, portableName(project.name), path);
  if (isDeck(own)) return own;
  if (!isDeck(common)) return project.sharesDecks ? own : common;
  const command = orNothing(() => new Deck(common).manifest())?.command ?? [];
  const flag = command.indexOf("--project");
  return records && flag >= 0 && command[flag + 1] !== project.name ? own : common;
}
