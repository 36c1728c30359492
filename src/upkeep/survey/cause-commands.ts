import { resolve } from "node:path";
import type { Cause } from "../../core/diff/causes.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { agree } from "../../core/json.ts";
import { flag, flowtapeCommand, shellCommand, shellQuote } from "../../core/process/shell.ts";
import { programsOf } from "../../replay/refresh/proved.ts";
import { execWordsOf } from "../../run/owners/command/tests/test-decks.ts";
import { answerCount } from "../../tape/contents.ts";
import { failedBefore } from "./last-outcomes.ts";
import type { Finding, Survey, SurveyOptions } from "./survey.ts";
import { testCommandOf } from "./test-file.ts";

/** The commands for all the tapes of a cause, which may lie in the decks of many test files. */

export function inProject({ project }: Pick<Survey, "project">, words: string[], { cwd }: SurveyOptions): string {
  const way = shownPath(project, resolve(cwd ?? "."));
  const command = shellCommand(...words);
  return way === "." ? command : `(cd ${shellQuote(way)} && ${command})`;
}

function surveysOf({ tapes }: Cause, surveys: Survey[]): Survey[] {
  const decks = new Set(tapes.map(({ deck }) => deck));
  return surveys.filter(({ shown }) => decks.has(shown));
}

/** One command that runs the tests of all these decks, if theirs differ only in the file at the end. */
function testsOf(surveys: Survey[]): string[] | undefined {
  const commands = surveys.map(({ manifest }) => testCommandOf(manifest) ?? execWordsOf(manifest)?.command ?? []);
  const [first = []] = commands;
  const start = first.slice(0, -1);
  const isAlike = (words: string[], at: number) =>
    words.length > 0 && agree(words.slice(0, -1), start) && surveys[at]?.project === surveys[0]?.project;
  if (first.length === 0 || !commands.every(isAlike)) return undefined;
  const ends = [...new Set(commands.map((words) => words.at(-1) as string))];
  const areFiles = surveys.every(({ manifest }) => !execWordsOf(manifest));
  return areFiles || ends.length === 1 ? [...start, ...ends] : undefined;
}

/** `directory` as it is named from the project of `survey`. */
function directoryFor({ project }: Survey, directory: string | undefined, { cwd }: SurveyOptions): string[] {
  const shown = shownPath(resolve(cwd ?? ".", directory ?? "tapes"), project);
  return shown === "tapes" ? [] : [shown];
}

/** The decks of the test files that share a cause, and the one command that records them all. */
export interface Together {
  surveys: Survey[];
  command: string;
}

export function recordedTogether(
  causes: Cause[],
  all: Survey[],
  directory: string | undefined,
  options: SurveyOptions,
): Together | undefined {
  const isTestFile = ({ manifest }: Survey) => manifest?.type === "test" && !execWordsOf(manifest);
  const spread = causes.map((cause) => surveysOf(cause, all).filter(isTestFile)).filter((decks) => decks.length > 1);
  const surveys = [...new Set(spread.flat())];
  const [first] = surveys;
  const tests = testsOf(surveys);
  if (!first || !tests) return undefined;
  const words = ["flowtape", "rerecord", ...directoryFor(first, directory, options), "--", ...tests];
  return { surveys, command: inProject(first, words, options) };
}

/** For a cause that flows and tests share, this takes the flows' tapes. What is then left gets its own command. */
export function acceptCommand(cause: Cause, all: Survey[], directory: string | undefined, options: SurveyOptions) {
  const surveys = surveysOf(cause, all);
  const isRefused = (survey: Survey) =>
    survey.findings.filter((finding) => finding.cause === cause.id).some(failedBefore("refused", survey));
  if (surveys.some(isRefused)) return undefined;
  const flags = ["--cause", cause.id, "--reason", "the old answers still fit"];
  const startsPrograms = ({ tape, cause: id }: Finding) =>
    id === cause.id && tape && answerCount(tape) > 0 && programsOf(tape).length > 0;
  const consent = surveys.some(({ findings }) => findings.some(startsPrograms)) && "--yes";
  if (surveys.some(({ repeatable }) => repeatable))
    return flowtapeCommand("accept", directory, flags, flag("--config", options.config), consent);
  const [first] = surveys;
  const tests = testsOf(surveys);
  if (!first || !tests) return undefined;
  const isCommands = surveys.length === 1 && first.manifest?.type === "command";
  const named = isCommands ? [shownPath(first.deck.directory, first.project)] : directoryFor(first, directory, options);
  return inProject(first, ["flowtape", "accept", ...named, ...flags, "--", ...tests], options);
}
