import type { Cause } from "../../core/diff/causes.ts";
import { causesOf } from "../../core/diff/causes.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { flag, flowtapeCommand } from "../../core/process/shell.ts";
import { clip, indent, plural } from "../../core/text.ts";
import { narrowingAdvice } from "../../replay/depends/workspace-files.ts";
import { isOnlyDiverged } from "../../replay/refresh/divergence.ts";
import { whyUnrepeatable } from "../../replay/refresh/proved.ts";
import { commandDeckOf, execWordsOf } from "../../run/owners/command/tests/test-decks.ts";
import { hashOnlyFiles } from "../../tape/contents.ts";
import { FETCH_COMMAND } from "../../tape/damage.ts";
import { whyUnprunable } from "../change/prune.ts";
import type { Renaming } from "../change/renamed-tape.ts";
import { parseStatuses } from "../selection.ts";
import { otherAgentVersions } from "./agent-versions.ts";
import { acceptCommand, inProject, recordedTogether, type Together } from "./cause-commands.ts";
import { whyFlowIsUnknown } from "./deck-run.ts";
import { failedBefore } from "./last-outcomes.ts";
import { likelyRenames } from "./renames.ts";
import { FAILING, isFailing, isMatching, meetsAny } from "./statuses.ts";
import {
  type Finding,
  followers,
  needsRecording,
  type Standing,
  type Survey,
  type SurveyOptions,
  surveyDecks,
} from "./survey.ts";
import { testCommandOf } from "./test-file.ts";
import { volatilePlaces } from "./volatile.ts";

export interface FreshnessOptions extends SurveyOptions {
  /** The statuses that make the report not ok. Default: changed, failed, missing, unplayable, corrupt, and a broken replay. */
  failOn?: string | readonly string[];
}

