import { readFileSync } from "node:fs";
import { daysSince, nextTurn } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orError, orNothing, unlessError } from "../../core/fallible.ts";
import { groupBy } from "../../core/lists.ts";
import { getOrInsert } from "../../core/memo.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { DecidedCall } from "../../replay/choose/decided-call.ts";
import { isOnlyDiverged } from "../../replay/refresh/divergence.ts";
import { type DeckUsage, requestMiss } from "../../run/deck/usage.ts";
import { ownerOf } from "../../run/owners/deck-owner.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { RunResult } from "../../run/report.ts";
import { blobProblem, finalAttempt, hashOnlyFiles, whyHashOnly } from "../../tape/contents.ts";
import { isLfsPointer } from "../../tape/damage.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Manifest, Tape } from "../../tape/format.ts";
import type { ProjectDeck } from "../decks.ts";
import { costOf, decodeAttempts, keyOf, type Snapshot, snapshotOf } from "../read/snapshot.ts";
import { type DeckRunOptions, type RepeatableRun, repeatableRunOf, replayInScratch, resultFor } from "./deck-run.ts";
import { DEFAULT_MAX_AGE_DAYS, isFailing, isMatching, type Status } from "./statuses.ts";
import { hasLostItsFile, likelyNewPlace } from "./test-file.ts";

export interface SurveyOptions extends DeckRunOptions {
  /** In days. Default: 30. */
  maxAge?: number;

  /** Where tests and commands left the lists of what they used. Default: `runs` in the deck's project. */
  runsDir?: string;
}

/** How one tape stands, or one call that lacks a tape. */
export interface Standing {
  deck: string;
  /** The tape's path in its deck, without `.json`. */
  id: string;
  key: string;
  kind: string;
  status: Status;
  /** Null for a tape that is missing or cannot be read. */
  ageDays: number | null;
  costUsd: number | null;
  why: Difference[];
  /** For a changed tape: the id that it shares with the others which the same edit has reached. */
  cause?: string;
  /** It holds answers that `accept` kept for other requests than they were given to. */
  accepted?: true;
  problem?: string;
}

export interface Finding extends Standing {
  tape?: Tape;
  /** On a command's tape: the positions of the exchanges that its last run, a whole one, did not use. */
  unusedExchanges?: number[];
  /** The tape or one of its blobs is a Git LFS pointer, which stands for content that has been paid for already. */
  needsFetching?: boolean;
  /** For a tape that a test lacks: the name of that test. */
  scope?: string;
  /** Its miss is mended by a setting, which `problem` names. */
  needsSetting?: boolean;
  recordWith?: string[];
  renamedFrom?: string;
  /** The calls that reached it. */
  calls: DecidedCall[];
}

/** How a deck and each of its tapes stand against today's code. */
export interface Survey {
  deck: ProjectDeck;
  manifest: Manifest | undefined;
  snapshot: Snapshot;
  findings: Finding[];
  /** The run that reaches its tapes, if flowtape can repeat one. */
  repeatable?: RepeatableRun;
  replay?: RunResult;
  /** Why its run could not be followed to its end, where no finding explains that. */
  problem?: string;
  /** Whether it is known what a whole run uses. */
  isWhole: boolean;
  /** For the deck of a test file or a command: when that last ran in this checkout, or null. */
  lastRun?: string | null;
  /** The test file that it belongs to has been deleted. */
  isOrphan?: boolean;
  /** Where it belongs, if that file seems only to have moved. */
  movedTo?: string;
}

export function needsRecording(finding: Finding): boolean {
  return (isFailing(finding) || finding.status === "expired") && !finding.needsFetching;
}

/** A run that reaches several decks is replayed once. */
export async function surveyDecks(
  decks: ProjectDeck[],
  options: SurveyOptions,
  more: Pick<Plan, "refresh" | "accepts"> = {},
): Promise<Survey[]> {
  const replays = new Map<string, ReturnType<typeof replayInScratch>>();
  const replayOnce = (run: RepeatableRun) =>
    getOrInsert(replays, run.deck.directory, () => replayInScratch(run, options, more));
  const surveys: Survey[] = [];
  for (const deck of decks) surveys.push(await surveyDeck(deck, options, replayOnce));
  return surveys;
}

