import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { nextTurn, now } from "../../core/clock.ts";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { unlessError } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { shellCommand } from "../../core/process/shell.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { DecidedCall } from "../../replay/choose/decided-call.ts";
import { launch } from "../../run/isolate/launch.ts";
import { ownerOf } from "../../run/owners/deck-owner.ts";
import { planRun } from "../../run/owners/flow/run-flow.ts";
import { parseEntry } from "../../run/plan/entry.ts";
import type { RunOptions } from "../../run/plan/options.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { RunResult } from "../../run/report.ts";
import { blobProblem, hashOnlyFiles, tapeUsage, whyHashOnly } from "../../tape/contents.ts";
import { isLfsPointer } from "../../tape/damage.ts";
import type { Deck } from "../../tape/deck.ts";
import type { DeckRun, Manifest, Tape } from "../../tape/format.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { manifestOf, projectOfDeck, type UpkeepOptions } from "../decks.ts";
import { keyOf, type Snapshot, snapshotOf } from "../read/snapshot.ts";
import { DEFAULT_MAX_AGE_DAYS, FAILING, type Status } from "./statuses.ts";
import { unusedExchanges } from "./unused-exchanges.ts";

export interface SurveyOptions extends UpkeepOptions {
  /** In days. Default: 30. */
  maxAge?: number;
  /** A config file to use in place of the deck's own. */
  config?: string;
  /** Where tests and commands left the lists of what they used. Default: `runs` in the deck's project. */
  runsDir?: string;
  signal?: AbortSignal;
}

/** How one tape stands, or one call that lacks a tape. */
export interface Standing {
  /** The tape's path in its deck, without `.json`. */
  id: string;
  key: string;
  kind: string;
  status: Status;
  /** Null for a tape that is missing or cannot be read. */
  ageDays: number | null;
  costUsd: number | null;
  why: Difference[];
  problem?: string;
}

export interface Finding extends Standing {
  tape?: Tape;
  /** On a command's tape: the positions of the exchanges that its last run, a whole one, did not use. */
  unusedExchanges?: number[];
  /** The tape or one of its blobs is a Git LFS pointer. */
  isLfsPointer?: boolean;
  /** The calls that reached it. */
  calls: DecidedCall[];
}

/** How a deck and each of its tapes stand against today's code. */
export interface Survey {
  deck: Deck;
  /** Its path, as the user would type it. */
  shown: string;
  manifest: Manifest | undefined;
  project: string;
  snapshot: Snapshot;
  findings: Finding[];
  replay?: RunResult;
  /** Why its run could not be followed to its end, where no finding explains that. */
  problem?: string;
  /** Whether it is known what a whole run uses. */
  isWhole: boolean;
}

/** The plan for a deck's own run, in a scratch copy. */
export function planDeckRun(run: DeckRun & { entry: string }, project: string, options: RunOptions): Plan {
  return planRun(run.entry, undefined, { ...options, cwd: project, name: run.flow, scratch: true });
}

export function hasEntry(run: DeckRun | undefined): run is DeckRun & { entry: string } {
  return typeof run?.entry === "string";
}