export interface TapeFreshness extends Standing {
  deck: string;
  /** False for a tape that holds no observations, and so is compared by its fingerprint alone. */
  observed: boolean;
  /** What its task did that flowtape could not see into. */
  blindSpots: string[];
  /** It matches, but it started after a changed task had ended: the one that `follows` names. */
  mayFollow: boolean;
  follows?: string;
  /** On a command's tape: how many exchanges its last whole run did not use. */
  unusedExchanges?: number;
  /** On a missing tape: the kind or key of a tape that differs from it only in name. */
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

const MOST_KEYS_IN_A_COMMAND = 12;

export async function freshness(directory?: string, options: FreshnessOptions = {}): Promise<FreshnessReport> {
  const failOn = options.failOn === undefined ? undefined : parseStatuses(options.failOn, "--fail-on");
  const surveys = await surveyDecks(directory, options);
  const tapes = surveys.flatMap((survey) => tapesOf(survey, options));
  const decks = surveys.map((survey) => deckOf(survey, options));
  const causes = causesOf(tapes);
  const together = recordedTogether(causes, surveys, directory, options);
  const steps = surveys.map((survey) => [
    ...commandsOf(survey, options, together),
    ...(failOn?.includes("accepted") ? commandForAccepted(survey, options) : []),
  ]);
  const isBroken = decks.some((deck) => deck.problem !== undefined) && (failOn?.includes("unknown") ?? true);
  const versions = await Promise.all(surveys.map(otherAgentVersions));
  const sum = (field: keyof Coverage) => decks.reduce((total, deck) => total + deck.coverage[field], 0);
  return {
    ok: !isBroken && !tapes.some((tape) => meetsAny(failOn ?? FAILING, tape)),
    commands: [...new Set(steps.flat())],
    next: [...new Set(steps.flatMap(([first]) => first ?? []))],
    tapes,
    causes: causes.map((cause) => ({ ...cause, accept: acceptCommand(cause, surveys, directory, options) })),
    decks,
    coverage: { playable: sum("playable"), total: sum("total") },
    warnings: [...new Set([...surveys.flatMap(warningsOf), ...versions.flat()])],
    unproved: unprovedOf(surveys, directory),
  };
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
  const { findings, shown } = survey;
  const failing = findings.filter(isFailing);
  const following = followers(findings, failing);
  const renames = likelyRenames(survey);
  return [...new Set([...failing, ...findings])].map((finding) => {
    const { tape, calls, scope, needsFetching, needsSetting, unusedExchanges, ...standing } = finding;
    const follows = following.get(finding)?.key;
    const renaming = renames.get(finding);
    const recording = isMendedByRecording(finding) ? recordingCommand(survey, [finding], options) : undefined;
    return {
      deck: shown,
      ...standing,
      observed: tape?.observed !== undefined,
      blindSpots: tape?.blindSpots ?? [],
      mayFollow: follows !== undefined,
      follows,
      unusedExchanges: unusedExchanges?.length,
      renamedFrom: renaming?.from,
      command: renaming ? renameCommand(survey, renaming) : recording,
    };
  });
}

function isMendedByRecording(finding: Finding): boolean {
  return needsRecording(finding) && !finding.needsSetting;
}

function deckOf(survey: Survey, options: SurveyOptions): DeckFreshness {
  const { shown, manifest, findings, lastRun } = survey;
  const problem = survey.problem ?? unseenProblem(survey) ?? whyFlowIsUnknown(manifest, shown);
  const tasks = findings.filter(({ status }) => status !== "unused");
  const playable = tasks.filter(({ status }) => !["missing", "unplayable", "corrupt"].includes(status));
  const coverage = { playable: playable.length, total: tasks.length };
  const recordWith = ownCommand(survey, options);
  const orphan = survey.isOrphan || undefined;
  return { deck: shown, type: manifest?.type ?? null, coverage, problem, recordWith, lastRun, orphan };
}

/** The fresh tapes that a replay would refuse, as they replace content that the deck has never seen. */
function replacingUnseen({ findings }: Survey): Finding[] {
  if (findings.some(isFailing)) return [];
  return findings.filter(({ calls }) => calls.some(({ unseen }) => unseen));
}

function unseenProblem(survey: Survey): string | undefined {
  const paths = replacingUnseen(survey).flatMap(({ calls }) => calls.flatMap(({ unseen = [] }) => unseen));
  if (paths.length === 0) return undefined;
  return `a replay would refuse to replace ${clip([...new Set(paths)].join(", "), 300)}: the deck has never seen what is there now\n  restore the file, or let refresh show it to the deck`;
}

/** The command that a test file's or a command's deck was recorded with. */
function ownCommand(survey: Survey, options: SurveyOptions): string | undefined {
  const words = survey.manifest?.command;
  return words && inProject(survey, words, options);
}

/** For a test file's deck with a miss: the command that pays only for what differs. Otherwise the deck's own. */
export function commandFor(survey: Survey, findings: Finding[], options: SurveyOptions): string | undefined {
  const tests =
    findings.some(({ status }) => status === "changed" || status === "missing") && testCommandOf(survey.manifest);
  if (!tests) return ownCommand(survey, options);
  // The tests of a command share fixtures, so a new answer in one of their decks may change the requests of another.
  const deck = shownPath((commandDeckOf(survey.deck) ?? survey.deck).directory, survey.project);
  return inProject(survey, ["flowtape", "rerecord", deck, "--", ...tests], options);
}

function commandForAccepted(survey: Survey, options: SurveyOptions): string[] {
  if (!survey.findings.some(({ tape }) => tape?.accepted)) return [];
  const tests = survey.repeatable ? [] : (testCommandOf(survey.manifest) ?? execWordsOf(survey.manifest)?.command);
  const deck = shownPath(
    (survey.repeatable?.deck ?? commandDeckOf(survey.deck) ?? survey.deck).directory,
    survey.project,
  );
  const words = ["flowtape", "rerecord", deck, "--only", "accepted", ...(tests?.length ? ["--", ...tests] : [])];
  return tests ? [inProject(survey, words, options)] : [];
}

function recordingCommand(survey: Survey, findings: Finding[], options: SurveyOptions): string | undefined {
  if (!survey.repeatable) return commandFor(survey, findings, options);
  const files = findings.flatMap(({ tape }) => (tape ? hashOnlyFiles(tape) : []));
  const largest = Math.max(0, ...files.map(({ why, size }) => (why === "size" ? size : 0)));
  const keys = [...new Set(findings.map(({ key }) => key))];
  return flowtapeCommand(
    "rerecord",
    survey.shown,
    findings.length > MOST_KEYS_IN_A_COMMAND
      ? flag("--max-age", options.maxAge)
      : keys.map((key) => flag("--key", key)),
    largest > 0 && flag("--record-max-file-mb", Math.ceil(largest / 2 ** 20)),
    flag("--config", options.config),
  );
}

function renameCommand({ shown }: Survey, { what, from, to }: Renaming): string {
  return flowtapeCommand("mv", shown, flag(`--${what}`, from), flag("--to", to));
}

/** The decks that are recorded `together` have one command for them all. */
function commandsOf(survey: Survey, options: SurveyOptions, together: Together | undefined): string[] {
  if (survey.findings.some(({ needsFetching }) => needsFetching)) return [FETCH_COMMAND];
  const renames = likelyRenames(survey);
  const due = survey.findings.filter((finding) => isMendedByRecording(finding) && !renames.has(finding));
  const canPrune = survey.findings.some(({ status }) => status === "unused") && whyUnprunable(survey) === undefined;
  return [
    ...[...renames.values()].map((renaming) => renameCommand(survey, renaming)),
    refreshCommand(survey, options),
    together?.surveys.includes(survey) ? together.command : due.length > 0 && recordingCommand(survey, due, options),
    canPrune && flowtapeCommand("prune", survey.shown),
  ].filter((command) => typeof command === "string");
}

/** `refresh` comes before `rerecord`, since what it mends costs nothing. */
function refreshCommand(survey: Survey, { config }: SurveyOptions): string | undefined {
  const hasFailed = failedBefore("refreshed", survey);
  const mayMend = (finding: Finding) => {
    const { status, why, tape } = finding;
    if (status !== "changed" || why.length === 0 || !tape || tape.type === "traffic") return false;
    return whyUnrepeatable(tape) === undefined && !isOnlyDiverged(why) && !hasFailed(finding);
  };
  const keys = replacingUnseen(survey).map(({ key }) => flag("--key", key));
  if (!survey.repeatable || (keys.length === 0 && !survey.findings.some(mayMend))) return undefined;
  return flowtapeCommand("refresh", survey.shown, keys, flag("--config", config));
}

function warningsOf({ shown, manifest, findings, replay, isOrphan }: Survey): string[] {
  if (isOrphan) return [];
  const warnings = new Map(replay?.codedWarnings.map(({ message }) => [message, message]));
  if (manifest?.run?.failed && !findings.some(({ tape, status }) => tape || status === "corrupt")) {
    warnings.set(
      "",
      `${shown} holds no tape, since its recording failed\n  record it, or delete the folder if you do not need it`,
    );
  } else if (manifest?.complete === false) warnings.set("", `the recording of ${shown} did not end`);
  for (const { key, kind, status, tape, calls, unusedExchanges } of findings) {
    const unseen = status === "changed" && tape?.observed?.workspace?.because;
    if (unseen) warnings.set(`${kind} ${unseen}`, `${kind}: ${indent(narrowingAdvice(unseen)).trimStart()}`);
    if (unusedExchanges)
      warnings.set(
        key,
        `${shown} holds ${plural(unusedExchanges.length, "exchange")} that its command's last run did not make\n  if that run had no filter: ${flowtapeCommand("prune", shown, "--exchanges")}`,
      );
    const fingerprint = calls.length > 0 ? (calls[0]?.today ?? tape) : undefined;
    for (const { path, what, sample } of fingerprint ? volatilePlaces(fingerprint) : []) {
      const message = `${key}: ${path} holds ${what} (${sample}); if that differs from run to run, the tape cannot stay fresh\n  leave it out, or drop it with the task's normalize`;
      if (!warnings.has(`${kind} ${what}`)) warnings.set(`${kind} ${what}`, message);
    }
  }
  return [...warnings.values()];
}
