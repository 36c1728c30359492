/** What `refresh` last found of each tape in this checkout, and which tapes `accept` refused. */

import { relative } from "node:path";
import { z } from "zod";
import { timestamp } from "../../core/clock.ts";
import { orNothing } from "../../core/fallible.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { fileHash, sha256 } from "../../core/hash.ts";
import type { ProjectDeck } from "../decks.ts";

const outcomeSchema = z.object({
  id: z.string(),
  outcome: z.enum(["same", "updated", "diverged", "failed", "unprovable"]),
  updated: z.array(z.string()).optional(),
  problem: z.string().optional(),
  command: z.string().optional(),
  /** The ids of the causes for which the command failed. */
  causes: z.array(z.string()).optional(),
  at: z.string(),
  /** Of the tape's file as the command left it. */
  hash: z.string(),
});

type Outcome = z.infer<typeof outcomeSchema>;
type Store = "refreshed" | "refused";

/** An outcome is forgotten once its tape has changed. */
export function readOutcomes(store: Store, deck: ProjectDeck): Outcome[] {
  const stored = deck.state.read(fileOf(store, deck), z.array(outcomeSchema).parse);
  return (stored ?? []).filter(({ id, hash }) => fileHash(deck.pathOf(id)) === hash);
}

/** Earlier outcomes of other tapes stay. A write that fails is ignored. */
export function noteOutcomes(store: Store, deck: ProjectDeck, found: Omit<Outcome, "at" | "hash">[]): void {
  if (found.length === 0) return;
  const at = timestamp();
  const all = [
    ...readOutcomes(store, deck),
    ...found.map((one) => outcomeSchema.parse({ ...one, at, hash: fileHash(deck.pathOf(one.id)) })),
  ];
  const latest = new Map(all.map((one) => [one.id, one]));
  orNothing(() => deck.state.write(fileOf(store, deck), [...latest.values()]));
}

/** Tells the tapes on which the command has failed for the same edit, so that it is not proposed again. */
export function failedBefore(store: Store, deck: ProjectDeck): (tape: { id: string; cause?: string }) => boolean {
  const failed = new Map(readOutcomes(store, deck).map(({ id, causes }) => [id, causes]));
  return ({ id, cause = "" }) => failed.get(id)?.includes(cause) === true;
}

function fileOf(store: Store, { project, directory, state }: ProjectDeck): string {
  return state.path(store, `${sha256(toPosix(relative(project, directory))).slice(0, 32)}.json`);
}
