/** Turns a recording's journal into the exchanges of its tape. */

import { asBuffer } from "../../core/bytes.ts";
import { FlowtapeError } from "../../core/errors.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { plural } from "../../core/text.ts";
import { type Exchange, NO_BYTES } from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import { replyIn } from "../models/model-reply.ts";
import { ExchangeReader } from "../play/exchange-reader.ts";
import type { NeedsAnswers, TrafficOptions, TrafficResult } from "../traffic-contract.ts";
import { isFailure, isWantedRefusal } from "./failure.ts";
import type { JournalEntry } from "./journal.ts";
import { mergeExchanges } from "./merge.ts";
import { learnSecrets, storeExchanges } from "./store.ts";
import { asked, askedOn, unanswered } from "./unanswered.ts";

export function exchangesForTape(
  journal: JournalEntry[],
  options: TrafficOptions,
): Pick<TrafficResult, "exchanges" | "parts" | "used" | "unanswered"> {
  const { record: blobs, redactor, places, owner, warn } = options;
  if (!blobs) return {};
  const unanswered = options.needsAnswers && unansweredIn(journal, options.needsAnswers);
  if (unanswered !== undefined) return { unanswered };

  const current = journal.map(({ exchange }) => exchange);
  const { kept = [], added = current, retained = [], partSizes } = withOlder(journal, options) ?? {};
  if (retained.some((exchange) => !isFailure(exchange.request.url, exchange)))
    warn(`${owner}: kept ${plural(retained.length, "earlier answer")}, as the same request failed this time`);
  const all = [...kept, ...added];
  if (all.length === 0) return {};

  const ofThisRun = new Set([...current, ...retained]);
  const used = all.flatMap((exchange, position) => (ofThisRun.has(exchange) ? [position] : []));
  const store = (some: Exchange[]) => storeExchanges(some, { blobs, redactor, places });
  if (!partSizes) return { exchanges: store(all), used };

  const sent = new Set(journal.filter(({ isNew }) => isNew).map(({ exchange }) => exchange));
  // A secret that one part reveals may also appear on another.
  learnSecrets([...sent], redactor);
  const isChanged = (exchange: Exchange) => sent.has(exchange) || holdsLearntSecret(exchange, redactor);
  return { parts: changedParts(kept, added, partSizes, isChanged).map((part) => part && store(part)), used };
}

function unansweredIn(journal: JournalEntry[], { earlier, isShared }: NeedsAnswers): string | undefined {
  const judged = journal.filter(({ exchange }) => !isWantedRefusal(exchange));
  const requests = judged.map(({ exchange, view, normalize }) =>
    asked(tapedUrl(exchange.request.url), exchange, () => normalize(view())),
  );
  const normalize = judged.find((_, at) => requests[at]?.failure)?.normalize;
  return unanswered(requests, () => askedOn(earlier(), normalize), { isShared });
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

/**
 * Merges the journal with the tape's older exchanges. If those cannot be read it warns and returns undefined, so that
 * answers which were just paid for are still stored.
 */
function withOlder(journal: JournalEntry[], { keep, keepsOverFailures, owner, warn }: TrafficOptions) {
  try {
    const older = keep?.();
    if (!older) return undefined;
    const merged = mergeExchanges(journal, new ExchangeReader(older.exchanges, older.blobs), keepsOverFailures?.());
    return { ...merged, partSizes: older.partSizes };
  } catch (error) {
    if (!(error instanceof FlowtapeError) || !journal.some(({ isNew }) => isNew)) throw error;
    warn(`${owner}: only this run's exchanges are kept, as the older ones cannot be read: ${error.message}`);
    return undefined;
  }
}
