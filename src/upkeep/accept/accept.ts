import { join, resolve } from "node:path";
import type { Cause } from "../../core/diff/causes.ts";
import { causeId, causesOf } from "../../core/diff/causes.ts";
import { badOptions, FlowtapeError } from "../../core/errors.ts";
import { unlessError } from "../../core/fallible.ts";
import { byCodeUnit, shownPath } from "../../core/fs/paths.ts";
import { fileHash } from "../../core/hash.ts";
import { groupBy } from "../../core/lists.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { AcceptRequest } from "../../replay/choose/policy.ts";
import { isChosen } from "../../replay/choose/policy.ts";
import type { Offer } from "../../run/accept/offers.ts";
import { causeIdsOf, distinct } from "../../run/accept/offers.ts";
import { readUsage, writeUsage } from "../../run/deck/usage.ts";
import type { LaunchHooks } from "../../run/isolate/launch.ts";
import { Deck } from "../../tape/deck.ts";
import { beginRecording } from "../../tape/deck-lock.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { configOfDeck, projectOfDeck } from "../decks.ts";
import { listOf } from "../selection.ts";
import { noteOutcomes } from "../survey/last-outcomes.ts";
import type { SurveyOptions } from "../survey/survey.ts";
import type { Acceptance } from "./acceptance.ts";
import { acceptance, acceptRefusal } from "./acceptance.ts";
import { offersOfFlows } from "./of-flows.ts";
import { offersOfTests } from "./of-tests.ts";

export interface AcceptOptions extends Omit<SurveyOptions, "maxAge"> {
  /** The tapes to accept, by their key or by the id of their cause. With `command`, the default is all that differ. */
  key?: string | readonly string[];
  cause?: string | readonly string[];
  /** Why the old answers will do. Each tape keeps it. */
  reason: string;
  /** The program and arguments that run the project's tests. With it, their tapes are accepted, and no flow's. */
  command?: readonly string[];
  /** With `command`: takes every difference unasked. Without it: lets tasks start their programs and agents. */
  yes?: boolean;
  /** With `command`: is shown the differences before anything is written. */
  confirm?: (causes: Cause[]) => boolean | Promise<boolean>;
}

export interface AcceptReport {
  ok: boolean;
  /** `before` and `after` are fingerprints. `keepsRequests` marks a task that was not run, whose requests are the old ones. */
  accepted: { deck: string; key: string; before: string; after: string; why: Difference[]; keepsRequests?: true }[];
  /** The differences that were offered, those of the tasks' requests too. */
  causes: Cause[];
  /** The tapes whose old answers cannot stand. Without `command`, one of these is an error, and no tape changes. */
  refused: { deck: string; key: string; reason: string }[];
  /** The keys whose tapes matched already. */
  alreadyFresh: string[];
  problems: string[];
}

/** What a run under `accept` has found. */
export interface Offered extends Pick<AcceptReport, "alreadyFresh" | "problems"> {
  offers: Offer[];
}

export async function accept(
  directory: string | undefined,
  options: AcceptOptions,
  { output }: LaunchHooks = {},
): Promise<AcceptReport> {
  const request = { keys: listOf(options.key), causes: listOf(options.cause) };
  const { command, reason, yes, confirm } = options;
  if (
    typeof reason !== "string" ||
    reason.trim() === "" ||
    (!command && request.keys.length + request.causes.length === 0)
  ) {
    throw badOptions(
      "accept needs a reason, and a key, a cause or a test command",
      `say why the edit is harmless: ${FLOWTAPE} accept --key KEY --reason TEXT`,
    );
  }
  const cwd = resolve(options.cwd ?? ".");
  const { offers, alreadyFresh, problems } = command
    ? await offersOfTests(directory, { ...options, command }, request, output)
    : await offersOfFlows(directory, options, request);

  const due: Acceptance[] = [];
  const refused: AcceptReport["refused"] = [];
  const tapes = byTape(offers.flatMap((offer) => asRequested(offer, request) ?? []));
  for (const [path, groups] of groupBy(tapes, ([offer]) => (offer as Offer).deck)) {
    const deck = new Deck(path);
    const project = projectOfDeck(deck, deck.intactManifest(), cwd);
    const shownReason = new Redactor((await configOfDeck(deck, cwd)).redact).text(reason);
    const failures = groups.flatMap((group) => {
      const offer = group[0] as Offer;
      const made = acceptance(deck, group, shownReason);
      if (typeof made !== "string") {
        due.push(made);
        return [];
      }
      refused.push({ deck: shownPath(path, cwd), key: offer.key, reason: made });
      if (command) noteMiss(deck, offer, made, runsDirectoryOf(project, options.runsDir));
      return { id: offer.id, outcome: "failed" as const, causes: causeIdsOf(group) };
    });
    noteOutcomes("refused", { deck, project }, failures);
  }
  const [first] = refused;
  if (first && !command) throw acceptRefusal(first, refused.length - 1);

  const causes = offeredCauses(due, cwd);
  const report = { causes, refused, alreadyFresh, problems };
  const isAgreed = !command || due.length === 0 || (confirm ? await confirm(causes) : yes || request.causes.length > 0);
  if (!isAgreed) return { ok: false, accepted: [], ...report, problems: [...problems, "nothing was accepted"] };
  return { ok: refused.length + problems.length === 0, accepted: store(due, cwd), ...report };
}

