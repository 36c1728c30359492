/** Turns what a server really sent into a `Reply` whose body is decoded. */

import type { ClientRequest, RequestOptions } from "node:http";
import type { Transform } from "node:stream";
import zlib from "node:zlib";
import type { Dispatcher } from "undici";
import { ChunkQueue } from "../body/chunk-queue.ts";
import type { Reply, Upgradable } from "../call.ts";
import {
  groupHeaders,
  type Header,
  HOP_HEADER,
  headerValue,
  mayHaveBody,
  pairHeaders,
  ungroupHeaders,
  withoutHeaders,
} from "../exchange.ts";
import type { Request } from "./nock-call.ts";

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

/** Sends through an undici dispatcher. undici 6 knows only the older protocol for handlers, and 8 only the newer. */
export function sendThrough(
  dispatch: Dispatch,
  options: Dispatcher.DispatchOptions,
  signal: AbortSignal,
  isNewer = false,
): Promise<Upgradable> {
  return new Promise((resolve, reject) => {
    const body = new ChunkQueue();
    let abortRequest: ((reason: Error) => void) | undefined;
    const started = (abort: (reason: Error) => void) => {
      if (signal.aborted) abort(signal.reason);
      else abortRequest = abort;
    };
    const responded = (status: number, headers: Header[], statusText: string | undefined) => {
      if (status >= 200) resolve(decodedReply(options.method, { status, statusText, headers }, body));
      return true;
    };
    const received = (chunk: Buffer) => {
      body.push(chunk);
      return true;
    };
    const failed = (error: Error) => {
      reject(error);
      body.end(error);
    };
    const newer: Dispatcher.DispatchHandler = {
      onRequestStart: (controller) => started((reason) => controller.abort(reason)),
      onRequestUpgrade: (_, status, headers, socket) =>
        resolve({ status, headers: ungroupHeaders(headers), body, socket }),
      onResponseStart: (_, status, headers, statusText) => responded(status, ungroupHeaders(headers), statusText),
      onResponseData: (_, chunk) => received(chunk),
      onResponseEnd: () => body.end(),
      onResponseError: (_, error) => failed(error),
    };
    const older: Dispatcher.DispatchHandler = {
      onConnect: started,
      onUpgrade: (status, raw, socket) => resolve({ status, headers: rawPairs(raw), body, socket }),
      onHeaders: (status, raw, _resume, statusText) => responded(status, rawPairs(raw), statusText),
      onData: received,
      onComplete: () => body.end(),
      onError: failed,
    };
    dispatch(options, isNewer ? { ...older, ...newer } : older);
    signal.addEventListener("abort", () => {
      reject(signal.reason);
      abortRequest?.(signal.reason);
    });
  });
}

/** Over HTTP/2, some versions of undici give an object in place of the flat list. */
function rawPairs(raw: (string | Buffer)[] | object | null): Header[] {
  return Array.isArray(raw) ? pairHeaders(raw) : ungroupHeaders({ ...raw });
}

/** Sends through a `node:http` request that has not been ended. */
export function sendAs(request: ClientRequest, body: Uint8Array): Promise<Upgradable> {
  return new Promise((resolve, reject) => {
    request.on("error", reject).end(body.length > 0 ? body : undefined);
    if (request.hasHeader("upgrade")) {
      request.on("upgrade", ({ rawHeaders }, socket, start) => {
        if (start.length > 0) socket.unshift(start);
        resolve({ status: 101, headers: pairHeaders(rawHeaders), body: new ChunkQueue(), socket });
      });
    }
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
export function decodedReply(method: string, head: Omit<Reply, "body">, source: ChunkQueue): Reply {
  const named = (headerValue(head.headers, "content-encoding") ?? "").toLowerCase().split(/\s*,\s*/);
  const encodings = mayHaveBody(method, head.status) && named.every((name) => DECODABLE.test(name)) ? named : [];
  const headers = withoutHeaders(head.headers, HOP_HEADER);
  return {
    ...head,
    headers: encodings.length > 0 ? withoutHeaders(headers, /^content-(encoding|length)$/) : headers,
    body: encodings.reduceRight(decode, source),
  };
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

/** Sends a call that was made through `node:http`, with the client's own `options`. */
export function sendWith(
  original: Request,
  options: RequestOptions,
  given: Header[],
  body: Buffer,
): Promise<Upgradable> {
  const headers = headerValue(given, "upgrade") ? given : forwardedHeaders(given);
  if (body.length > 0) headers.push(["content-length", String(body.length)]);
  return sendAs(original({ ...options, headers: groupHeaders(headers), timeout: undefined }), body);
}
