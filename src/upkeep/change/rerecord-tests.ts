import { UsageError } from "../../core/errors.ts";
import { groupBy } from "../../core/lists.ts";
import { FLOWTAPE, flag, flowtapeCommand } from "../../core/process/shell.ts";
import { isSealed } from "../../core/scope.ts";
import { overLimit } from "../../http/models/cost-limit.ts";
import type { LaunchHooks } from "../../run/isolate/launch.ts";
import { type RerecordRequest, readLog, writeRequest } from "../../run/owners/test/rerecording.ts";
import { inTemporaryDirectory, ProjectDeck } from "../decks.ts";
import { diffDeck } from "../read/diff.ts";
import { type Survey, surveyDeck } from "../survey/survey.ts";
import type { RerecordOptions, RerecordReport } from "./rerecord.ts";
import {
  type Choice,
  choiceOf,
  DeckPlan,
  joinRedos,
  mayGoAhead,
  plannedReport,
  recordingOptions,
  sealedRefusal,
} from "./rerecord-plan.ts";
import { TestCommand } from "./run-tests.ts";

/** `rerecord -- COMMAND`: runs the user's tests, which pay for what differs and drop the exchanges that it replaces. */
export async function rerecordTests(
  directory: string | undefined,
  command: readonly string[],
  options: RerecordOptions,
  { output }: LaunchHooks,
): Promise<RerecordReport> {
  const choice = choiceOf(options);
  if (isSealed()) throw sealedRefusal();
  const tests = new TestCommand("rerecord", directory, command, options);
  if (!tests.outer) refuseCommandDeck(tests, command, choice);
  const surveys: Survey[] = [];
  for (const deck of tests.decks) if (deck.type === "test") surveys.push(await surveyDeck(deck, options));
  const findings = surveys.flatMap((survey) => survey.findings);
  const pointer = findings.find(({ needsFetching }) => needsFetching);
  // The tests would take the pointer for a broken tape, and pay for it again.
  if (pointer) throw new UsageError("not_fetched", `nothing was recorded: ${pointer.problem}`);
  choice.selection.requireAmong(findings);
  const plans = surveys.map((survey) => new DeckPlan(survey, choice));
  const report = plannedReport(plans, [], []);
  report.plan.tests = tests.shown;
  if (!(await mayGoAhead(report, options))) return report;

  const { signal, maxCost, maxLaunches } = options;
  const begun = plans.filter(({ chosen }) => chosen.length > 0);
  const { exit, lines, spent } = await inTemporaryDirectory("rerecord", async (shared) => {
    const variables = writeRequest(shared, {
      ...recordingOptions(options),
      ...{ directory: tests.directory, maxCost, maxLaunches },
      tests: testsThatMaySpend(plans, choice),
      redo: { ...joinRedos(plans), dropsUnplayed: true },
    });
    for (const plan of begun) plan.begin();
    const exit = await tests.run(tests.outer, { variables, signal, stdio: output, maxCost });
    return { exit, ...readLog(shared) };
  });
  const { problems, recorded, changes } = report;
  if (exit.code !== 0) problems.push(`${tests.shown} failed; only the tests that passed are recorded`);
  if (lines.length === 0)
    problems.push(`${tests.shown} ran no taped test\n  add flowtape to its runner: ${FLOWTAPE} init`);
  problems.push(...overLimit(spent.costUsd, maxCost));
  if (problems.length === 0) for (const plan of begun) plan.end();

  const written = lines.filter((line) => line.recorded.length > 0);
  for (const [path, own] of groupBy(written, ({ deck }) => deck)) {
    const deck = new ProjectDeck(path, options.cwd);
    const before = surveys.find((survey) => survey.deck.directory === path)?.snapshot;
    changes.push(...diffDeck(deck, before ?? { tapes: new Map(), blobs: deck.blobs }));
    for (const key of own.flatMap((line) => line.recorded)) recorded.push({ deck: deck.shown, key });
  }
  return { ...report, ok: problems.length === 0, ran: true, ...spent };
}

/** Only `exec` tapes a command's calls. Run from here, the command would pay for each of them, and none would be kept. */
function refuseCommandDeck({ whole }: TestCommand, command: readonly string[], { only }: Choice): void {
  if (!whole) return;
  const { deck, flags } = whole;
  const upstreams = flags.flatMap((word, at) => (word === "--upstream" ? flags.slice(at, at + 2) : []));
  const [mode, aim] = only?.includes("accepted")
    ? ["--record", "to get new answers"]
    : ["--record-missing", "to pay only for what differs"];
  const instead = flowtapeCommand("exec", flag(mode, deck.shown), upstreams, "--", command);
  throw new UsageError("bad_deck", `${deck.shown} is a command's deck, which only exec records`, `${aim}: ${instead}`);
}

/** By deck. Undefined where all may. */
function testsThatMaySpend(plans: DeckPlan[], { selection, only }: Choice): RerecordRequest["tests"] {
  if (!selection.isNarrowed && only?.includes("changed") !== false) return undefined;
  const testsOf = ({ chosen }: DeckPlan) => chosen.map(({ tape, scope, key }) => tape?.scope ?? scope ?? key);
  return Object.fromEntries(plans.map((plan) => [plan.survey.deck.directory, testsOf(plan)]));
}
