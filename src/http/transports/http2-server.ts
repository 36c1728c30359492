/** Answers the one `node:http2` request that arrives on a connection within this process. */

import http2, { type ClientHttp2Stream, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { clearRealTimeout, nextTurn, realTimeout } from "../../core/clock.ts";
import { MAX_BODY_BYTES } from "../body/body.ts";
import { networkError } from "../call.ts";
import { groupHeaders, type Header, HOP_HEADER, mayHaveBody, ungroupHeaders, withoutHeaders } from "../exchange.ts";
import { forwardedHeaders } from "../intercept/forward.ts";
import { PSEUDO_HEADER, sendOverHttp2 } from "../intercept/forward-http2.ts";
import { outsideOwners, type Responder } from "../responder.ts";
import type { MemorySocket } from "./memory-socket.ts";

/** A client that leaves its request open and silent for this long is taken to wait for the server. */
const TWO_WAY_MS = 2000;

export interface Http2Call {
  responder: Responder;
  /** The stream that the client holds. */
  client: ClientHttp2Stream;
  /** Opens a stream to the real server, with the client's pseudo-headers and these. */
  openReal(headers: http2.OutgoingHttpHeaders): ClientHttp2Stream;
  /** Reports that the stream cannot be taped. It returns an error if it must not go on untaped. */
  onTwoWay(): Error | undefined;
}

export function serveHttp2(socket: MemorySocket, call: Http2Call): void {
  const server = http2.createServer().on("stream", (stream: ServerHttp2Stream, headers) => {
    stream.on("error", () => {});
    // Node ends a stream whose connection is lost without an error, so its client may not listen for one.
    answer(stream, headers, call).catch((error) =>
      call.client.destroy(call.client.listenerCount("error") > 0 ? error : undefined),
    );
  });
  if (!call.client.destroyed) server.emit("connection", socket);
}

async function answer(stream: ServerHttp2Stream, given: IncomingHttpHeaders, call: Http2Call): Promise<void> {
  const method = given[":method"] ?? "GET";
  const headers = withoutHeaders(ungroupHeaders(given), PSEUDO_HEADER);
  const gone = new AbortController();
  const giveUp = () => gone.abort();
  call.client.on("close", giveUp);
  const { body, isWhole } = await readBody(stream, given["content-length"] === undefined);
  if (!isWhole) return passOn(stream, headers, body, call);
  const reply = await call.responder.answer({
    method,
    headers: () => headers,
    body,
    signal: gone.signal,
    send: (sent, signal) => {
      // AWS signs the length and `te`, which `forwardedHeaders` leaves out.
      const signed = sent.filter(([name]) => name === "content-length" || name === "te");
      return sendOverHttp2(call.openReal(groupHeaders([...forwardedHeaders(sent), ...signed])), method, body, signal);
    },
  });
  const hasBody = mayHaveBody(method, reply.status);
  const head = groupHeaders(withoutHeaders(reply.headers, HOP_HEADER));
  stream.respond({ ...head, ":status": reply.status }, { endStream: !hasBody });
  try {
    for (let chunk = await reply.body.read(); chunk; chunk = await reply.body.read()) {
      await new Promise((resolve) => stream.write(chunk, resolve));
    }
  } catch (error) {
    // Let the client read what came before the error.
    await nextTurn().then(nextTurn);
    throw error;
  }
  call.client.off("close", giveUp);
  stream.end();
}

function readBody(stream: ServerHttp2Stream, mayBeTwoWay: boolean): Promise<{ body: Buffer; isWhole: boolean }> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const finish = (isWhole: boolean) => {
      clearRealTimeout(silence);
      stream.off("data", keep).pause();
      // Node also ends a stream that its client has cancelled.
      if (stream.aborted) reject(networkError({ message: "aborted" }));
      else resolve({ body: Buffer.concat(chunks), isWhole });
    };
    const silence = mayBeTwoWay ? realTimeout(() => finish(false), TWO_WAY_MS) : undefined;
    const keep = (chunk: Buffer) => {
      silence?.refresh();
      chunks.push(chunk);
      size += chunk.length;
      // The size check then refuses it.
      if (size > MAX_BODY_BYTES) finish(true);
    };
    stream.on("data", keep).once("end", () => finish(true));
  });
}

function passOn(stream: ServerHttp2Stream, headers: Header[], start: Buffer, call: Http2Call): void {
  const refusal = call.onTwoWay();
  if (refusal) throw refusal;
  const real = outsideOwners(() => call.openReal(groupHeaders(headers)));
  real.on("error", (error) => call.client.destroy(error));
  call.client.on("close", () => real.close(http2.constants.NGHTTP2_CANCEL));
  real.on("response", (head) => {
    if (stream.destroyed) return;
    stream.respond(head);
    real.pipe(stream);
  });
  real.write(start);
  stream.pipe(real);
}
