import { FlowtapeError } from "../../core/errors.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { plural } from "../../core/text.ts";
import type { Normalize } from "../match/normalize.ts";
import { hidePaths, rawRequest, redacting, redactRequest, viewRequest } from "../match/request-view.ts";
import { ExchangeReader } from "../play/exchange-reader.ts";
import type { TrafficOptions, TrafficResult } from "../traffic-contract.ts";
import type { Capture } from "./capture.ts";
import { mergeExchanges, type RunExchange } from "./merge.ts";
import { storeExchanges } from "./store.ts";

/** One call of this run: played from a position on the tape, or sent to the network. */
export type CallEntry = { normalize: Normalize; places: PathPlaceholders } & (
  | { reader: ExchangeReader; position: number }
  | { capture: Capture }
);

/** What a run that records leaves on its tape. */
export function exchangesToStore(
  entries: CallEntry[],
  options: TrafficOptions,
): Pick<TrafficResult, "exchanges" | "used"> {
  const { record, redactor, places } = options;
  if (!record) return {};
  const current = entries.flatMap((entry) => runExchangesOf(entry, redactor));
  const placesOf = new Map(current.map((one) => [one.exchange, one.places]));
  const { all, spared } = withOlder(current, options) ?? { all: [...placesOf.keys()], spared: [] };
  if (spared.length > 0) {
    options.warn(
      `${options.owner}: kept ${plural(spared.length, "earlier answer")}, as the same request failed this time\n  to store the failures instead, add --keep-failures`,
    );
  }
  const used = new Set([...placesOf.keys(), ...spared]);
  if (all.length === 0) return {};
  return {
    exchanges: storeExchanges(all, { blobs: record, redactor, places: (one) => placesOf.get(one) ?? places }),
    used: all.flatMap((exchange, position) => (used.has(exchange) ? [position] : [])),
  };
}

function runExchangesOf(entry: CallEntry, redactor: Redactor): (RunExchange & { places: PathPlaceholders })[] {
  const { normalize, places } = entry;
  if ("position" in entry) {
    const { reader, position } = entry;
    return [{ exchange: reader.exchange(position), view: reader.request(position), normalize, places, sent: false }];
  }
  const { exchange, problem } = entry.capture;
  if (problem || (exchange.ended === "open" && !exchange.response)) return [];
  const view = hidePaths(viewRequest(rawRequest(exchange), redacting(redactor)), places);
  return [{ exchange, view, normalize, places, sent: true }];
}

/**
 * Merges this run's exchanges with the tape's older ones. If those cannot be read it warns and returns undefined, so
 * that answers which were just paid for are still stored.
 */
function withOlder(current: RunExchange[], options: TrafficOptions): ReturnType<typeof mergeExchanges> | undefined {
  const { keep, keepsOver, redactor, owner, warn } = options;
  try {
    const older = keep?.();
    if (!older) return undefined;
    const redacted = current.map((one) => ({ ...one, view: redactRequest(one.view, redactor) }));
    return mergeExchanges(redacted, new ExchangeReader(older.exchanges, older.blobs), keepsOver?.());
  } catch (error) {
    if (!(error instanceof FlowtapeError) || !current.some((one) => one.sent)) throw error;
    warn(`${owner}: only this run's exchanges are kept, as the older ones cannot be read: ${error.message}`);
    return undefined;
  }
}
