import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { FaultPlan } from "../../context/faults.ts";
import { findConfig } from "../../core/config/find-config.ts";
import { badOptions } from "../../core/errors.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import { parseStrike, type Strike } from "../../core/types/fault.ts";
import { fileNameOf } from "../../flow/journal/run-directory.ts";
import { type Mode, spends } from "../../flow/journal/run-format.ts";
import { Deck } from "../../tape/deck.ts";
import type { DeckRun, Tape } from "../../tape/format.ts";
import { pinFixture } from "../../workspace/copy/scratch.ts";
import { openingManifest, refuseOccupied, refuseOtherFlow } from "../deck/deck-directory.ts";
import { runScope } from "../run-scope.ts";
import type { RunOptions } from "./options.ts";
import { type FlowSubject, narrowed, type Plan } from "./plan.ts";

/** The plan of a flow's run. What the options leave open comes from the run around it, and then from the deck's last run. */
export function planFlow(name: string, project: string, subject: FlowSubject, options: RunOptions): Plan {
  const outer = runScope.current()?.run;
  const { mode, execute } = modeOf(options);
  refuseIdleOptions(mode, execute, options);
  const named = namedDeck(project, options);
  const hasDeck = mode !== "live" && mode !== "stub";
  const inner = hasDeck && !askedMode(options) ? outer?.innerDeck(name) : undefined;
  const deck = hasDeck ? resolve(project, named ?? inner ?? join("tapes", fileNameOf(name))) : undefined;
  const recorded = deck === undefined ? undefined : lastRunOf(deck, project, mode);
  if (deck !== undefined && named === undefined && spends(mode) && recorded?.entry && subject.entry) {
    refuseOtherFlow(deck, recorded.entry, subject.entry, project);
  }
  const remembered = mode === "record" ? undefined : recorded;
  const inherited = inner !== undefined && outer?.project === project ? outer.config : undefined;
  const faults = faultsOf(mode, options);
  const { maxCost, maxLaunches, concurrency, recordMaxFileMb, keepFailures, preflight, pace, verbose } = options;
  return {
    ...{ maxCost, maxLaunches, concurrency, recordMaxFileMb, keepFailures, preflight, pace, verbose },
    ...{ mode, name, project, deck, execute, subject, faults },
    ...routeOf(options, remembered),
    ...staleness(options, outer),
    ...copyOf(project, options, recorded, deck !== undefined && executesAgent(deck, execute, faults?.strikes)),
    runsDirectory: runsDirectoryOf(project, options.runsDir),
    config: configOf(project, options.config ?? inherited, remembered),
    ...(inner !== undefined && {
      subject: { ...subject, isInner: true },
      redo: outer?.redo,
      refresh: outer?.refresh,
      accepts: outer?.accepts,
    }),
  };
}

function modeOf(options: RunOptions): Pick<Plan, "mode" | "execute"> {
  const outer = runScope.current();
  const asked = askedMode(options);
  // A stub agent needs no tape, so where nothing may be spent its run still executes the flow's functions.
  if (!asked && options.stubAgent && outer?.sealed) return { mode: "stub", execute: ["**"] };
  const inherited = options.stubAgent ? undefined : outer?.run?.mode;
  return { mode: narrowed(asked ?? inherited ?? "live"), execute: [options.execute ?? []].flat() };
}

/** The mode that the options ask for; undefined when they name none. */
export function askedMode({ record, replay, recordMissing, stub }: RunOptions): Mode | undefined {
  const playing = replay ? "--replay" : recordMissing && "--record-missing";
  const taping = record ? "--record" : playing;
  if (stub && taping)
    throw badOptions(`--stub and ${taping} exclude each other`, "a stub run reads and writes no tape; leave one out");
  if (record && playing)
    throw badOptions(
      `--record and ${playing} exclude each other`,
      "to record only what has no tape, use --record-missing alone",
    );
  if (stub) return "stub";
  if (recordMissing) return "record-missing";
  if (record) return "record";
  return replay ? "replay" : undefined;
}

