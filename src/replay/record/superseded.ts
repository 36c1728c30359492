import { tapeChanges } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { contentKey } from "../../workspace/file-state.ts";

const MOST_PER_PATH = 8;

/**
 * Gives `tape` the memory of what the tape that it replaces wrote, since workspaces still hold that. A path whose
 * recording began from other content has a new history, unless the workspace was `rewound` to the deck's start.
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
