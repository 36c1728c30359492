import { unlessError } from "../../core/fallible.ts";
import { ownEntry } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import { finalStates, tapeChanges } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import type { FileChange, Tape } from "../../tape/format.ts";
import { commitIdentity } from "../../tape/git-record.ts";
import { withLineageOf } from "../../tape/lineage.ts";
import { ABSENT, GLOB_SEPARATOR } from "../../tape/observed.ts";
import { contentKey } from "../../workspace/file-state.ts";
import { Patterns } from "../../workspace/patterns.ts";

const MOST_PER_PATH = 8;
const MOST_OF_FLOW = 100;
const MOST_COMMITS = 20;

/**
 * Adds to `tape` the hashes of the files that the tape it replaces wrote. Workspaces still hold those files, and a replay
 * must know them for the deck's own output. A path gets none if the new recording started from other content there,
 * unless the workspace was `rewound` to the deck's start first.
 */
export function withSuperseded(previous: Tape | undefined, tape: Tape, { rewound }: { rewound: boolean }): Tape {
  if (!previous) return tape;
  const [old, current] = [changesByPath(previous), changesByPath(tape)];
  const superseded = [...current].flatMap(([path, changes]) => {
    const earlier = old.get(path) ?? [];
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
  // Those of a file that the flow's own code made are no part of either recording's changes.
  superseded.push(
    ...(previous.superseded ?? []).filter(({ path }) => !old.has(path) && !current.has(path)).slice(-MOST_OF_FLOW),
  );
  const commitsOf = ({ attempts }: Tape) => attempts.flatMap(({ git }) => git?.commits?.map(commitIdentity) ?? []);
  const own = commitsOf(tape);
  const commits = [...new Set([...(previous.supersededCommits ?? []), ...commitsOf(previous)])].filter(
    (one) => !own.includes(one),
  );
  // The oldest are kept too: a recording in a copy adds none to the user's history, so those are the ones that it holds.
  const ends = commits.filter((_, at) => at < MOST_COMMITS || at >= commits.length - MOST_COMMITS);
  return {
    ...tape,
    superseded: superseded.length > 0 ? superseded : undefined,
    supersededCommits: ends.length > 0 ? ends : undefined,
  };
}

function changesByPath(tape: Tape): Map<string, FileChange[]> {
  return groupBy(tapeChanges(tape), ({ path }) => path);
}

/**
 * A merge, or the flow's own code, can leave content that no tape holds. This notes its hash on the first of `ids` that
 * changed the file, so that a replay knows a workspace with that content for the run's own result. A file that the flow made
 * is noted on a tape whose task found it absent, so that a replay first takes it away again.
 */
export function noteMergedFiles(deck: Deck, ids: readonly string[], merged: readonly FileChange[]): void {
  if (merged.length === 0) return;
  const tapes = ids.flatMap((id) => unlessError(deck.tryRead(id)) ?? []);
  const changed = new Set<Tape>();
  for (const { path, before, after } of merged) {
    const hash = contentKey(after);
    const writers = tapes.filter((tape) => finalStates(tape).has(path));
    if (writers.length === 0 && !before) writers.push(...tapes.filter((tape) => foundAbsent(tape, path)));
    const knows = (tape: Tape) =>
      contentKey(finalStates(tape).get(path) ?? null) === hash ||
      tape.superseded?.some((one) => one.path === path && one.hash === hash);
    const [tape] = writers;
    if (after?.type !== "file" || !tape || writers.some(knows)) continue;
    Object.assign(tape, withLineageOf(tape, { ...tape, superseded: [...(tape.superseded ?? []), { path, hash }] }));
    changed.add(tape);
  }
  for (const tape of changed) deck.write(tape);
}

function foundAbsent({ observed }: Tape, path: string): boolean {
  const isMissing = ([globs, found]: [string, string | string[]]) =>
    new Patterns(globs.split(GLOB_SEPARATOR)).matches(path) && !found.includes(path);
  return ownEntry(observed?.files, path) === ABSENT || Object.entries(observed?.listings ?? {}).some(isMissing);
}
