import { resolve } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { firstLine } from "../../core/text.ts";
import type { TaskEvent } from "../../core/types/events.ts";
import { isOk, type Stop } from "../../core/types/task-result.ts";
import { captureOf, readJournal, readRunInfo } from "../../flow/journal/run-format.ts";
import { blobProblem, finalAttempt, hashOnlyFiles, whyHashOnly } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { keyOf, snapshotOf } from "../read/snapshot.ts";

/** One task of a run, with its tape or with the reason why it has none that could be played. */
export interface RunTask {
  key: string;
  finished: boolean;
  tape?: Tape;
  problem?: string;
}

/**
 * Reads a run directory: its `tasks` in finishing order, and the `traffic` of the flow's own body. Refuses a run whose
 * answers did not come from real agents.
 */
export function readPastRun(directory: string, verb: string) {
  const info = orError(() => readRunInfo(directory));
  if (info instanceof FlowtapeError) {
    if (info.code !== "corrupt_tape") throw new UsageError(info.code, info.problem, info.remedy);
    const problem = `${shownPath(directory)} has an unknown run format: ${info.problem}`;
    throw new UsageError("unknown_run_format", problem, "run the flow again");
  }
  if (info.mode === "replay" || info.mode === "stub" || info.scripted) {
    const what = info.mode === "replay" ? "a replay" : "a stub run";
    throw new FlowtapeError(
      "not_a_live_run",
      `cannot ${verb} ${shownPath(directory)}: it is ${what}, in which no real agent answered`,
      `run the flow live, and ${verb} that run`,
    );
  }
  const capture = captureOf(directory);
  const { tapes } = snapshotOf(capture);
  const captured = new Map<string, RunTask>();
  const traffic: Tape[] = [];
  for (const [id, tape] of tapes) {
    if (tape instanceof FlowtapeError)
      captured.set(id, { key: keyOf(id, tape), finished: true, problem: tape.message });
    else if (tape.type === "traffic") traffic.push(tape);
    else captured.set(identity(tape), taskOf(tape, capture));
  }

  const rows = readJournal(directory).rows.filter(
    (row) => (row.event === "task" || row.event === "attempt") && row.parent === undefined,
  );
  const tasks = new Map<string, RunTask>();
  for (const row of rows) {
    if (row.event !== "task") continue;
    tasks.set(
      identity(row),
      captured.get(identity(row)) ?? { key: row.key, finished: isOk(row.stop), problem: whyUncaptured(row) },
    );
  }
  // A kill can come between a tape and its row in the journal.
  for (const [id, task] of captured) if (!tasks.has(id) && (task.tape || rows.length === 0)) tasks.set(id, task);
  for (const row of rows) {
    if (row.event === "attempt" && !tasks.has(identity(row))) {
      tasks.set(identity(row), { key: row.key, finished: false, problem: "the run ended while it was running" });
    }
  }
  const project = resolve(directory, info.root);
  return { info, project, capture, manifest: capture.manifest(), tasks: [...tasks.values()], traffic };
}

function identity({ kind, key }: { kind: string; key: string }): string {
  return JSON.stringify([kind, key]);
}

function taskOf(tape: Tape, capture: Deck): RunTask {
  const task = { key: tape.key, finished: isOk(finalAttempt(tape).stop), tape };
  const [lacking] = hashOnlyFiles(tape);
  if (lacking) return { ...task, problem: whyHashOnly(lacking) };
  const damage = blobProblem(tape, capture.blobs);
  return damage ? { ...task, problem: `a missing file: ${damage.problem}` } : task;
}

function whyUncaptured({ source, stop, reason, uncaptured }: TaskEvent): string {
  if (!isOk(stop)) return endingOf({ stop, reason });
  if (source !== "live") return `it was ${source}, not run live`;
  return uncaptured?.split("\n")[0] ?? "a missing file: the run directory holds no readable tape of it";
}

export function endingOf({ stop, reason }: { stop: Stop; reason?: string | null }): string {
  return `it ended ${stop}: ${firstLine(String(reason))}`;
}
