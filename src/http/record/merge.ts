import { agree } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import type { Exchange } from "../exchange.ts";
import { Matcher, requestKey, variantKey } from "../match/matcher.ts";
import type { RequestView } from "../match/request-view.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import { isFailure } from "./failure.ts";
import type { JournalEntry } from "./journal.ts";

interface Merged {
  /** What now stands at each older position. */
  kept: Exchange[];
  /** The exchanges that replace none. */
  added: Exchange[];
  /** The older answers that `keepsOverFailures` kept. */
  retained: Exchange[];
}

/**
 * Merges a run's exchanges into the older ones. Each replaces in place the older answer that a replay would give it, so
 * the tape keeps its order. Further older answers stay, since a filtered run may have left out the code that needs them.
 */
export function mergeExchanges(journal: JournalEntry[], older: ExchangeReader, keepsOverFailures = false): Merged {
  const kept = new Map<number, Exchange>();
  const taken = new Set<number>();
  const added = new Set<JournalEntry>();
  const retained: Exchange[] = [];

  for (const [normalize, entries] of groupBy(journal, (entry) => entry.normalize)) {
    const matcher = new Matcher(older, normalize, taken);
    const requested = new Set<string>();
    const repeats = groupBy(entries, ({ view }) => {
      const normal = normalize(view());
      requested.add(requestKey(normal));
      return variantKey(normal);
    });
    for (const group of repeats.values()) {
      const view = (group[0] as JournalEntry).view();
      const normal = normalize(view);
      const isReplaced = (at: number) => isSameRequest(normalize(older.request(at)), normal, requested);
      const positions = matcher.answersTo(view, isReplaced);
      const keepsOlder = keepsOverFailures && positions.length > 0 && group.every(hasFailed);
      const exchanges = keepsOlder ? positions.map((at) => older.exchange(at)) : group.map(({ exchange }) => exchange);
      if (keepsOlder) retained.push(...exchanges);
      for (const [turn, exchange] of exchanges.entries()) {
        const position = positions[turn];
        if (position === undefined) added.add(group[turn] as JournalEntry);
        else {
          kept.set(position, exchange);
          taken.add(position);
        }
      }
    }
  }
  return {
    kept: Array.from({ length: older.length }, (_, position) => kept.get(position) ?? older.exchange(position)),
    added: journal.filter((entry) => added.has(entry)).map(({ exchange }) => exchange),
    retained,
  };
}

function hasFailed({ isNew, exchange }: JournalEntry): boolean {
  return isNew && isFailure(exchange.request.url, exchange);
}

/**
 * In a replay a secret's mark matches any value. That must not make a request with one secret overwrite the recording of
 * another: one that this run has `requested` too, or whose mark names another variable.
 */
function isSameRequest(
  { headers: _, ...stored }: RequestView,
  { headers, ...sent }: RequestView,
  requested: Set<string>,
): boolean {
  const mayBeOneSecret = (...texts: string[]) =>
    texts.some((text) => /\[REDACTED:(key|credential|secret)\]/.test(text));
  return agree(stored, sent) || (!requested.has(requestKey(stored)) && agree(stored, sent, mayBeOneSecret));
}
