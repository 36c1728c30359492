import { rmSync } from "node:fs";
import { resolve } from "node:path";
import { UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { FLOWTAPE, flag, flowtapeCommand, shellCommand } from "../../core/process/shell.ts";
import { isSealed } from "../../core/scope.ts";
import { overLimit } from "../../http/models/cost-limit.ts";
import type { LaunchHooks } from "../../run/isolate/launch.ts";
import { type RerecordRequest, readLog, writeRequest } from "../../run/owners/test/rerecording.ts";
import { Deck } from "../../tape/deck.ts";
import { requireDecks } from "../decks.ts";
import { diffDeck } from "../read/diff.ts";
import { requireSelected } from "../selection.ts";
import { type Survey, surveyDeck } from "../survey/survey.ts";
import type { RerecordOptions, RerecordReport } from "./rerecord.ts";
import { DeckPlan, joinRedos, mayGoAhead, plannedReport, type Selection, sealedRefusal } from "./rerecord-plan.ts";
import { checkTestCommand, commandDeckFor, runTests, wholeCommandDeck } from "./run-tests.ts";

type Options = RerecordOptions & { command: readonly string[] };

/** `rerecord -- COMMAND`: runs the user's tests, which pay for what differs and drop the exchanges that it replaces. */
export async function rerecordTests(
  directory: string | undefined,
  options: Options,
  selection: Selection,
  { output }: LaunchHooks,
): Promise<RerecordReport> {
  const { command, signal } = options;
  const cwd = resolve(options.cwd ?? ".");
  if (isSealed()) throw sealedRefusal();
  checkTestCommand(options, "rerecord", cwd);
  const decks = requireDecks(directory, options);
  const outer = commandDeckFor(decks, command, cwd, "rerecord");
  if (!outer) refuseCommandDeck(decks, options, selection, cwd);
  const plans = (await surveyTestDecks(decks, options, selection)).map((survey) => new DeckPlan(survey, selection));
  const report = plannedReport(plans, [], []);
  const tests = shellCommand(...command);
  report.plan.tests = tests;
  if (!(await mayGoAhead(report, options))) return report;

  const shared = makeTemporaryDirectory("rerecord");
  try {
    const variables = writeRequest(shared, requestOf(resolve(cwd, directory ?? "tapes"), plans, selection, options));
    const begun = plans.filter(({ chosen }) => chosen.length > 0);
    for (const one of begun) one.begin();
    const exit = await runTests(
      { ...options, verb: "rerecord" },
      { outer, decks },
      { cwd, variables, signal, stdio: output },
    );
    const { lines, spent } = readLog(shared);
    const problems = [
      ...(exit.code === 0 ? [] : [`${tests} failed; only the tests that passed are recorded`]),
      ...(lines.length > 0 ? [] : [`${tests} ran no taped test\n  add flowtape to its runner: ${FLOWTAPE} init`]),
      ...overLimit(spent.costUsd, options.maxCost),
    ];
    if (problems.length === 0) for (const one of begun) one.end();
    const written = lines.filter((line) => line.recorded.length > 0);
    const changes = [...new Set(written.map(({ deck }) => deck))].flatMap((path) => {
      const deck = new Deck(path);
      const before = plans.find(({ survey }) => survey.deck.directory === path)?.survey.snapshot;
      return diffDeck(deck, before ?? { tapes: new Map(), blobs: deck.blobs }, shownPath(path, cwd));
    });
    const recorded = written.flatMap((line) => line.recorded.map((key) => ({ deck: shownPath(line.deck, cwd), key })));
    return { ...report, ok: problems.length === 0, ran: true, ...spent, recorded, changes, problems };
  } finally {
    rmSync(shared, { recursive: true, force: true });
  }
}

/** Only `exec` tapes a command's calls. Run from here, the command would pay for each of them, and none would be kept. */
function refuseCommandDeck(decks: Deck[], options: Options, { only }: Selection, cwd: string): void {
  const { directory, flags = [] } = wholeCommandDeck(decks, options.command) ?? {};
  if (directory === undefined) return;
  const shown = shownPath(directory, cwd);
  const upstreams = flags.flatMap((word, at) => (word === "--upstream" ? flags.slice(at, at + 2) : []));
  const isAnew = only?.includes("accepted") === true;
  const instead = flowtapeCommand(
    "exec",
    flag(isAnew ? "--record" : "--record-missing", shown),
    upstreams,
    "--",
    options.command,
  );
  throw new UsageError(
    "bad_deck",
    `${shown} is a command's deck, which only exec records`,
    `${isAnew ? "to get new answers" : "to pay only for what differs"}: ${instead}`,
  );
}

async function surveyTestDecks(decks: Deck[], options: Options, selection: Selection) {
  const surveys: Survey[] = [];
  for (const deck of decks) if (deck.intactManifest()?.type === "test") surveys.push(await surveyDeck(deck, options));
  const findings = surveys.flatMap((survey) => survey.findings);
  const pointer = findings.find(({ needsFetching }) => needsFetching);
  // The tests would take the pointer for a broken tape, and pay for it again.
  if (pointer) throw new UsageError("not_fetched", `nothing was recorded: ${pointer.problem}`);
  requireSelected(selection, findings);
  return surveys;
}

function requestOf(directory: string, plans: DeckPlan[], selection: Selection, options: Options): RerecordRequest {
  const { keys, kinds, only } = selection;
  const { maxCost, maxLaunches, concurrency, recordMaxFileMb, keepFailures, preflight } = options;
  const isNarrowed = keys.length + kinds.length > 0 || only?.includes("changed") === false;
  const testsOf = ({ chosen }: DeckPlan) => chosen.map(({ tape, scope, key }) => tape?.scope ?? scope ?? key);
  return {
    ...{ directory, maxCost, maxLaunches, concurrency, recordMaxFileMb, keepFailures, preflight },
    tests: isNarrowed
      ? Object.fromEntries(plans.map((plan) => [plan.survey.deck.directory, testsOf(plan)]))
      : undefined,
    redo: { ...joinRedos(plans), dropsUnplayed: true },
  };
}
