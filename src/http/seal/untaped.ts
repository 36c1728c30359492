/** What a run says of traffic that flowtape sees and cannot tape. */
import { FlowtapeError } from "../../core/errors.ts";
import { currentScope, type Scope } from "../../core/scope.ts";
import { isLoopback, plainHost } from "../hosts.ts";
import { isModelPath } from "../models/providers.ts";
import { refuseUnowned } from "../responder.ts";
import { trafficOf } from "../traffic-scope.ts";

export const USE_TAPED_CLIENT = "let the client use fetch, undici, node:http or node:http2";

/** Model calls that are two-way streams: Google's over gRPC or a WebSocket, and Bedrock's. */
const TWO_WAY_MODEL_PATH = /(Prediction|Generative|LlmBidi)Service[/.]\w+$|\/invoke-with-bidirectional-stream$/;

/** In a replay: fails the owner, and returns the error for the client. */
export function refuse(what: string, scope: Scope | undefined): Error {
  const problem = [
    `a replay refused a connection for ${what}, from a client that flowtape cannot tape`,
    `  ${USE_TAPED_CLIENT}, or list the host under http.passthrough in the config`,
  ].join("\n");
  return new FlowtapeError("sealed", trafficOf(scope)?.refuse(problem) ?? refuseUnowned(problem));
}

/**
 * In a recording: fails the owner for a model call, and for anything that its replay would be refused. A task is played
 * without its code, so its other traffic gets a warning.
 */
export function noteUntaped(url: URL, through: string, remedy: string, scope = currentScope()): void {
  const traffic = trafficOf(scope);
  if (!traffic?.recordsForDeck) return;
  const host = isLoopback(plainHost(url.hostname)) ? "localhost" : url.hostname;
  if (isModelPath(url.pathname) || TWO_WAY_MODEL_PATH.test(url.pathname)) {
    const problem = `a model call to ${url.host}${url.pathname} is not on the tape: it went through ${through}`;
    traffic.refuse(
      `${problem}\n  ${remedy}; or, to let replays really make it, list "${host}${url.pathname}" under http.passthrough`,
    );
  } else {
    const cause = `what goes to ${url.host} through ${through} is not taped, and a replay that runs this code refuses it`;
    const problem = `${cause}\n  to let replays reach it, list "${host === "localhost" ? url.host : host}" under http.passthrough`;
    if (traffic.rerunsInReplay) traffic.refuse(problem);
    else traffic.warn(problem);
  }
}
