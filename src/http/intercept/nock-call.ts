/**
 * Answers one `node:http` call through nock's request router. The router is not public API, so nock's version is
 * pinned. The public entry is avoided because importing it replaces the global `fetch` and `http.ClientRequest`, also
 * for calls that should pass through, and its mocks are shared with the user's own nock, whose `cleanAll()` would
 * remove ours. It also costs about 60 ms of CPU to load, and `@mswjs/interceptors` 35 ms, against the router's 4 ms.
 * https://github.com/nock/nock/blob/v14.0.0/lib/intercepted_request_router.js
 */

import type { ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { asBuffer } from "../../core/bytes.ts";
import { clearRealTimeout, nextTurn, realImmediate, realTimeout } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { loadProblem, onDemand } from "../../core/load/on-demand.ts";
import { networkError, type Reply, type Upgradable } from "../call.ts";
import { groupHeaders, type Header, headerValue, mayHaveBody, ungroupAnyHeaders } from "../exchange.ts";
import { patch } from "../patch.ts";
import { answerOrUpgrade, type Responder } from "../responder.ts";

export type Request = (...args: unknown[]) => ClientRequest;

interface Router {
  socket: Socket;
  response: IncomingMessage;
  requestBodyBuffers: Buffer[];
}

type RouterClass = new (setup: { req: ClientRequest; options: object; interceptors: object[] }) => Router;

const nodeHttp = onDemand<typeof import("node:http")>("node:http");
const nodeTimers = onDemand<Record<"setTimeout" | "setImmediate", unknown>>("node:timers");
const nockRouter = onDemand<{ InterceptedRequestRouter: RouterClass }>("nock/lib/intercepted_request_router.js");

function routerClass({ traffic }: Responder): RouterClass {
  // nock keeps the timers that it finds as it loads, and a test may have fake ones in place just now.
  const timers = nodeTimers();
  const undos = [patch(timers, "setTimeout", () => realTimeout), patch(timers, "setImmediate", () => realImmediate)];
  try {
    return nockRouter().InterceptedRequestRouter;
  } catch (error) {
    throw new FlowtapeError("unloadable_module", traffic?.refuse(loadProblem(error)) ?? loadProblem(error));
  } finally {
    for (const undo of undos) undo();
  }
}

export function nockRequest(responder: Responder, options: RequestOptions, original: Request): ClientRequest {
  const { ClientRequest, OutgoingMessage, STATUS_CODES } = nodeHttp();
  const request = Reflect.construct(OutgoingMessage, [], ClientRequest) as ClientRequest;
  const url = new URL(responder.url);
  const method = options.method?.toUpperCase() ?? "GET";
  const gone = new AbortController();
  let body: Buffer;

  const interceptor = {
    scope: {
      logger() {},
      // Hides the content type from nock, which would otherwise parse the body and throw on invalid JSON.
      emit: () => Object.assign(request, { headers: {} }),
      _defaultReplyHeaders: [],
    },
    rawHeaders: [],
    match: () => true,
    markConsumed() {},
    async fullReplyFunction() {
      const headers = ungroupAnyHeaders(request.getHeaders());
      const send = async (sent: Header[], signal: AbortSignal) =>
        (await import("./forward.ts")).sendWith(original, { ...options, method, signal }, sent, body);
      const reply = await answerOrUpgrade(
        responder,
        { method, headers: () => headers, body, signal: gone.signal, send },
        request.hasHeader("upgrade"),
      );
      router.response.statusMessage = reply.statusText || STATUS_CODES[reply.status];
      Object.assign(router.response, { httpVersion: "1.1", httpVersionMajor: 1, httpVersionMinor: 1 });
      if (reply.socket) return handOver(request, router, reply);
      const isChunked = mayHaveBody(method, reply.status) && !headerValue(reply.headers, "content-length");
      const framing = isChunked ? frameAsChunked(router) : [];
      return [reply.status, bodyStream(reply, router, touch), [...reply.headers.flat(), ...framing]];
    },
  };
  const router = new (routerClass(responder))({
    req: request,
    options: {
      ...options,
      method,
      proto: url.protocol.slice(0, -1),
      host: url.host,
      port: url.port || (url.protocol === "https:" ? 443 : 80),
      path: options.path || "/",
      headers: groupHeaders(ungroupAnyHeaders(options.headers)),
    },
    interceptors: [interceptor],
  });
  const touch = watchIdleness(router.socket);
  const end = request.end;
  Object.assign(request, {
    host: url.hostname,
    protocol: url.protocol,
    // Without this, Node's streams take the response for a server's request, and leave its socket open.
    upgradeOrConnect: false,
    // Disabled, because nock would answer at this point, before it has the body.
    flushHeaders() {},
    end(...args: unknown[]) {
      const [chunk, encoding] = args;
      if (chunk && typeof chunk !== "function")
        request.write(chunk, typeof encoding === "string" ? (encoding as "utf8") : "utf8");
      // The body is taken out of the router, which would join it into one string. A large body does not fit in one.
      body ??= Buffer.concat(router.requestBodyBuffers.splice(0));
      return request.finished
        ? request
        : end.call(
            request,
            args.find((arg) => typeof arg === "function"),
            "utf8",
          );
    },
  });
  connectEndings(request, router, options.signal, gone);
  return request;
}

/** Gives the client its WebSocket, as Node does after a status 101. nock knows no upgrade, so it waits for ever. */
function handOver(request: ClientRequest, router: Router, { headers, socket }: Upgradable): Promise<never> {
  router.socket.setTimeout(0);
  Object.assign(router.response, { statusCode: 101, headers: groupHeaders(headers), rawHeaders: headers.flat() });
  const isTaken = request.emit("upgrade", router.response, socket, Buffer.alloc(0));
  if (!isTaken) socket?.destroy();
  request.destroyed = true;
  request.emit("close");
  return new Promise(() => {});
}

/**
 * Gives the header of a chunked response, and its signs on the socket, by which node-fetch tells a cut stream from a whole
 * one: in version 2 a listener for data that is still there, and in version 3 the last chunk.
 */
function frameAsChunked({ socket, response }: Router): Header {
  const reading = () => {};
  socket.on("data", reading);
  response.prependOnceListener("end", () => socket.off("data", reading).emit("data", Buffer.from("0\r\n\r\n")));
  return ["transfer-encoding", "chunked"];
}

/** Makes the request, its socket and its response end together, as Node's own do. */
function connectEndings(
  request: ClientRequest,
  router: Router,
  signal: AbortSignal | undefined,
  gone: AbortController,
) {
  const { socket, response } = router;
  const abort = () => {
    const error = new Error("The operation was aborted", { cause: signal?.reason });
    request.destroy(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
  };
  request.destroy = (error) => {
    if (request.destroyed) return request;
    // Deferred, because the router forwards the socket's events to the request only from the next tick on.
    process.nextTick(() => {
      request.destroyed = true;
      socket.destroy(error);
    });
    return request;
  };
  response.once("end", () => socket.destroy());
  socket.once("close", () => {
    signal?.removeEventListener("abort", abort);
    request.destroyed = true;
    if (response.complete) return;
    gone.abort(networkError({ message: "socket hang up" }));
    if ((request as { res?: unknown }).res) response.destroy(networkError({ message: "aborted" }));
  });
  if (signal?.aborted) abort();
  else signal?.addEventListener("abort", abort);
}

/**
 * Emits `timeout` on an idle socket, which nock's socket never does by itself. The returned function restarts the wait.
 */
function watchIdleness(socket: Socket): () => void {
  let timer: NodeJS.Timeout | undefined;
  const touch = () => {
    clearRealTimeout(timer);
    if (socket.timeout && !socket.destroyed) timer = realTimeout(() => socket.emit("timeout"), socket.timeout).unref();
  };
  patch(socket, "setTimeout", (setTimeout) => (ms, callback) => {
    setTimeout.call(socket, ms, callback);
    touch();
    return socket;
  });
  socket.once("close", touch);
  touch();
  return touch;
}

function bodyStream(reply: Reply, { socket }: Router, touch: () => void): Readable {
  const next = async () => {
    // Waiting a turn of the event loop keeps chunks separate, and lets the client read the last one before an error.
    await nextTurn();
    const chunk = await reply.body.read();
    touch();
    return chunk ? asBuffer(chunk) : null;
  };
  return new Readable({
    objectMode: true,
    highWaterMark: 0,
    read() {
      next().then(
        (chunk) => socket.destroyed || this.push(chunk),
        () => socket.destroy(),
      );
    },
  });
}
