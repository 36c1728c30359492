import type { HttpConfig } from "../core/config/http-config.ts";
import { activityListener } from "../core/process/activity.ts";
import { currentScope, isSealed, processWide, runIn, type Scope } from "../core/scope.ts";
import { type Call, type Reply, refusal, type Upgradable } from "./call.ts";
import { addressOf, isListed, isLoopback, isTaped, parseUrl, reconnected } from "./hosts.ts";
import { warnOfMcpServer } from "./mcp/reached-server.ts";
import { isOllamaCall, localModelProblem, warnOfPassedModel } from "./models/local-servers.ts";
import { noteUnownedRequest, watchOwnServer } from "./models/own-app.ts";
import type { ReplayEnvironment } from "./seal/environment.ts";
import { emptySuccess, isDropped } from "./telemetry.ts";
import type { OwnerTraffic } from "./traffic.ts";
import { trafficOf } from "./traffic-scope.ts";

export interface Seal {
  http?: HttpConfig;
  /** With this, the keys and the base URLs are those of that recording. */
  recorded?: ReplayEnvironment;
  /** Is told of a refused call that belongs to no task or test, since the code that made it may catch the error. */
  onUnowned?(problem: string): void;
}

/** The seals that are in place. */
export const seals = processWide<Seal[]>("http.seals", () => []);

export function refuseUnowned(problem: string): string {
  for (const seal of seals) seal.onUnowned?.(problem);
  return problem;
}

/**
 * The HTTP config of the scope's owner. Code with no owner gets the strictest combination of the active seals' configs.
 */
export function configOf(scope: Scope | undefined): HttpConfig | undefined {
  const own = trafficOf(scope)?.http;
  if (own || seals.length === 0 || scope?.sealed === false) return own;
  const configs = seals.map(({ http }) => http ?? {});
  return {
    drop: configs.flatMap((config) => config.drop ?? []),
    hosts: configs.flatMap((config) => config.hosts ?? []),
    passthrough: configs[0]?.passthrough?.filter((host) => configs.every((one) => one.passthrough?.includes(host))),
  };
}

export interface Responder {
  /** The call's real URL, with a host name from `disconnected` turned back into its loopback address. */
  url: string;
  /** Undefined where the call has no owner, or is dropped. */
  traffic?: OwnerTraffic;
  answer(call: CaughtCall): Promise<Reply>;
}

/** A call without what its responder knows already. */
export type CaughtCall = Omit<Call, "url" | "sealed" | "launch"> & { url?: string };

/** Answers a call that may be the handshake of a WebSocket. If that is accepted, the reply has the client's socket. */
export async function answerOrUpgrade(responder: Responder, call: CaughtCall, isUpgrade: boolean): Promise<Upgradable> {
  if (!isUpgrade) return responder.answer(call);
  const { WebSocketSession } = await import("./transports/websocket-session.ts");
  return new WebSocketSession(responder).open(call);
}

/** What an interceptor knows of a request besides its URL. */
export interface RequestHints {
  body?: unknown;
  /** In any shape that a client takes. */
  headers?: unknown;
  /** The client writes its body only after the responder has been chosen. */
  isBodyUnread?: boolean;
}

/**
 * The responder that answers a request which the running code makes now. Undefined when the request passes through untaped.
 */
export function responderTo(target: string, hints?: RequestHints): Responder | undefined {
  const scope = currentScope();
  const traffic = trafficOf(scope);
  const sealed = isSealed();
  if (!traffic && !sealed) return void noteUnownedRequest(target);
  const url = parseUrl(reconnected(target));
  if (!url || (url.protocol !== "https:" && url.protocol !== "http:")) return undefined;
  const { href, pathname } = url;
  const [address, http] = [addressOf(url), configOf(scope)];
  const isTapedByAddress = isTaped(address, pathname, http);
  if (isDropped(address, pathname, http, isTapedByAddress)) {
    // A live run that makes no tape keeps its telemetry.
    return sealed || traffic?.recordsForDeck ? { url: href, answer: emptySuccess } : undefined;
  }
  const isOllama =
    !isTapedByAddress &&
    !isListed(http?.passthrough, address, pathname) &&
    isOllamaCall(address, pathname, hints?.body);
  if (!isTapedByAddress && !isOllama) {
    activityListener()?.passedThrough?.(isLoopback(address.host) ? "localhost" : address.host);
    if (!sealed) traffic?.learnFromUntaped(href, hints?.headers);
    return traffic && refusingResponder(url, hints, traffic, isListed(http?.passthrough, address, pathname));
  }
  if (traffic) {
    if (!sealed) watchOwnServer(url, traffic);
    return {
      url: href,
      traffic,
      answer: ({ method, url = href, headers, body, signal, send, follows }) =>
        traffic.answer({ method, url, headers, body, signal, sealed, send, follows }),
    };
  }
  const problem = `${url.origin}${pathname} was called during a replay, by code that belongs to no task or test`;
  const remedy = "make the call inside one, and record it; or, if it costs nothing, list it under http.passthrough";
  return { url: href, answer: async () => refusal(refuseUnowned(`${problem}\n  ${remedy}`)) };
}

/** For a request that is not taped: a responder only if it may be for a model. `isChosen` says that `passthrough` lists it. */
function refusingResponder(url: URL, hints: RequestHints | undefined, traffic: OwnerTraffic, isChosen: boolean) {
  const sealed = isSealed();
  if (!sealed && (isChosen || !traffic.isRecordedForReplay)) return undefined;
  warnOfMcpServer(url, traffic, sealed);
  if (isChosen) warnOfPassedModel(url, hints, traffic);
  const problem = isChosen ? undefined : localModelProblem(url, hints);
  if (problem === undefined) return undefined;
  return { url: url.href, answer: async () => refusal(traffic.refuse(problem)) };
}

/** Runs what flowtape itself sends, so that no interceptor catches it again. */
export function outsideOwners<T>(work: () => T): T {
  return runIn({ sealed: false }, work);
}
