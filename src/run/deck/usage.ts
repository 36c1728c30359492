import { existsSync, realpathSync, rmSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { z } from "zod";
import { timestamp } from "../../core/clock.ts";
import { causeId } from "../../core/diff/causes.ts";
import { orNothing } from "../../core/fallible.ts";
import { entriesOf } from "../../core/fs/access.ts";
import { byCodeUnit, toPosix } from "../../core/fs/paths.ts";
import { fileHash, sha256 } from "../../core/hash.ts";
import { isObject } from "../../core/json.ts";
import { processWide } from "../../core/scope.ts";
import { State } from "../../core/state.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { Deck } from "../../tape/deck.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { isUnderAccept } from "../accept/accepting-tests.ts";
import type { RunResult } from "../report.ts";
import { unrecordedDirectory, unrecordedNotePath } from "./unrecorded-note.ts";

/** A tape that did not fit what its test asked for, or that the test lacks. */
export interface Miss {
  /** The test's name. */
  scope: string;
  id: string;
  key: string;
  kind: string;
  why: Difference[];
  cause?: string;
  problem?: string;
  /** A setting mends it, and a new recording would miss in the same way. */
  needsSetting?: boolean;
  /** The command that records it, where that is not `rerecord`. */
  recordWith?: string[];
  /** For a test with no tape: the test that has one, is gone, and may have been this one. */
  renamedFrom?: string;
}

/** What the last run of a test file or a command took from its deck, or put there. */
export interface DeckUsage {
  /** No test failed, so a tape that is not among `tapes` is unused. */
  whole: boolean;
  at: string;
  /** The ids of the tapes that it used, and of those that its skipped tests may need. */
  tapes: string[];
  /** For a command: by tape id, the positions of the exchanges. */
  exchanges?: Record<string, number[]>;
  misses?: Miss[];
  /** For a test file: what records it in the way of that run. The deck's own command may name a file that has moved. */
  command?: string[];
}

const storedSchema = z.object({
  whole: z.boolean(),
  at: z.string(),
  tapes: z.array(z.string()),
  exchanges: z.record(z.string(), z.array(z.int())).optional(),
  /** Each with the hash that its tape had then. */
  misses: z.array(z.custom<Miss & { hash: string }>(isObject)).optional(),
  /** By id, the hash of each tape that the deck held when a whole run ended. */
  held: z.record(z.string(), z.string()),
  command: z.array(z.string()).optional(),
  /** The way to the deck, from the runs directory. */
  deck: z.string().optional(),
  source: z.object({ path: z.string(), hash: z.string() }).optional(),
});

/**
 * Undefined when nothing is known. A list stops being whole when a tape or the test file has changed since it was made:
 * it says nothing of what came later. Likewise a miss is forgotten once its tape has changed.
 */
export function readUsage(deckDirectory: string, runsDirectory: string): DeckUsage | undefined {
  const state = new State(runsDirectory);
  const stored = orNothing(() => state.read(usagePath(deckDirectory, runsDirectory), storedSchema.parse));
  if (!stored) return undefined;
  const { held, source, deck: _, ...usage } = stored;
  const isSameSource = () => !source || fileHash(resolve(runsDirectory, source.path)) === source.hash;
  if (!existsSync(deckDirectory) && !isSameSource()) return undefined;
  const isCurrent = () =>
    isSameSource() && Object.entries(tapeHashes(deckDirectory)).every(([id, hash]) => held[id] === hash);
  const deck = new Deck(deckDirectory);
  const misses = usage.misses?.filter(({ id, hash }) => fileHash(deck.pathOf(id)) === hash);
  return { ...usage, misses, whole: usage.whole && isCurrent() };
}

/** The decks that do not exist, though their test files had a miss in their last run and have not changed since. */
export function unrecordedDecks(runsDirectory: string): { directory: string; usage: DeckUsage }[] {
  const notes = unrecordedDirectory(runsDirectory);
  const ways = entriesOf(notes).flatMap(
    (name) => new State(runsDirectory).read(join(notes, name), storedSchema.parse)?.deck ?? [],
  );
  return ways.sort().flatMap((way) => {
    const directory = resolve(runsDirectory, way);
    const usage = existsSync(directory) ? undefined : readUsage(directory, runsDirectory);
    return usage ? { directory, usage } : [];
  });
}

/** `source` is the test file. A replay may run where nothing can be written, so a failed write is ignored. */
export function writeUsage(
  deckDirectory: string,
  runsDirectory: string,
  usage: Omit<DeckUsage, "at">,
  source?: string,
): void {
  // Under `accept` a test passes on requests that its tape does not hold yet, and may never.
  if (isUnderAccept()) return;
  const hasDeck = existsSync(deckDirectory);
  orNothing(() => rmSync(unrecordedNotePath(deckDirectory, runsDirectory), { force: true }));
  if (!hasDeck && !(usage.command && usage.misses?.length)) return;
  const stored: z.infer<typeof storedSchema> = {
    ...usage,
    at: timestamp(),
    deck: relative(runsDirectory, deckDirectory),
    // An earlier run's miss keeps the hash that it came with.
    misses: usage.misses?.map((miss) => ({ hash: fileHash(new Deck(deckDirectory).pathOf(miss.id)), ...miss })),
    held: usage.whole ? tapeHashes(deckDirectory) : {},
    source: source === undefined ? undefined : { path: relative(runsDirectory, source), hash: fileHash(source) },
  };
  // With no list, no tape counts as unused.
  orNothing(() => {
    const state = new State(runsDirectory);
    state.create();
    state.write(usagePath(deckDirectory, runsDirectory), stored);
  });
}

const tallies = processWide("usage", () => new Map<string, Set<string>>());

/** Collects the ids of the tapes that this process uses from a deck, until the function that gives them is called. */
export function tallyUsed(deckDirectory: string): () => string[] {
  const ids = new Set<string>();
  tallies.set(deckDirectory, ids);
  return () => {
    tallies.delete(deckDirectory);
    return [...ids].sort(byCodeUnit);
  };
}

export function noteUsed(deckDirectory: string, { traffic, decisions, events }: RunResult): void {
  const ids = [...decisions.map(({ id }) => id), ...events.flatMap(({ tapeId }) => tapeId ?? [])];
  // The traffic tape also holds the order of the tasks.
  if (ids.length + traffic.played + traffic.sent > 0) ids.push(traffic.id);
  for (const id of ids) tallies.get(deckDirectory)?.add(id);
}

/** The misses of one test. Only a replay has any: a run that may spend records what it lacks. */
export function missesOf(scope: string, { report, traffic, decisions }: RunResult): Miss[] {
  if (report.mode !== "replay") return [];
  const ofTasks = decisions.flatMap(({ id, key, kind, match, action, why, cause, refusedOutput }): Miss[] => {
    const problem = refusedOutput && `its output no longer passes its checks: ${refusedOutput}`;
    const isLacking = match === "missing" && action === "refused" && !report.ok;
    return match === "stale" || isLacking || problem ? [{ scope, id, key, kind, why, cause, problem }] : [];
  });
  const own = requestMiss(traffic);
  return own ? [{ scope, key: scope, ...own }, ...ofTasks] : ofTasks;
}

/** The first miss among the requests that were made outside any task. */
export function requestMiss({
  id,
  misses,
  why,
  needsSetting,
}: RunResult["traffic"]): Omit<Miss, "scope" | "key"> | undefined {
  const [problem] = misses;
  if (problem === undefined) return undefined;
  return { id, kind: TRAFFIC_KIND, why: why ?? [], cause: why && causeId(why), problem, needsSetting };
}

function usagePath(deckDirectory: string, runsDirectory: string): string {
  if (!existsSync(deckDirectory)) return unrecordedNotePath(deckDirectory, runsDirectory);
  const way = toPosix(relative(realpathSync(runsDirectory), realpathSync(deckDirectory)));
  return new State(runsDirectory).path("used", `${sha256(way).slice(0, 32)}.json`);
}

function tapeHashes(directory: string): Record<string, string> {
  const deck = new Deck(directory);
  return Object.fromEntries(deck.ids().map((id) => [id, fileHash(deck.pathOf(id))]));
}
