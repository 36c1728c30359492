import type { ServerResponse } from "node:http";
import { nextTurn, realImmediate } from "../../core/clock.ts";
import type { Reply } from "../call.ts";
import { groupHeaders, HOP_HEADER, mayHaveBody, withoutHeaders } from "../exchange.ts";

/** Writes a reply to a relay's client. It rejects if the reply's stream breaks. */
export async function respond(reply: Reply, method: string, response: ServerResponse): Promise<void> {
  if (isGone(response)) return reply.body.cancel();
  response.on("close", () => response.writableFinished || reply.body.cancel());
  response.sendDate = false;
  writeHead(response, reply);
  // Headers go out with the first chunk if that is ready in this turn of the event loop, and otherwise on their own.
  let started = false;
  realImmediate(() => started || response.writableEnded || response.flushHeaders());
  const write = (chunk: Uint8Array) => {
    started = true;
    response.write(chunk);
  };
  try {
    while (mayHaveBody(method, reply.status) && !isGone(response)) {
      reply.body.takeReady?.().forEach(write);
      const chunk = await reply.body.read();
      if (!chunk) break;
      write(chunk);
    }
  } catch (error) {
    // Let the client receive everything that came before the error, then break the connection.
    response.flushHeaders();
    await nextTurn();
    throw error;
  }
  response.end();
}

export function writeHead(response: ServerResponse, { status, statusText, headers }: Omit<Reply, "body">): void {
  if (response.req.httpVersionMajor === 2)
    response.writeHead(status, groupHeaders(withoutHeaders(headers, HOP_HEADER)));
  else response.writeHead(status, statusText || undefined, groupHeaders(headers));
}

/** Over HTTP/2, only the response's stream knows. */
function isGone(response: ServerResponse & { stream?: { destroyed: boolean } }): boolean {
  return (response.stream ?? response).destroyed;
}
