/** Whether one request got its answer. */

import { asBuffer } from "../../core/bytes.ts";
import { isObject, type Json } from "../../core/json.ts";
import { memoized } from "../../core/memo.ts";
import { isOutageStatus } from "../../tape/exchanges/format.ts";
import { hasAwsException } from "../body/aws-events.ts";
import { type Answer, type Exchange, type ExchangeResponse, headerValue } from "../exchange.ts";
import { replyDocuments, replyIn } from "../models/model-reply.ts";
import { isModelPath, OPTIONAL_KEYS, providerUrl, REQUIRED_KEYS } from "../models/providers.ts";

/** The `error` of an exchange that its client ended because the rest of the reply did not come in time. */
export const TIMED_OUT = { code: "CLIENT_TIMEOUT", message: "the client gave up waiting for the rest" };

const OLLAMA_PATH = /\/api\/(chat|generate|embed|embeddings)$/;
const WRONG_KEY = /invalid|incorrect|wrong|bogus|expired|revoked|(^|[^a-z\d])bad([^a-z\d]|key|$)/i;
const FAILED_STOP = /"finish_?reason": ?"(error|insufficient_system_resource)"/i;

/** What the server, the network or the login did in place of an answer, if anything. A bad request is no outage. */
export function outageOf(url: string, { ended, response, error }: Answer): string | undefined {
  if (ended === "server") return "a lost connection";
  if (!response) return ended === "client" ? "a request that it gave up waiting for" : undefined;
  if (isOutageStatus(response.status)) return `the status ${response.status}`;
  if (response.status >= 300) return undefined;

  const hasTimedOut = error?.code === TIMED_OUT.code;
  const type = headerValue(response.headers, "content-type") ?? "";
  if (asksModel(url)) {
    if (type.startsWith("text/html")) return "a web page in place of a reply";
    return modelOutage(response, { hasTimedOut, isWhole: ended === "whole" });
  }
  // A subscription to events has no end to wait for.
  if (hasTimedOut && !type.startsWith("text/event-stream")) return "a reply that it gave up waiting for";
  return undefined;
}

function modelOutage({ body }: ExchangeResponse, { hasTimedOut = false, isWhole = false }): string | undefined {
  const ending = endingOf(body);
  if (ending === "error") return "an error in place of a reply";
  if (ending === "streamed error") return "an error in a streamed reply";
  if (ending === "finished") return undefined;
  if (hasTimedOut) return "a reply that it gave up waiting for";
  // The SDKs give the text so far, and no error, when a stream closes before its last event.
  return isWhole && ending === "unfinished" ? "a stream that ended early" : undefined;
}

const endingOf = memoized((body: Uint8Array) => {
  if (hasAwsException(body)) return "streamed error";
  const text = asBuffer(body).toString();
  const { documents, streamed } = replyDocuments(body);
  if (documents.some(isError) || FAILED_STOP.test(text) || /^event: ?error\r?$/m.test(text))
    return streamed ? "streamed error" : "error";
  if (/^data: ?\[DONE\]|"message_stop"/m.test(text)) return "finished";
  if (replyIn(body).messages.some(({ stop }) => stop && stop !== "queued")) return "finished";
  return streamed && documents.some(promisesMore) ? "unfinished" : "unknown";
});

function isError(document: Json): boolean {
  if (!isObject(document)) return false;
  const { error, type, status, choices } = document;
  if (isObject(error) && error.type === "invalid_request_error") return false;
  if (error || type === "error" || type === "response.failed" || status === "failed") return true;
  return Array.isArray(choices) && choices.some(isError);
}

/** Whether a stream's event is one that its protocol follows with a closing event. */
function promisesMore(event: Json): boolean {
  if (!isObject(event)) return false;
  if (event.type === "message_start" || event.type === "response.created") return true;
  return Array.isArray(event.choices) && event.choices.some((one) => isObject(one) && one.finish_reason === null);
}

/** Whether a test sent a key that says of itself that it is wrong, such as `sk-invalid`, and got the refusal that it wanted. */
export function isWantedRefusal({ request, response }: Exchange): boolean {
  if (response?.status !== 401 && response?.status !== 403) return false;
  const keys = request.headers.filter(([name]) => /authorization|api-?key/i.test(name)).map(([, value]) => value);
  return [...keys, /[?&]key=([^&]*)/.exec(request.url)?.[1] ?? ""].some((key) => WRONG_KEY.test(key));
}

export function asksModel(url: string): boolean {
  const path = providerUrl(url).split("?")[0] as string;
  return isModelPath(path) || OLLAMA_PATH.test(path);
}

export function isFailure(url: string, outcome: Answer): boolean {
  const { response, ended } = outcome;
  return !response || response.status >= 400 || ended !== "whole" || outageOf(url, outcome) !== undefined;
}

export const NO_KEY = "it made no request this time, and no model's key is set";

/** Whether code that called these URLs, and now calls none, may be doing without its model for lack of a key. */
export function mayLackKey(earlierUrls: string[]): boolean {
  return earlierUrls.some(asksModel) && ![...REQUIRED_KEYS, ...OPTIONAL_KEYS].some((name) => process.env[name]);
}
