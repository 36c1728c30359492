import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { flowtapeCommand } from "../../core/process/shell.ts";
import { launch } from "../../run/isolate/launch.ts";
import { planRun } from "../../run/owners/flow/run-flow.ts";
import { parseEntry } from "../../run/plan/entry.ts";
import type { RunOptions } from "../../run/plan/options.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { RunResult } from "../../run/report.ts";
import type { Deck } from "../../tape/deck.ts";
import type { DeckRun } from "../../tape/format.ts";
import type { ProjectDeck, UpkeepOptions } from "../decks.ts";

/** How flowtape repeats the run that recorded a flow's deck. */

export interface DeckRunOptions extends UpkeepOptions {
  /** A config file to use in place of the deck's own. */
  config?: string;
  signal?: AbortSignal;
}

export function givenConfig({ config, cwd = "." }: DeckRunOptions): string | undefined {
  return config && resolve(cwd, config);
}

/** A run that flowtape can repeat, and the deck that it records. */
export interface RepeatableRun {
  deck: ProjectDeck;
  run: DeckRun & { entry: string };
}

export function hasEntry(run: DeckRun | undefined): run is DeckRun & { entry: string } {
  return typeof run?.entry === "string";
}

/** The deck's own run or, for the deck of a run inside another, the outermost one. */
export function repeatableRunOf(deck: ProjectDeck): RepeatableRun | undefined {
  const run = deck.intactManifest()?.run;
  if (hasEntry(run)) return { deck, run };
  return deck.outer && repeatableRunOf(deck.outer);
}

/** For a flow's deck that cannot be repeated. The deck of a run inside a test is checked by that test. */
export function whyFlowIsUnknown(deck: ProjectDeck): string | undefined {
  if (deck.type !== "flow" || hasEntry(deck.intactManifest()?.run) || deck.outer) return undefined;
  return `it does not name its flow's file, so its tapes cannot be checked\n  export the flow, and name it once: ${flowtapeCommand("run", "FILE:EXPORT", "--record-missing", deck.shown)}`;
}

/** The plan for that run, in a scratch copy. */
export function planDeckRun(run: RepeatableRun["run"], project: string, options: RunOptions): Plan {
  return planRun(run.entry, undefined, { ...options, cwd: project, name: run.flow, scratch: true });
}

/** Runs a plan with no output, leaving no trace. */
export function launchQuietly(plan: Plan, signal: AbortSignal | undefined): Promise<RunResult> {
  return launch({ ...plan, leavesNoTrace: true }, { signal, onEvent: () => {}, output: "ignore" });
}

/** Replays the run in a scratch copy, spending nothing. */
export async function replayInScratch(
  { deck, run }: RepeatableRun,
  options: DeckRunOptions,
  more: Pick<Plan, "refresh" | "accepts"> = {},
): Promise<RunResult | FlowtapeError> {
  const { project, directory, shown } = deck;
  const { file, name } = parseEntry(run.entry, project);
  if (!existsSync(file)) {
    const command = flowtapeCommand("run", `NEW_FILE:${name}`, "--record-missing", shown);
    return new UsageError(
      "no_such_flow",
      `cannot read the flow ${shownPath(file, project)}: no such file\n  if it has moved, tell the deck where to: ${command}`,
      `if it is gone for good, delete the folder ${shown}`,
    );
  }
  try {
    const plan = planDeckRun(run, project, { replay: directory, allowStale: true, config: givenConfig(options) });
    return await launchQuietly({ ...plan, ...more }, options.signal);
  } catch (error) {
    if (error instanceof FlowtapeError) return error;
    throw error;
  }
}

/** The part of a run's result that concerns `deck`. Undefined for an inner deck that the run did not reach. */
export function resultFor(deck: Deck, repeatable: RepeatableRun, result: RunResult | undefined): RunResult | undefined {
  return deck.directory === repeatable.deck.directory ? result : result?.inner[deck.directory];
}
