/** A run directory as the page shows it. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { isObject } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import { isAlive } from "../../core/process/process-tree.ts";
import type { AttemptSummary, ForkEvent, RunEvent, TaskEvent } from "../../core/types/events.ts";
import { fileNameOf } from "../../flow/journal/run-directory.ts";
import { captureOf, type RunInfo, readJournal, readRunInfo, spends } from "../../flow/journal/run-format.ts";
import { jsonOf } from "../../http/body/body.ts";
import { familyId, numbered, splitId } from "../../tape/names.ts";
import { type Catalog, confine } from "../catalog.ts";
import { isProblem } from "../protocol.ts";
import { gitFileView } from "./files.ts";
import { field, orProblem, remark, valueView } from "./text.ts";

function infoOf(directory: string): RunInfo {
  confine(directory, "run.json");
  return readRunInfo(directory);
}

function stateOf({ finishedAt, pid, ok, haltedAt }: RunInfo) {
  if (finishedAt === undefined) return isAlive(pid) ? "running" : "killed";
  if (!ok) return "failed";
  return haltedAt === undefined ? "ok" : "halted";
}

/** The newest first. */
export function runSummaries(catalog: Catalog) {
  const summaries = [...catalog.runs].map(([run, directory]) => {
    const info = orProblem(() => infoOf(directory));
    if (isProblem(info)) return { run, state: "corrupt" };
    const { mode, ok, startedAt } = info;
    // Only such a run has captured what no deck may hold.
    const isSearched = mode === "live" || (spends(mode) && !ok);
    return { run, state: stateOf(info), mode, startedAt: Date.parse(startedAt) || undefined, isSearched };
  });
  return summaries.sort((a, b) => (b.startedAt ?? 0) - (a.startedAt ?? 0));
}

export type RunView = ReturnType<typeof runView>;

export function runView(catalog: Catalog, run: string) {
  const directory = catalog.run(run);
  const info = infoOf(directory);
  confine(directory, "journal.jsonl");
  const { rows, unreadable } = readJournal(directory);
  const { mode, answers, haltedAt } = info;
  const state = stateOf(info);
  const tasks = tasksOf(rows, new Set(captureOf(directory).ids()));
  const startedAt = Date.parse(info.startedAt) || 0;
  const lastSign = tasks.reduce((last, task) => Math.max(last, task.endedAt ?? task.starts.at(-1) ?? 0), startedAt);
  const deckPath = catalog.deckPathOf(directory);
  const deck = deckPath && catalog.nameOf(deckPath);
  const warnings = rows.flatMap((row) => (row.event === "warning" && remark(row.message)) || []);
  if (unreadable > 0 && state !== "running") warnings.push(`Rows of the journal that cannot be read: ${unreadable}`);
  return {
    ...{ run, mode, state, startedAt, warnings, tasks, answers, haltedAt },
    endedAt: state === "running" ? Date.now() : Date.parse(info.finishedAt ?? "") || lastSign,
    deck: deck !== undefined && catalog.decks.has(deck) ? deck : undefined,
    commit: info.commit?.slice(0, 12),
    costUsd: info.costUsd ?? rows.findLast((row) => row.event === "cost")?.costUsd,
    forks: forksOf(directory, rows, state !== "running"),
    error: info.error && field(info.error),
    value: valueView(info.value ?? undefined),
  };
}

/** What a fork is called once its run is over, if it was not merged by then. */
const AFTER_RUN: Record<string, string> = { ended: "left", working: "unfinished" };

function forksOf(directory: string, rows: RunEvent[], isOver: boolean) {
  const forks = new Map<string, Partial<ForkEvent>>();
  for (const row of rows) {
    if (row.event === "fork") forks.set(row.name, row);
    // A journal from before format 3 names a fork only in the rows of its tasks.
    else if ("fork" in row && row.fork !== undefined && !forks.has(row.fork)) forks.set(row.fork, {});
  }
  return [...forks].map(([name, { state = "", reason }]) => {
    const files = readInside(directory, `forks/${fileNameOf(name)}.diff`).split(/^(?=diff --git )/m);
    const label = (isOver && AFTER_RUN[state]) || state;
    return { name, state, label, reason: remark(reason), files: files.filter(Boolean).map(gitFileView) };
  });
}

/** Empty for a file that is not there. */
function readInside(directory: string, name: string): string {
  confine(directory, name);
  return orNothing(() => readFileSync(join(directory, name), "utf8")) ?? "";
}

