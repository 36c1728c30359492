import type { Agent, ClientRequest, RequestOptions } from "node:http";
import { onDemand } from "../../core/load/on-demand.ts";
import type { Reply } from "../call.ts";
import { groupHeaders, type Header, withoutHeaders } from "../exchange.ts";
import { addressOf, isLoopback } from "../hosts.ts";
import { forwardedHeaders, sendAs, sendThrough } from "../intercept/forward.ts";
import { commandsAuthorities } from "./authorities.ts";

/**
 * The proxy's connections to its upstreams. They have no time limit, since a model may think for long; the client's own
 * limit applies.
 */
export interface Network {
  send(url: URL, method: string, headers: Header[], body: Uint8Array, signal: AbortSignal): Promise<Reply>;
  close(): Promise<unknown>;
}

interface Client {
  Agent: typeof Agent;
  request(options: RequestOptions): ClientRequest;
}

const CLIENTS = { "http:": onDemand<Client>("node:http"), "https:": onDemand<Client>("node:https") };
/** Idle connections are closed after this long, before most servers would close one just as a request reuses it. */
const IDLE_MS = 4000;

export async function openNetwork(): Promise<Network> {
  const hasProxy = ["HTTPS_PROXY", "HTTP_PROXY"].some((name) => process.env[name] || process.env[name.toLowerCase()]);
  // Node's own client is quicker to its first byte, but before Node 24 it cannot go through a company's proxy.
  const trust = { secureContext: commandsAuthorities() };
  const settings = {
    headersTimeout: 0,
    bodyTimeout: 0,
    ...(trust.secureContext && { connect: trust, requestTls: trust, proxyTls: trust }),
  };
  const proxied = hasProxy && new (await import("undici")).EnvHttpProxyAgent(settings);
  const agents = new Map<Client, Agent>();
  return {
    async send(url, method, given, body, signal) {
      const headers = withoutHeaders(forwardedHeaders(given), /^(host|proxy-authorization|http2-settings)$/);
      if (url.username && !headers.some(([name]) => name === "authorization")) {
        const login = decodeURIComponent(`${url.username}:${url.password}`);
        headers.push(["authorization", `Basic ${Buffer.from(login).toString("base64")}`]);
      }
      const { host, port } = addressOf(url);
      const path = url.pathname + url.search;
      if (proxied && !isLoopback(host)) {
        const request = {
          origin: url.origin,
          path,
          method,
          headers: headers.flat(),
          body: body.length > 0 ? body : null,
        };
        return sendThrough(proxied.dispatch.bind(proxied), request, signal);
      }
      const client = CLIENTS[url.protocol as keyof typeof CLIENTS]();
      const agent =
        agents.get(client) ??
        new client.Agent({ keepAlive: true, timeout: IDLE_MS, ...(trust.secureContext && trust) });
      agents.set(client, agent);
      if (body.length > 0) headers.push(["content-length", String(body.length)]);
      const request = client.request({ host, port, path, method, agent, headers: groupHeaders(headers) });
      signal.addEventListener("abort", () => request.destroy(signal.reason));
      return sendAs(request, body);
    },
    async close() {
      for (const agent of agents.values()) agent.destroy();
      if (proxied) await proxied.destroy();
    },
  };
}
