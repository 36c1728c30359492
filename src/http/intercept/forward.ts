/** Turns what a server really sent into a `Reply` whose body is decoded. */

import type { ClientRequest } from "node:http";
import type { Transform } from "node:stream";
import zlib from "node:zlib";
import type { Dispatcher } from "undici";
import type { Reply, ReplyBody } from "../call.ts";
import { type Header, HOP_HEADER, headerValue, mayHaveBody, pairHeaders, withoutHeaders } from "../exchange.ts";

const DECODABLE = /^(x-)?gzip$|^deflate$|^br$/;

/**
 * The headers to send upstream. `accept-encoding` keeps only what flowtape can decode, since an undecoded body could
 * not be redacted.
 */
export function forwardedHeaders(headers: Header[]): Header[] {
  return withoutHeaders(withoutHeaders(headers, HOP_HEADER), /^(expect|content-length)$/i).map(([name, value]) => {
    if (name !== "accept-encoding") return [name, value];
    const known = value.split(",").filter((entry) => DECODABLE.test(entry.split(";")[0]?.trim() ?? ""));
    return [name, known.join(",").trim() || "identity"];
  });
}

export type Dispatch = (options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler) => boolean;

/** Sends through an undici dispatcher, in the handler protocol that versions 6 and 7 share. */
export function sendThrough(
  dispatch: Dispatch,
  options: Dispatcher.DispatchOptions,
  signal: AbortSignal,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const body = new ChunkQueue();
    let abortRequest: ((reason: Error) => void) | undefined;
    dispatch(options, {
      onConnect(abort) {
        if (signal.aborted) abort(signal.reason);
        else abortRequest = abort;
      },
      onHeaders(status, raw, _resume, statusText) {
        if (status >= 200)
          resolve(decodedReply(options.method, { status, statusText, headers: pairHeaders(raw) }, body));
        return true;
      },
      onData(chunk) {
        body.push(chunk);
        return true;
      },
      onComplete: () => body.end(),
      onError(error) {
        reject(error);
        body.end(error);
      },
    });
    signal.addEventListener("abort", () => {
      reject(signal.reason);
      abortRequest?.(signal.reason);
    });
  });
}

/** Sends through a `node:http` request that has not been ended. */
export function sendAs(request: ClientRequest, body: Uint8Array): Promise<Reply> {
  return new Promise((resolve, reject) => {
    request.on("error", reject).end(body.length > 0 ? body : undefined);
    request.on("response", (response) => {
      const chunks = new ChunkQueue();
      response.on("data", (chunk) => chunks.push(chunk));
      response.on("end", () => chunks.end());
      response.on("error", (error) => chunks.end(error));
      const head = { status: response.statusCode ?? 200, statusText: response.statusMessage };
      resolve(decodedReply(request.method, { ...head, headers: pairHeaders(response.rawHeaders) }, chunks));
    });
  });
}

/** Decompresses a response. Its body ends when the signal that the request was sent with aborts. */
function decodedReply(method: string, head: Omit<Reply, "body">, source: ChunkQueue): Reply {
  const named = (headerValue(head.headers, "content-encoding") ?? "").toLowerCase().split(/\s*,\s*/);
  const encodings = mayHaveBody(method, head.status) && named.every((name) => DECODABLE.test(name)) ? named : [];
  const headers = withoutHeaders(head.headers, HOP_HEADER);
  return {
    ...head,
    headers: encodings.length > 0 ? withoutHeaders(headers, /^content-(encoding|length)$/) : headers,
    body: encodings.reduceRight(decode, source),
  };
}

/**
 * A queue of chunks for one reader. Unlike a stream, it never joins chunks, and keeps those queued when the source
 * fails.
 */
class ChunkQueue implements ReplyBody {
  readonly #waiting: Buffer[] = [];
  #end: { error: unknown } | undefined;
  #wake = () => {};

  push(chunk: Buffer): void {
    this.#waiting.push(chunk);
    this.#wake();
  }

  end(error?: unknown): void {
    this.#end ??= { error };
    this.#wake();
  }

  async read(): Promise<Buffer | undefined> {
    while (this.#waiting.length === 0 && !this.#end) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    if (this.#waiting.length === 0 && this.#end?.error) throw this.#end.error;
    return this.#waiting.shift();
  }

  cancel(): void {
    this.end();
  }

  get ended(): boolean {
    return this.#end !== undefined;
  }
}

function decode(source: ChunkQueue, encoding: string): ChunkQueue {
  const decoded = new ChunkQueue();
  let decoder: Transform | undefined;
  const feed = async () => {
    for (let chunk = await source.read(); chunk && !decoded.ended; chunk = await source.read()) {
      decoder ??= decoderFor(encoding, chunk)
        .on("data", (bytes) => (decoded.ended ? decoder?.destroy() : decoded.push(bytes)))
        .on("error", (error) => decoded.end(error));
      decoder.write(chunk);
    }
  };
  // What arrived before the connection broke is decoded before the break is passed on.
  const finish = (error?: unknown) =>
    decoder ? decoder.on("end", () => decoded.end(error)).end() : decoded.end(error);
  feed().then(() => finish(), finish);
  return decoded;
}

function decoderFor(encoding: string, start: Buffer): Transform {
  const { Z_SYNC_FLUSH, BROTLI_OPERATION_FLUSH } = zlib.constants;
  if (encoding === "br") return zlib.createBrotliDecompress({ finishFlush: BROTLI_OPERATION_FLUSH });
  const options = { finishFlush: Z_SYNC_FLUSH };
  if (encoding !== "deflate") return zlib.createGunzip(options);
  // Servers send `deflate` both with zlib's header and without.
  return ((start[0] ?? 0) & 0x0f) === 8 ? zlib.createInflate(options) : zlib.createInflateRaw(options);
}