/** Replays a flow's deck in a scratch copy, spending nothing and leaving no trace. Other decks go by their last run. */
export async function surveyDeck(
  deck: ProjectDeck,
  options: SurveyOptions,
  replayOf = (repeatable: RepeatableRun) => replayInScratch(repeatable, options),
): Promise<Survey> {
  const read = orError(() => deck.manifest());
  const manifest = unlessError(read);
  // The child replays while this process reads the tapes.
  const isOrphan = hasLostItsFile(deck);
  const repeatable = isOrphan ? undefined : repeatableRunOf(deck);
  const replaying = repeatable && replayOf(repeatable);
  await nextTurn();
  const snapshot = snapshotOf(deck);
  const replayed = await replaying;
  if (unlessError(replayed)?.report.interrupted) throw new FlowtapeError("interrupted", "interrupted");
  const replay = repeatable && resultFor(deck, repeatable, unlessError(replayed));

  const owner = ownerOf(manifest);
  const usage = owner.lastUsage?.(deck, deck.runsDirectory(options.runsDir));
  const isWhole = replay ? replay.report.ok && manifest?.complete === true : isOrphan || usage?.whole === true;
  const lastRun = owner.lastUsage && (usage?.at ?? null);
  const survey: Survey = { deck, manifest, snapshot, findings: [], repeatable, replay, isWhole, lastRun, isOrphan };
  if (isOrphan) survey.movedTo = likelyNewPlace(deck, options.runsDir);
  else if (manifest && usage?.command) survey.manifest = { ...manifest, command: usage.command };
  survey.findings = findingsOf(survey, isOrphan ? undefined : usage, options);
  if (!read)
    return { ...survey, problem: `${deck.shown} has no deck.json\n  restore it from git, or record the deck again` };
  const error = [read, replayed].find((step) => step instanceof FlowtapeError);
  return { ...survey, problem: unexplainedFailure(survey) ?? error?.message };
}

function unexplainedFailure({ manifest, replay, findings }: Survey): string | undefined {
  if (!replay || replay.report.ok || findings.some(isFailing)) return undefined;
  const { error, problems } = replay.report;
  const { run, order } = manifest ?? {};
  // A failure that was kept on purpose happens again. That is a problem only if the run now misses some of its tapes.
  const listed = new Set(order);
  const isCutShort = findings.some(({ id, status }) => status === "unknown" && listed.has(id));
  if (!run?.ok && !run?.failed && problems.length === 0 && !isCutShort) return undefined;
  return `its replay fails: ${problems[0] ?? error?.message}${error?.at ? ` (${error.at})` : ""}`;
}

function findingsOf(
  { deck, manifest, snapshot, replay, isWhole }: Survey,
  usage: DeckUsage | undefined,
  { maxAge = DEFAULT_MAX_AGE_DAYS }: SurveyOptions,
): Finding[] {
  const calls = callsByTape(replay);
  const used = new Set([...calls.keys(), ...(usage?.tapes ?? [])]);
  if (replay?.traffic.played) used.add(replay.traffic.id);
  const unreached = isWhole ? "unused" : ownerOf(manifest).unreachedStatus;
  const findings = [...new Set([...calls.keys(), ...snapshot.tapes.keys()])].map((id) => {
    const finding = findingOf(deck, id, used.has(id) ? "fresh" : unreached, snapshot.tapes.get(id), calls.get(id));
    Object.assign(finding, damageOf(finding, snapshot) ?? changeOf(finding, maxAge));
    const positions = isWhole && finding.status !== "corrupt" && usage?.exchanges?.[id];
    if (positions && finding.tape) finding.unusedExchanges = unusedExchanges(finding.tape, new Set(positions));
    return finding;
  });
  const ownMiss = replay && requestMiss(replay.traffic);
  const misses = [ownMiss ? { ...ownMiss, key: "flow", scope: undefined } : [], usage?.misses ?? []].flat();
  for (const { id, key, kind, scope, why, cause, problem, needsSetting, recordWith, renamedFrom } of misses) {
    const known = findings.find((finding) => finding.id === id);
    if (!known)
      findings.push({ ...findingOf(deck, id, "missing"), key, kind, scope, problem, recordWith, renamedFrom });
    else if (known.status !== "corrupt")
      Object.assign(known, { status: "changed", why, cause, problem, needsSetting, recordWith });
  }
  for (const finding of findings) noteDamage(finding, deck);
  if (replay?.report.ok === false) findings.forEach(noteFailure);
  return findings;
}

function unusedExchanges(tape: Tape, used: Set<number>): number[] | undefined {
  const unused = [...(finalAttempt(tape).exchanges?.calls.keys() ?? [])].filter((at) => !used.has(at));
  return unused.length > 0 ? unused : undefined;
}

/** Finds what a merge has damaged. Decoding takes time, so it is tried only where the answers would be given again. */
function noteDamage(finding: Finding, deck: Deck): void {
  const { id, status, tape } = finding;
  if (status === "corrupt" && !tape) finding.key = keyInText(deck, id) ?? finding.key;
  if (!tape || (status !== "changed" && status !== "unplayable")) return;
  const damage = orError(() => decodeAttempts(tape, deck.blobs));
  if (damage instanceof FlowtapeError)
    Object.assign(finding, { status: "corrupt", why: [], cause: undefined, problem: damage.message });
}

/** The key in the text of a tape that does not parse. A file's name may be only a hash of it. */
function keyInText(deck: Deck, id: string): string | undefined {
  return orNothing(() => JSON.parse(/^ {2}"key": (".*"),\r?$/m.exec(readFileSync(deck.pathOf(id), "utf8"))?.[1] ?? ""));
}

function noteFailure(finding: Finding): void {
  if (!finding.tape?.failed || !isMatching(finding)) return;
  const { stop, reason = stop } = finalAttempt(finding.tape);
  Object.assign(finding, { status: "failed", problem: `its failure ended the recording: ${reason}` });
}

/**
 * The replay's calls, by the id of their tape. A call that borrowed is listed under the tape that it lacks. A call
 * with no tape is left out if the flow cancelled it, since it then needs none.
 */
