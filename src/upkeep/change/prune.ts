import { readdirSync, rmdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { unlessError } from "../../core/fallible.ts";
import { writing } from "../../core/fs/access.ts";
import { TEMPORARY_FILE } from "../../core/fs/atomic-write.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { removeWithEmptyParents } from "../../core/fs/remove.ts";
import { isAbandoned } from "../../core/process/owner-tag.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { isOk } from "../../core/types/task-result.ts";
import { storeExchanges } from "../../http/record/store.ts";
import { ownerOf } from "../../run/owners/deck-owner.ts";
import { MemoryBlobs } from "../../tape/blobs.ts";
import { finalAttempt, tapeBlobs } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import { markDeck } from "../../tape/deck-lock.ts";
import { exchangeCount } from "../../tape/exchanges/parts.ts";
import type { Manifest } from "../../tape/format.ts";
import { contentHash } from "../../tape/lineage.ts";
import { SCOPES_DIRECTORY } from "../../tape/names.ts";
import { lookAt } from "../../workspace/disk.ts";
import { type ProjectDeck, requireDecks } from "../decks.ts";
import { exchangesOf, type Snapshot, snapshotOf } from "../read/snapshot.ts";
import { isUnreached } from "../survey/statuses.ts";
import { type Finding, type Survey, type SurveyOptions, surveyDeck } from "../survey/survey.ts";

export interface PruneOptions extends Omit<SurveyOptions, "maxAge"> {
  /** Deletes. Without it, the report only lists what would go. */
  yes?: boolean;
  /** Also takes the exchanges that a command's last run did not make. Only its user knows that it had no filter. */
  exchanges?: boolean;
}

export interface PruneReport {
  ok: true;
  deleted: boolean;
  tapes: { deck: string; id: string; key: string }[];
  /** How many exchanges go from each command's tape that stays. */
  exchanges: { deck: string; id: string; count: number }[];
  blobs: { deck: string; hash: string; bytes: number }[];
  /** The decks that go whole, since their test file has been deleted. */
  decks: string[];
  /** The decks in which something was left that might be needed, and why. */
  spared: { deck: string; reason: string }[];
}

export async function prune(directory?: string, options: PruneOptions = {}): Promise<PruneReport> {
  const deleted = options.yes === true;
  const report: PruneReport = { ok: true, deleted, tapes: [], exchanges: [], blobs: [], decks: [], spared: [] };
  const decks = requireDecks(directory, options);
  for (const deck of decks) {
    const survey = await surveyDeck(deck, options);
    const release = deleted ? markDeck(deck, "pruning") : undefined;
    try {
      writing(deck.shown, () => pruneDeck(survey, report, options));
    } finally {
      release?.();
    }
  }
  // A deck inside another goes first, and only after the outer one has told that its file is gone.
  for (const deck of decks.reverse()) if (deleted && report.decks.includes(deck.shown)) removeDeck(deck);
  return report;
}

/** Why a tape that the deck's run does not reach might be needed all the same. */
export function whyUnprunable({ manifest, isWhole, isOrphan, movedTo, findings, replay }: Survey): string | undefined {
  if (movedTo) return `its test file seems to have moved; see ${FLOWTAPE} freshness`;
  if (isOrphan) return undefined;
  if (!manifest?.complete) return "its recording did not end";
  if (manifest.run?.ok === false) return "its last recording failed";
  if (!isWhole) return ownerOf(manifest).whyNotWhole;
  const failed = replay?.report.tasks.find(({ stop }) => !isOk(stop) && stop !== "cancelled");
  if (failed) return `${failed.key} fails in its replay, and tapes may be waiting behind it`;
  const due = findings.find(({ status }) => status === "changed" || status === "missing");
  return due && `${due.key} is ${due.status}, and recording it again may lead to other tasks`;
}

function pruneDeck(survey: Survey, report: PruneReport, options: PruneOptions): void {
  const { deck, manifest } = survey;
  const { shown } = deck;
  const spare = (reason: string) => report.spared.push({ deck: shown, reason });
  const current = snapshotOf(deck);
  if (deck.isBeingRecorded || !sameTapes(current, survey.snapshot)) {
    spare("it is being recorded");
    return;
  }

  const reason = whyUnprunable(survey);
  const unreached = survey.findings.filter(isUnreached);
  const unused = reason === undefined ? unreached : [];
  const isUnfinished = !survey.isOrphan && (!manifest?.complete || manifest.run?.ok === false);
  const mayHoldUnused = ownerOf(manifest).lastUsage !== undefined && survey.findings.length > 0;
  if (reason !== undefined && (unreached.length > 0 || isUnfinished || mayHoldUnused)) spare(reason);
  if (isUnfinished || !manifest) return;

  for (const { id } of unused) current.tapes.delete(id);
  const trimmed = reason === undefined && options.exchanges ? trimmedTapes(survey) : [];
  for (const { id, tape } of trimmed) current.tapes.set(id, tape);
  report.exchanges.push(...trimmed.map(({ id, count }) => ({ deck: shown, id, count })));
  const kept = [...current.tapes.values()].map(unlessError);
  const needed = new Set(kept.flatMap((tape) => (tape ? tapeBlobs(tape) : [])));
  let orphans = deck.blobs.list().filter((hash) => !needed.has(hash));
  if (orphans.length > 0 && kept.includes(undefined)) {
    spare("one of its tapes cannot be read, and may need any of its blobs");
    orphans = [];
  }
  report.tapes.push(...unused.map(({ id, key }) => ({ deck: shown, id, key })));
  report.blobs.push(...orphans.map((hash) => ({ deck: shown, hash, bytes: statSync(deck.blobs.pathOf(hash)).size })));
  if (survey.isOrphan && kept.length === 0) report.decks.push(shown);
  if (report.deleted) remove(deck, manifest, { unused, trimmed, orphans }, current);
}

function remove(
  deck: Deck,
  manifest: Manifest,
  { unused, trimmed, orphans }: { unused: Finding[]; trimmed: ReturnType<typeof trimmedTapes>; orphans: string[] },
  current: Snapshot,
): void {
  // Tapes go first, so that a kill never leaves one without its blobs.
  for (const { id } of unused) deck.remove(id);
  for (const { id, tape, blobs } of trimmed) {
    if (exchangeCount(tape) > 0) deck.write(tape, blobs);
    else deck.remove(id);
  }
  const order = manifest.order.filter((id) => current.tapes.has(id));
  if (unused.length > 0 && order.length < manifest.order.length) deck.writeManifest({ ...manifest, order });
  for (const hash of orphans) removeWithEmptyParents(deck.blobs.pathOf(hash), deck.directory);
  removeLeftovers(deck);
}

/** The tapes without their unused exchanges. Later requests refer to earlier ones, so the rest are stored anew. */
function trimmedTapes({ findings, deck }: Survey) {
  return findings.flatMap(({ id, tape, unusedExchanges }) => {
    if (!tape || !unusedExchanges) return [];
    const attempt = finalAttempt(tape);
    const isGone = new Set(unusedExchanges);
    const kept = exchangesOf(attempt, deck.blobs).filter((_, at) => !isGone.has(at));
    const blobs = new MemoryBlobs(deck.blobs);
    const exchanges = storeExchanges(kept, { blobs, redactor: new Redactor([], {}), places: new PathPlaceholders({}) });
    return { id, count: isGone.size, tape: { ...tape, attempts: [{ ...attempt, exchanges }] }, blobs };
  });
}

function removeDeck(deck: ProjectDeck): void {
  writing(deck.shown, () => deck.removeEmptied());
  // A deck of inner runs leaves the directory that held it.
  const holder = dirname(deck.directory);
  if (deck.outer && readdirSync(holder).length === 0) rmdirSync(holder);
}

function sameTapes(a: Snapshot, b: Snapshot): boolean {
  const stamps = ({ tapes }: Snapshot) =>
    JSON.stringify([...tapes].map(([id, tape]) => [id, "recordedAt" in tape && contentHash(tape)]));
  return stamps(a) === stamps(b);
}

/** The directories that hold this deck's tapes and blobs. Those of a deck inside it do not match. */
const OWN_DIRECTORY = new RegExp(`^(_blobs/..|(${SCOPES_DIRECTORY}/[^/]+/)?[^/]+|${SCOPES_DIRECTORY}/[^/]+)$`);

/** The temporary files of writers that were killed, and the directories that a killed prune had emptied. */
function removeLeftovers({ directory }: Deck): void {
  for (const name of readdirSync(directory, { recursive: true, encoding: "utf8" }).map(toPosix).sort().reverse()) {
    const path = join(directory, name);
    const owner = TEMPORARY_FILE.exec(basename(name))?.[1];
    if (owner && isAbandoned(owner)) rmSync(path, { recursive: true, force: true });
    else if (OWN_DIRECTORY.test(name) && lookAt(path)?.isDirectory() && readdirSync(path).length === 0) rmdirSync(path);
  }
}
