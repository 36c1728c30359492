import { join, relative, resolve } from "node:path";
import { type Change, diffLines } from "../../core/diff/diff.ts";
import { badOptions, FlowtapeError } from "../../core/errors.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { joinLines } from "../../core/text.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { Deck } from "../../tape/deck.ts";
import { ProjectDeck, requireDecks, type UpkeepOptions } from "../decks.ts";
import { listOf, type Names, requireKnown } from "../selection.ts";
import { type Recording, RecordingComparison, type Section } from "./comparison.ts";
import type { TurnPair, TurnText } from "./conversation-diff.ts";
import { type Outcomes, outcomesOf } from "./outcomes.ts";
import { costOf, keyOf, keysOn, type Snapshot, snapshotOf, snapshotsAt } from "./snapshot.ts";

/** How a tape differs between two recordings. When and how fast it was recorded does not count. */
export interface TapeDiff {
  id: string;
  key: string;
  unit: string | null;
  status: "added" | "removed" | "changed" | "corrupt";
  problem?: string;
  /** For a changed tape: what a reviewer decides by. */
  outcomes?: Outcomes;
  /** In what was asked: instructions, params, inputs. */
  asked: Difference[];
  /** In how the attempts ended, and in the output. */
  outcome: Change[];
  files: { path: string; diff: string }[];
  /** In anything else: the model, the final message, `log` and `save` data, commits, what the task was seen to use. */
  details: Change[];
  /**
   * The transcripts and the calls to models or MCP servers that differ, each with the first turn that does. `repeats`
   * marks an agent's model calls, which say again what its transcript has shown.
   */
  conversations: { name: string; partsAt: number; changes: Change[]; repeats?: boolean }[];
  costUsd: { before: number | null; after: number | null };
}

export interface DiffOptions extends UpkeepOptions {
  /** A git revision, to compare the decks under the first directory with. */
  against?: string;
  /** Only the tapes with these keys, or that hold such a task. */
  key?: Names;
}

export interface DiffReport {
  ok: boolean;
  /** Only the tapes that differ. */
  tapes: (TapeDiff & { deck: string })[];
}

export function diff(before: string | undefined, after?: string, options: DiffOptions = {}): DiffReport {
  const { against, cwd = "." } = options;
  if ((after === undefined) === (against === undefined)) {
    throw badOptions(
      "diff compares two decks, or a deck with a git revision",
      `${FLOWTAPE} diff OLD NEW, or ${FLOWTAPE} diff DIR --against HEAD`,
    );
  }
  const decks = requireDecks(before, options);
  let pairs: [ProjectDeck, Snapshot][];
  if (against !== undefined) {
    const old = snapshotsAt(decks, against);
    pairs = decks.map((deck) => [deck, old.get(deck) as Snapshot]);
  } else {
    const [oldRoot, newRoot] = [resolve(cwd, before ?? "tapes"), resolve(cwd, after as string)];
    const ways = new Set([
      ...decks.map((deck) => relative(oldRoot, deck.directory)),
      ...requireDecks(after, options).map((deck) => relative(newRoot, deck.directory)),
    ]);
    pairs = [...ways].map((way) => [
      new ProjectDeck(join(newRoot, way), cwd),
      snapshotOf(new Deck(join(oldRoot, way))),
    ]);
  }
  const keys = listOf(options.key);
  const known: string[] = [];
  const tapes = pairs.flatMap(([deck, old]) => {
    const current = snapshotOf(deck);
    const held = [...old.tapes, ...current.tapes].flatMap(([id, tape]) => keysOn(id, tape).map((key) => ({ id, key })));
    for (const { key } of held) known.push(key);
    const named = new Set(held.filter(({ key }) => keys.includes(key)).map(({ id }) => id));
    return diffDeck(deck, old, current).filter(({ id }) => keys.length === 0 || named.has(id));
  });
  requireKnown("key", keys, known);
  return { ok: tapes.every(({ status }) => status !== "corrupt"), tapes };
}

/** How a deck differs from what it was `before`. */
export function diffDeck(deck: ProjectDeck, before: Snapshot, after = snapshotOf(deck)): DiffReport["tapes"] {
  return diffTapes(before, after).map((tape) => ({ deck: deck.shown, ...tape }));
}

export function diffTapes(before: Snapshot, after: Snapshot): TapeDiff[] {
  const ids = [...new Set([...before.tapes.keys(), ...after.tapes.keys()])].sort(byCodeUnit);
  return ids.flatMap((id): TapeDiff[] => {
    const [stored, current] = [before.tapes.get(id), after.tapes.get(id)];
    // If the old tape cannot be read, the new one counts as added.
    const old = unlessError(stored);
    const costUsd = { before: costOf(old), after: costOf(unlessError(current)) };
    const nothing = { asked: [], outcome: [], files: [], details: [], conversations: [] };
    const blank = {
      id,
      key: keyOf(id, current ?? stored),
      unit: (unlessError(current) ?? old)?.unit ?? null,
      ...nothing,
      costUsd,
    };
    if (current instanceof FlowtapeError) return [{ ...blank, status: "corrupt", problem: current.message }];
    if (!old || !current) return [{ ...blank, status: current ? "added" : "removed" }];
    if (JSON.stringify(old) === JSON.stringify(current)) return [];
    const sides = [
      { tape: old, blobs: before.blobs },
      { tape: current, blobs: after.blobs },
    ] as const;
    const found = orError(() => compare(...sides));
    if (found instanceof FlowtapeError) return [{ ...blank, status: "corrupt", problem: found.message }];
    const differs = Object.values(found).some((changes) => changes.length > 0) || costUsd.before !== costUsd.after;
    return differs ? [{ ...blank, status: "changed", outcomes: outcomesOf(...sides), ...found }] : [];
  });
}

function compare(old: Recording, current: Recording) {
  const { asked, sections, files, conversations } = new RecordingComparison(old, current);
  const changesIn = (wanted: Section["group"]) =>
    sections.flatMap(({ group, changes }) => (group === wanted ? changes : []));
  return {
    asked,
    outcome: changesIn("outcome"),
    files: files.map(({ path, remark, patch, note }) => ({ path, diff: joinLines(remark, patch ?? note) })),
    details: changesIn("details"),
    conversations: conversations.map(({ turns, ...rest }) => ({ ...rest, changes: turns.flatMap(turnChanges) })),
  };
}

function turnChanges({ before, after, isSame }: TurnPair): Change[] {
  const lines = (side: TurnText | undefined) => side?.text.split("\n") ?? [];
  if (isSame) return [];
  return diffLines(after ? `turn ${after.turn}` : `old turn ${before?.turn}`, lines(before), lines(after));
}
