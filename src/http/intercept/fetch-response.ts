/** Converts a reply, or its failure, to what the real `fetch` would have returned or thrown. */
import { FlowtapeError } from "../../core/errors.ts";
import { onAbort } from "../../core/signals.ts";
import type { Reply, ReplyBody } from "../call.ts";
import { mayHaveBody } from "../exchange.ts";

export function asFetchError(error: unknown, signal: AbortSignal | undefined, message: string): unknown {
  if (signal?.aborted) return signal.reason;
  return error instanceof TypeError || error instanceof FlowtapeError
    ? error
    : new TypeError(message, { cause: error });
}

export function responseOf(
  reply: Reply,
  method: string,
  url: string,
  redirected: boolean,
  signal?: AbortSignal,
): Response {
  const { status, statusText, headers } = reply;
  const body = mayHaveBody(method, status) ? streamOf(reply.body, signal) : null;
  // The constructor refuses statuses over 599, which servers do send.
  const response = new Response(body, { status: Math.min(status, 599), statusText, headers });
  return asFetched(response, { url: url.split("#")[0] as string, redirected, status });
}

type Fetched = Pick<Response, "url" | "redirected" | "status">;

/** Sets the fields that the `Response` constructor cannot set, on the response and on its clones. */
function asFetched(response: Response, { url, redirected, status }: Fetched): Response {
  Object.defineProperty(response, "url", { value: url, configurable: true });
  if (redirected) Object.defineProperty(response, "redirected", { value: true });
  if (status > 599) Object.defineProperty(response, "status", { value: status });
  return Object.defineProperty(response, "clone", { value: clone, configurable: true, writable: true });
}

function clone(this: Response): Response {
  return asFetched(Response.prototype.clone.call(this), this);
}

function streamOf(body: ReplyBody, signal: AbortSignal | undefined): ReadableStream<Uint8Array> {
  let cancelled = false;
  let stopListening = () => {};
  return new ReadableStream(
    {
      start(controller) {
        signal?.throwIfAborted();
        stopListening = onAbort(signal, () => controller.error(signal?.reason));
        for (const chunk of body.takeReady?.() ?? []) controller.enqueue(chunk);
      },
      // With a high-water mark of 0, `pull` runs only after the client has read every queued chunk. An error therefore
      // discards none.
      async pull(controller) {
        try {
          const chunk = await body.read();
          if (chunk) return controller.enqueue(chunk);
          if (!cancelled) controller.close();
        } catch (error) {
          controller.error(asFetchError(error, signal, "terminated"));
        }
        stopListening();
      },
      cancel() {
        cancelled = true;
        stopListening();
        body.cancel();
      },
    },
    { highWaterMark: 0 },
  );
}
