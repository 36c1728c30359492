/** What `refresh` last found of each tape in this checkout, and which tapes `accept` refused. */
import { relative } from "node:path";
import { z } from "zod";
import { timestamp } from "../../core/clock.ts";
import { orNothing } from "../../core/fallible.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { fileHash, sha256 } from "../../core/hash.ts";
import { runsDirectoryOf, State } from "../../core/state.ts";
import type { Deck } from "../../tape/deck.ts";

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

interface Place {
  deck: Deck;
  project: string;
}

/** An outcome is forgotten once its tape has changed. */
export function readOutcomes(store: Store, place: Place): Outcome[] {
  const { state, path } = fileOf(store, place);
  const stored = state.read(path, z.array(outcomeSchema).parse);
  return (stored ?? []).filter(({ id, hash }) => fileHash(place.deck.pathOf(id)) === hash);
}

/** Earlier outcomes of other tapes stay. A write that fails is ignored. */
export function noteOutcomes(store: Store, place: Place, found: Omit<Outcome, "at" | "hash">[]): void {
  if (found.length === 0) return;
  const at = timestamp();
  const all = [
    ...readOutcomes(store, place),
    ...found.map((one) => outcomeSchema.parse({ ...one, at, hash: fileHash(place.deck.pathOf(one.id)) })),
  ];
  const latest = new Map(all.map((one) => [one.id, one]));
  const { state, path } = fileOf(store, place);
  orNothing(() => state.write(path, [...latest.values()]));
}

/** Tells the tapes on which the command has failed for the same edit, so that it is not proposed again. */
export function failedBefore(store: Store, place: Place): (tape: { id: string; cause?: string }) => boolean {
  const failed = new Map(readOutcomes(store, place).map(({ id, causes }) => [id, causes]));
  return ({ id, cause = "" }) => failed.get(id)?.includes(cause) === true;
}

function fileOf(store: Store, { deck, project }: Place): { state: State; path: string } {
  const state = new State(runsDirectoryOf(project));
  const name = sha256(toPosix(relative(project, deck.directory))).slice(0, 32);
  return { state, path: state.path(store, `${name}.json`) };
}
