/** Uploads of traces differ in every run, and no client needs their answers, so they are kept off the tape. */

import type { HttpConfig } from "../core/config/http-config.ts";
import { type Call, jsonReply, type Reply, wholeReply } from "./call.ts";
import { headerValue, NO_BYTES } from "./exchange.ts";
import { type Address, isListed, splitEntry } from "./hosts.ts";

/** By path, the hosts at which the known SDKs upload. A path with no host is a protocol's, which anyone may serve. */
const TRACING: [path: RegExp, host?: RegExp][] = [
  // OpenTelemetry, and the OpenAI Agents SDK.
  [/\/v1\/traces(\/ingest)?$/],
  [/^\/api\/public\/(ingestion|otel\/.*)$/],
  [/^(\/api\/v1)?\/(runs\/(batch|multipart)|info)$/, /(^|\.)smith\.langchain\.com$/],
  [/^\/logs3$/, /(^|\.)braintrust\.dev$/],
  [/^\/api\/\d+\/envelope\/$/, /(^|\.)sentry\.io$/],
];
const PROTOBUF = "application/x-protobuf";
const ANY_TRACING_PATH = new RegExp(TRACING.map(([path]) => path.source).join("|"));

/** `isTaped` says whether the request would be taped otherwise. The defaults apply only then. */
export function isDropped(address: Address, path: string, http: HttpConfig | undefined, isTaped: boolean): boolean {
  if (http?.drop && isListed(http.drop, address, path)) return !isListed(http.passthrough, address, path);
  if (!isTaped || !ANY_TRACING_PATH.test(path)) return false;
  const isAskedFor = isListed(
    http?.hosts?.filter((entry) => splitEntry(entry).glob),
    address,
    path,
  );
  return !isAskedFor && TRACING.some(([paths, hosts]) => paths.test(path) && (hosts?.test(address.host) ?? true));
}

export async function emptySuccess({ headers }: Pick<Call, "headers">): Promise<Reply> {
  const isProtobuf = headerValue(headers(), "content-type") === PROTOBUF;
  return isProtobuf ? wholeReply(200, PROTOBUF, NO_BYTES) : jsonReply({});
}

/** For a request that missed: the config line that drops it, if its URL looks like telemetry's. */
export function adviceOnTelemetry(url: string): string | undefined {
  const [, target] =
    /^https?:\/\/([^?]*\/(?:traces?|spans|telemetry|ingest\w*|metrics|analytics|track|capture))(?:[/?]|$)/.exec(url) ??
    [];
  return target && `if it is telemetry, add to the config: http: { drop: [${JSON.stringify(target)}] }`;
}
