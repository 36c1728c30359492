/** What `refresh` last found of each tape, kept beside the runs for the viewer. It decides nothing. */
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { z } from "zod";
import { timestamp } from "../../core/clock.ts";
import { orNothing } from "../../core/fallible.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import type { Deck } from "../../tape/deck.ts";
import { makeIgnoredDirectory, STATE_DIRECTORY } from "../../workspace/workspace.ts";

const findingSchema = z.object({
  id: z.string(),
  outcome: z.enum(["same", "updated", "diverged", "failed", "unprovable"]),
  updated: z.array(z.string()).optional(),
  problem: z.string().optional(),
  command: z.string().optional(),
  at: z.string(),
  /** Of the tape's file as the refresh left it. */
  hash: z.string(),
});

export type RefreshFinding = z.infer<typeof findingSchema>;

/** A finding is forgotten once its tape has changed. */
export function readLastRefresh(deck: Deck, project: string): RefreshFinding[] {
  const stored = orNothing(() =>
    z.array(findingSchema).parse(JSON.parse(readFileSync(lastRefreshPath(deck, project), "utf8"))),
  );
  return (stored ?? []).filter(({ id, hash }) => hashOf(deck, id) === hash);
}

/** Earlier findings of other tapes stay. A write that fails is ignored. */
export function noteRefresh(deck: Deck, project: string, found: Omit<RefreshFinding, "at" | "hash">[]): void {
  if (found.length === 0) return;
  const at = timestamp();
  const all = [...readLastRefresh(deck, project), ...found.map((one) => ({ ...one, at, hash: hashOf(deck, one.id) }))];
  orNothing(() => {
    makeIgnoredDirectory(join(project, "runs", STATE_DIRECTORY));
    const latest = new Map(all.map((one) => [one.id, one]));
    writeAtomically(lastRefreshPath(deck, project), JSON.stringify([...latest.values()]), { durable: false });
  });
}

function lastRefreshPath(deck: Deck, project: string): string {
  const name = sha256(toPosix(relative(project, deck.directory))).slice(0, 32);
  return join(project, "runs", STATE_DIRECTORY, "refreshed", `${name}.json`);
}

function hashOf(deck: Deck, id: string): string {
  return orNothing(() => sha256(readFileSync(deck.pathOf(id)))) ?? "";
}
