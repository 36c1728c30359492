/**
 * The last line of a replay's defence: no byte leaves this process for a taped host, whichever client sends it. A
 * recording reports the same bytes, so that what a replay will refuse is no surprise.
 */

import { subscribe } from "node:diagnostics_channel";
import { Socket } from "node:net";
import { isObject } from "../../core/json.ts";
import type { NodeCall } from "../../core/process/node-call.ts";
import { onStart } from "../../core/process/starts.ts";
import { currentScope, isSealed, processState, processWide, type Scope } from "../../core/scope.ts";
import {
  type Address,
  addressOf,
  bracketed,
  isListed,
  isMentioned,
  isTaped,
  parseUrl,
  plainHost,
  reconnected,
} from "../hosts.ts";
import { isModelPath } from "../models/providers.ts";
import { patch } from "../patch.ts";
import { configOf } from "../responder.ts";
import { trafficOf } from "../traffic-scope.ts";
import { REFUSING_PROXY } from "./environment.ts";
import { noteUntaped, refuse, USE_TAPED_CLIENT } from "./untaped.ts";

type Method = (this: Socket, ...args: unknown[]) => unknown;
type Internals = Record<"_write" | "_writev", Method>;
type Sending = { request: { method: string; path: string }; socket: Socket & { alpnProtocol?: unknown } };

/** Where a socket was asked to connect; `file` for a Unix socket or a named pipe. */
const destinations = new WeakMap<object, Address | "file">();
/**
 * The scope that made each undici request. undici may write a request in the async context of an earlier one on the
 * same connection.
 */
const requestScopes = new WeakMap<object, Scope | undefined>();
/** The sockets whose latest request was for a path that passes, so that its body may follow. */
const passing = new WeakSet<object>();
const writers = new WeakMap<object, Scope | undefined>();

/** The sockets that have carried HTTP, whose further bytes a recording need not judge. */
const carryingHttp = new WeakSet<object>();

export function guardSockets(): void {
  processWide("http.guards.sockets", installGuards);
}

function installGuards(): true {
  const prototype = Socket.prototype as unknown as Internals;
  onStart("connect", guardConnect);
  patch(prototype, "_write", (write) => guardWrite(write, (chunk) => chunk));
  patch(prototype, "_writev", (write) => guardWrite(write, (chunks) => (chunks as { chunk: unknown }[])[0]?.chunk));
  subscribe("undici:request:create", (message) => requestScopes.set((message as Sending).request, currentScope()));
  subscribe("undici:client:sendHeaders", (message) => {
    const { request, socket } = message as Sending;
    if (requestScopes.has(request)) writers.set(socket, requestScopes.get(request));
    else writers.delete(socket);
    if (socket.alpnProtocol !== "h2") return;
    // HTTP/2 bypasses the socket's `_write`, so its requests are checked here.
    const refusal = refusalToWrite(socket, `${request.method} ${request.path} HTTP/1.1\r\n`);
    if (refusal) socket.destroy(refusal);
  });
  return true;
}

function guardConnect({ args }: NodeCall, proceed: () => unknown, target: unknown): unknown {
  const socket = target as Socket;
  const destination = destinationOf(args);
  destinations.set(socket, destination);
  const scope = currentScope();
  // Where some paths pass, each request is checked as it is written.
  const mayRefuse = isSealed() && destination !== "file" && !isMentioned(configOf(scope)?.passthrough, destination);
  const refused = mayRefuse && refusedAddress(destination, scope);
  if (!refused) return proceed();
  const error = refuse(refused, scope);
  // As with any failed connection, writes wait and the error comes later.
  Object.assign(socket, { connecting: true });
  process.nextTick(() => socket.destroy(error));
  return socket;
}

function destinationOf(args: unknown[]): Address | "file" {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  if (typeof first === "string" && Number.isNaN(Number(first))) return "file";
  const options: Record<string, unknown> = isObject(first) ? first : { port: first, host: second };
  if (options.path) return "file";
  const host = typeof options.host === "string" && options.host ? options.host : "localhost";
  return { host: plainHost(host), port: Number(options.port) };
}

function refusedAddress(address: Address, scope: Scope | undefined): string | undefined {
  if (address.host === REFUSING_PROXY.host && address.port === REFUSING_PROXY.port) return "the HTTPS_PROXY";
  if (!isTaped(address, undefined, configOf(scope))) return undefined;
  return reconnected(`http://${address.host}`)
    .slice("http://".length)
    .replace(/(?<!:\d+)$/, `:${address.port}`);
}

