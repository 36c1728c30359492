/** What the benchmarks send and expect. Everything is derived from a call's number, so a replay can check each reply. */
import { once } from "node:events";
import { createRequire } from "node:module";

const WORDS = "tape flow task reply model check write read agent stale fresh deck line file test play".split(" ");
const EVENTS = 50;

function prose(seed, length) {
  let text = `${seed}`;
  for (let state = seed + 1, count = 1; text.length < length; count++) {
    state = (state * 48271) % 2147483647;
    text += (count % 16 ? " " : "\n") + WORDS[state % WORDS.length];
  }
  return text;
}

const FILLER = prose(0, 3900);
const piece = (call, event) => ` ${WORDS[(call + event) % WORDS.length].padEnd(5, "s")}${1000 + event}`;

/** About 8.5 KB in 50 events. */
export function replyEvents(call) {
  const head = `data: {"id":"chatcmpl-${call}","object":"chat.completion.chunk","created":1700000000,"model":"bench","choices":[{"index":0,"delta":{"content":"`;
  return Array.from({ length: EVENTS }, (_, event) => `${head}${piece(call, event)}"},"logprobs":null}]}\n\n`);
}

const replyText = (call) => Array.from({ length: EVENTS }, (_, event) => piece(call, event)).join("");

export const REQUESTS = {
  /** 4 KB, each different. */
  calls: (call) => ({ model: "bench", stream: true, messages: [{ role: "user", content: `${call}: ${FILLER}` }] }),

  /** 40 KB of system prompt and tools, and the whole history, which grows by 1.5 KB a turn. */
  conversation: (call) => ({
    model: "bench",
    stream: true,
    tools: Array.from({ length: 20 }, (_, tool) => ({
      type: "function",
      function: { name: `tool${tool}`, description: prose(tool, 900), parameters: { type: "object" } },
    })),
    messages: [
      { role: "system", content: prose(99, 20_000) },
      ...Array.from({ length: call + 1 }, (_, turn) => [
        { role: "user", content: prose(1000 + turn, 930) },
        ...(turn < call ? [{ role: "assistant", content: replyText(turn) }] : []),
      ]).flat(),
    ],
  }),
};

/**
 * Answers the n-th request with the n-th reply, one event for each turn of the event loop; under `/json/`, as one JSON reply.
 * A pause after the first event keeps the others from competing with it for a core.
 */
export async function startModel({ pauseMs = 0, atOnce = false } = {}) {
  let calls = 0;
  const server = createRequire(import.meta.url)("node:http").createServer(async (request, response) => {
    const call = calls++;
    const events = replyEvents(call);
    await once(request.resume(), "end");
    if (request.url.includes("/json/")) {
      const choices = [{ index: 0, message: { role: "assistant", content: replyText(call) }, finish_reason: "stop" }];
      response.writeHead(200, { "content-type": "application/json" });
      return response.end(
        JSON.stringify({ id: `chatcmpl-${call}`, object: "chat.completion", model: "bench", choices }),
      );
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of atOnce ? [events.join("")] : events) {
      response.write(event);
      await new Promise((resolve) =>
        pauseMs && event === events[0] ? setTimeout(resolve, pauseMs) : setImmediate(resolve),
      );
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.unref();
}
