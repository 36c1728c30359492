/** Answers the `node:http` requests that arrive on a connection within this process. */
import { createServer, type IncomingMessage, type RequestOptions, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { collect } from "../body/body.ts";
import { NO_BYTES, pairHeaders } from "../exchange.ts";
import { realTarget, sendAs, sendWith } from "../intercept/forward.ts";
import type { Request } from "../intercept/nock-call.ts";
import { respond } from "../proxy/respond.ts";
import type { Route } from "../route.ts";
import type { MemorySocket } from "./memory-socket.ts";
import { type Connect, WebSocketSession } from "./websocket-session.ts";

/** `request` and `options` make the real call. */
export function serveHttp1(
  [client, socket]: [MemorySocket, MemorySocket],
  route: Route,
  request: Request,
  options: RequestOptions,
): void {
  const url = new URL(route.url);
  const gone = new AbortController();
  let isAnswered = false;
  const giveUp = () => isAnswered || gone.abort();
  client.on("close", giveUp);
  if (client.destroyed) return;
  const fail = (error: Error) => client.destroy(error);

  const answer = async (incoming: IncomingMessage, response: ServerResponse) => {
    const { method = "GET" } = incoming;
    const body = await collect(incoming);
    const reply = await route.answer({
      method,
      headers: () => pairHeaders(incoming.rawHeaders),
      body,
      signal: gone.signal,
      send: (headers, signal) => sendWith(request, url, { ...options, method, signal }, headers, body),
    });
    isAnswered = true;
    await respond(reply, method, response).catch(() => socket.end());
  };

  const connect: Connect = (headers, signal) =>
    sendAs(request({ ...options, ...realTarget(url, options, headers), signal }), NO_BYTES);
  const upgrade = async (incoming: IncomingMessage) => {
    const session = new WebSocketSession(route);
    const reply = await session.open(pairHeaders(incoming.rawHeaders), connect, gone.signal);
    isAnswered = true;
    if (reply.status === 101) {
      const lines = ["HTTP/1.1 101 Switching Protocols", ...reply.headers.map((header) => header.join(": "))];
      socket.write(`${lines.join("\r\n")}\r\n\r\n`, "latin1");
      return session.start(socket, reply);
    }
    const response = new ServerResponse(incoming).on("finish", () => socket.end());
    response.assignSocket(socket as unknown as Socket);
    await respond(reply, "GET", response);
  };

  createServer({ requireHostHeader: false, maxHeaderSize: 2 ** 20 })
    .on("request", (incoming, response) => answer(incoming, response).catch(fail))
    .on("upgrade", (incoming) => upgrade(incoming).catch(fail))
    .emit("connection", socket);
}
