import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { realImmediate } from "../../core/clock.ts";
import { messageOf, UsageError } from "../../core/errors.ts";
import { processState } from "../../core/scope.ts";
import type { Relay, RelayRequest } from "../../core/types/relay.ts";
import { MAX_BODY_BYTES } from "../body/body.ts";
import { type Reply, refusal } from "../call.ts";
import { groupHeaders, mayHaveBody, pairHeaders, withoutHeaders } from "../exchange.ts";
import { parseUrl, reconnected } from "../hosts.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { LastReply } from "./last-reply.ts";
import { type Network, openNetwork } from "./network.ts";

/**
 * Starts a proxy on 127.0.0.1 for one launch. It answers only URLs that contain its random secret, and forwards only to
 * the launch's upstreams.
 */
export async function startProxy(launch: RelayRequest, traffic: OwnerTraffic, sealed: boolean): Promise<Relay> {
  const upstreams = Object.entries(launch.upstreams).map(([name, url]) => ({ name, url: upstreamUrl(name, url) }));
  const secret = Buffer.from(`/flowtape-${randomBytes(16).toString("hex")}/`);
  const network = sealed || !traffic.records ? undefined : await openNetwork();

  const lastReply = new LastReply();

  const answer = async (request: IncomingMessage, signal: AbortSignal): Promise<Reply> => {
    const target = request.url ?? "";
    const given = Buffer.from(target).subarray(0, secret.length);
    const isOurs = given.length === secret.length && timingSafeEqual(given, secret);
    const [, index, rest = ""] = /^(\d+)([/?].*)?$/.exec(target.slice(secret.length)) ?? [];
    const upstream = isOurs ? upstreams[Number(index)] : undefined;
    const url = upstream && within(upstream.url, versionFor(upstream, rest) + rest);
    if (!upstream || !url) return refusal("this proxy serves only the command that it was started for", 403);
    if (/websocket/i.test(request.headers.upgrade ?? "")) return refusal("WebSockets cannot be taped; use HTTP", 426);
    launch.onUserAgent?.(request.headers["user-agent"] ?? "");
    const method = request.method ?? "GET";
    const body = await bodyOf(request);
    const reply = await traffic.answer({
      method,
      url: `$${upstream.name}${rest}`,
      headers: () => pairHeaders(request.rawHeaders),
      body,
      signal,
      sealed: !network,
      launch,
      send: (headers, upstreamSignal) => (network as Network).send(url, method, headers, body, upstreamSignal),
    });
    return lastReply.watch(body, reply);
  };

  // With no `upgrade` listener, a request to upgrade is an ordinary request; with no `connect` one, a tunnel is dropped.
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0, noDelay: true }, (request, response) => {
    const gone = new AbortController();
    response.on("close", () => response.writableFinished || gone.abort());
    answer(request, gone.signal)
      .catch((error) => unreachable(error))
      .then((reply) => respond(reply, request.method ?? "GET", response))
      .catch(() => response.socket?.destroySoon());
  });
  await once(
    processState.scopes.run({ sealed }, () => server.listen(0, "127.0.0.1")),
    "listening",
  );
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}${secret}`;
  let closed: Promise<void> | undefined;
  const close = async () => {
    server.close();
    server.closeAllConnections();
    await once(server, "close");
    // Wait for the connections' `close` events, which come a moment after the server's.
    await new Promise((resolve) => realImmediate(() => realImmediate(resolve)));
    await network?.close();
  };
  return {
    urls: Object.fromEntries(upstreams.map(({ name }, index) => [name, `${base}${index}`])),
    lastStop: () => lastReply.stop(),
    close: () => {
      closed ??= close();
      return closed;
    },
  };
}

/**
 * Reads a request's body. It stops just past `MAX_BODY_BYTES` and returns what it has, which the size check then
 * refuses.
 */
function bodyOf(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const finish = () => resolve(Buffer.concat(chunks.splice(0)));
    request.on("end", finish).on("error", reject);
    request.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) return;
      request.pause();
      finish();
    });
  });
}

function upstreamUrl(name: string, given: string): URL {
  const url = parseUrl(reconnected(given));
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new UsageError("bad_upstream", `the upstream ${name} is not a URL that starts with http:// or https://`);
}

/**
 * Anthropic's own SDKs add `/v1` to their base URL. Vercel's adds it only to Anthropic's address, and so not to the
 * proxy's.
 */
function versionFor({ name, url }: { name: string; url: URL }, rest: string): string {
  const isBare = name === "ANTHROPIC_BASE_URL" && url.pathname === "/";
  return isBare && /^\/(messages|files|models|skills)([/?]|$)/.test(rest) ? "/v1" : "";
}

/** The URL that `rest` names under `base`; undefined when it would climb out. */
function within(base: URL, rest: string): URL | undefined {
  const root = base.pathname.replace(/\/+$/, "");
  const url = parseUrl(`${base.origin}${root}${rest}`);
  if (url?.origin !== base.origin || !`${url.pathname}/`.startsWith(`${root}/`)) return undefined;
  if (base.search) url.search = [base.search, url.search.slice(1)].filter(Boolean).join("&");
  return base.username ? Object.assign(url, { username: base.username, password: base.password }) : url;
}

function unreachable(error: unknown): Reply {
  const reply = refusal(`the upstream did not answer: ${messageOf(error)}`, 502);
  return { ...reply, headers: withoutHeaders(reply.headers, /^x-should-retry$/) };
}

async function respond(reply: Reply, method: string, response: ServerResponse): Promise<void> {
  if (response.destroyed) return reply.body.cancel();
  response.on("close", () => response.writableFinished || reply.body.cancel());
  response.sendDate = false;
  response.writeHead(reply.status, reply.statusText || undefined, groupHeaders(reply.headers));
  // Headers go out with the first chunk if that is ready in this turn of the event loop, and otherwise on their own.
  let started = false;
  realImmediate(() => started || response.writableEnded || response.flushHeaders());
  try {
    while (mayHaveBody(method, reply.status) && !response.destroyed) {
      const chunk = await reply.body.read();
      if (!chunk) break;
      started = true;
      response.write(chunk);
    }
  } catch (error) {
    // Let the client receive everything that came before the error, then break the connection.
    response.flushHeaders();
    await new Promise((resolve) => realImmediate(resolve));
    throw error;
  }
  response.end();
}