type Begun = Pick<TaskEvent, "key" | "kind" | "parent" | "fork" | "source" | "startedAt" | "history">;

export interface RunTask extends Begun, Partial<Pick<TaskEvent, "stop" | "reason" | "stale" | "borrowed" | "endedAt">> {
  /** Tells apart the calls with one key and kind, which were made inside different tasks or attempts. From 1. */
  call: number;
  /** The position among the run's tasks of the one that called it. */
  caller?: number;
  /** When each attempt began, where the journal says. */
  starts: number[];
  /** The ids of its tape in the run's deck, and in the run's own directory. A nested task is on its caller's tape. */
  id?: string;
  captureId?: string;
}

/** A run's tasks in the order in which they began, unfinished ones included. A nested task follows its caller. */
function tasksOf(rows: RunEvent[], captured: Set<string>): RunTask[] {
  const tasks: RunTask[] = [];
  const unfinished = new Map<string, RunTask[]>();
  for (const row of rows) {
    if (row.event !== "attempt" && row.event !== "retry" && row.event !== "task") continue;
    const { key, kind, parent } = row;
    // Keys are unique only among the tasks of one attempt, so a nested task's may come again.
    const identity = JSON.stringify([parent, kind, key]);
    const open = unfinished.get(identity) ?? [];
    if (row.event === "retry") {
      open.find(({ starts, history }) => starts.length > history.length)?.history.push(summaryOf(row.failed));
      continue;
    }
    const { fork, source, startedAt } = row;
    const isAnother = row.event === "attempt" && row.attempt === 1 && parent !== undefined;
    let task = isAnother ? undefined : open.find((each) => each.startedAt >= startedAt || row.event === "attempt");
    if (!task) {
      task = { key, kind, parent, fork, source, startedAt, call: 1, starts: [], history: [] };
      tasks.push(task);
      open.push(task);
    }
    unfinished.set(identity, row.event === "task" ? open.filter((each) => each !== task) : open);
    if (row.event === "attempt") {
      task.starts.push(startedAt);
      continue;
    }
    const { family, call } = splitId(key);
    const ownId = row.tapeId ?? numbered(familyId({ kind, key: family }), call);
    Object.assign(task, {
      source,
      fork,
      stop: row.stop,
      reason: remark(row.reason),
      stale: row.stale,
      borrowed: row.borrowed,
      endedAt: row.endedAt,
      history: row.history.map(summaryOf),
      id: parent === undefined ? row.tapeId : undefined,
      captureId: source === "live" && parent === undefined && captured.has(ownId) ? ownId : undefined,
    });
  }
  return underCallers(tasks.sort((a, b) => a.startedAt - b.startedAt));
}

function summaryOf({ process: _, ...attempt }: AttemptSummary): AttemptSummary {
  return { ...attempt, reason: remark(attempt.reason) };
}

function underCallers(tasks: RunTask[]): RunTask[] {
  const byKey = groupBy(tasks, ({ key }) => key);
  const callerOf = (task: RunTask) => {
    const named = task.parent === undefined ? [] : (byKey.get(task.parent) ?? []).filter((other) => other !== task);
    const wasRunning = ({ startedAt, endedAt = Number.POSITIVE_INFINITY }: RunTask) =>
      startedAt <= task.startedAt && task.startedAt <= endedAt;
    return named.findLast(wasRunning) ?? named[0];
  };
  const called = groupBy(tasks, callerOf);
  const placed = new Set<RunTask>();
  const calls = new Map<string, number>();
  const place = (task: RunTask, caller?: number) => {
    if (placed.has(task)) return;
    const name = JSON.stringify([task.kind, task.key]);
    calls.set(name, (calls.get(name) ?? 0) + 1);
    const at = placed.add(Object.assign(task, { caller, call: calls.get(name) })).size - 1;
    for (const inner of called.get(task) ?? []) place(inner, at);
  };
  for (const task of [...(called.get(undefined) ?? []), ...tasks]) place(task);
  return [...placed];
}

/** What each task of a run returned, by key. */
export function readOutputs(directory: string): Map<unknown, unknown> {
  const rows = readInside(directory, "outputs.jsonl").split("\n").map(jsonOf);
  return new Map(rows.flatMap((row) => (isObject(row) ? [[row.key, row.output]] : [])));
}
