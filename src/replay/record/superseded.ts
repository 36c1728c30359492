import { tapeChanges } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { contentKey } from "../../workspace/file-state.ts";

const MOST_PER_PATH = 8;

/**
 * Adds to `tape` the hashes of the files that the tape it replaces wrote. Workspaces still hold those files, and a replay
 * must know them for the deck's own output. A path gets none if the new recording started from other content there,
 * unless the workspace was `rewound` to the deck's start first.
 */
export function withSuperseded(previous: Tape | undefined, tape: Tape, { rewound }: { rewound: boolean }): Tape {
  if (!previous) return tape;
  const [old, current] = [previous, tape].map((side) => groupByPath(tapeChanges(side)));
  const superseded = [...(current ?? [])].flatMap(([path, changes]) => {
    const earlier = old?.get(path) ?? [];
    if (!rewound && contentKey(earlier[0]?.before ?? null) !== contentKey(changes[0]?.before ?? null)) return [];
    const known = new Set(changes.flatMap(({ before, after }) => [contentKey(before), contentKey(after)]));
    const hashes = [
      ...(previous.superseded ?? []).filter((entry) => entry.path === path).map((entry) => entry.hash),
      ...earlier.flatMap(({ after }) => (after?.type === "file" ? [contentKey(after)] : [])),
    ];
    return [...new Set(hashes)]
      .filter((hash) => !known.has(hash))
      .slice(-MOST_PER_PATH)
      .map((hash) => ({ path, hash }));
  });
  return { ...tape, superseded: superseded.length > 0 ? superseded : undefined };
}

function groupByPath<T extends { path: string }>(items: T[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) groups.set(item.path, [...(groups.get(item.path) ?? []), item]);
  return groups;
}