function callsByTape(replay: RunResult | undefined): Map<string, DecidedCall[]> {
  const needsNoTape = ({ action, problem }: DecidedCall) =>
    action === "executed" || (replay?.report.ok && action === "refused" && problem === undefined);
  const calls = replay?.decisions.filter((call) => call.match !== "missing" || !needsNoTape(call)) ?? [];
  return groupBy(calls, ({ match, id, ownId }) => (match === "borrowed" ? ownId : id));
}

function findingOf(
  deck: ProjectDeck,
  id: string,
  status: Status,
  stored?: Tape | FlowtapeError,
  calls: DecidedCall[] = [],
): Finding {
  const tape = unlessError(stored);
  return {
    deck: deck.shown,
    id,
    key: tape?.key ?? calls.find((call) => call.ownId === id)?.key ?? keyOf(id, stored),
    kind: tape?.kind ?? calls[0]?.kind ?? (id.split("/").at(-2) as string),
    status,
    ageDays: tape ? Math.floor(daysSince(tape.recordedAt)) : null,
    costUsd: costOf(tape),
    why: [],
    ...(tape?.accepted && { accepted: true }),
    tape,
    calls,
  };
}

const holdsAnswers = ({ attempts }: Tape) => attempts.some(({ exchanges, tasks }) => exchanges ?? tasks);

/** The status of a tape that is missing or corrupt. */
function damageOf({ id, calls }: Finding, { tapes, blobs }: Snapshot): Partial<Finding> | undefined {
  const tape = tapes.get(id);
  if (!tape) return { status: "missing" };
  const problem = calls.find((call) => call.match === "corrupt" && call.id === id)?.problem;
  // Playing a tape reads its files' blobs, so those need no second check.
  const wasRead = (tape: Tape) => !problem && calls.some(({ action }) => action === "played") && !holdsAnswers(tape);
  if (!(tape instanceof FlowtapeError) && wasRead(tape)) return undefined;
  const damage = tape instanceof FlowtapeError ? tape : blobProblem(tape, blobs);
  if (damage) return { status: "corrupt", problem: damage.message, needsFetching: isLfsPointer(damage) };
  return problem === undefined ? undefined : { status: "corrupt", problem };
}

/** The status of a sound tape that the run reaches, unless it is fresh. */
function changeOf({ status, tape, calls }: Finding, maxAge: number): Partial<Finding> | undefined {
  if (!tape || status !== "fresh") return undefined;
  // A task that runs in every replay needs nothing of its tape but the exchanges.
  const relying = calls.filter(({ action }) => action !== "executed" || holdsAnswers(tape));
  if (calls.length > 0 && relying.length === 0) return undefined;
  const lacking = hashOnlyFiles(tape).map(whyHashOnly);
  if (lacking.length > 0 && !calls.some(({ action }) => action === "executed"))
    return { status: "unplayable", problem: `it holds a file by hash only: ${lacking.join(", ")}` };
  const { why, cause } = relying.find(({ match }) => match !== "exact") ?? {};
  if (why) return { status: "changed", why, cause, problem: isOnlyDiverged(why) ? tape.diverged?.problem : undefined };
  const refused = calls.find(({ refusedOutput }) => refusedOutput !== undefined)?.refusedOutput;
  if (refused) return { status: "changed", problem: `its output no longer passes its checks: ${refused}` };
  const failed = calls.find(({ problem }) => problem !== undefined);
  if (failed) return { status: "unplayable", problem: failed.problem };
  return daysSince(tape.recordedAt) > maxAge ? { status: "expired" } : undefined;
}

/** The findings that started after one of `causes` had ended, and so may depend on it, each with the latest such cause. */
export function followers(findings: readonly Finding[], causes: readonly Finding[]): Map<Finding, Finding> {
  const ends = causes
    .flatMap((cause) =>
      cause.calls.map((call) => ({ cause, fork: call.fork, ended: call.ended ?? Number.POSITIVE_INFINITY })),
    )
    .sort((a, b) => a.ended - b.ended);
  const forkStarts = new Map<string | undefined, number>();
  for (const { fork, started } of findings.flatMap(({ calls }) => calls))
    forkStarts.set(fork, Math.min(started, forkStarts.get(fork) ?? started));
  const isCause = new Set(causes);
  const found = new Map<Finding, Finding>();
  for (const finding of findings) {
    const started = Math.max(-1, ...finding.calls.map((call) => call.started));
    // A fork that was already under way does not see what another fork does.
    const own = finding.calls[0]?.fork;
    const began = own === undefined ? started : (forkStarts.get(own) as number);
    const isSeen = ({ fork, ended }: (typeof ends)[number]) =>
      ended < (fork === undefined || fork === own ? started : began);
    const earlier = isCause.has(finding) ? [] : ends.filter(isSeen);
    // Work on one unit most likely follows from work on the same.
    const likeliest = earlier.findLast(({ cause }) => cause.tape?.unit === finding.tape?.unit) ?? earlier.at(-1);
    if (likeliest) found.set(finding, likeliest.cause);
  }
  return found;
}
