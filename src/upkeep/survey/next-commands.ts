/** The commands that `freshness` and its like propose. */
import { resolve } from "node:path";
import type { Cause } from "../../core/diff/causes.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { agree } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import { flag, flowtapeCommand, shellCommand } from "../../core/process/shell.ts";
import { sameFingerprint } from "../../fingerprint/compare.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import { isOnlyDiverged } from "../../replay/refresh/divergence.ts";
import { programsOf, whyUnrepeatable } from "../../replay/refresh/proved.ts";
import { commandDeckOf, execWordsOf } from "../../run/owners/command/tests/test-decks.ts";
import { answerCount, hashOnlyFiles } from "../../tape/contents.ts";
import { FETCH_COMMAND } from "../../tape/damage.ts";
import { familyOf, splitId } from "../../tape/names.ts";
import { whyUnprunable } from "../change/prune.ts";
import { familyUnderKind, type Renaming } from "../change/renamed-tape.ts";
import { failedBefore } from "./last-outcomes.ts";
import { isFailing, isUnreached } from "./statuses.ts";
import { type Finding, needsRecording, type Survey, type SurveyOptions } from "./survey.ts";
import { fileIndex, testCommandOf } from "./test-file.ts";

const MOST_KEYS_IN_A_COMMAND = 12;

/** What mends one tape, if a command does. */
export function commandForTape(survey: Survey, finding: Finding, options: SurveyOptions): string | undefined {
  return isMendedByRecording(finding) ? recordingCommand(survey, [finding], options) : undefined;
}

/** For each deck, what brings it up to date, in order. */
export function commandsForDecks(
  surveys: Survey[],
  causes: Cause[],
  directory: string | undefined,
  options: SurveyOptions,
): string[][] {
  // The test files that share a cause are recorded by one command.
  const isTestFile = ({ manifest }: Survey) => manifest?.type === "test" && !execWordsOf(manifest);
  const spread = causes
    .map((cause) => surveysOf(cause, surveys).filter(isTestFile))
    .filter((decks) => decks.length > 1);
  const together = [...new Set(spread.flat())];
  const forAll = onTests(together, "rerecord", directory, []);

  return surveys.map((survey) => {
    const { findings, deck, movedTo } = survey;
    if (movedTo) return deck.outer ? [] : [flowtapeCommand("mv", deck.shown, shownPath(movedTo, deck.cwd))];
    if (surveys.some((other) => other.movedTo === deck.directory)) return [];
    if (findings.some(({ needsFetching }) => needsFetching)) return [FETCH_COMMAND];
    const renames = likelyRenames(survey);
    const due = findings.filter((finding) => isMendedByRecording(finding) && !renames.has(finding));
    const canPrune = findings.some(({ status }) => status === "unused") && whyUnprunable(survey) === undefined;
    return [
      ...[...renames.values()].map((renaming) => renameCommand(survey, renaming)),
      refreshCommand(survey, options),
      (together.includes(survey) && forAll) || (due.length > 0 && recordingCommand(survey, due, options)),
      canPrune && flowtapeCommand("prune", deck.shown),
    ].filter((command) => typeof command === "string");
  });
}

function isMendedByRecording(finding: Finding): boolean {
  return needsRecording(finding) && !finding.needsSetting;
}

export function renameCommand({ deck }: Survey, { what, from, to }: Renaming): string {
  return flowtapeCommand("mv", deck.shown, flag(`--${what}`, from), flag("--to", to));
}

/** The fresh tapes that a replay would refuse, as they replace content that the deck has never seen. */
export function replacingUnseen({ findings }: Survey): Finding[] {
  if (findings.some(isFailing)) return [];
  return findings.filter(({ calls }) => calls.some(({ unseen }) => unseen));
}

/** `refresh` comes before `rerecord`, since what it mends costs nothing. */
function refreshCommand(survey: Survey, { config }: SurveyOptions): string | undefined {
  const hasFailed = failedBefore("refreshed", survey.deck);
  const mayMend = (finding: Finding) => {
    const { status, why, tape, calls } = finding;
    if (status !== "changed" || why.length === 0 || !tape || tape.type === "traffic") return false;
    // `refresh` does not run a task that would act on the outside again, unless its key is named.
    if (tape.observed?.untaped || calls.some(({ mayRefresh }) => !mayRefresh)) return false;
    return whyUnrepeatable(tape) === undefined && !isOnlyDiverged(why) && !hasFailed(finding);
  };
  const keys = replacingUnseen(survey).map(({ key }) => flag("--key", key));
  if (!survey.repeatable || (keys.length === 0 && !survey.findings.some(mayMend))) return undefined;
  return flowtapeCommand("refresh", survey.deck.shown, keys, flag("--config", config));
}

export function recordingCommand(survey: Survey, findings: Finding[], options: SurveyOptions): string | undefined {
  if (!survey.repeatable) {
    const words = findings.find(({ recordWith }) => recordWith)?.recordWith;
    if (words) return survey.deck.inProject(shellCommand(...words));
    // After a miss, `rerecord` makes the tests pay only for what differs.
    const hasMiss = findings.some(({ status }) => status === "changed" || status === "missing");
    const tests = hasMiss && survey.snapshot.tapes.size > 0 && testCommandOf(survey.manifest);
    return tests ? rerecordDeck(survey, "--", ...tests) : ownCommand(survey);
  }
  const files = findings.flatMap(({ tape }) => (tape ? hashOnlyFiles(tape) : []));
  const largest = Math.max(0, ...files.map(({ why, size }) => (why === "size" ? size : 0)));
  const keys = [...new Set(findings.map(({ key }) => key))].map((key) => flag("--key", key));
  return flowtapeCommand(
    "rerecord",
    survey.deck.shown,
    findings.length > MOST_KEYS_IN_A_COMMAND ? flag("--max-age", options.maxAge) : keys,
    largest > 0 && flag("--record-max-file-mb", Math.ceil(largest / 2 ** 20)),
    flag("--config", options.config),
  );
}