/** Replays a flow's deck in a scratch copy, spending nothing and leaving no trace. Other decks go by their last run. */
export async function surveyDeck(deck: Deck, options: SurveyOptions): Promise<Survey> {
  const cwd = resolve(options.cwd ?? ".");
  const read = manifestOf(deck);
  const manifest = unlessError(read);
  const project = projectOfDeck(deck, manifest, cwd);
  const shown = shownPath(deck.directory, cwd);
  const run = manifest?.run;
  // The child replays while this process reads the tapes.
  const replaying = hasEntry(run) ? replayOf(deck, run, project, options) : undefined;
  await nextTurn();
  const snapshot = snapshotOf(deck);
  const replayed = await replaying;
  const replay = unlessError(replayed);
  if (replay?.report.interrupted) throw new FlowtapeError("interrupted", "interrupted");

  const owner = ownerOf(manifest);
  const usage = owner.lastUsage?.(deck, options.runsDir ? resolve(cwd, options.runsDir) : join(project, "runs"));
  const used = new Set(usage?.tapes);
  if (replay && replay.traffic.played > 0) used.add(replay.traffic.id);
  const isWhole = replay ? replay.report.ok && manifest?.complete === true : usage?.whole === true;
  const calls = callsByTape(replay);
  const isReached = (id: string) => used.has(id) || calls.has(id);
  const findings = [...new Set([...calls.keys(), ...snapshot.tapes.keys()])].flatMap((id) => {
    const unreached = isWhole ? "unused" : owner.unreachedStatus;
    return findingOf(id, snapshot, calls.get(id) ?? [], isReached(id) ? "fresh" : unreached, options) ?? [];
  });
  for (const finding of isWhole ? findings : []) {
    const positions = usage?.exchanges?.[finding.id];
    const unused =
      positions && finding.tape && finding.status !== "corrupt" && unusedExchanges(finding.tape, positions);
    if (unused && unused.length > 0) finding.unusedExchanges = unused;
  }
  if (replay?.traffic.misses.length) noteMiss(findings, replay.traffic);

  const isExplained = findings.some(({ status }) => FAILING.includes(status));
  // A run that failed when it was recorded may fail again. That is a problem only if it now misses some of its tapes.
  const listed = new Set(manifest?.order);
  const isCutShort = findings.some(({ id, status }) => status === "unknown" && listed.has(id));
  const { error, problems = [], ok } = replay?.report ?? {};
  let problem = [read, replayed].find((step) => step instanceof FlowtapeError)?.message;
  if (!read) problem = `${shown} has no deck.json\n  restore it from git, or record the deck again`;
  else if (replay && !ok && !isExplained && (run?.ok === true || problems.length > 0 || isCutShort)) {
    problem = `its replay fails: ${problems[0] ?? error?.message}${error?.at ? ` (${error.at})` : ""}`;
  }
  return { deck, shown, manifest, project, snapshot, findings, replay, problem, isWhole };
}

async function replayOf(deck: Deck, run: DeckRun & { entry: string }, project: string, options: SurveyOptions) {
  const config = options.config && resolve(options.cwd ?? ".", options.config);
  const { file, name } = parseEntry(run.entry, project);
  if (!existsSync(file)) {
    const command = shellCommand("flowtape", "run", `NEW_FILE:${name}`, "--record-missing", shownPath(deck.directory));
    return new UsageError(
      "no_such_flow",
      `cannot read the flow ${shownPath(file, project)}: no such file\n  if it has moved, tell the deck where to: ${command}`,
    );
  }
  try {
    const plan = planDeckRun(run, project, { replay: deck.directory, strict: false, config });
    return await launch(
      { ...plan, leavesNoTrace: true },
      { signal: options.signal, onEvent: () => {}, output: "ignore" },
    );
  } catch (error) {
    if (error instanceof FlowtapeError) return error;
    throw error;
  }
}

/**
 * The replay's calls, by the id of their tape. A call that borrowed is listed under the tape that it lacks. A call
 * with no tape is left out if the flow cancelled it, since it then needs none.
 */
function callsByTape(replay: RunResult | undefined): Map<string, DecidedCall[]> {
  const calls = new Map<string, DecidedCall[]>();
  for (const decision of replay?.decisions ?? []) {
    if (decision.match === "missing" && decision.action === "executed") continue;
    const isCancelled = replay?.report.ok && decision.action === "refused" && decision.problem === undefined;
    if (isCancelled && decision.match === "missing") continue;
    const id = decision.match === "borrowed" ? decision.ownId : decision.id;
    calls.set(id, [...(calls.get(id) ?? []), decision]);
  }
  return calls;
}

