/** Stands in for both providers, so that this example can be recorded without a key. No real model wrote its tapes. */
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export async function setup(): Promise<() => void> {
  const server = createServer(async (request, response) => {
    const { messages } = (await json(request)) as { messages: { content: string }[] };
    if (request.url === "/v1/messages") streamReply(response);
    else label(response, messages.at(-1)?.content ?? "");
  });
  // A replay needs no server, only the same URL; a loopback port is no part of the match.
  const isReplay = (process.env.FLOWTAPE_MODE || "replay") === "replay";
  if (!isReplay) await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo | null)?.port ?? 80}`;
  Object.assign(process.env, { OPENAI_BASE_URL: `${url}/v1`, ANTHROPIC_BASE_URL: url });
  if (!isReplay) Object.assign(process.env, { OPENAI_API_KEY: "made-up", ANTHROPIC_API_KEY: "made-up" });
  return () => void server.close();
}

function label(response: ServerResponse, ticket: string): void {
  const message = { role: "assistant", content: /charged|invoice/.test(ticket) ? "billing" : "bug" };
  const choices = [{ index: 0, message, finish_reason: "stop" }];
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ id: "chatcmpl-1", object: "chat.completion", model: "scripted", choices }));
}

function streamReply(response: ServerResponse): void {
  const pieces = ["Sorry about that. ", "We will refund ", "the second charge."];
  const events = [
    {
      type: "message_start",
      message: { id: "msg_1", type: "message", role: "assistant", model: "scripted", content: [], usage: {} },
    },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    ...pieces.map((text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } })),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: {} },
    { type: "message_stop" },
  ];
  response.setHeader("content-type", "text/event-stream");
  for (const event of events) response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  response.end();
}
