import { join } from "node:path";
import { type Cause, causeId, causesOf } from "../../core/diff/causes.ts";
import { badOptions, FlowtapeError } from "../../core/errors.ts";
import { unlessError } from "../../core/fallible.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { fileHash } from "../../core/hash.ts";
import { groupBy } from "../../core/lists.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { type AcceptRequest, isChosen } from "../../replay/choose/policy.ts";
import { causeIdsOf, distinct, type Offer } from "../../run/accept/offers.ts";
import { readUsage, writeUsage } from "../../run/deck/usage.ts";
import type { LaunchHooks } from "../../run/isolate/launch.ts";
import type { Deck } from "../../tape/deck.ts";
import { beginRecording } from "../../tape/deck-lock.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { TestCommand } from "../change/run-tests.ts";
import { ProjectDeck } from "../decks.ts";
import { listOf, type Names } from "../selection.ts";
import { noteOutcomes } from "../survey/last-outcomes.ts";
import type { SurveyOptions } from "../survey/survey.ts";
import { type Acceptance, acceptance, acceptRefusal } from "./acceptance.ts";
import { offersOfFlows, offersOfTests } from "./find-offers.ts";

export interface AcceptOptions extends Omit<SurveyOptions, "maxAge"> {
  /** The tapes to accept, by their key or by the id of their cause. With `command`, the default is all that differ. */
  key?: Names;
  cause?: Names;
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

export async function accept(
  directory: string | undefined,
  options: AcceptOptions,
  { output }: LaunchHooks = {},
): Promise<AcceptReport> {
  const request = { keys: listOf(options.key), causes: listOf(options.cause) };
  const { command, reason, yes, confirm } = options;
  const hasReason = typeof reason === "string" && reason.trim() !== "";
  if (!hasReason || (!command && request.keys.length + request.causes.length === 0)) {
    throw badOptions(
      "accept needs a reason, and a key, a cause or a test command",
      `say why the edit is harmless: ${FLOWTAPE} accept --key KEY --reason TEXT`,
    );
  }
  const { offers, alreadyFresh, problems } = command
    ? await offersOfTests(new TestCommand("accept", directory, command, options), options, request, output)
    : await offersOfFlows(directory, options, request);

  const due: Acceptance[] = [];
  const refused: AcceptReport["refused"] = [];
  const requested = offers.flatMap((offer) => asRequested(offer, request) ?? []);
  requested.sort((a, b) => byCodeUnit(join(a.deck, a.id), join(b.deck, b.id)));
  for (const [path, inDeck] of groupBy(requested, ({ deck }) => deck)) {
    const deck = new ProjectDeck(path, options.cwd);
    const shownReason = new Redactor((await deck.config()).redact).text(reason);
    const failures = [...groupBy(inDeck, ({ id }) => id)].flatMap(([id, group]) => {
      const offer = group[0] as Offer;
      const made = acceptance(deck, group, shownReason);
      if (typeof made !== "string") {
        due.push(made);
        return [];
      }
      refused.push({ deck: deck.shown, key: offer.key, reason: made });
      if (command) noteMiss(deck, offer, made, runsDirectoryOf(deck.project, options.runsDir));
      return { id, outcome: "failed" as const, causes: causeIdsOf(group) };
    });
    noteOutcomes("refused", deck, failures);
  }
  const [first] = refused;
  if (first && !command) throw acceptRefusal(first, refused.length - 1);

  const causes = offeredCauses(due);
  const report = { causes, refused, alreadyFresh, problems };
  const isAgreed = !command || due.length === 0 || (confirm ? await confirm(causes) : yes || request.causes.length > 0);
  if (!isAgreed) return { ok: false, accepted: [], ...report, problems: [...problems, "nothing was accepted"] };
  return { ok: refused.length + problems.length === 0, accepted: store(due), ...report };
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

function offeredCauses(due: Acceptance[]): Cause[] {
  const all = due.flatMap(({ deck, offers }) => offers.map((offer) => ({ ...offer, deck: deck.shown })));
  const ofRequests = all.flatMap(({ deck, key, call }) => {
    const why = distinct(call?.proof?.mended?.requestChanges ?? []);
    return why.length > 0 ? { deck, key, why, cause: causeId(why, call?.today?.params) } : [];
  });
  return [...causesOf(all), ...causesOf(ofRequests)];
}

/** Each tape is replaced whole, so a kill leaves it old or new. */
function store(due: Acceptance[]): AcceptReport["accepted"] {
  const ends = [...new Set(due.map(({ deck }) => deck))].map(beginRecording);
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
      return { deck: deck.shown, key: tape.key, ...fingerprints, why, keepsRequests };
    });
  } finally {
    for (const end of ends) end();
  }
}
