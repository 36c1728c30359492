import { nextTurn, sleep } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import type { Call, Reply } from "../call.ts";
import type { SelectingHeaders } from "../match/selecting-headers.ts";
import { isMcpCall } from "../mcp/server-histories.ts";
import type { Settle } from "../models/meter.ts";
import type { TrafficOptions } from "../traffic-contract.ts";
import { Capture } from "./capture.ts";
import { learnFromRequest } from "./credentials.ts";
import type { CallEntry } from "./exchanges-to-store.ts";
import type { Resumption } from "./resumption.ts";
import { SentBodies } from "./sent-bodies.ts";

/** How long `end` waits for response bodies that are still arriving. */
const LAST_CHUNKS_MS = 1000;

interface Owner {
  resumption: Resumption;
  /** How a message names a request. */
  nameOf(request: { method: string; url: string }): string;
  /** Fails the owner. */
  miss(call: Call, problem: string): void;
}

/** The calls of one owner that go to the network, from their start until they are counted and logged. */
export class LiveCalls {
  sent = 0;
  /** How many a server answered with an error, or not at all. */
  refused = 0;
  readonly #options: TrafficOptions;
  readonly #owner: Owner;
  readonly #bodies = new SentBodies();
  readonly #running = new Set<Capture>();
  readonly #unsettled = new Set<Promise<void>>();

  constructor(options: TrafficOptions, owner: Owner) {
    this.#options = options;
    this.#owner = owner;
  }

  /** `entry` holds the whole exchange once `end` has resolved. */
  start(
    call: Call,
    { selecting, body }: { selecting: SelectingHeaders | undefined; body: string | Uint8Array },
    { normalize, places }: Pick<CallEntry, "normalize" | "places">,
    settle: Settle,
  ): { entry: CallEntry; reply: Promise<Reply> } {
    const request = { method: call.method, url: call.url, headers: call.headers(), selecting, body: Buffer.from(body) };
    const capture = new Capture(call, request);
    capture.exchange.matchesHeaders = true;
    capture.exchange.hasAllHeaders = true;
    if (call.launch?.agent && !call.mcp) capture.exchange.isAgents = true;
    const reply = capture.start();
    learnFromRequest(request.url, request.headers, this.#options.redactor);
    this.sent++;
    const entry: CallEntry = { normalize, places, capture };
    this.#running.add(capture);
    const settled = capture.done.then(async () => {
      const { exchange, problem } = capture;
      this.#running.delete(capture);
      if (problem)
        this.#owner.miss(call, `cannot tape the response to ${this.#owner.nameOf(call)}: ${problem.message}`);
      // The end of a child's reply goes out first, so that the child works while this process does.
      if (call.launch && !call.isPaid) await nextTurn();
      settle(exchange);
      if (!isMcpCall(call) && (exchange.response?.status ?? 400) >= 400) this.refused++;
      if (!problem) this.#owner.resumption.paid(exchange, places);
      // The capture holds the client's whole call.
      entry.capture = { exchange: { ...exchange, request: this.#bodies.packed(exchange.request) }, problem };
      this.#unsettled.delete(settled);
    });
    this.#unsettled.add(settled);
    return { entry, reply };
  }

  /** Ends the calls that are still under way. One that has no response yet is told to `fail`. */
  async end(fail: (message: string) => void): Promise<void> {
    const { owner, warn } = this.#options;
    const nameOf = ({ exchange }: Capture) => this.#owner.nameOf(exchange.request);
    for (const capture of this.#running) {
      if (capture.exchange.response) continue;
      const late = `${owner}: ${nameOf(capture)} was still running when its owner ended`;
      const error = new FlowtapeError("late_call", late, "await the call, or abort it");
      fail(error.message);
      capture.abandon(error);
    }
    const allSettled = Promise.all(this.#unsettled);
    const timer = new AbortController();
    if (this.#running.size > 0) await Promise.race([allSettled, sleep(LAST_CHUNKS_MS, timer.signal)]);
    timer.abort();
    for (const capture of this.#running) {
      warn(`${owner}: the response to ${nameOf(capture)} had not ended; it is kept as it stood`);
      capture.abandon(new Error("its owner ended"));
    }
    await allSettled;
  }
}
