/** The connections that one relay's children ask of it. It answers TLS in the server's place, unless the host passes through. */

import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type * as Tls from "node:tls";
import { clearRealTimeout, nextTurn, realTimeout } from "../../core/clock.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { getOrInsert } from "../../core/memo.ts";
import { type Address, addressOf, isListed, isLoopback, isTaped } from "../hosts.ts";
import { serverCertificate } from "./certificates.ts";
import type { HostedRelay } from "./listener.ts";
import type { Network } from "./network.ts";

const tls = onDemand<typeof Tls>("node:tls");

/** A client that is silent for this long is taken to wait for a server that speaks first, as MySQL's does. */
const SILENCE_MS = 2000;
const CONNECTED = "HTTP/1.1 200 Connection Established\r\n\r\n";
const REQUEST_LINE = /^[A-Z]{3,7} \S/;

export interface Tunnel {
  origin: string;
  isHttp2?: boolean;
  /** A request has come through it. */
  hasSpoken?: boolean;
  /** What came through it after the handshake was no HTTP. */
  isOtherProtocol?: boolean;
  /** The client said in the handshake that it does not trust the certificate. */
  isRefused?: boolean;
}

/** By host. All of a thread's relays have one authority. */
const contexts = new Map<string, Tls.SecureContext>();

export class Tunnels {
  readonly #relay: HostedRelay;
  readonly #network: Network;
  readonly #sockets = new Set<Duplex>();
  readonly #secure: Tunnel[] = [];

  constructor(relay: HostedRelay, network: Network) {
    this.#relay = relay;
    this.#network = network;
  }

  /** `isAsked` says that the client waits for the answer to a CONNECT. `serve` gets the connection if it carries HTTP. */
  async open(socket: Socket, url: URL, isAsked: boolean, serve: (plain: Duplex, tunnel: Tunnel) => void) {
    const { owner } = this.#relay;
    const address = addressOf(url);
    this.#keep(socket);
    if (isListed(owner.http?.passthrough, address)) return this.#splice(socket, url, isAsked);
    if (isAsked) socket.write(CONNECTED);
    const start = await firstBytes(socket, SILENCE_MS);
    if (socket.destroyed || socket.readableEnded) return void socket.destroy();

    const isLocal = isLoopback(address.host) && !isTaped(address, undefined, owner.http);
    if (start && isTlsHello(start) && !isLocal) return this.#answerTls(socket, url, serve);
    if (start && REQUEST_LINE.test(start.toString("latin1", 0, 10))) {
      serve(socket, { origin: `http://${url.hostname}:${address.port}` });
      return void socket.resume();
    }
    if (isLocal || (this.#relay.request.tapes === "models" && !this.#relay.sealed))
      return this.#splice(socket, url, false);
    if (this.#relay.request.tapes !== "models") this.#refuseOtherProtocol(url.origin);
    socket.destroy();
  }

  #keep(socket: Duplex): void {
    this.#sockets.add(socket);
    socket.on("error", () => {}).once("close", () => this.#sockets.delete(socket));
  }

  /** Joins the client to its server, and reads nothing of what they say. */
  async #splice(client: Socket, url: URL, isAsked: boolean): Promise<void> {
    const server = await this.#network.connect(url).catch(() => undefined);
    if (!server) return void (isAsked ? client.end("HTTP/1.1 502 Bad Gateway\r\n\r\n") : client.destroy());
    if (isAsked) client.write(CONNECTED);
    join(client, server);
  }

  #answerTls(socket: Socket, url: URL, serve: (plain: Duplex, tunnel: Tunnel) => void): void {
    const tunnel: Tunnel = { origin: url.origin };
    this.#secure.push(tunnel);
    const secureContext = this.#contextFor(addressOf(url));
    // HTTP/2 is for the clients that speak nothing else.
    const plain = new (tls().TLSSocket)(socket, { isServer: true, secureContext, ALPNProtocols: ["http/1.1", "h2"] });
    this.#keep(plain);
    // A TLS socket without a server reports a failed handshake by this event alone:
    // https://github.com/nodejs/node/blob/v20.x/lib/_tls_wrap.js
    plain.on("_tlsError", (error: NodeJS.ErrnoException) => {
      tunnel.isRefused = /ALERT.*(UNKNOWN_CA|CERTIFICATE)/.test(error.code ?? "");
      plain.destroy();
    });
    plain.once("secure", () => {
      tunnel.isHttp2 = plain.alpnProtocol === "h2";
      // `node:http2` would wait for an event that only a client's socket has.
      Object.assign(plain, { secureConnecting: false });
      serve(plain, tunnel);
    });
  }

  #contextFor({ host }: Address): Tls.SecureContext {
    return getOrInsert(contexts, host, () =>
      tls().createSecureContext(serverCertificate(this.#relay.authority(), host)),
    );
  }

  #refuseOtherProtocol(origin: string): void {
    const { host } = new URL(origin);
    this.#relay.owner.refuse(
      `a connection to ${host} carried no HTTP, so it cannot be taped\n  to let it through, in replays too, list "${host}" under http.passthrough`,
    );
  }

  /**
   * Ends the connections, and fails the owner for a host that no request reached. Many clients check a certificate after
   * the handshake, and then hang up without a word. An agent also opens connections that it turns out not to need.
   */
  async close({ isAgent }: { isAgent: boolean }): Promise<void> {
    // What a child sent last may not have been read yet.
    if (this.#sockets.size > 0) await nextTurn();
    for (const socket of this.#sockets) socket.destroy();
    const reached = new Set(this.#secure.filter((tunnel) => tunnel.hasSpoken).map(({ origin }) => origin));
    for (const { origin, isOtherProtocol, isRefused } of this.#secure.splice(0)) {
      if (isOtherProtocol) this.#refuseOtherProtocol(origin);
      else if (isRefused || (!isAgent && !reached.has(origin))) this.#relay.owner.refuse(refusedCertificate(origin));
    }
  }
}

function refusedCertificate(origin: string): string {
  const { host } = new URL(origin);
  return [
    `a client hung up on ${host} before its request: it pins certificates or has a list of its own, and so refuses flowtape's`,
    `  let it trust the file that SSL_CERT_FILE names; or give it its address in a variable, with exec --upstream VAR=${origin}`,
    `  if that host need not be taped, list "${host}" under http.passthrough`,
  ].join("\n");
}

/** Passes bytes both ways until either side has gone. */
export function join(client: Duplex, server: Socket): void {
  server.unref().on("error", () => client.destroy());
  client.on("close", () => server.destroy());
  client.pipe(server).pipe(client);
}

export function isTlsHello(start: Buffer): boolean {
  return start[0] === 0x16;
}

/** The first bytes of a connection, which stay there to be read. Undefined if none came. */
export function firstBytes(socket: Socket, withinMs?: number): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const finish = (start?: Buffer) => {
      clearRealTimeout(timer);
      socket.off("data", finish).off("end", silent).off("close", silent).pause();
      if (start) socket.unshift(start);
      resolve(start);
    };
    const silent = () => finish();
    const timer = withinMs === undefined ? undefined : realTimeout(silent, withinMs).unref();
    socket.on("data", finish).on("end", silent).on("close", silent).resume();
  });
}
