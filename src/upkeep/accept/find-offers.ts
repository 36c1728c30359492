/** Runs flows or tests under `accept`, to learn what their tapes could take. */

import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { causesOf } from "../../core/diff/causes.ts";
import { badOptions, FlowtapeError, UsageError } from "../../core/errors.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import type { AcceptRequest } from "../../replay/choose/policy.ts";
import { acceptVariables } from "../../run/accept/accepting-tests.ts";
import { causeIdsOf, type Offer, offersOf } from "../../run/accept/offers.ts";
import { acceptingPlan, readOffers } from "../../run/accept/under-accept.ts";
import type { LaunchHooks } from "../../run/isolate/launch.ts";
import type { TestCommand } from "../change/run-tests.ts";
import { inTemporaryDirectory, requireDecks } from "../decks.ts";
import { requireKnown, Selection } from "../selection.ts";
import { acceptCommand } from "../survey/next-commands.ts";
import { isMatching } from "../survey/statuses.ts";
import { type Finding, surveyDecks } from "../survey/survey.ts";
import type { AcceptOptions, AcceptReport } from "./accept.ts";
import { acceptRefusal } from "./acceptance.ts";
import { sealedCommandVariables } from "./sealed-command.ts";

export interface Offered extends Pick<AcceptReport, "alreadyFresh" | "problems"> {
  offers: Offer[];
}

/** Replays each flow in a scratch copy, where the tasks that are asked for run against their old answers. */
export async function offersOfFlows(
  directory: string | undefined,
  options: AcceptOptions,
  request: AcceptRequest,
): Promise<Offered> {
  const surveys = await surveyDecks(
    requireDecks(directory, options),
    options,
    acceptingPlan(request, options.yes === true),
  );
  const offers = surveys.flatMap(({ deck, replay }) =>
    replay ? offersOf(deck.directory, { ...replay, inner: {} }) : [],
  );
  const findings = surveys.flatMap((survey) => survey.findings);
  const shownCauses = causeIdsOf(offers);
  new Selection(options).requireAmong(findings);
  requireKnown("cause", request.causes, [...shownCauses, ...findings.flatMap(({ cause }) => cause ?? [])]);
  const unchecked = offers.find(({ key, call }) => call?.proof?.starts && !request.keys.includes(key));
  if (unchecked) {
    const problem = `${unchecked.key} must run to show that its old answers can stand, and ${unchecked.call?.proof?.problem}`;
    throw new UsageError("needs_consent", problem, "add --yes");
  }

  // Several decks may hold the same key. If one of them has something to accept, the others are left alone.
  const offered = new Set([...offers.map(({ key }) => key), ...shownCauses]);
  const isAskedInVain = ({ key, cause = "" }: Finding) =>
    (request.keys.includes(key) && !offered.has(key)) || (request.causes.includes(cause) && !offered.has(cause));
  const unmet = findings.find((finding) => isAskedInVain(finding) && !isMatching(finding));
  if (!unmet) return { offers, alreadyFresh: request.keys.filter((key) => !offered.has(key)), problems: [] };

  const survey = surveys.find((one) => one.findings.includes(unmet));
  const { deck, key, status, problem = survey?.problem } = unmet;
  const cause = causesOf(findings).find(({ id }) => id === unmet.cause);
  const command = cause && !survey?.repeatable && acceptCommand(cause, surveys, directory, options);
  if (command) throw badOptions(`only running the tests tells what ${key} asks today`, `name them: ${command}`);
  const reason = [status !== "changed" && `it is ${status}`, problem].filter(Boolean).join(": ");
  throw acceptRefusal({ deck, key, reason });
}

/** Runs the user's tests or command, sealed. Each request with no answer gets that of the recorded one in its place. */
export async function offersOfTests(
  tests: TestCommand,
  options: AcceptOptions,
  request: AcceptRequest,
  stdio: LaunchHooks["output"],
): Promise<Offered> {
  const { signal } = options;
  const under = tests.outer ?? (tests.isExec ? undefined : tests.whole);
  // `exec` seals its command by itself. Any other may hold code that no runner of flowtape's has sealed.
  const { http } = (!under && (await tests.decks[0]?.config())) || {};
  const { exit, offers } = await inTemporaryDirectory("accept", async (temporary) => {
    const staging = mkdtempSync(join(temporary, "offers-"));
    const seal = !under && sealedCommandVariables(http, temporary);
    const variables = { ...seal, ...acceptVariables({ decks: tests.directory, offers: staging, request }) };
    const exit = await tests.run(under, { variables, signal, stdio });
    if (signal?.aborted) throw new FlowtapeError("interrupted", "interrupted; no tape was changed");
    return { exit, offers: readOffers(staging) };
  });
  if (!offers)
    throw new FlowtapeError(
      "accept_refused",
      `${tests.shown} ran no taped test`,
      `add flowtape to its runner: ${FLOWTAPE} init`,
    );
  requireKnown("cause", request.causes, causeIdsOf(offers));
  new Selection(options).requireIn(tests.decks);
  if (exit.code !== 0)
    return {
      offers,
      alreadyFresh: [],
      problems: [`${tests.shown} failed; only the tapes of the tests that passed can be accepted`],
    };
  return {
    offers,
    alreadyFresh: request.keys.filter((key) => !offers.some((offer) => offer.key === key)),
    problems: [],
  };
}
