/** Hands the requests that come to a server on to a `node:http` client, and their replies back, as they are. */
import type * as Http from "node:http";
import type { Duplex } from "node:stream";
import { onDemand } from "../../core/load/on-demand.ts";
import { type Header, HOP_HEADER, pairHeaders, withoutHeaders } from "../exchange.ts";
import { writeHead } from "./respond.ts";
import { join } from "./tunnels.ts";

const http = onDemand<typeof Http>("node:http");

/** Starts the request that goes on. */
export type OpenRequest = (method: string, headers: Header[]) => Http.ClientRequest;

/** Reads HTTP/1 from a connection, and passes on each request. */
export function passConnection(open: OpenRequest, socket: Duplex): void {
  http()
    .createServer({ requireHostHeader: false, maxHeaderSize: 2 ** 20 })
    .on("request", (request, response) => passRequest(open, request, response))
    .on("upgrade", (request) => passUpgrade(open, request, socket))
    .emit("connection", socket);
}

/** `start` is what has been read of the request's body. A server that cannot be reached breaks the client's connection. */
export function passRequest(
  open: OpenRequest,
  request: Http.IncomingMessage,
  response: Http.ServerResponse,
  start?: Buffer,
): void {
  const headers = withoutHeaders(pairHeaders(request.rawHeaders), /^(connection|keep-alive|expect)$/);
  const sent = open(request.method ?? "GET", headers);
  sent.on("error", () => response.destroy());
  response.on("close", () => response.writableFinished || sent.destroy());
  sent.on("response", (reply) => {
    const { statusCode: status = 200, statusMessage: statusText, rawHeaders } = reply;
    response.sendDate = false;
    writeHead(response, { status, statusText, headers: withoutHeaders(pairHeaders(rawHeaders), HOP_HEADER) });
    response.flushHeaders();
    reply.on("error", () => response.destroy()).pipe(response);
  });
  if (start) sent.write(start);
  request.pipe(sent);
}

export function passUpgrade(open: OpenRequest, request: Http.IncomingMessage, client: Duplex): void {
  const sent = open(request.method ?? "GET", pairHeaders(request.rawHeaders));
  const answer = ({ statusCode, statusMessage, rawHeaders }: Http.IncomingMessage, left = /^$/) => {
    const lines = withoutHeaders(pairHeaders(rawHeaders), left).map((header) => `${header.join(": ")}\r\n`);
    client.write(`HTTP/1.1 ${statusCode} ${statusMessage}\r\n${lines.join("")}\r\n`, "latin1");
  };
  sent.on("error", () => client.destroy());
  client.on("close", () => sent.destroy());
  sent.on("upgrade", (reply, server, start) => {
    answer(reply);
    client.write(start);
    join(client, server);
  });
  sent.on("response", (reply) => {
    answer(reply, HOP_HEADER);
    reply.on("error", () => client.destroy()).pipe(client);
  });
  sent.end();
}
