/** A run directory as the page shows it. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isObject } from "../../core/json.ts";
import { isAlive } from "../../core/process/process-tree.ts";
import { clip } from "../../core/text.ts";
import type { RunEvent } from "../../core/types/events.ts";
import { captureOf, type RunInfo, readJournal, readRunInfo } from "../../flow/journal/run-format.ts";
import { jsonOf } from "../../http/body/body.ts";
import { familyId, numbered, splitId } from "../../tape/names.ts";
import { type Catalog, confine } from "../catalog.ts";
import { isProblem, type RunSummary, type RunTask, type RunView } from "../model.ts";
import { type Fields, orProblem } from "./fields.ts";

const LONGEST_REMARK = 4000;

function infoOf(directory: string): RunInfo {
  confine(directory, "run.json");
  return readRunInfo(directory);
}

function stateOf({ finishedAt, pid, ok, haltedAt }: RunInfo): RunSummary["state"] {
  if (finishedAt === undefined) return isAlive(pid) ? "running" : "killed";
  return !ok ? "failed" : haltedAt === undefined ? "ok" : "halted";
}

/** The newest first. */
export function runSummaries(catalog: Catalog): RunSummary[] {
  const summaries = [...catalog.runs].map(([run, directory]): RunSummary => {
    const info = orProblem(() => infoOf(directory));
    if (isProblem(info)) return { run, state: "corrupt" };
    return { run, state: stateOf(info), mode: info.mode, startedAt: Date.parse(info.startedAt) || undefined };
  });
  return summaries.sort((a, b) => (b.startedAt ?? 0) - (a.startedAt ?? 0));
}

export function runView(catalog: Catalog, run: string, fields: Fields): RunView {
  const directory = catalog.run(run);
  const info = infoOf(directory);
  confine(directory, "journal.jsonl");
  const { rows, unreadable } = readJournal(directory);
  const state = stateOf(info);
  const tasks = tasksOf(rows, new Set(captureOf(directory).ids()));
  const startedAt = Date.parse(info.startedAt) || 0;
  const lastSign = tasks.reduce((last, task) => Math.max(last, task.endedAt ?? task.starts.at(-1) ?? 0), startedAt);
  const deckPath = catalog.deckPathOf(directory);
  const deck = deckPath && catalog.nameOf(deckPath);
  const warnings = rows.flatMap((row) => (row.event === "warning" ? [clip(row.message, LONGEST_REMARK)] : []));
  if (unreadable > 0 && state !== "running") warnings.push(`Rows of the journal that cannot be read: ${unreadable}`);
  return {
    ...{ run, state, startedAt, warnings, tasks },
    mode: info.mode,
    endedAt: state === "running" ? Date.now() : Date.parse(info.finishedAt ?? "") || lastSign,
    deck: deck !== undefined && catalog.decks.has(deck) ? deck : undefined,
    commit: info.commit?.slice(0, 12),
    costUsd: info.costUsd ?? rows.findLast((row) => row.event === "cost")?.costUsd,
    haltedAt: info.haltedAt,
    error: fields.optional(info.error),
    value: fields.value(info.value ?? undefined),
  };
}

/** A run's tasks in the order in which they began, unfinished ones included. A nested task follows its caller. */
function tasksOf(rows: RunEvent[], captured: Set<string>): RunTask[] {
  const tasks = new Map<string, RunTask>();
  const remark = (text: string | null | undefined) => (text ? clip(text, LONGEST_REMARK) : undefined);
  for (const row of rows) {
    if (row.event !== "attempt" && row.event !== "task") continue;
    const { key, kind, parent, source, startedAt } = row;
    const identity = JSON.stringify([parent, kind, key]);
    const task = tasks.get(identity) ?? { key, kind, parent, source, startedAt, starts: [], history: [] };
    tasks.set(identity, task);
    if (row.event === "attempt") {
      task.starts.push(startedAt);
      continue;
    }
    const { family, call } = splitId(key);
    const ownId = row.tapeId ?? numbered(familyId({ kind, key: family }), call);
    Object.assign(task, {
      source,
      stop: row.stop,
      reason: remark(row.reason),
      stale: row.stale,
      borrowed: row.borrowed,
      endedAt: row.endedAt,
      history: row.history.map(({ process: _, ...attempt }) => ({ ...attempt, reason: remark(attempt.reason) })),
      id: row.tapeId,
      captureId: source === "live" && parent === undefined && captured.has(ownId) ? ownId : undefined,
    });
  }
  return underParents([...tasks.values()].sort((a, b) => a.startedAt - b.startedAt));
}

function underParents(tasks: RunTask[]): RunTask[] {
  const children = new Map<string | undefined, RunTask[]>();
  for (const task of tasks) {
    if (!children.has(task.parent)) children.set(task.parent, []);
    children.get(task.parent)?.push(task);
  }
  const placed = new Set<RunTask>();
  const place = (task: RunTask) => {
    if (placed.has(task)) return;
    placed.add(task);
    children.get(task.key)?.forEach(place);
  };
  for (const task of [...(children.get(undefined) ?? []), ...tasks]) place(task);
  return [...placed];
}

/** What each task of a run returned, by key. */
export function readOutputs(directory: string): Map<unknown, unknown> {
  const path = join(directory, "outputs.jsonl");
  confine(directory, "outputs.jsonl");
  const rows = existsSync(path) ? readFileSync(path, "utf8").split("\n").map(jsonOf) : [];
  return new Map(rows.flatMap((row) => (isObject(row) ? [[row.key, row.output]] : [])));
}
