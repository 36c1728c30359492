import { asBuffer } from "../../core/bytes.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import { HistoryWriter } from "../../tape/exchanges/history.ts";
import { type Answer, type Exchange, type ExchangeResponse, NO_BYTES } from "../exchange.ts";
import type { MatchRules } from "../match/match-rules.ts";
import type { Normalize } from "../match/normalize.ts";
import { type RequestView, redactRequest } from "../match/request-view.ts";
import { describeExchange } from "../models/describe.ts";
import { priced } from "../models/prices.ts";
import type { ExchangeReader } from "../play/exchange-reader.ts";
import type { TrafficOptions, TrafficResult } from "../traffic-contract.ts";
import { outageOf } from "./failure.ts";
import { SentBodies } from "./sent-bodies.ts";
import { storedView, storeExchanges } from "./store.ts";

/** How providers say that something which an earlier answer referred to is gone, or is not valid for them. */
const LOST_STATE =
  /previous_response|not[ _]found|expired|no longer|does not exist|signature|encrypted_content|cached_?content|container/i;
const REFUSAL_STATUSES = [400, 409, 410, 422];

/** An exchange that a recording has played or sent. */
export interface JournalEntry {
  exchange: Exchange;
  /** Its request as it will be stored. It is made on demand, since a long conversation's would fill the memory. */
  view(): RequestView;
  normalize: Normalize;
  /** No tape holds its answer yet. */
  isNew: boolean;
}

/**
 * The calls of one recording, in the order in which they began: those of an attempt, or of the code around all tasks.
 * Each paid answer is also appended to `paidAnswers` as it ends, so that a kill loses none. The tape is made from the
 * entries, and not from that log, because a later call may show that something in an earlier one is a secret.
 */
export class Journal {
  readonly result: Pick<TrafficResult, "recovered" | "playedUsage" | "cannotResume" | "model"> = {};
  readonly #options: TrafficOptions;
  /** Undefined for a call that has not ended, or that left nothing to store. */
  readonly #entries: ((() => JournalEntry) | undefined)[] = [];
  readonly #bodies = new SentBodies();
  /** The answers so far, for redaction: a request's `token` that an earlier answer handed out names a page, and is no secret. */
  readonly #answers: Answer[] = [];
  #hasPlayed = false;
  #logged: { history: HistoryWriter; count: number } | undefined;

  constructor(options: TrafficOptions) {
    this.#options = options;
  }

  get entries(): JournalEntry[] {
    return this.#entries.flatMap((entry) => entry?.() ?? []);
  }

  /** Adds the recorded exchange at `position`, whose answer has been given as `outcome`. */
  played({ normalize }: MatchRules, reader: ExchangeReader, position: number, outcome: Answer): void {
    const { paidAnswers, prices, redactor, play } = this.#options;
    const { result } = this;
    const isNew = position >= (play?.()?.unstoredFrom ?? Number.POSITIVE_INFINITY);
    const view = () => redactRequest(reader.request(position), redactor);
    this.#entries.push(() => ({ exchange: reader.exchange(position), view, normalize, isNew }));
    this.#hasPlayed = true;
    if (paidAnswers) this.#answers.push(outcome);
    if (isNew) result.recovered = (result.recovered ?? 0) + 1;
    const request = { method: "", url: "", headers: [], body: NO_BYTES };
    const { usage, model } = describeExchange({ ...outcome, request });
    if (!usage) return;
    result.playedUsage = sumUsage([result.playedUsage, priced(usage, model, prices)]);
    result.model = model ?? result.model;
  }

  /** Keeps a place for a call that goes to the network. The function that it gives takes the exchange when that has ended. */
  begin({ normalize, places }: MatchRules): (ended: Exchange) => void {
    const at = this.#entries.push(undefined) - 1;
    return (ended) => {
      if (ended.ended === "open" && !ended.response) return;
      this.#notePaid({ ...ended, places });
      const exchange = { ...ended, places, request: this.#bodies.packed(ended.request) };
      const view = () => storedView(exchange, { redactor: this.#options.redactor, places });
      this.#entries[at] = () => ({ exchange, view, normalize, isNew: true });
    };
  }

  #notePaid(exchange: Exchange): void {
    const { request, response, ended } = exchange;
    if (!response || outageOf(request.url, exchange)) return;
    if (response.status < 400 && (ended === "whole" || ended === "client")) this.#log(exchange);
    if (this.#hasPlayed && saysStateIsLost(response))
      this.result.cannotResume = "the provider refused to go on from its recorded answers";
  }

  #log(exchange: Exchange): void {
    const { paidAnswers, redactor, places } = this.#options;
    if (!paidAnswers) return;
    this.#logged ??= { history: new HistoryWriter(paidAnswers), count: 0 };
    redactor.learn();
    const options = { blobs: paidAnswers, redactor, places, after: this.#logged, earlier: this.#answers };
    const stored = orError(() => storeExchanges([exchange], options));
    // Only the answer is kept in memory, since a conversation's request holds its whole history.
    this.#answers.push({ ended: exchange.ended, response: exchange.response });
    // An exchange that cannot be stored is reported when its owner ends.
    if (stored instanceof FlowtapeError) return;
    paidAnswers.add(stored);
    this.#logged.count++;
  }
}

function saysStateIsLost({ status, body }: ExchangeResponse): boolean {
  return status === 404 || (REFUSAL_STATUSES.includes(status) && LOST_STATE.test(asBuffer(body).toString()));
}
