import { type Ending, isOutageStatus } from "../../tape/exchanges/format.ts";
import { asBuffer } from "../body/body.ts";
import { type Exchange, headerValue } from "../exchange.ts";
import { isModelPath } from "../models/providers.ts";

/** What tells whether a request got its answer. An exchange in memory has it, and so has a stored one. */
export interface Answer {
  url: string;
  ended?: Ending;
  /** Undefined when no headers came. */
  status?: number;
  contentType?: string;
  hasErrorEvent?: boolean;
}

/** What the server, the network or the login did in place of an answer, if anything. A bad request is no outage. */
export function outageOf({ url, ended, status, contentType = "", hasErrorEvent }: Answer): string | undefined {
  if (ended === "server") return "a lost connection";
  if (status === undefined) return ended === "client" ? "a request that it gave up waiting for" : undefined;
  if (isOutageStatus(status)) return `the status ${status}`;
  if (status >= 300 || !asksModel(url)) return undefined;
  if (hasErrorEvent) return "an error in a streamed reply";
  return contentType.startsWith("text/html") ? "a web page in place of a reply" : undefined;
}

export function asksModel(url: string): boolean {
  return isModelPath(url.split("?")[0] as string);
}

export function isOutage({ request, response, ended }: Exchange): boolean {
  const contentType = response && headerValue(response.headers, "content-type");
  const isStream = response && contentType?.startsWith("text/event-stream");
  // An error is the last that a provider's stream holds.
  const hasErrorEvent = isStream && holdsErrorEvent(asBuffer(response.body).subarray(-4096).toString());
  return outageOf({ url: request.url, ended, status: response?.status, contentType, hasErrorEvent }) !== undefined;
}

export function holdsErrorEvent(stream: string): boolean {
  return /^(event: ?(error|response\.failed)\r?$|data: ?\{\s*"error": ?\{)/m.test(stream);
}

export function isFailure(exchange: Exchange): boolean {
  const { response, ended } = exchange;
  return !response || response.status >= 400 || ended !== "whole" || isOutage(exchange);
}
