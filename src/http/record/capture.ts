import { performance } from "node:perf_hooks";
import { now, sleep } from "../../core/clock.ts";
import { codeOf, messageOf } from "../../core/errors.ts";
import { onAbort } from "../../core/signals.ts";
import { bodyTooLarge, MAX_BODY_BYTES } from "../body/body.ts";
import { BEFORE_BREAK_MS, type Call, type Reply, type ReplyBody, timeoutError } from "../call.ts";
import type { Exchange, ExchangeRequest } from "../exchange.ts";
import { outsideOwners } from "../responder.ts";
import { withRealKeys } from "../seal/environment.ts";
import { noteSentVariables } from "../seal/sent-variables.ts";
import { TIMED_OUT } from "./failure.ts";

/**
 * A client that leaves within this time of a chunk has had enough. One that leaves later has given up waiting, which is a
 * timeout. A child process needs longer to act on a chunk.
 */
const REACTION_MS = { inProcess: 1, child: 250 };
const { nodeTiming } = performance;

/** One call on its way to the network and back. Chunks are kept as they arrive, whether or not the client reads them. */
export class Capture implements ReplyBody {
  /** The exchange so far. It is complete once `done` has resolved. */
  readonly exchange: Exchange;
  readonly done: Promise<void>;
  /** Why the exchange cannot be stored, if it cannot. */
  problem: Error | undefined;
  readonly #call: Call;
  readonly #upstream = new AbortController();
  readonly #chunks: Uint8Array[] = [];
  readonly #delays: number[] = [];
  #size = 0;
  #given = 0;
  #lastEvent = now();
  #idleAtLastEvent = nodeTiming.idleTime;
  #isAwaited = false;
  #ended = false;
  #failure: { error: unknown; atOnce: boolean } | undefined;
  #source: ReplyBody | undefined;
  #wake = () => {};
  #resolveDone = () => {};
  #stopListening = () => {};

  constructor(call: Call, request: ExchangeRequest) {
    this.#call = call;
    this.exchange = { request, ended: "open", delaysMs: this.#delays, matchesHeaders: true, hasAllHeaders: true };
    if (call.launch?.agent && !call.mcp) this.exchange.isAgents = true;
    this.done = new Promise((resolve) => {
      this.#resolveDone = resolve;
    });
  }

  async start(): Promise<Reply> {
    this.#stopListening = onAbort(this.#call.signal, this.#abort);
    let reply: Reply;
    try {
      const headers = withRealKeys(this.#call.headers());
      noteSentVariables(this.#call, headers);
      const send = () => this.#call.send(headers, this.#upstream.signal);
      reply = await outsideOwners(send);
    } catch (error) {
      this.#break(error);
      throw this.#failure?.error ?? error;
    }
    if (this.#ended) {
      reply.body.cancel();
      throw this.#failure?.error;
    }
    const { body, ...head } = reply;
    this.#source = body;
    this.exchange.response = { ...head, body: new Uint8Array(0) };
    this.#tick();
    this.#pump(body).catch((error) => this.#break(error));
    return { ...head, body: this };
  }

  async #pump(body: ReplyBody): Promise<void> {
    for (let chunk = await body.read(); chunk && !this.#ended; chunk = await body.read()) {
      this.#size += chunk.length;
      if (this.#size > MAX_BODY_BYTES) {
        this.problem = bodyTooLarge();
        this.#chunks.length = 0;
        return this.#end("client", { error: this.problem, atOnce: true });
      }
      if (chunk.length === 0) continue;
      this.#chunks.push(chunk);
      this.#tick();
      this.#wake();
    }
    this.#end("whole");
  }

  read(): ReturnType<ReplyBody["read"]> {
    this.#call.signal?.throwIfAborted();
    const chunk = this.#chunks[this.#given];
    const failure = this.#failure;
    if (failure && !failure.atOnce && !chunk && this.#call.launch && this.#given > 0)
      return sleep(BEFORE_BREAK_MS).then(() => Promise.reject(failure.error));
    if (failure && (failure.atOnce || !chunk)) throw failure.error;
    if (chunk) {
      this.#given++;
      this.#isAwaited = false;
      // The chunk is copied, because the client may change or transfer it.
      return new Uint8Array(chunk);
    }
    if (this.#ended && this.exchange.ended !== "open") return undefined;
    this.#isAwaited = true;
    return new Promise<void>((resolve) => {
      this.#wake = resolve;
    }).then(() => this.read());
  }

  cancel(): void {
    this.#noteTimeout();
    this.#end("client");
  }

  /** Stops the call because its owner has ended. A client that has no response yet gets `error`. */
  abandon(error: Error): void {
    this.#end("open", this.exchange.response ? undefined : { error, atOnce: true });
  }

  readonly #abort = () => {
    this.#noteTimeout();
    this.#end("client", { error: this.#call.signal?.reason, atOnce: true });
  };

  /**
   * Tells a client that has read enough from one whose timer went off. The first leaves as it handles a chunk, and the
   * second while it waits for the next. Only idle time is counted, so a busy machine does not look like a wait.
   */
  #noteTimeout(): void {
    if (this.#ended || !this.exchange.response) return;
    const waited = nodeTiming.idleTime - this.#idleAtLastEvent;
    const wasWaiting = this.#isAwaited && waited > REACTION_MS[this.#call.launch ? "child" : "inProcess"];
    if (wasWaiting || this.#call.signal?.reason?.name === "TimeoutError") this.exchange.error = TIMED_OUT;
  }

  #break(error: unknown): void {
    if (this.#ended) return;
    const cause = (error as Error | undefined)?.cause ?? error;
    const code = codeOf(cause);
    // A loopback port differs in each run, so it is dropped from the stored message.
    const message = messageOf(cause).replace(/(127\.0\.0\.1|::1|localhost):\d+/g, "$1");
    this.exchange.error = { ...(code ? { code } : {}), message };
    this.#end("server", { error, atOnce: false });
  }

  #tick(): void {
    this.#delays.push(now() - this.#lastEvent);
    this.#lastEvent = now();
    this.#idleAtLastEvent = nodeTiming.idleTime;
  }

  #end(ended: Exchange["ended"], failure?: { error: unknown; atOnce: boolean }): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#failure = failure;
    this.#tick();
    this.#stopListening();
    this.exchange.ended = ended;
    if (this.exchange.response) {
      this.exchange.response.body = Buffer.concat(this.#chunks);
      this.exchange.response.chunks = this.#chunks.map((chunk) => chunk.length);
    }
    if (ended !== "whole") {
      this.#source?.cancel();
      this.#upstream.abort(this.exchange.error === TIMED_OUT ? timeoutError() : failure?.error);
    }
    this.#wake();
    this.#resolveDone();
  }
}
