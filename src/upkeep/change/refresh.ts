import { z } from "zod";
import { FlowtapeError } from "../../core/errors.ts";
import { getOrInsert } from "../../core/memo.ts";
import { FLOWTAPE, flag, flowtapeCommand } from "../../core/process/shell.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import { plural } from "../../core/text.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { RefreshRequest } from "../../replay/choose/policy.ts";
import type { Proved, RefreshOutcome } from "../../replay/refresh/proved.ts";
import { readUsage } from "../../run/deck/usage.ts";
import { checkOptions } from "../../run/plan/options.ts";
import type { RunResult } from "../../run/report.ts";
import { beginRecording } from "../../tape/deck-lock.ts";
import type { DeckRun } from "../../tape/format.ts";
import { type ProjectDeck, requireDecks } from "../decks.ts";
import { type Names, Selection } from "../selection.ts";
import {
  type DeckRunOptions,
  repeatableRunOf,
  replayInScratch,
  resultFor,
  whyFlowIsUnknown,
} from "../survey/deck-run.ts";
import { noteOutcomes } from "../survey/last-outcomes.ts";

export interface RefreshOptions extends DeckRunOptions {
  /** Every tape. Default: those that are changed. */
  all?: boolean;
  /** Only these tapes, changed or not. A tape that is named by its key is run even if its task acts on the outside. */
  key?: Names;
  kind?: Names;
  /** Writes nothing, and is not ok if a tape would be updated. */
  check?: boolean;
  /** Lets tasks start their programs and agents, which really run. */
  yes?: boolean;
  /** Is asked for that instead, with the tapes that need it. Without either, those tapes are `unprovable`. */
  confirm?: (tapes: RefreshedTape[]) => boolean | Promise<boolean>;
}

export interface RefreshedTape {
  deck: string;
  key: string;
  outcome: RefreshOutcome;
  /** How the task differed from its tape before it ran. Empty for a tape that was fresh. */
  why: Difference[];
  /** For `updated`: what is different now. */
  updated?: string[];
  /** For a tape that stays: the request that has no answer, the failure, or why nothing could be proved. */
  problem?: string;
  /** For a tape that was not run for lack of consent: what its task would start. */
  starts?: string[];
  /** What records it again, or proves it. */
  command?: string;
}

export interface RefreshReport {
  ok: boolean;
  tapes: RefreshedTape[];
  /** The runs that could not be followed to their end. */
  problems: string[];
  warnings: string[];
  /** What to run next. */
  next: string[];
}

const optionsSchema = z.looseObject({ all: z.boolean(), check: z.boolean(), yes: z.boolean() }).partial();

export async function refresh(directory?: string, options: RefreshOptions = {}): Promise<RefreshReport> {
  checkOptions(optionsSchema, options, "refresh");
  const first = await refreshDecks(directory, options);
  const waiting = first.tapes.filter(({ starts }) => starts);
  if (waiting.length === 0 || !(await options.confirm?.(waiting))) return first;
  const second = await refreshDecks(directory, { ...options, yes: true });
  // The second pass finds fresh what the first has mended, and would not tell of that.
  const id = ({ deck, key }: RefreshedTape) => `${deck} ${key}`;
  const isMended = ({ outcome }: RefreshedTape) => !options.check && (outcome === "same" || outcome === "updated");
  const later = second.tapes.filter(
    (tape) => tape.outcome !== "same" || !first.tapes.some((one) => isMended(one) && id(one) === id(tape)),
  );
  const earlier = first.tapes.filter((tape) => isMended(tape) && !later.some((one) => id(one) === id(tape)));
  return { ...second, tapes: [...earlier, ...later] };
}

async function refreshDecks(directory: string | undefined, options: RefreshOptions): Promise<RefreshReport> {
  const { all = false, check = false, yes = false } = options;
  const selection = new Selection(options);
  const request = { all, check, mayStartPrograms: yes, keys: selection.keys, kinds: selection.kinds };
  const decks = requireDecks(directory, options);
  selection.requireIn(decks);

  const report: RefreshReport = { ok: true, tapes: [], problems: [], warnings: [], next: [] };
  const results = new Map<string, ReturnType<typeof replayInScratch>>();
  for (const deck of decks) {
    const addProblem = (problem: string) => report.problems.push(`${deck.shown}: ${problem}`);
    const repeatable = repeatableRunOf(deck);
    if (!repeatable) {
      const problem = whyFlowIsUnknown(deck) ?? (selection.isNarrowed ? undefined : lastMisses(deck));
      if (problem) addProblem(problem);
      else
        report.warnings.push(
          `${deck.shown} was left out: flowtape cannot repeat the tests or the command that recorded it`,
        );
      continue;
    }
    const whole = await getOrInsert(results, repeatable.deck.directory, () => {
      const end = check ? undefined : beginRecording(repeatable.deck);
      return replayInScratch(repeatable, options, { refresh: request }).finally(end);
    });
    if (whole instanceof FlowtapeError) {
      addProblem(whole.message);
      continue;
    }
    if (whole.report.interrupted)
      throw new FlowtapeError("interrupted", "interrupted; every tape that was mended is kept");
    const result = resultFor(deck, repeatable, whole);
    if (!result) continue;
    const tapes = outcomesOf(result, deck.shown, request, flag("--config", options.config));
    report.tapes.push(...tapes.map(({ isDue, id, causes, ...tape }) => tape));
    report.next.push(...nextCommands(deck.shown, tapes, options));
    if (!check) noteOutcomes("refreshed", deck, tapes);
    for (const { code, message } of result.codedWarnings) if (code === "unsteady") report.warnings.push(message);
    problemsOf(result, repeatable.run).forEach(addProblem);
    report.ok &&= !tapes.some(({ isDue, outcome }) => isDue || (check && outcome === "updated"));
  }
  for (const key of selection.keys.filter((key) => !report.tapes.some((tape) => tape.key === key)))
    report.problems.push(`${key} was not reached, so its task did not run\n  see why: ${FLOWTAPE} freshness`);
  return { ...report, ok: report.ok && report.problems.length === 0 };
}