/** The command that a test file's or a command's deck was recorded with. */
export function ownCommand({ deck, manifest }: Survey): string | undefined {
  return manifest?.command && deck.inProject(shellCommand(...manifest.command));
}

/** What gets true answers for a deck's accepted tapes. */
export function commandsForAccepted(survey: Survey): string[] {
  if (!survey.findings.some(({ tape }) => tape?.accepted)) return [];
  if (survey.repeatable) return [rerecordDeck(survey, "--only", "accepted")];
  const tests = wordsOf(survey);
  return tests.length > 0 ? [rerecordDeck(survey, "--only", "accepted", "--", ...tests)] : [];
}

/** The tests of a command share fixtures, so a new answer in one of their decks may change the requests of another. */
function rerecordDeck({ deck, repeatable }: Survey, ...words: string[]): string {
  const { directory } = repeatable?.deck ?? commandDeckOf(deck) ?? deck;
  return deck.inProject(flowtapeCommand("rerecord", shownPath(directory, deck.project), words));
}

/** For a cause that flows and tests share, this takes the flows' tapes. What is then left gets its own command. */
export function acceptCommand(cause: Cause, all: Survey[], directory: string | undefined, options: SurveyOptions) {
  const surveys = surveysOf(cause, all);
  const members = ({ findings }: Survey) => findings.filter((finding) => finding.cause === cause.id);
  if (surveys.some((survey) => members(survey).some(failedBefore("refused", survey.deck)))) return undefined;
  const flags = ["--cause", cause.id, "--reason", "the old answers still fit"];
  const [first] = surveys;
  if (surveys.length === 1 && first?.manifest?.type === "command")
    return onTests(surveys, "accept", first.deck.directory, flags);
  if (!surveys.some(({ repeatable }) => repeatable)) return onTests(surveys, "accept", directory, flags);
  const startsPrograms = ({ tape }: Finding) => tape && answerCount(tape) > 0 && programsOf(tape).length > 0;
  const consent = surveys.flatMap(members).some(startsPrograms) && "--yes";
  return flowtapeCommand("accept", directory, flags, flag("--config", options.config), consent);
}

function surveysOf({ tapes }: Cause, surveys: Survey[]): Survey[] {
  const decks = new Set(tapes.map(({ deck }) => deck));
  return surveys.filter(({ deck }) => decks.has(deck.shown));
}

/** The user's own command, which runs a deck's tests or is taped in it. */
function wordsOf({ manifest }: Survey): string[] {
  return testCommandOf(manifest) ?? execWordsOf(manifest)?.command ?? [];
}

/** One command that runs the tests of all these decks, if theirs differ only in the file. */
function onTests(surveys: Survey[], verb: string, directory: string | undefined, flags: string[]): string | undefined {
  const [first] = surveys;
  if (!first) return undefined;
  const { project, cwd } = first.deck;
  const words = wordsOf(first);
  const at = execWordsOf(first.manifest) ? -1 : fileIndex(words, first.deck);
  const rest = (survey: Survey) => wordsOf(survey).filter((_, index) => index !== at);
  const isAlike = (survey: Survey) => agree(rest(survey), rest(first)) && survey.deck.project === project;
  if (words.length === 0 || !surveys.every(isAlike)) return undefined;
  const files = new Set(surveys.map((survey) => wordsOf(survey)[at]));
  const all = words.map((word, index) => (index === at ? [...files] : word));
  const named = shownPath(resolve(cwd, directory ?? "tapes"), project);
  return first.deck.inProject(flowtapeCommand(verb, named !== "tapes" && named, flags, "--", all));
}

/**
 * For each missing tape that differs only in name from just one tape that was not reached: the renaming that leads to it.
 * A replay stops at a missing tape, so the old one is as often `unknown` as `unused`.
 */
export function likelyRenames({ findings }: Survey): Map<Finding, Renaming> {
  const called = new Set(findings.flatMap(({ calls }) => calls.map(({ kind }) => kind)));
  const candidates = findings.filter(isUnreached).flatMap(({ tape }) => tape ?? []);
  const unreached = groupBy(candidates, (tape) => tape.partHashes.params);
  const found = new Map<Finding, Renaming>();
  for (const finding of findings) {
    const { kind, key, status, calls, scope, renamedFrom } = finding;
    if (scope && renamedFrom) found.set(finding, { what: "name", from: renamedFrom, to: scope });
    const today = calls[0]?.today;
    if (status !== "missing" || !today) continue;
    const { family } = splitId(key);
    const renamings = (unreached.get(today.partHashes.params) ?? []).flatMap((tape): Renaming[] => {
      const { definition, params, inputs } = tape;
      if (!sameFingerprint(fromParts({ definition: { ...definition, kind }, params, inputs }), today)) return [];
      const old = familyOf(tape).key;
      if (tape.kind === kind) return old === family ? [] : [{ what: "key", from: old, to: family }];
      const fits = !called.has(tape.kind) && familyUnderKind(tape, kind) === family;
      return fits ? [{ what: "kind", from: tape.kind, to: kind }] : [];
    });
    if (new Set(renamings.map(({ from }) => from)).size === 1) found.set(finding, renamings[0] as Renaming);
  }
  return found;
}