/** A cause shows a test's first miss alone. One that goes on to differ in more has a difference that nobody has seen. */
function asRequested(offer: Offer, request: AcceptRequest): Offer | undefined {
  if (offer.call || isChosen(request, offer.key, offer.cause)) return offer;
  const first = offer.paired?.[0];
  if (!first || !request.causes.includes(causeId(first.why))) return undefined;
  return { ...offer, refusal: offer.refusal ?? "its later requests differ in more than that cause" };
}

/** A run under `accept` leaves no list of its misses, and `freshness` would go on calling a refused tape fresh. */
function noteMiss(deck: Deck, { id, key, why, call }: Offer, problem: string, runsDirectory: string): void {
  const earlier = readUsage(deck.directory, runsDirectory);
  const scope = unlessError(deck.tryRead(id))?.scope ?? key;
  const others = earlier?.misses?.filter((miss) => miss.id !== id) ?? [];
  const misses = [...others, { scope, id, key, kind: call?.kind ?? TRAFFIC_KIND, why, problem }];
  writeUsage(deck.directory, runsDirectory, { tapes: [], ...earlier, whole: false, misses });
}

function byTape(offers: Offer[]): Offer[][] {
  const groups = new Map<string, Offer[]>();
  for (const offer of offers) {
    const path = join(offer.deck, offer.id);
    groups.set(path, [...(groups.get(path) ?? []), offer]);
  }
  return [...groups].sort(([a], [b]) => byCodeUnit(a, b)).map(([, group]) => group);
}

function offeredCauses(due: Acceptance[], cwd: string): Cause[] {
  const all = due.flatMap(({ offers }) => offers.map((offer) => ({ ...offer, deck: shownPath(offer.deck, cwd) })));
  const ofRequests = all.flatMap(({ deck, key, call }) => {
    const why = distinct(call?.proof?.mended?.requestChanges ?? []);
    return why.length > 0 ? { deck, key, why, cause: causeId(why, call?.today?.params) } : [];
  });
  return [...causesOf(all), ...causesOf(ofRequests)];
}

/** Each tape is replaced whole, so a kill leaves it old or new. */
function store(due: Acceptance[], cwd: string): AcceptReport["accepted"] {
  const decks = new Map(due.map(({ deck }) => [deck.directory, deck]));
  const ends = [...decks.values()].map((deck) => beginRecording(deck));
  try {
    const moved = due.find(({ deck, offers }) =>
      offers.some(({ id, fileHash: hash }) => fileHash(deck.pathOf(id)) !== hash),
    );
    if (moved)
      throw new FlowtapeError(
        "deck_busy",
        `the tape of ${moved.tape.key} changed meanwhile, so nothing was accepted`,
        "give the command again",
      );
    return due.map(({ deck, offers, tape, next, blobs, keepsRequests }) => {
      deck.write(next, blobs);
      const why = offers[0]?.why ?? [];
      const fingerprints = { before: tape.fingerprint, after: next.fingerprint };
      return { deck: shownPath(deck.directory, cwd), key: tape.key, ...fingerprints, why, keepsRequests };
    });
  } finally {
    for (const end of ends) end();
  }
}