function lastMisses({ directory, project }: ProjectDeck): string | undefined {
  const count = readUsage(directory, runsDirectoryOf(project))?.misses?.length;
  if (!count) return undefined;
  return `its last run missed ${plural(count, "tape")}, which only its tests can mend\n  see how: ${FLOWTAPE} freshness`;
}

interface Outcome extends RefreshedTape {
  id: string;
  /** The tape has to be recorded again. */
  isDue: boolean;
  causes?: string[];
}

function outcomesOf(
  { decisions, traffic }: RunResult,
  deck: string,
  request: RefreshRequest,
  configFlag: string[],
): Outcome[] {
  const rerecord = (key: string, fromCall?: number) =>
    flowtapeCommand("rerecord", deck, flag("--key", key), flag("--from-call", fromCall), configFlag);
  const tapes = decisions.flatMap(({ id, key, match, why, cause, proof, refusedOutput }): Outcome | [] => {
    if (!proof && refusedOutput === undefined) return [];
    const {
      outcome = "failed",
      problem,
      updated,
      reused = 0,
      starts,
      needsSetting,
    }: Partial<Proved> = proof ?? { problem: refusedOutput };
    const tape = { deck, id, key, outcome, why, problem };
    if (starts) return { ...tape, starts, command: withConsent(deck, request, configFlag), isDue: true };
    const isDue = outcome === "diverged" || outcome === "failed" || (outcome === "unprovable" && match !== "exact");
    // `rerecord` would take a tape that looks fresh from its start.
    const fromCall = match === "exact" && reused > 0 ? reused + 1 : undefined;
    const command = isDue && !needsSetting ? rerecord(key, fromCall) : undefined;
    return { ...tape, updated, command, isDue, causes: isDue && cause ? [cause] : [] };
  });
  const [problem] = traffic.misses;
  if (problem === undefined) return tapes;
  const command = traffic.needsSetting ? undefined : rerecord("flow");
  return [...tapes, { deck, id: traffic.id, key: "flow", outcome: "diverged", why: [], problem, command, isDue: true }];
}

/** One command for all the changed tapes of a deck. A tape that looked fresh needs its own. */
function nextCommands(deck: string, tapes: Outcome[], { check, config }: RefreshOptions): string[] {
  const due = tapes.filter(({ command }) => command !== undefined);
  const commandOf = ({ command }: Outcome) => command as string;
  // What gets consent may be mended for nothing, so that comes before any recording.
  const waiting = due.find(({ starts }) => starts);
  if (waiting) return [commandOf(waiting)];
  if (due.filter(({ why }) => why.length > 0).length < 2) return due.map(commandOf);
  // A divergence is noted on its tape, which is then a changed one too. `--check` notes nothing.
  const isChanged = ({ why, outcome }: Outcome) => why.length > 0 || (outcome === "diverged" && !check);
  const others = due.filter((tape) => !isChanged(tape)).map(commandOf);
  return [flowtapeCommand("rerecord", deck, "--only", "changed", flag("--config", config)), ...others];
}

function withConsent(deck: string, { all, check, kinds }: RefreshRequest, configFlag: string[]): string {
  const selected = kinds.map((kind) => flag("--kind", kind));
  return flowtapeCommand("refresh", deck, all && "--all", selected, check && "--check", configFlag, "--yes");
}

/** What kept the run from its end, unless a tape's outcome says it already or it was recorded so on purpose. */
function problemsOf({ report, decisions, traffic }: RunResult, recorded: DeckRun): string[] {
  const problems = report.problems.filter((problem) => !traffic.misses.includes(problem));
  const isExplained =
    traffic.misses.length > 0 ||
    decisions.some(({ key, proof, refusedOutput }) => key === report.error?.key && (proof ?? refusedOutput));
  if (report.ok || problems.length > 0 || isExplained || (recorded.ok === false && !recorded.failed)) return problems;
  return [`its replay fails, so later tapes were not reached: ${report.error?.message}`];
}