/**
 * Catches connections from before the seal, and model requests to loopback. TLS sockets write plain text here:
 * https://github.com/nodejs/node/blob/v20.x/lib/net.js
 */
function guardWrite(write: Method, firstChunk: (data: unknown) => unknown): Method {
  return function (...args) {
    const refusal = refusalToWrite(this, firstChunk(args[0]));
    return refusal ? (args.at(-1) as (error: Error) => void)(refusal) : write.apply(this, args);
  };
}

function refusalToWrite(socket: Socket, chunk: unknown): Error | undefined {
  const scope = writers.has(socket) ? writers.get(socket) : currentScope();
  if (scope?.sealed ?? processState.seals > 0) {
    const refused = refusedWrite(socket, chunk, scope);
    return refused ? refuse(refused, scope) : undefined;
  }
  // With no scope it is a write of a program that only has flowtape loaded.
  const { target } = scope ? requestLineOf(chunk) : {};
  if (target) carryingHttp.add(socket);
  const isJudged = trafficOf(scope)?.recordsForDeck && (target || !carryingHttp.has(socket));
  const peer = isJudged && refusedWrite(socket, chunk, scope) && peerOf(socket);
  if (peer) noteUntaped(urlOf(peer, target), "a socket of its own", USE_TAPED_CLIENT, scope);
  return undefined;
}

function requestLineOf(chunk: unknown): { method?: string; target?: string } {
  if (typeof chunk !== "string" && !Buffer.isBuffer(chunk)) return {};
  const head = typeof chunk === "string" ? chunk.slice(0, 8192) : chunk.toString("latin1", 0, 8192);
  const [, method, target] = /^([A-Z]{3,7}) (\S+) HTTP\/1\.[01]\r\n/.exec(head) ?? [];
  return { method, target };
}

/** Where a write leads. A request to a proxy has that in its target, as a URL or, for a tunnel, as `host:port`. */
function urlOf(peer: Address | "file", target = "/"): URL {
  const host = peer === "file" ? "localhost" : `${bracketed(peer.host)}:${peer.port}`;
  const place = target[0] === "/" ? host + target : target;
  return parseUrl(/^\w+:\/\//.test(place) ? place : `tcp://${place}`) ?? new URL("tcp://unknown");
}

function refusedWrite(socket: Socket, chunk: unknown, scope: Scope | undefined): string | undefined {
  const peer = peerOf(socket);
  if (!peer) return undefined;
  const http = configOf(scope);
  if (peer !== "file" && isListed(http?.passthrough, peer)) return undefined;
  const refused = peer !== "file" && refusedAddress(peer, scope);
  if (refused && !isMentioned(http?.passthrough, peer)) return refused;
  const { method, target } = requestLineOf(chunk);
  if (!target) return refused && !passing.has(socket) ? refused : undefined;
  passing.delete(socket);
  if (target[0] === "/") {
    const path = parseUrl(`http://host${target}`)?.pathname ?? target;
    if (peer === "file" ? isModelPath(path) : isTaped(peer, path, http)) return `${method} ${path}`;
    passing.add(socket);
    return undefined;
  }
  if (refused) return refused;
  // This is a request to a proxy. A proxy on loopback can lead anywhere, so its target is checked.
  const url = parseUrl(method === "CONNECT" ? `https://${target}` : target);
  return url && isTaped(addressOf(url), url.pathname, http) ? url.host : undefined;
}

/**
 * The address that a socket is connected to. Undefined for the standard streams and for connections that this process's
 * servers accepted.
 */
function peerOf(socket: Socket): Address | "file" | undefined {
  const inner = socket as Socket & { _parent?: Socket; _host?: string; server?: unknown; servername?: unknown };
  const known = destinations.get(socket) ?? (inner._parent && destinations.get(inner._parent));
  if (known) return known;
  if (inner.server || (inner._parent as typeof inner | undefined)?.server) return undefined;
  const { remoteAddress, remotePort = 0 } = socket;
  if (remoteAddress) return { host: plainHost(inner._host ?? remoteAddress), port: remotePort };
  // TLS inside a tunnel has no address of its own.
  return typeof inner.servername === "string" ? { host: plainHost(inner.servername), port: 443 } : undefined;
}
