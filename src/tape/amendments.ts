/**
 * A recording of part of a deck leaves the lists in `deck.json` and `undeclared.json` alone, and stores what it changes
 * in a new file, an amendment. Two git branches that each record therefore change no file in common.
 */

import { z } from "zod";
import { byCodeUnit } from "../core/fs/paths.ts";
import { agree } from "../core/json.ts";
import { changedEnvironment } from "./environment.ts";
import {
  type DeckEnvironment,
  environmentSchema,
  type Manifest,
  type UndeclaredChanges,
  undeclaredSchema,
} from "./format.ts";

const words = z.array(z.string());

export const amendmentSchema = z.strictObject({
  /** Tapes that are no longer part of the run. */
  dropped: words.optional(),
  /** Tapes that are new or have moved, each list with the tape that finished just before it. */
  finished: z.array(z.strictObject({ after: z.string().nullable(), ids: words })).optional(),
  command: z.strictObject({ from: words.optional(), to: words.optional() }).optional(),
  /** The keys and the URLs that are new, and the names of those that are gone. */
  environment: environmentSchema.extend({ dropped: words }).optional(),
  undeclared: undeclaredSchema.optional(),
});

export type Amendment = z.infer<typeof amendmentSchema>;

/** What turns `before` into `after`. Undefined when they have the same order, command and environment. */
export function amendmentBetween(before: Manifest, after: Manifest): Amendment | undefined {
  const listed = new Set(after.order);
  const dropped = before.order.filter((id) => !listed.has(id));
  const finished = movedTapes(before.order, after.order);
  const environment = environmentChange(before.environment, after.environment);
  const amendment = {
    ...(environment && { environment }),
    ...(dropped.length > 0 && { dropped }),
    ...(finished.length > 0 && { finished }),
    ...(!agree(before.command, after.command) && { command: { from: before.command, to: after.command } }),
  };
  return Object.keys(amendment).length > 0 ? amendment : undefined;
}

/** A manifest that names no environment leaves the deck's as it is. */
function environmentChange(before?: DeckEnvironment, after?: DeckEnvironment): Amendment["environment"] {
  if (!after || agree(before, after)) return undefined;
  const namesOf = ({ keys, urls }: DeckEnvironment) => [...keys, ...Object.keys(urls)];
  return {
    keys: after.keys.filter((name) => !before?.keys.includes(name)),
    urls: Object.fromEntries(Object.entries(after.urls).filter(([name, url]) => before?.urls[name] !== url)),
    dropped: before ? namesOf(before).filter((name) => !namesOf(after).includes(name)) : [],
  };
}

function movedTapes(before: readonly string[], after: readonly string[]): NonNullable<Amendment["finished"]> {
  const ranks = new Map(before.map((id, rank) => [id, rank]));
  const moved = new Map<string | null, string[]>();
  let lastRank = -1;
  for (const id of after) {
    const rank = ranks.get(id) ?? -1;
    const previous = before[lastRank] ?? null;
    if (rank > lastRank) lastRank = rank;
    else if (!moved.get(previous)?.push(id)) moved.set(previous, [id]);
  }
  return [...moved].map(([previous, ids]) => ({ after: previous, ids }));
}

/** The amendment may come from a branch that never saw this manifest, so whatever it names may be gone. */
export function amended(before: Manifest, { dropped = [], finished = [], command, environment }: Amendment): Manifest {
  const manifest = { ...before };
  if (environment) manifest.environment = changedEnvironment(before.environment, environment);
  const moved = finished.flatMap(({ ids }) => ids);
  const leaving = new Set([...dropped, ...moved]);
  const staying = [null, ...manifest.order.filter((id) => !leaving.has(id))];
  const following = new Map(finished.map(({ after, ids }) => [after, ids]));
  const placed = staying.flatMap((id) => [...(id === null ? [] : [id]), ...(following.get(id) ?? [])]);
  manifest.order = [...new Set([...placed, ...moved])];
  if (!command || agree(before.command, command.to)) return manifest;
  // If two branches each gave the deck another command, neither command makes all of its requests.
  return { ...manifest, command: agree(before.command, command.from) ? command.to : undefined };
}

export function allUndeclared(lists: readonly (UndeclaredChanges | undefined)[]): UndeclaredChanges {
  const all = (how: keyof UndeclaredChanges) =>
    [...new Set(lists.flatMap((list) => list?.[how] ?? []))].sort(byCodeUnit);
  return { created: all("created"), modified: all("modified"), deleted: all("deleted") };
}
