import { asBuffer } from "../../core/bytes.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import { HistoryWriter } from "../../tape/exchanges/history.ts";
import type { Exchange, Outcome } from "../exchange.ts";
import { NO_BYTES } from "../exchange.ts";
import { describeExchange } from "../models/describe.ts";
import { priced } from "../models/prices.ts";
import type { TrafficOptions, TrafficResult } from "../traffic-contract.ts";
import { outageOf } from "./failure.ts";
import { storeExchanges } from "./store.ts";

/** How providers say that something which an earlier answer referred to is gone, or is not valid for them. */
const LOST_STATE =
  /previous_response|not[ _]found|expired|no longer|does not exist|signature|encrypted_content|cached_?content|container/i;

/** What a recording needs so that it can go on from earlier answers, and so that a later one can go on from its own. */
export class Resumption {
  readonly result: Pick<TrafficResult, "recovered" | "playedUsage" | "cannotResume"> = {};
  readonly #options: TrafficOptions;
  /** The answers so far. A `token` that one of them handed out is no secret in a later request. */
  readonly #earlier: Outcome[] = [];
  #hasPlayed = false;
  #kept: { history: HistoryWriter; count: number } | undefined;

  constructor(options: TrafficOptions) {
    this.#options = options;
  }

  played(outcome: Outcome, isUnstored: boolean): void {
    const { result } = this;
    this.#hasPlayed = true;
    if (this.#options.paidAnswers) this.#earlier.push(outcome);
    if (isUnstored) result.recovered = (result.recovered ?? 0) + 1;
    const { usage, model } = describeExchange({
      ...outcome,
      request: { method: "", url: "", headers: [], body: NO_BYTES },
    });
    if (usage) result.playedUsage = sumUsage([result.playedUsage, priced(usage, model, this.#options.prices)]);
  }

  /** An exchange with the network has ended. */
  paid(exchange: Exchange, places: PathPlaceholders): void {
    const { response, ended } = exchange;
    if (!response || outageOf(exchange.request.url, exchange)) return;
    if (response.status < 400) {
      if (ended === "whole" || ended === "client") this.#keep(exchange, places);
    } else if (this.#hasPlayed && [400, 404, 409, 410, 422].includes(response.status)) {
      if (response.status === 404 || LOST_STATE.test(asBuffer(response.body).toString()))
        this.result.cannotResume = "the provider refused to go on from its recorded answers";
    }
  }

  #keep(exchange: Exchange, places: PathPlaceholders): void {
    const { paidAnswers, redactor } = this.#options;
    if (!paidAnswers) return;
    this.#kept ??= { history: new HistoryWriter(paidAnswers), count: 0 };
    const after = this.#kept;
    redactor.learn();
    // An exchange that cannot be stored is reported when its owner ends.
    const stored = unlessError(
      orError(() =>
        storeExchanges([exchange], { blobs: paidAnswers, redactor, places, after, earlier: this.#earlier }),
      ),
    );
    // Its request stays out, since that of a conversation holds the whole history.
    this.#earlier.push({ ended: exchange.ended, response: exchange.response });
    if (!stored) return;
    paidAnswers.add(stored);
    after.count++;
  }
}
