import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError, writeFailure } from "../core/errors.ts";
import { shownPath } from "../core/fs/paths.ts";
import { isAbandoned, ownerTag } from "../core/process/owner-tag.ts";
import type { Deck } from "./deck.ts";

/**
 * Any number of recordings may share a deck, but a command that deletes from it must be alone: a recording stores a
 * blob before the tape that needs it. Each side leaves its marker first and looks for the other's second.
 */
type Activity = "recording" | "pruning";

const MARKER = /^\.(recording|pruning)-(\d+-[0-9a-f]+)$/;

/** The processes that are at this activity now. */
export function busyWith(deck: Deck, activity: Activity): number[] {
  return markers(deck)
    .filter((marker) => marker.activity === activity && !isAbandoned(marker.owner))
    .map((marker) => Number.parseInt(marker.owner, 10));
}

/** Leaves a marker, clears those of dead processes, and gives the function that takes the marker away. */
export function markDeck(deck: Deck, activity: Activity): () => void {
  const path = join(deck.directory, `.${activity}-${ownerTag()}`);
  try {
    mkdirSync(deck.directory, { recursive: true });
    writeFileSync(path, "");
    for (const { name, owner } of markers(deck))
      if (isAbandoned(owner)) rmSync(join(deck.directory, name), { force: true });
  } catch (error) {
    throw writeFailure(shownPath(deck.directory), error);
  }
  return () => rmSync(path, { force: true });
}

/** Marks a recording, once any pruning has ended. */
export function beginRecording(deck: Deck): () => void {
  const end = markDeck(deck, "recording");
  for (let waits = 0; busyWith(deck, "pruning").length > 0; waits++) {
    if (waits === 600) {
      end();
      throw new FlowtapeError(
        "deck_busy",
        `${shownPath(deck.directory)} is being pruned\n  record when that has ended`,
      );
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
  }
  return end;
}

function markers(deck: Deck): { name: string; activity: string | undefined; owner: string }[] {
  let names: string[];
  try {
    names = readdirSync(deck.directory);
  } catch {
    return [];
  }
  return names.flatMap((name) => {
    const [, activity, owner] = MARKER.exec(name) ?? [];
    return owner ? [{ name, activity, owner }] : [];
  });
}