function findingOf(
  id: string,
  snapshot: Snapshot,
  calls: DecidedCall[],
  otherwise: Status,
  options: SurveyOptions,
): Finding | undefined {
  const stored = snapshot.tapes.get(id);
  const tape = unlessError(stored);
  const [first] = calls;
  const age = tape && Math.max(0, now() - Date.parse(tape.recordedAt)) / 86_400_000;
  const finding: Finding = {
    id,
    key: tape?.key ?? calls.find((call) => call.ownId === id)?.key ?? keyOf(id, stored),
    kind: tape?.kind ?? first?.kind ?? (id.split("/").at(-2) as string),
    status: otherwise,
    ageDays: age === undefined ? null : Math.floor(age),
    costUsd: (tape && tapeUsage(tape)?.costUsd) ?? null,
    why: [],
    tape,
    calls,
  };
  const as = (status: Status, problem?: string): Finding => ({ ...finding, status, problem });
  const corrupt = (error: FlowtapeError) => ({ ...as("corrupt", error.message), isLfsPointer: isLfsPointer(error) });
  if (stored instanceof FlowtapeError) return corrupt(stored);
  if (!tape) return as("missing");

  const isPlayed =
    calls.some((call) => call.action === "played") && !tape.attempts.some((it) => it.exchanges ?? it.tasks);
  const broken = calls.find((call) => call.match === "corrupt" && call.id === id)?.problem;
  const damage = isPlayed && broken === undefined ? undefined : blobProblem(tape, snapshot.blobs);
  if (damage) return corrupt(damage);
  if (broken !== undefined) return as("corrupt", broken);
  if (otherwise === "unused" || otherwise === "unknown") return finding;
  // A task that runs in every replay needs nothing of its tape but the exchanges.
  const needsTape = (call: DecidedCall) =>
    call.action !== "executed" || tape.attempts.some((it) => it.exchanges ?? it.tasks);
  const relying = calls.filter(needsTape);
  if (calls.length > 0 && relying.length === 0) return finding;
  const lacking = hashOnlyFiles(tape).map(whyHashOnly);
  if (lacking.length > 0 && !calls.some((call) => call.action === "executed"))
    return as("unplayable", `it holds a file by hash only: ${lacking.join(", ")}`);
  const stale = relying.find((call) => call.match !== "exact");
  if (stale) return { ...as("changed"), why: stale.why };
  const refused = calls.find((call) => call.refusedOutput !== undefined);
  if (refused) return as("changed", `its output no longer passes its checks: ${refused.refusedOutput}`);
  const failed = calls.find((call) => call.problem !== undefined);
  if (failed) return as("unplayable", failed.problem);
  return (age as number) > (options.maxAge ?? DEFAULT_MAX_AGE_DAYS) ? as("expired") : finding;
}

/** The flow's own body made a request that its tape cannot answer. */
function noteMiss(findings: Finding[], { id, misses: [problem] }: RunResult["traffic"]): void {
  const known = findings.find((finding) => finding.id === id);
  if (known && known.status !== "corrupt") Object.assign(known, { status: "changed", problem });
  else if (!known) {
    findings.push({
      id,
      key: "flow",
      kind: TRAFFIC_KIND,
      status: "missing",
      ageDays: null,
      costUsd: null,
      why: [],
      problem,
      calls: [],
    });
  }
}

/** The findings that started after one of `causes` had ended, and so may depend on it, each with the latest such cause. */
export function followers(findings: readonly Finding[], causes: readonly Finding[]): Map<Finding, Finding> {
  const ends = causes
    .flatMap((cause) => cause.calls.map((call) => ({ cause, ended: call.ended ?? Number.POSITIVE_INFINITY })))
    .sort((a, b) => a.ended - b.ended);
  const isCause = new Set(causes);
  const found = new Map<Finding, Finding>();
  for (const finding of findings) {
    const started = Math.max(-1, ...finding.calls.map((call) => call.started));
    const earlier = isCause.has(finding) ? [] : ends.filter(({ ended }) => ended < started);
    // Work on one unit most likely follows from work on the same.
    const likeliest = earlier.findLast(({ cause }) => cause.tape?.unit === finding.tape?.unit) ?? earlier.at(-1);
    if (likeliest) found.set(finding, likeliest.cause);
  }
  return found;
}
