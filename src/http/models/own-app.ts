/**
 * An app may have a model's paths itself, and so be taped as one. A replay would then run none of its code. It gives
 * itself away by calling a model while it answers.
 */
import type { Server } from "node:net";
import { processWide } from "../../core/scope.ts";
import { addressOf, isListed, isLoopback, parseUrl, reconnected } from "../hosts.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { isModelPath } from "./providers.ts";

/** The recorded calls to servers in this process, of the tests that are running. */
const underWay = processWide("http.ownApps", () => new Set<{ url: URL; traffic: OwnerTraffic }>());

export function watchOwnServer(url: URL, traffic: OwnerTraffic): void {
  const isOwn = traffic.isTest && traffic.recordsForDeck && isOwnServer(url);
  if (!isOwn || isListed(traffic.http?.hosts, addressOf(url), url.pathname)) return;
  // A streamed reply goes on after its head, so the call is watched for as long as its test runs.
  const call = { url, traffic };
  underWay.add(call);
  traffic.beforeClose(async () => underWay.delete(call));
}

/** Hears of a request that belongs to no owner, as do those of a server that answers flowtape's own request. */
export function noteUnownedRequest(target: string): void {
  const asked = underWay.size > 0 ? parseUrl(reconnected(target)) : undefined;
  if (!asked || !isModelPath(asked.pathname) || isOwnServer(asked)) return;
  for (const { url, traffic } of underWay) {
    traffic.refuse(
      `the server at localhost${url.pathname} is in this process and calls a model, so it is your app, which a replay would leave out\n  add to the config: http: { passthrough: ["localhost${url.pathname}"] }`,
    );
  }
}

export function isOwnServer(url: URL): boolean {
  const { host, port } = addressOf(url);
  return isLoopback(host) && isServedHere(port);
}

/** A server in this very process is code under test. Node has no public list of a process's servers. */
export function isServedHere(port: number): boolean {
  const handles = (process as unknown as { _getActiveHandles(): Partial<Server>[] })._getActiveHandles();
  return handles.some(
    (handle) => handle.listening && (handle.address?.() as { port?: number } | undefined)?.port === port,
  );
}
