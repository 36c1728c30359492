/**
 * Locks between processes. A holder leaves an empty file named `.<activity>-<ownerTag>` in the directory, and only then
 * looks for those of others, so two processes can never both think that they are alone.
 *
 * `proper-lockfile` would not do: it has no shared lock, which recordings need, and it frees a killed holder's lock
 * only after a timeout, which also frees that of a live holder whose event loop is blocked.
 */

import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isAbandoned, ownerTag } from "../process/owner-tag.ts";
import { entriesOf } from "./access.ts";

const MARKER = /^\.(recording|pruning|running|storing)-(\d+-[0-9a-f]+)$/;

export type Activity = "recording" | "pruning" | "running" | "storing";

/** The ids of the living processes that hold this lock. */
export function lockHolders(directory: string, activity: Activity): number[] {
  return markersIn(directory)
    .filter((marker) => marker.activity === activity && !isAbandoned(marker.owner))
    .map((marker) => Number.parseInt(marker.owner, 10));
}

/** Takes a lock that others may hold too, and gives its release. It also clears the markers of dead processes. */
export function sharedLock(directory: string, activity: Activity): () => void {
  const path = join(directory, `.${activity}-${ownerTag()}`);
  writeFileSync(path, "");
  for (const { name, owner } of markersIn(directory))
    if (isAbandoned(owner)) rmSync(join(directory, name), { force: true });
  return () => rmSync(path, { force: true });
}

/** Gives the release, or undefined if another process holds the lock or is taking it at this moment. */
export function tryExclusiveLock(directory: string, activity: Activity): (() => void) | undefined {
  const release = sharedLock(directory, activity);
  if (lockHolders(directory, activity).length <= 1) return release;
  release();
  return undefined;
}

function markersIn(directory: string): { name: string; activity: string | undefined; owner: string }[] {
  return entriesOf(directory).flatMap((name) => {
    const [, activity, owner] = MARKER.exec(name) ?? [];
    return owner ? [{ name, activity, owner }] : [];
  });
}
