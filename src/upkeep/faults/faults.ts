import { resolve } from "node:path";
import { z } from "zod";
import { badOptions, FlowtapeError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { FLOWTAPE, flag, flowtapeCommand, shellCommand } from "../../core/process/shell.ts";
import { FAULTS, formatStrike, parseFaultName, type Strike } from "../../core/types/fault.ts";
import { checkOptions } from "../../run/plan/options.ts";
import { loadSealedConfig } from "../../run/plan/sealed-config.ts";
import type { Deck } from "../../tape/deck.ts";
import { configOfDeck, projectOfDeck, requireDecks } from "../decks.ts";
import { listOf, requireSelected } from "../selection.ts";
import { inProject } from "../survey/cause-commands.ts";
import { type DeckRunOptions, planDeckRun, repeatableRunOf, whyFlowIsUnknown } from "../survey/deck-run.ts";
import { type FaultsReport, type FaultTrial, findingsOf, lastSweepOf } from "./report.ts";
import { Sweep } from "./sweep.ts";
import type { Swept } from "./trial.ts";
import { TrialPool } from "./trial-pool.ts";

export interface FaultsOptions extends DeckRunOptions {
  /** Only the calls of these tasks. One that is named by its key is run even if it acts on the outside. */
  key?: string | readonly string[];
  kind?: string | readonly string[];
  /** Only these faults. Each may be a list with commas. */
  only?: string | readonly string[];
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

const FIRST_RUN_MS = 10 * 60_000;

export async function faults(directory?: string, options: FaultsOptions = {}): Promise<FaultsReport> {
  checkOptions(optionsSchema, options, "faults");
  const cwd = resolve(options.cwd ?? ".");
  let report = await sweepDecks(directory, options, cwd);
  const waiting = report.skipped.filter(({ starts }) => starts);
  if (waiting.length > 0 && (await options.confirm?.(waiting)))
    report = await sweepDecks(directory, { ...options, yes: true }, cwd);
  const { state, path } = lastSweepOf(cwd);
  orNothing(() => state.write(path, report));
  return report;
}

async function sweepDecks(directory: string | undefined, options: FaultsOptions, cwd: string): Promise<FaultsReport> {
  if (listOf(options.only).some((list) => /(^|,)say\b/.test(list)))
    throw badOptions(
      "a sweep gives no answer of your own",
      `give it to one call: ${FLOWTAPE} run FLOW --replay --fault KEY#N=say:TEXT`,
    );
  const only = listOf(options.only).flatMap((list) => list.split(",").map((name) => parseFaultName(name.trim())));
  const selected = { keys: listOf(options.key), kinds: listOf(options.kind) };
  const decks = decksToSweep(directory, options, cwd);
  const report: FaultsReport = { ok: false, trials: [], skipped: [], problems: [] };
  const known: Sweep["known"] = [];
  let [done, total] = [0, 0];
  for (const deck of decks) {
    const shown = shownPath(deck.directory, cwd);
    const target = targetOf(deck, options, cwd);
    if (typeof target === "string") report.skipped.push({ deck: shown, key: null, reason: target });
    if (typeof target !== "object") continue;
    const { config: file } = target.swept;
    const { faults: { allow: allowed = [] } = {}, redact } = await (file
      ? loadSealedConfig(file)
      : configOfDeck(deck, cwd));
    const pool = new TrialPool(
      { ...target.swept, redact },
      {
        ...options,
        limitMs: options.timeout ? Math.max(options.timeout * 1000, 60_000) : FIRST_RUN_MS,
      },
    );
    const sweep = new Sweep(pool, {
      ...selected,
      deck: shown,
      ownKind: options.command ? "command" : "flow",
      faults: only.length > 0 ? only : FAULTS,
      mayStartPrograms: options.yes === true || options.command !== undefined,
      limitFor: (cleanMs) => (options.timeout ? options.timeout * 1000 : 20_000 + 5 * cleanMs),
      isAllowed: (trial) => isAllowed(allowed, trial),
      commandFor: target.commandFor,
      count(planned, ended) {
        [done, total] = [done + ended, total + planned];
        options.onProgress?.(done, total);
      },
    });
    try {
      await sweep.try(await sweep.plan());
    } finally {
      await pool.close();
    }
    if (options.signal?.aborted) throw new FlowtapeError("interrupted", "interrupted");
    known.push(...sweep.known);
    report.trials = report.trials.concat(sweep.report.trials);
    report.skipped.push(...sweep.report.skipped);
    report.problems.push(...sweep.report.problems);
  }
  if (report.skipped.some(({ starts }) => starts))
    report.problems.push(
      "some of it was not tried, since it really starts programs\n  if they may run with damaged answers, add --yes",
    );
  if (report.problems.length === 0) requireSelected(selected, known);
  if (report.trials.length + report.problems.length === 0)
    report.problems.push(
      report.skipped.length > 0
        ? "nothing was tried"
        : `no fault fits any call, so nothing was tried\n  see the calls: ${FLOWTAPE} show`,
    );
  return { ...report, ok: report.problems.length + findingsOf(report.trials).length === 0 };
}

function isAllowed(allowed: string[], { kind, key, call, fault }: FaultTrial): boolean {
  return [kind, key, `${key}#${call}`, "*"].some(
    (name) => allowed.includes(`${name}=${fault}`) || allowed.includes(`${name}=*`),
  );
}

function decksToSweep(directory: string | undefined, options: FaultsOptions, cwd: string): Deck[] {
  const decks = requireDecks(directory, options);
  if (!options.command) return decks;
  const commands = decks.filter((deck) => deck.intactManifest()?.type === "command");
  const [first] = commands;
  if (!first) {
    const recording = flowtapeCommand("exec", "--record", "tapes/command", "--", [...options.command]);
    throw badOptions(`${directory ?? "tapes"} holds no deck of a command`, `record one: ${recording}`);
  }
  if (commands.length === 1) return commands;
  const naming = flowtapeCommand("faults", shownPath(first.directory, cwd), "--", [...options.command]);
  throw badOptions(`${commands.length} decks are those of commands`, `name the one of this command, as in: ${naming}`);
}

/** What to run for a deck, or why it is left out. Undefined for the deck of a run inside another, which that one sweeps. */
function targetOf(
  deck: Deck,
  options: FaultsOptions,
  cwd: string,
): { swept: Swept; commandFor(strike: Strike): string } | string | undefined {
  const manifest = deck.intactManifest();
  const project = projectOfDeck(deck, manifest, cwd);
  const config = options.config && resolve(cwd, options.config);
  const replay = [
    "--replay",
    shownPath(deck.directory, project),
    ...flag("--config", config && shownPath(config, project)),
  ];
  const fromProject = (...words: string[]) => inProject({ project }, ["flowtape", ...words], { cwd });
  if (options.command) {
    const command = [...options.command];
    return {
      swept: { plan: { project, deck: deck.directory }, command, config },
      commandFor: (strike) =>
        fromProject("exec", ...replay, ...flag("--fault", formatStrike(strike)), "--", ...command),
    };
  }
  const shown = shownPath(deck.directory, cwd);
  if (manifest?.type === "command") {
    const words = manifest.command?.slice(manifest.command.indexOf("--") + 1) ?? ["COMMAND"];
    return `it is a command's: ${shellCommand("flowtape", "faults", shown, "--", ...words)}`;
  }
  const repeatable = repeatableRunOf(deck, cwd);
  if (!repeatable)
    return whyFlowIsUnknown(manifest, shown) ?? "it is a test file's, whose tests take fault() from flowtape/testing";
  if (repeatable.deck.directory !== deck.directory) return undefined;
  const flow = { ...planDeckRun(repeatable, { replay: deck.directory, strict: true, config }), leavesNoTrace: true };
  const { fixture, git } = flow;
  return {
    swept: { plan: { project, fixture, git, deck: deck.directory }, flow, config },
    commandFor: (strike) =>
      fromProject("run", repeatable.run.entry, ...replay, "--scratch", ...flag("--fault", formatStrike(strike))),
  };
}
