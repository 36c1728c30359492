/** Catches the requests of `node:http2` sessions. Those that pass through go out on a real session, untouched. */

import type * as Http2 from "node:http2";
import { syncBuiltinESMExports } from "node:module";
import { onDemand } from "../../core/load/on-demand.ts";
import { currentScope, isSealed, processWide, runIn } from "../../core/scope.ts";
import { groupHeaders, headerValue, ungroupAnyHeaders, ungroupHeaders } from "../exchange.ts";
import { addressOf, isListed, isTaped, parseUrl, reconnected, tapedUrl } from "../hosts.ts";
import { patch } from "../patch.ts";
import { configOf, type Responder, responderTo } from "../responder.ts";
import { noteUntaped, refuse } from "../seal/untaped.ts";
import { trafficOf } from "../traffic-scope.ts";
import { MemorySocket } from "../transports/memory-socket.ts";

type Session = Http2.ClientHttp2Session;
type Stream = Http2.ClientHttp2Stream;
type Headers = Http2.OutgoingHttpHeaders;
type Connect = (authority: string | URL, options?: Http2.SecureClientSessionOptions, listener?: () => void) => Session;

const http2 = onDemand<{ connect: Connect }>("node:http2");

/** The requests of gRPC, and those of AWS that are a stream of events, go on while they are answered. */
const TWO_WAY_TYPE = /^application\/(grpc(?!-web)|vnd\.amazon\.eventstream)/;

/** The patch is never removed, since a session that is opened between two runs may be used in the second. */
export function interceptHttp2(): void {
  processWide("http.http2", () => {
    patch(http2(), "connect", tapedConnect);
    syncBuiltinESMExports();
    return true;
  });
}

function tapedConnect(connect: Connect): Connect {
  const taped: Connect = (authority, given, onConnect) => {
    const [options, listener] = typeof given === "function" ? [undefined, given] : [given, onConnect];
    const url = parseUrl(reconnected(String(authority)));
    if (!url) return connect(authority, options, listener);
    const target = reconnected(String(authority)) === String(authority) ? authority : url;
    const openReal = (then?: () => void) => connect(target, options, then);
    const inMemory = (socket: MemorySocket, then?: () => void) =>
      connect(url, { createConnection: () => socket }, then);
    if (options?.createConnection || !mayLackServer(url)) return tapeRequests(openReal(listener), url, inMemory);
    const [socket, far] = MemorySocket.pair();
    (http2() as unknown as typeof Http2).createServer().emit("connection", far);
    return tapeRequests(inMemory(socket, listener), url, inMemory, openReal);
  };
  // Node's own form for `promisify` would call the `connect` that is not patched.
  const promised = (authority: string | URL, options?: Http2.SecureClientSessionOptions) =>
    new Promise((resolve, reject) => {
      const session = taped(authority, options, () => resolve(session.off("error", reject))).once("error", reject);
    });
  return Object.assign(taped, { [Symbol.for("nodejs.util.promisify.custom")]: promised });
}

/** Whether a session must open without its server: in a replay, to a host that is taped or has answers on the tape. */
function mayLackServer(url: URL): boolean {
  const [scope, address] = [currentScope(), addressOf(url)];
  if (isListed(configOf(scope)?.passthrough, address)) return false;
  if (isTaped(address, undefined, configOf(scope)) && isSealed()) return true;
  const start = tapedUrl(url.origin);
  return trafficOf(scope)?.playable?.exchanges.calls.some(({ request }) => request.url.startsWith(start)) === true;
}

/** With `openReal`, `session` has no server, and a real one is opened beside it when a request needs that. */
function tapeRequests(
  session: Session,
  origin: URL,
  inMemory: (socket: MemorySocket) => Session,
  openReal?: () => Session,
): Session {
  const [request, close] = [session.request.bind(session), session.close.bind(session)];
  const destroy = session.destroy.bind(session);
  const streams = new Set<Stream>();
  let closing: (() => void) | undefined;
  let real: Session | undefined;

  const sendReal: Session["request"] = (...args) => {
    if (!openReal) return request(...args);
    if (!real || real.closed || real.destroyed) {
      // A failure reaches the client through its stream.
      real = openReal().on("error", () => {});
      real.on("stream", (...pushed) => session.emit("stream", ...pushed)).unref();
    }
    const [used, stream] = [real, real.request(...args)];
    used.ref();
    return stream.on("close", () => streams.size <= 1 && used.unref());
  };
  const watch = (stream: Stream) => {
    streams.add(stream);
    return stream.on("close", () => streams.delete(stream) && streams.size === 0 && closing?.());
  };

  const tapedStream = (responder: Responder, headers: Headers, options?: Http2.ClientSessionRequestOptions) => {
    const scope = currentScope();
    const [socket, far] = MemorySocket.pair();
    const own = inMemory(socket).on("error", () => {});
    const client = own.request(headers, options).on("close", () => own.destroy());
    const pseudo = Object.fromEntries(Object.entries(headers).filter(([name]) => name[0] === ":"));
    const report = () => twoWay(new URL(responder.url));
    import("../transports/http2-server.ts").then(({ serveHttp2 }) =>
      serveHttp2(far, {
        responder,
        client,
        openReal: (sent) => sendReal({ ...sent, ...pseudo }, { endStream: false }),
        onTwoWay: () => (scope ? runIn(scope, report) : report()),
      }),
    );
    return client;
  };

  session.request = (given = {}, options) => {
    if (session.closed || session.destroyed) return request(given, options);
    const headers = Array.isArray(given) ? groupHeaders(ungroupAnyHeaders(given)) : (given as Headers);
    const responder = responderTo(`${origin.origin}${headers[":path"] ?? "/"}`, { headers });
    const type = headerValue(ungroupHeaders(headers), "content-type") ?? "";
    if (responder && headers[":method"] !== "CONNECT" && !TWO_WAY_TYPE.test(type))
      return watch(tapedStream(responder, headers, options));
    const url = parseUrl(`${origin.origin}${headers[":path"] ?? "/"}`) ?? origin;
    // With no responder, a remote host can still be closed: the tape may be from before `node:http2` was taped.
    const isClosed =
      responder || (isSealed() && isTaped(addressOf(url), undefined, configOf(currentScope())) && !passes(url));
    const refusal = isClosed && twoWay(url);
    if (refusal) throw refusal;
    return openReal ? watch(sendReal(given, options)) : request(given, options);
  };
  // Closing lets the requests under way end, and a taped one is sent only once its body has been read.
  session.close = (callback) => {
    if (streams.size === 0) return close(callback);
    if (callback) session.once("close", callback);
    closing = close;
  };
  // Where the real connection fails, each call fails by itself, and so has its failure on the tape.
  session.destroy = (error, code) => {
    if (!error || openReal) for (const stream of streams) stream.destroy(error);
    destroy(error, code);
  };
  return session.on("close", () => real?.destroy());
}

function passes(url: URL): boolean {
  return isListed(configOf(currentScope())?.passthrough, addressOf(url), url.pathname);
}

/** Reports a stream that is not taped. In a replay it returns the error that refuses it. */
function twoWay(url: URL): Error | undefined {
  if (isSealed()) return refuse(url.host, currentScope());
  noteUntaped(url, "a two-way HTTP/2 stream, such as gRPC's", "let the client use its REST transport");
  return undefined;
}
