import { resolve } from "node:path";
import { type Cause, causesOf } from "../../core/diff/causes.ts";
import { flowtapeCommand } from "../../core/process/shell.ts";
import { clip } from "../../core/text.ts";
import { type ProjectDeck, requireDecks } from "../decks.ts";
import { type Names, parseStatuses } from "../selection.ts";
import { whyFlowIsUnknown } from "./deck-run.ts";
import {
  acceptCommand,
  commandForTape,
  commandsForAccepted,
  commandsForDecks,
  likelyRenames,
  ownCommand,
  renameCommand,
  replacingUnseen,
} from "./next-commands.ts";
import { FAILING, isFailing, isMatching, meetsAny } from "./statuses.ts";
import { followers, type Standing, type Survey, type SurveyOptions, surveyDecks } from "./survey.ts";
import { lackingDecks } from "./test-file.ts";
import { warningsOf } from "./warnings.ts";

export interface FreshnessOptions extends SurveyOptions {
  /** The statuses that make the report not ok. Default: changed, failed, missing, unplayable, corrupt, and a broken replay. */
  failOn?: Names;
}

export interface TapeFreshness extends Standing {
  /** False for a tape that holds no observations, and so is compared by its fingerprint alone. */
  observed: boolean;
  /** What its task did that flowtape could not see into. */
  blindSpots: string[];
  /** It matches, but it started after a changed task had ended: the one that `follows` names. */
  mayFollow: boolean;
  follows?: string;
  /** On a command's tape: how many exchanges its last whole run did not use. */
  unusedExchanges?: number;
  /** On a missing tape: the kind or key of a tape that differs from it only in name, or the likely old name of its test. */
  renamedFrom?: string;
  /** What records it again, or renames that other tape. */
  command?: string;
}

export interface CauseFreshness extends Cause {
  /** What keeps their old answers for today's requests, with no key. */
  accept?: string;
}

export interface Coverage {
  /** The tasks that have a playable tape, and all tasks. */
  playable: number;
  total: number;
}

export interface DeckFreshness {
  deck: string;
  type: "flow" | "test" | "command" | null;
  coverage: Coverage;
  /** Why its run could not be replayed to the end. */
  problem?: string;
  /** For the deck of a test file or a command: what records it. flowtape never runs that itself. */
  recordWith?: string;
  /** For such a deck: when its tests or its command last ran in this checkout. Null if they never have. */
  lastRun?: string | null;
  /** Its test file has been deleted. */
  orphan?: true;
}

export interface FreshnessReport {
  ok: boolean;
  /** They run in a terminal as they stand. A script adds `--yes` to those of flowtape. */
  commands: string[];
  /** For each deck, the first of its `commands`. That one says what is left. */
  next: string[];
  tapes: TapeFreshness[];
  /** The changed tapes, by the difference that they share. */
  causes: CauseFreshness[];
  decks: DeckFreshness[];
  coverage: Coverage;
  warnings: string[];
  /** The fresh tapes that only running their tasks can vouch for, and the command that does so. */
  unproved?: { blindSpots: number; unobserved: number; command: string };
}

export async function freshness(directory?: string, options: FreshnessOptions = {}): Promise<FreshnessReport> {
  const decks = requireDecks(directory, options);
  const lacking = lackingDecks(resolve(options.cwd ?? ".", directory ?? "tapes"), decks, options.runsDir);
  return freshnessOf([...decks, ...lacking], directory, options);
}

/** `directory` holds these decks. The commands that serve several of them name it. */
export async function freshnessOf(
  checked: ProjectDeck[],
  directory: string | undefined,
  options: FreshnessOptions,
): Promise<FreshnessReport> {
  const failOn = options.failOn === undefined ? undefined : parseStatuses(options.failOn, "--fail-on");
  const surveys = await surveyDecks(checked, options);
  const tapes = surveys.flatMap((survey) => tapesOf(survey, options));
  const decks = surveys.map(deckOf);
  const causes = causesOf(tapes);
  const steps = commandsForDecks(surveys, causes, directory, options);
  if (failOn?.includes("accepted"))
    for (const [at, survey] of surveys.entries()) steps[at]?.push(...commandsForAccepted(survey));
  const isBroken = decks.some((deck) => deck.problem !== undefined) && (failOn?.includes("unknown") ?? true);
  const warnings = await Promise.all(surveys.map(warningsOf));
  return {
    ok: !isBroken && !tapes.some((tape) => meetsAny(failOn ?? FAILING, tape)),
    commands: [...new Set(steps.flat())],
    next: [...new Set(steps.flatMap(([first]) => first ?? []))],
    tapes,
    causes: causes.map((cause) => ({ ...cause, accept: acceptCommand(cause, surveys, directory, options) })),
    decks,
    coverage: coverageOf(tapes),
    warnings: [...new Set(warnings.flat())],
    unproved: unprovedOf(surveys, directory),
  };
}

function coverageOf(tapes: Standing[]): Coverage {
  const tasks = tapes.filter(({ status }) => status !== "unused");
  const playable = tasks.filter(({ status }) => !["missing", "unplayable", "corrupt"].includes(status));
  return { playable: playable.length, total: tasks.length };
}

function unprovedOf(surveys: Survey[], directory: string | undefined): FreshnessReport["unproved"] {
  const tapes = surveys
    .flatMap(({ repeatable, findings }) => (repeatable ? findings.filter(isMatching) : []))
    .flatMap(({ tape }) => (tape && tape.type !== "traffic" ? [tape] : []));
  const blindSpots = tapes.filter((tape) => tape.blindSpots).length;
  const unobserved = tapes.filter((tape) => !tape.observed && !tape.imported).length;
  const command = flowtapeCommand("refresh", directory, "--all");
  return blindSpots + unobserved > 0 ? { blindSpots, unobserved, command } : undefined;
}

function tapesOf(survey: Survey, options: SurveyOptions): TapeFreshness[] {
  const { findings } = survey;
  const failing = findings.filter(isFailing);
  const following = followers(findings, failing);
  const renames = likelyRenames(survey);
  return [...new Set([...failing, ...findings])].map((finding) => {
    const { tape, calls, scope, needsFetching, needsSetting, recordWith, unusedExchanges, ...standing } = finding;
    const follows = following.get(finding)?.key;
    const renaming = renames.get(finding);
    return {
      ...standing,
      observed: tape?.observed !== undefined,
      blindSpots: tape?.blindSpots ?? [],
      mayFollow: follows !== undefined,
      follows,
      unusedExchanges: unusedExchanges?.length,
      renamedFrom: renaming?.from,
      command: renaming ? renameCommand(survey, renaming) : commandForTape(survey, finding, options),
    };
  });
}

function deckOf(survey: Survey): DeckFreshness {
  const { deck, manifest, findings, lastRun, isOrphan } = survey;
  return {
    deck: deck.shown,
    type: manifest?.type ?? null,
    coverage: coverageOf(findings),
    problem: survey.problem ?? unseenProblem(survey) ?? whyFlowIsUnknown(deck),
    recordWith: ownCommand(survey),
    lastRun,
    orphan: isOrphan || undefined,
  };
}

function unseenProblem(survey: Survey): string | undefined {
  const paths = replacingUnseen(survey).flatMap(({ calls }) => calls.flatMap(({ unseen = [] }) => unseen));
  if (paths.length === 0) return undefined;
  return `a replay would refuse to replace ${clip([...new Set(paths)].join(", "), 300)}: the deck has never seen what is there now\n  restore the file, or let refresh show it to the deck`;
}