/** `owner` is the key of a fault that names none. */
export function faultsOf(mode: Mode, { fault = [] }: Pick<RunOptions, "fault">, owner?: string): FaultPlan | undefined {
  const strikes = [fault].flat().map((text) => parseStrike(text, owner));
  if (strikes.length === 0) return undefined;
  if (mode !== "replay")
    throw badOptions(
      "--fault needs --replay: it damages a recorded answer",
      "record first, then replay with the fault",
    );
  return { strikes };
}

/** An option that does nothing in this mode shows that another mode was meant, and this one may spend. */
function refuseIdleOptions(mode: Mode, execute: readonly string[], options: RunOptions): void {
  const { strict, allowStale, stubAgent } = options;
  if (execute.length > 0 && (mode === "live" || mode === "record"))
    throw badOptions(
      "--execute needs --replay or --stub: in this mode every task runs anyway",
      "add one, or leave --execute out",
    );
  if (strict && allowStale) throw badOptions("--strict and --allow-stale exclude each other", "leave one out");
  if ((strict || allowStale) && mode === "live" && !stubAgent) {
    const flag = strict ? "--strict" : "--allow-stale";
    throw badOptions(
      `${flag} needs --replay or --record-missing: as it is, every task would run live`,
      `add one, or leave ${flag} out`,
    );
  }
}

function namedDeck(project: string, { record, replay, recordMissing }: RunOptions): string | undefined {
  const named = [record, replay, recordMissing].filter((value) => typeof value === "string");
  if (new Set(named.map((deck) => resolve(project, deck))).size > 1)
    throw badOptions(
      "--replay and --record-missing name two decks, and a run has one",
      "name it once: --record-missing DIR",
    );
  return named[0];
}

function lastRunOf(deck: string, project: string, mode: Mode): DeckRun | undefined {
  const manifest = openingManifest(deck, project, mode);
  if (!manifest) refuseOccupied(deck, { writes: spends(mode) });
  return manifest?.run;
}

function routeOf(options: RunOptions, remembered: DeckRun | undefined): Pick<Plan, "agent" | "model"> {
  const agent = options.agent ?? remembered?.agent;
  // The deck's model was chosen for the deck's agent.
  return { agent, model: options.model ?? (agent === remembered?.agent ? remembered?.model : undefined) };
}

type Staleness = Pick<Plan, "strict" | "allowStale">;

function staleness({ strict, allowStale }: RunOptions, outer: Staleness | undefined): Staleness {
  return { strict: strict ?? (!allowStale && outer?.strict === true), allowStale: allowStale ?? outer?.allowStale };
}

function copyOf(project: string, options: RunOptions, recorded: DeckRun | undefined, needsCopy: boolean) {
  // A recording keeps the fixture too: without it, its tasks would write to the project itself.
  const fixture = options.workspace ?? recorded?.workspace ?? undefined;
  return {
    git: recorded?.git,
    scratch: Boolean(options.scratch || recorded?.git || fixture !== undefined || needsCopy),
    fixture: fixture === undefined ? undefined : pinFixture(project, fixture),
  };
}

/** A real agent's tools can do anything, so it is executed only in a throwaway copy. */
function executesAgent(directory: string, kinds: readonly string[], strikes: Strike[] = []): boolean {
  const keys = strikes.flatMap(({ key, call }) => (call === undefined ? [] : key));
  const isNamed = (tape: Tape): boolean =>
    (tape.type === "agent" && (kinds.includes(tape.kind) || keys.includes(tape.key))) ||
    tape.attempts.some(({ tasks }) => tasks?.some(isNamed));
  return kinds.length + keys.length > 0 && [...new Deck(directory).readable().values()].some(isNamed);
}

function configOf(project: string, given: Plan["config"], remembered: DeckRun | undefined): Plan["config"] {
  const earlier = remembered?.config || undefined;
  // A config at the default place may have changed its language since.
  const isGone = earlier && /^flowtape\.config\.\w+$/.test(earlier) && !existsSync(join(project, earlier));
  const config = given ?? (isGone ? undefined : earlier) ?? findConfig(project);
  return typeof config === "string" ? resolve(project, config) : config;
}
