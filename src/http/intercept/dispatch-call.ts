/** Answers an undici dispatch, in whichever of undici's two handler protocols the client uses. */

import type { Duplex } from "node:stream";
import type { Dispatcher } from "undici";
import { asBuffer } from "../../core/bytes.ts";
import { nextTurn } from "../../core/clock.ts";
import { collect } from "../body/body.ts";
import type { Reply, Upgradable } from "../call.ts";
import { groupHeaders, type Header, NO_BYTES, ungroupAnyHeaders } from "../exchange.ts";
import { answerOrUpgrade, type Responder } from "../responder.ts";
import { type Dispatch, forwardedHeaders, sendThrough } from "./forward.ts";

type Options = Dispatcher.DispatchOptions;
type Handler = Dispatcher.DispatchHandler;

export async function answerDispatch(
  responder: Responder,
  options: Options,
  handler: Handler,
  pass: Dispatch,
): Promise<void> {
  const client = new Client(handler);
  let reply: Upgradable | undefined;
  try {
    client.start();
    const headers = ungroupAnyHeaders(options.headers);
    const body = await bodyOf(options.body, headers);
    const send = (sent: Header[], signal: AbortSignal) => {
      const { origin, pathname, search } = new URL(responder.url);
      const target = options.path[0] === "/" && { origin, path: pathname + search, query: undefined };
      const request = { ...options, ...target, body: body.length > 0 ? body : null };
      return sendThrough(pass, { ...request, headers: forwardedHeaders(sent).flat() }, signal, client.isNewer);
    };
    const call = { method: options.method, headers: () => headers, body, signal: client.signal, send };
    reply = await answerOrUpgrade(responder, call, Boolean(options.upgrade));
    if (reply.socket) return client.upgrade(reply, reply.socket);
    client.signal.throwIfAborted();
    client.respond(reply);
    for (let chunk = await reply.body.read(); chunk; chunk = await reply.body.read()) await client.give(chunk);
    client.signal.throwIfAborted();
    client.end();
  } catch (error) {
    reply?.body.cancel();
    client.fail(error as Error);
  }
}

/** Reads a dispatch's body. For a form or a blob, it also adds the content type to `headers`. */
async function bodyOf(body: unknown, headers: Header[]): Promise<string | Uint8Array> {
  if (body === null || body === undefined) return NO_BYTES;
  if (typeof body === "string") return body;
  if (body instanceof ArrayBuffer) return new Uint8Array(body);
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  if (!/^\[object (FormData|Blob|File)\]$/.test(Object.prototype.toString.call(body))) {
    return collect(body as AsyncIterable<Uint8Array>);
  }
  const isNative = body instanceof FormData || body instanceof Blob;
  const encoded = new (isNative ? globalThis : await import("undici")).Response(body as never);
  const type = encoded.headers.get("content-type");
  if (type && !headers.some(([name]) => name === "content-type")) headers.push(["content-type", type]);
  return new Uint8Array(await encoded.arrayBuffer());
}

function rawHeadersOf(headers: Header[]): Buffer[] {
  return headers.flat().map((text) => Buffer.from(text, "latin1"));
}

/**
 * Wraps the caller's handler in either protocol. It is also the controller that the newer protocol passes to the
 * handler.
 */
class Client implements Dispatcher.DispatchController {
  readonly #handler: Handler;
  readonly isNewer: boolean;
  readonly #aborts = new AbortController();
  readonly signal = this.#aborts.signal;
  paused = false;
  rawHeaders: Buffer[] = [];
  #wake = () => {};

  constructor(handler: Handler) {
    this.#handler = handler;
    this.isNewer = handler.onRequestStart !== undefined;
  }

  get aborted(): boolean {
    return this.signal.aborted;
  }

  get reason(): Error | null {
    return this.signal.reason ?? null;
  }

  readonly abort = (reason?: Error): void => {
    this.#aborts.abort(reason);
    this.resume();
  };

  pause(): void {
    this.paused = true;
  }

  readonly resume = (): void => {
    this.paused = false;
    this.#wake();
  };

  start(): void {
    if (this.isNewer) this.#handler.onRequestStart?.(this, {});
    else this.#handler.onConnect?.(this.abort);
  }

  respond({ status, statusText = "", headers }: Reply): void {
    this.rawHeaders = rawHeadersOf(headers);
    if (this.isNewer) this.#handler.onResponseStart?.(this, status, groupHeaders(headers), statusText);
    else this.#handler.onHeaders?.(status, this.rawHeaders, this.resume, statusText);
  }

  upgrade({ status, headers }: Reply, socket: Duplex): void {
    this.rawHeaders = rawHeadersOf(headers);
    if (this.isNewer) this.#handler.onRequestUpgrade?.(this, status, groupHeaders(headers), socket);
    else this.#handler.onUpgrade?.(status, this.rawHeaders, socket);
  }

  async give(chunk: Uint8Array): Promise<void> {
    const bytes = asBuffer(chunk);
    if (this.isNewer) this.#handler.onResponseData?.(this, bytes);
    else if (this.#handler.onData?.(bytes) === false) this.pause();
    if (this.paused && !this.aborted) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    // Wait a turn of the event loop, or undici's client would get this chunk and the next as one.
    await nextTurn();
  }

  end(): void {
    if (this.isNewer) this.#handler.onResponseEnd?.(this, {});
    else this.#handler.onComplete?.([]);
  }

  fail(error: Error): void {
    if (this.isNewer) this.#handler.onResponseError?.(this, error);
    else this.#handler.onError?.(error);
  }
}
