import { FlowtapeError } from "../../core/errors.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { plural } from "../../core/text.ts";
import type { Exchange } from "../exchange.ts";
import type { Normalize } from "../match/normalize.ts";
import { hidePaths, rawRequest, redacting, redactRequest, viewRequest } from "../match/request-view.ts";
import { ExchangeReader } from "../play/exchange-reader.ts";
import type { TrafficOptions, TrafficResult } from "../traffic-contract.ts";
import type { Capture } from "./capture.ts";
import { isFailure, isOutage } from "./failure.ts";
import { type Merged, mergeExchanges, type RunExchange } from "./merge.ts";
import { learnSecrets, redactedRepliesWarning, storeExchanges } from "./store.ts";

/** One call of this run: played from a position on the tape, or sent to the network. */
export type CallEntry = { normalize: Normalize; places: PathPlaceholders } & (
  | { reader: ExchangeReader; position: number; isUnstored: boolean }
  | { capture: Pick<Capture, "exchange" | "problem"> }
);

/** What a run that records leaves on its tape. */
export function exchangesToStore(
  entries: CallEntry[],
  options: TrafficOptions,
): Pick<TrafficResult, "exchanges" | "parts" | "used"> {
  const { record, redactor, places } = options;
  if (!record) return {};
  const current = entries.flatMap((entry) => runExchangesOf(entry, redactor));
  const placesOf = new Map(current.map((one) => [one.exchange, one.places]));
  const { kept = [], added = [...placesOf.keys()], spared = [], partSizes } = withOlder(current, options) ?? {};
  const all = [...kept.flat(), ...added];
  if (!spared.every(isFailure)) {
    options.warn(
      `${options.owner}: kept ${plural(spared.length, "earlier answer")}, as the same request failed this time\n  to store the failures instead, add --keep-failures; for a test, delete its tape first`,
    );
  }
  const used = new Set([...placesOf.keys(), ...spared]);
  if (all.length === 0) return {};
  const positions = all.flatMap((exchange, position) => (used.has(exchange) ? [position] : []));
  const store = (some: Exchange[]) => {
    const redacted: string[] = [];
    const onRedacted = (request: string) => redacted.push(request);
    const stored = storeExchanges(some, {
      blobs: record,
      redactor,
      places: (one) => placesOf.get(one) ?? places,
      onRedacted,
    });
    if (redacted.length > 0 && options.isForDeck !== false)
      options.warn(redactedRepliesWarning(options.owner, redacted));
    return stored;
  };
  if (!partSizes) return { exchanges: store(all), used: positions };
  const sent = new Set(current.flatMap((one) => (one.sent ? [one.exchange] : [])));
  // A secret that one part reveals may also appear on another.
  learnSecrets([...sent], redactor);
  return { parts: changedParts(kept, added, partSizes, sent).map((part) => part && store(part)), used: positions };
}

/** The parts in which an answer was replaced, and a new one for `added`. If all have changed, the first takes everything. */
function changedParts(kept: Exchange[][], added: Exchange[], sizes: number[], sent: Set<Exchange>) {
  const rest = [...kept];
  const parts = sizes.map((size) => {
    const slots = rest.splice(0, size);
    return slots.some(([exchange]) => !exchange || sent.has(exchange)) ? slots.flat() : undefined;
  });
  if (parts.includes(undefined)) return [...parts, added.length > 0 ? added : undefined];
  return parts.map((_, index) => (index === 0 ? [...kept.flat(), ...added] : []));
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
  const { keep, keepsOver, redactor, owner, warn } = options;
  try {
    const older = keep?.();
    if (!older || (older.onlyAfterOutage && !current.some(({ exchange }) => isOutage(exchange)))) return undefined;
    const redacted = current.map((one) => ({ ...one, view: () => redactRequest(one.view(), redactor) }));
    const merged = mergeExchanges(redacted, new ExchangeReader(older.exchanges, older.blobs), keepsOver?.());
    if (older.onlyAfterOutage && merged.spared.length === 0) return undefined;
    return { ...merged, partSizes: older.partSizes };
  } catch (error) {
    if (!(error instanceof FlowtapeError) || !current.some((one) => one.sent)) throw error;
    warn(`${owner}: only this run's exchanges are kept, as the older ones cannot be read: ${error.message}`);
    return undefined;
  }
}
