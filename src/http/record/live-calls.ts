import { nextTurn, sleep } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import type { Call, Reply } from "../call.ts";
import type { Exchange, ExchangeRequest } from "../exchange.ts";
import { isMcpCall } from "../mcp/server-histories.ts";
import type { Settle } from "../models/meter.ts";
import type { Refuse, TrafficOptions } from "../traffic-contract.ts";
import { Capture } from "./capture.ts";
import { learnFromRequest, requestName } from "./credentials.ts";

/** How long `end` waits for response bodies that are still arriving. */
const LAST_CHUNKS_MS = 1000;

/** The calls of one owner that go to the network, from their start until they are counted and in the journal. */
export class LiveCalls {
  sent = 0;
  /** How many a server answered with an error, or not at all. */
  failed = 0;
  readonly #options: TrafficOptions;
  readonly #refuse: Refuse;
  readonly #running = new Set<Capture>();
  readonly #unsettled = new Set<Promise<void>>();

  constructor(options: TrafficOptions, refuse: Refuse) {
    this.#options = options;
    this.#refuse = refuse;
  }

  /** The exchange goes to `settle` when it has ended, and then to `keep` unless it cannot be stored. */
  start(call: Call, request: ExchangeRequest, settle: Settle, keep: (exchange: Exchange) => void): Promise<Reply> {
    const capture = new Capture(call, request);
    const reply = capture.start();
    learnFromRequest(request.url, request.headers, this.#options.redactor);
    this.sent++;
    this.#running.add(capture);
    const settled = capture.done.then(async () => {
      const { exchange, problem } = capture;
      this.#running.delete(capture);
      if (problem) this.#refuse(`cannot tape the response to ${this.#nameOf(capture)}: ${problem.message}`);
      // A child gets the end of its reply before the exchange is counted and logged, so that it need not wait for those.
      if (call.launch && !call.isPaid) await nextTurn();
      settle(exchange);
      if (!isMcpCall(call) && (exchange.response?.status ?? 400) >= 400) this.failed++;
      if (!problem) keep(exchange);
      this.#unsettled.delete(settled);
    });
    this.#unsettled.add(settled);
    return reply;
  }

  #nameOf({ exchange }: Capture): string {
    return requestName(exchange.request, this.#options.redactor);
  }

  /** Ends the calls that are still under way. One that has no response yet fails the owner. */
  async end(): Promise<void> {
    const { owner, warn } = this.#options;
    for (const capture of this.#running) {
      if (capture.exchange.response) continue;
      const late = `${this.#nameOf(capture)} was still running when the task or test ended\n  await the call, or abort it`;
      capture.abandon(new FlowtapeError("late_call", this.#refuse(late)));
    }
    const allSettled = Promise.all(this.#unsettled);
    const timer = new AbortController();
    if (this.#running.size > 0) await Promise.race([allSettled, sleep(LAST_CHUNKS_MS, timer.signal)]);
    timer.abort();
    for (const capture of this.#running) {
      warn(`${owner}: the response to ${this.#nameOf(capture)} had not ended; it is kept as it stood`);
      capture.abandon(new Error("the task or test ended"));
    }
    await allSettled;
  }
}
