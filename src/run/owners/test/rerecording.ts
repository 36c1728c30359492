/**
 * `flowtape rerecord -- COMMAND` and the tests that its command runs talk through a directory. It holds what is asked of
 * the tests, and a log of what they have spent, so that the limits hold across the runner's workers.
 */

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Budget } from "../../../context/budget.ts";
import { orNothing } from "../../../core/fallible.ts";
import { pathWithin } from "../../../core/fs/paths.ts";
import { ownEntry } from "../../../core/json.ts";
import { randomUUID } from "../../../core/load/crypto.ts";
import { unobserved } from "../../../core/process/activity.ts";
import { sumUsage } from "../../../core/types/task-result.ts";
import { spends } from "../../../flow/journal/run-format.ts";
import { type EarlierCalls, joinEarlierCalls } from "../../../http/models/cost-limit.ts";
import type { Plan, Redo } from "../../plan/plan.ts";
import type { RunReport } from "../../report.ts";

const VARIABLE = "FLOWTAPE_RERECORD";

export interface RerecordRequest
  extends Pick<Plan, "maxCost" | "maxLaunches" | "concurrency" | "recordMaxFileMb" | "keepFailures" | "preflight"> {
  /** The decks outside this directory only replay. */
  directory: string;
  /** By deck, the only tests that may spend. By default, all may. */
  tests?: Record<string, string[]>;
  redo: Redo;
}

export type Spending = Pick<RunReport, "costUsd" | "launches" | "answers">;

/** Written as each test ends. `spent` is the total so far of its `group`: its file, or itself if it has none. */
interface LogLine {
  group: string;
  spent: Spending;
  earlierCalls: EarlierCalls;
  deck: string;
  recorded: string[];
}

/** Returns the variables that make a command's tests carry the request out. */
export function writeRequest(directory: string, request: RerecordRequest): Record<string, string> {
  writeFileSync(join(directory, "request.json"), JSON.stringify(request));
  writeFileSync(join(directory, "log.jsonl"), "");
  return { FLOWTAPE_MODE: "record-missing", [VARIABLE]: directory };
}

export function readLog(directory: string): { lines: LogLine[]; spent: Spending } {
  const text = readFileSync(join(directory, "log.jsonl"), "utf8");
  const lines = text.split("\n").flatMap((line): LogLine[] => orNothing(() => [JSON.parse(line)]) ?? []);
  const totals = [...new Map(lines.map(({ group, spent }) => [group, spent])).values()];
  const sum = (of: (one: Spending) => number) => totals.reduce((total, one) => total + of(one), 0);
  const costUsd = sumUsage(totals.map((one) => ({ costUsd: one.costUsd ?? undefined })))?.costUsd ?? null;
  const answers = { reused: sum((one) => one.answers.reused), paid: sum((one) => one.answers.paid) };
  return { lines, spent: { costUsd, launches: sum((one) => one.launches), answers } };
}

/** Read as flowtape loads, since a test may replace `process.env`. */
const shared = process.env[VARIABLE];
let request: RerecordRequest | undefined;

/**
 * The plan of a test as `rerecord` wants it; unchanged in any other run. With `anyTest` it is for a whole file, which
 * may spend if one of its tests may.
 */
export function underRerecord(plan: Plan, { anyTest = false } = {}): Plan {
  const { deck, subject } = plan;
  if (!shared || deck === undefined || !spends(plan.mode)) return plan;
  request ??= JSON.parse(unobserved(() => readFileSync(join(shared, "request.json"), "utf8"))) as RerecordRequest;
  const { directory, tests, maxCost, maxLaunches, ...settings } = request;
  const named = tests && (ownEntry(tests, deck) ?? []);
  const isChosen = !named || (anyTest ? named.length > 0 : named.includes(subject.scope as string));
  if (!isChosen || pathWithin(directory, deck) === undefined) return { ...plan, mode: "replay", redo: undefined };
  const { spent, lines = [] } = (maxCost ?? maxLaunches) === undefined ? {} : readLog(shared);
  const left = (own: number | undefined, limit: number | undefined, used: number) =>
    limit === undefined ? own : Math.max(0, Math.min(own ?? limit, limit - used));
  return {
    ...plan,
    ...settings,
    mode: "record-missing",
    keepFailures: settings.keepFailures || plan.keepFailures,
    maxCost: left(plan.maxCost, maxCost, spent?.costUsd ?? 0),
    earlierCalls: joinEarlierCalls(lines.map((line) => line.earlierCalls)),
    maxLaunches: left(plan.maxLaunches, maxLaunches, spent?.launches ?? 0),
  };
}

const groups = new WeakMap<Budget, string>();

/** `outermost` is the budget of the test's file, or its own. */
export function logForRerecord(deck: string, outermost: Budget, { recorded }: RunReport): void {
  if (!shared) return;
  const group = groups.get(outermost) ?? randomUUID();
  groups.set(outermost, group);
  const { costUsd, launches, answers } = outermost;
  const line: LogLine = {
    group,
    spent: { costUsd, launches, answers },
    earlierCalls: outermost.limit.earlierCalls,
    deck,
    recorded: recorded?.tapes ?? [],
  };
  appendFileSync(join(shared, "log.jsonl"), `${JSON.stringify(line)}\n`);
}
