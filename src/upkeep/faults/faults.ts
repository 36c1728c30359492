import { z } from "zod";
import { badOptions, FlowtapeError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { FLOWTAPE, flag, flowtapeCommand } from "../../core/process/shell.ts";
import { FAULTS, parseFaultName } from "../../core/types/fault.ts";
import { checkOptions } from "../../run/plan/options.ts";
import { loadSealedConfig } from "../../run/plan/sealed-config.ts";
import { type ProjectDeck, requireDecks } from "../decks.ts";
import { listOf, type Names, Selection } from "../selection.ts";
import {
  type DeckRunOptions,
  givenConfig,
  planDeckRun,
  repeatableRunOf,
  whyFlowIsUnknown,
} from "../survey/deck-run.ts";
import { type FaultsReport, findingsOf, lastSweepOf } from "./report.ts";
import { type Shared, Sweep, type Target } from "./sweep.ts";

export interface FaultsOptions extends DeckRunOptions {
  /** Only the calls of these tasks. One that is named by its key is run even if it acts on the outside. */
  key?: Names;
  kind?: Names;
  /** Only these faults. Each may be a list with commas. */
  only?: Names;
  /** For a deck of `exec`: the command to replay. */
  command?: readonly string[];
  /** Lets the flow and its tasks start their programs, which really run. */
  yes?: boolean;
  /** Is asked for that instead, with what needs it. */
  confirm?: (skipped: FaultsReport["skipped"]) => boolean | Promise<boolean>;
  /** How many trials run at once. Default: one for each core, and more while they wait. */
  concurrency?: number;
  /** After how many seconds a trial has hung. Default: 20, and five times what the first clean runs took. */
  timeout?: number;
  onProgress?: (done: number, total: number) => void;
}

const optionsSchema = z
  .looseObject({
    command: z.array(z.string()).min(1),
    yes: z.boolean(),
    concurrency: z.int().positive("it must be 1 or more"),
    timeout: z.number().positive("it must be more than 0"),
  })
  .partial();

export async function faults(directory?: string, options: FaultsOptions = {}): Promise<FaultsReport> {
  checkOptions(optionsSchema, options, "faults");
  let report = await sweepDecks(directory, options);
  const waiting = report.skipped.filter(({ starts }) => starts);
  if (waiting.length > 0 && (await options.confirm?.(waiting)))
    report = await sweepDecks(directory, { ...options, yes: true });
  const { state, path } = lastSweepOf(options.cwd ?? ".");
  orNothing(() => state.write(path, report));
  return report;
}

async function sweepDecks(directory: string | undefined, options: FaultsOptions): Promise<FaultsReport> {
  if (listOf(options.only).some((list) => /(^|,)say\b/.test(list)))
    throw badOptions(
      "say:TEXT is for a single call",
      `give it to one call: ${FLOWTAPE} run FLOW --replay --fault KEY#N=say:TEXT`,
    );
  const only = listOf(options.only).flatMap((list) => list.split(",").map((name) => parseFaultName(name.trim())));
  const report: FaultsReport = { ok: false, trials: [], skipped: [], problems: [] };
  const selection = new Selection(options);
  const shared: Shared = {
    options,
    selection,
    faults: only.length > 0 ? only : FAULTS,
    report,
    known: [],
    done: 0,
    total: 0,
  };
  for (const deck of decksToSweep(directory, options)) {
    const target = targetOf(deck, options);
    if (typeof target === "string") report.skipped.push({ deck: deck.shown, key: null, reason: target });
    if (typeof target !== "object") continue;
    const config = await (options.config ? loadSealedConfig(givenConfig(options)) : deck.config());
    await new Sweep(target, config, shared).run();
    if (options.signal?.aborted) throw new FlowtapeError("interrupted", "interrupted");
  }
  if (report.skipped.some(({ starts }) => starts))
    report.problems.push(
      "some of it was not tried, since it really starts programs\n  if they may run with damaged answers, add --yes",
    );
  if (report.problems.length === 0) selection.requireAmong(shared.known);
  if (report.trials.length + report.problems.length === 0)
    report.problems.push(
      report.skipped.length > 0
        ? "nothing was tried"
        : `no fault fits any call, so nothing was tried\n  see the calls: ${FLOWTAPE} show`,
    );
  return { ...report, ok: report.problems.length + findingsOf(report.trials).length === 0 };
}

function decksToSweep(directory: string | undefined, options: FaultsOptions): ProjectDeck[] {
  const decks = requireDecks(directory, options);
  if (!options.command) return decks;
  const commands = decks.filter(({ type }) => type === "command");
  const [first] = commands;
  if (!first) {
    const recording = flowtapeCommand("exec", "--record", "tapes/command", "--", options.command);
    throw badOptions(`${directory ?? "tapes"} holds no deck of a command`, `record one: ${recording}`);
  }
  if (commands.length === 1) return commands;
  const naming = flowtapeCommand("faults", first.shown, "--", options.command);
  throw badOptions(`${commands.length} decks are those of commands`, `name the one of this command, as in: ${naming}`);
}

/** What to run for a deck, or why it is left out. Undefined for the deck of a run inside another, which that one sweeps. */
function targetOf(deck: ProjectDeck, options: FaultsOptions): Target | string | undefined {
  const { directory, project, shown } = deck;
  const { command } = options;
  const config = givenConfig(options);
  const replay = ["--replay", shownPath(directory, project), flag("--config", config && shownPath(config, project))];
  if (command) {
    return {
      deck: shown,
      swept: { plan: { project, deck: directory }, command, config },
      commandFor: (fault) => deck.inProject(flowtapeCommand("exec", replay, fault, "--", command)),
    };
  }
  if (deck.type === "command") {
    const recorded = deck.intactManifest()?.command;
    const words = recorded?.slice(recorded.indexOf("--") + 1);
    return `it is a command's: ${flowtapeCommand("faults", shown, "--", words ?? "COMMAND")}`;
  }
  const repeatable = repeatableRunOf(deck);
  if (!repeatable)
    return whyFlowIsUnknown(deck) ?? "it is a test file's, whose tests take fault() from flowtape/testing";
  if (repeatable.deck !== deck) return undefined;
  const flow = {
    ...planDeckRun(repeatable.run, project, { replay: directory, strict: true, config }),
    leavesNoTrace: true,
  };
  return {
    deck: shown,
    swept: { plan: { project, fixture: flow.fixture, git: flow.git, deck: directory }, flow, config },
    commandFor: (fault) => deck.inProject(flowtapeCommand("run", repeatable.run.entry, replay, "--scratch", fault)),
  };
}
