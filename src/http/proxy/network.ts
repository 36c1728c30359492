import { once } from "node:events";
import type * as Http from "node:http";
import type * as Http2 from "node:http2";
import { connect, isIP, type Socket } from "node:net";
import type * as Tls from "node:tls";
import { onDemand } from "../../core/load/on-demand.ts";
import { getOrInsert } from "../../core/memo.ts";
import type { Environment } from "../../core/process/child-process.ts";
import type { Reply } from "../call.ts";
import { groupHeaders, type Header, headerValue, withoutHeaders } from "../exchange.ts";
import { addressOf } from "../hosts.ts";
import { forwardedHeaders, sendAs } from "../intercept/forward.ts";
import { sendOverHttp2 } from "../intercept/forward-http2.ts";
import { outsideOwners } from "../responder.ts";
import type { OpenRequest } from "./pass.ts";
import { upstreamTrust } from "./trust.ts";
import { loginHeader, userProxyFor } from "./user-proxy.ts";

const http = onDemand<typeof Http>("node:http");
const http2 = onDemand<typeof Http2>("node:http2");
const tls = onDemand<typeof Tls>("node:tls");

/** Idle connections are closed after this long, before most servers would close one just as a request reuses it. */
const IDLE_MS = 4000;
const FOR_THE_RELAY = /^(:.*|host|proxy-authorization|proxy-connection|http2-settings)$/;

/** A server's certificate did not pass the check. */
export class UntrustedServer extends Error {}

export interface Outgoing {
  url: URL;
  method: string;
  headers: Header[];
  isHttp2?: boolean;
}

/**
 * A relay's connections, made as the child with this environment would have made them: through its proxy, and with its
 * trust. They have no time limit, since a model may think for long; the client's own limit applies.
 */
export class Network {
  readonly #env: Environment;
  /** By origin. */
  readonly #agents = new Map<string, Http.Agent>();
  #trust: Tls.SecureContext | undefined;

  constructor(env: Environment) {
    this.#env = env;
  }

  /** The reply's body is decoded. */
  async send(outgoing: Outgoing, body: Uint8Array, signal: AbortSignal): Promise<Reply> {
    const { url, method, headers: given } = outgoing;
    const headers = forwardedHeaders(given);
    if (!headerValue(headers, "authorization")) headers.push(...loginHeader("authorization", url));
    if (body.length > 0) headers.push(["content-length", String(body.length)]);
    if (!outgoing.isHttp2) {
      const request = this.opener(url)(method, headers);
      signal.addEventListener("abort", () => request.destroy(signal.reason));
      return sendAs(request, body);
    }
    // AWS signs the pseudo-headers and `te`, so the request cannot change its protocol.
    const socket = await this.#secured(await this.connect(url), url, ["h2"]);
    const session = http2().connect(url.origin, { createConnection: () => socket });
    const kept = given.filter(([name]) => name[0] === ":" || name === "te");
    const stream = session.request(groupHeaders([...kept, ...withoutHeaders(headers, FOR_THE_RELAY)]), {
      endStream: false,
    });
    session.on("error", (error) => stream.destroy(error));
    stream.on("close", () => session.destroy());
    return sendOverHttp2(stream, method, body, signal);
  }

  /** Starts requests to `url`, for the caller to write and end. */
  opener(url: URL): OpenRequest {
    // Many proxies open tunnels only for TLS. They take any other request with its whole URL.
    const proxy = url.protocol === "http:" ? userProxyFor(url, this.#env) : undefined;
    const login = proxy ? loginHeader("proxy-authorization", proxy) : [];
    const path = (proxy ? url.origin : "") + url.pathname + url.search;
    const agent = this.#agentFor(proxy ?? url, proxy !== undefined);
    return (method, given) => {
      const headers = groupHeaders([["host", url.host], ...withoutHeaders(given, FOR_THE_RELAY), ...login]);
      return outsideOwners(() => new (http().ClientRequest)({ path, method, agent, headers }));
    };
  }

  #agentFor(server: URL, isProxy: boolean): Http.Agent {
    const open = async () => {
      if (isProxy) return this.#toProxy(server);
      const socket = await this.connect(server);
      return server.protocol === "https:" ? this.#secured(socket, server, ["http/1.1"]) : socket;
    };
    const createConnection = (_: unknown, opened: (error: unknown, socket?: Socket) => void) => {
      open().then((socket) => opened(null, socket), opened);
    };
    const newAgent = () =>
      Object.assign(new (http().Agent)({ keepAlive: true, timeout: IDLE_MS }), { createConnection });
    return getOrInsert(this.#agents, server.origin, newAgent);
  }

  /** A connection to the URL's host and port, with no TLS on it yet. */
  async connect(url: URL): Promise<Socket> {
    const proxy = userProxyFor(url, this.#env);
    if (!proxy) return direct(url);
    const target = `${url.hostname}:${addressOf(url).port}`;
    const headers = groupHeaders([["host", target], ...loginHeader("proxy-authorization", proxy)]);
    const toProxy = await this.#toProxy(proxy);
    const asking = new (http().ClientRequest)({
      method: "CONNECT",
      path: target,
      headers,
      createConnection: () => toProxy,
    });
    const [{ statusCode }, socket, head] = await once(asking.end(), "connect");
    if (statusCode !== 200) {
      socket.destroy();
      throw new Error(`the proxy at ${proxy.host} answered ${statusCode} for ${target}`);
    }
    socket.unshift(head);
    return socket;
  }

  async #toProxy(proxy: URL): Promise<Socket> {
    const socket = await direct(proxy);
    return proxy.protocol === "https:" ? this.#secured(socket, proxy, ["http/1.1"]) : socket;
  }

  async #secured(socket: Socket, url: URL, ALPNProtocols: string[]): Promise<Socket> {
    const { host } = addressOf(url);
    this.#trust ??= upstreamTrust(this.#env);
    const secure = tls().connect({
      socket,
      host,
      servername: isIP(host) ? undefined : host,
      ALPNProtocols,
      secureContext: this.#trust,
      rejectUnauthorized: this.#env.NODE_TLS_REJECT_UNAUTHORIZED !== "0",
    });
    try {
      await once(secure, "secureConnect");
      return secure;
    } catch (error) {
      throw secure.authorizationError ? new UntrustedServer((error as Error).message) : error;
    }
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }
}

async function direct(url: URL): Promise<Socket> {
  const socket = outsideOwners(() => connect({ ...addressOf(url), noDelay: true }));
  await once(socket, "connect");
  return socket;
}
