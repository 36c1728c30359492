import { asBuffer } from "../../core/bytes.ts";
import { FlowtapeError } from "../../core/errors.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { plural } from "../../core/text.ts";
import type { Exchange } from "../exchange.ts";
import { NO_BYTES } from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import type { Normalize } from "../match/normalize.ts";
import { hidePaths, rawRequest, redacting, redactRequest, viewRequest } from "../match/request-view.ts";
import { replyIn } from "../models/model-reply.ts";
import { ExchangeReader } from "../play/exchange-reader.ts";
import type { TrafficOptions, TrafficResult } from "../traffic-contract.ts";
import type { Capture } from "./capture.ts";
import { isFailure, isWantedRefusal } from "./failure.ts";
import { type Merged, mergeExchanges, type RunExchange } from "./merge.ts";
import { learnSecrets, storeExchanges } from "./store.ts";
import { asked, askedOn, unanswered } from "./unanswered.ts";

/** One call of this run: played from a position on the tape, or sent to the network. */
export type CallEntry = { normalize: Normalize; places: PathPlaceholders } & (
  | { reader: ExchangeReader; position: number; isUnstored: boolean }
  | { capture: Pick<Capture, "exchange" | "problem"> }
);

/** What a run that records leaves on its tape. */
export function exchangesToStore(
  entries: CallEntry[],
  options: TrafficOptions,
): Pick<TrafficResult, "exchanges" | "parts" | "used" | "unanswered"> {
  const { record, redactor, places } = options;
  if (!record) return {};
  const current = entries.flatMap((entry) => runExchangesOf(entry, redactor));
  const failure = unansweredIn(current, options);
  if (failure !== undefined) return { unanswered: failure };
  const placesOf = new Map(current.map((one) => [one.exchange, one.places]));
  const { kept = [], added = [...placesOf.keys()], retained = [], partSizes } = withOlder(current, options) ?? {};
  const all = [...kept, ...added];
  if (!retained.every((exchange) => isFailure(exchange.request.url, exchange))) {
    options.warn(
      `${options.owner}: kept ${plural(retained.length, "earlier answer")}, as the same request failed this time`,
    );
  }
  const used = new Set([...placesOf.keys(), ...retained]);
  if (all.length === 0) return {};
  const positions = all.flatMap((exchange, position) => (used.has(exchange) ? [position] : []));
  const store = (some: Exchange[]) =>
    storeExchanges(some, { blobs: record, redactor, places: (one) => placesOf.get(one) ?? places });
  if (!partSizes) return { exchanges: store(all), used: positions };
  const sent = new Set(current.flatMap((one) => (one.sent ? [one.exchange] : [])));
  // A secret that one part reveals may also appear on another.
  learnSecrets([...sent], redactor);
  const isChanged = (exchange: Exchange) => sent.has(exchange) || holdsLearntSecret(exchange, redactor);
  return { parts: changedParts(kept, added, partSizes, isChanged).map((part) => part && store(part)), used: positions };
}

function unansweredIn(current: RunExchange[], { needsAnswers, redactor }: TrafficOptions): string | undefined {
  if (!needsAnswers) return undefined;
  const judged = current.filter(({ exchange }) => !isWantedRefusal(exchange));
  const requests = judged.map(({ exchange, view, normalize }) =>
    asked(tapedUrl(exchange.request.url), exchange, () => normalize(redactRequest(view(), redactor))),
  );
  const readEarlier = () => {
    const tape = needsAnswers.earlier();
    const normalize = judged.find((_, at) => requests[at]?.failure)?.normalize;
    return tape ? askedOn(new ExchangeReader(tape.exchanges, tape.blobs), normalize) : [];
  };
  return unanswered(requests, readEarlier, needsAnswers);
}

/** A stream may send a secret in pieces, so its assembled reply is searched too. */
function holdsLearntSecret({ request, response }: Exchange, redactor: Redactor): boolean {
  const bodies = [request.body, response?.body ?? NO_BYTES].map((body) => asBuffer(body).toString("latin1"));
  const reply = response && JSON.stringify([response.headers, replyIn(response.body).messages]);
  return [request.url, ...bodies, reply ?? ""].some((text) => redactor.holdsLearnt(text));
}

/** The parts in which an exchange has changed, and a new one for `added`. If all have changed, the first takes everything. */
function changedParts(
  kept: Exchange[],
  added: Exchange[],
  sizes: number[],
  isChanged: (exchange: Exchange) => boolean,
) {
  const rest = [...kept];
  const parts = sizes.map((size) => {
    const slots = rest.splice(0, size);
    return slots.some(isChanged) ? slots : undefined;
  });
  if (parts.includes(undefined)) return [...parts, added.length > 0 ? added : undefined];
  return parts.map((_, index) => (index === 0 ? [...kept, ...added] : []));
}

function runExchangesOf(entry: CallEntry, redactor: Redactor): (RunExchange & { places: PathPlaceholders })[] {
  const { normalize, places } = entry;
  if ("position" in entry) {
    const { reader, position, isUnstored } = entry;
    return [
      {
        exchange: reader.exchange(position),
        view: () => reader.request(position),
        normalize,
        places,
        sent: isUnstored,
      },
    ];
  }
  const { exchange, problem } = entry.capture;
  if (problem || (exchange.ended === "open" && !exchange.response)) return [];
  const view = () => hidePaths(viewRequest(rawRequest(exchange), redacting(redactor)), places);
  return [{ exchange, view, normalize, places, sent: true }];
}

/**
 * Merges this run's exchanges with the tape's older ones. If those cannot be read it warns and returns undefined, so
 * that answers which were just paid for are still stored.
 */
function withOlder(current: RunExchange[], options: TrafficOptions): (Merged & { partSizes?: number[] }) | undefined {
  const { keep, keepsOverFailures, redactor, owner, warn } = options;
  try {
    const older = keep?.();
    if (!older) return undefined;
    const redacted = current.map((one) => ({ ...one, view: () => redactRequest(one.view(), redactor) }));
    const merged = mergeExchanges(redacted, new ExchangeReader(older.exchanges, older.blobs), keepsOverFailures?.());
    return { ...merged, partSizes: older.partSizes };
  } catch (error) {
    if (!(error instanceof FlowtapeError) || !current.some((one) => one.sent)) throw error;
    warn(`${owner}: only this run's exchanges are kept, as the older ones cannot be read: ${error.message}`);
    return undefined;
  }
}
