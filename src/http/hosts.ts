import { isIPv6 } from "node:net";
import type picomatch from "picomatch";
import type { HttpConfig } from "../core/config/http-config.ts";
import { orNothing } from "../core/fallible.ts";
import { ownEntry } from "../core/json.ts";
import { onDemand } from "../core/load/on-demand.ts";
import { BASE_URL_VARIABLES, isModelPath } from "./models/providers.ts";

const matcher = onDemand<typeof picomatch>("picomatch");

export interface Address {
  /** In lower case; an IPv6 address has no brackets. */
  host: string;
  port: number;
}

export function parseUrl(url: string, base?: string): URL | undefined {
  try {
    return new URL(url, base);
  } catch {
    return undefined;
  }
}

export function addressOf(url: URL): Address {
  return { host: plainHost(url.hostname), port: Number(url.port) || (url.protocol === "https:" ? 443 : 80) };
}

export function plainHost(host: string): string {
  return host.toLowerCase().replace(/^\[|\]$|\.$/g, "");
}

/** A host as a URL spells it. */
export function bracketed(host: string): string {
  return isIPv6(host) ? `[${host}]` : host;
}

export function isLoopback(host: string): boolean {
  return /^((.+\.)?localhost|(::ffff:)?127(\.\d+){3}|::ffff:7f\w\w:\w+|0\.0\.0\.0|::1?)$/.test(host);
}

/** An entry of `hosts` or `passthrough`, split into its host and its path. With no path it covers the whole host. */
export function splitEntry(entry: string): { host: string; glob?: string } {
  const [, host = "", path = ""] = /^(?:\w+:\/\/)?([^/]*)(.*)$/s.exec(entry.trim()) ?? [];
  const glob = path.replace(/(\/\*\*|\/)+$/, "");
  return glob === "" ? { host } : { host, glob };
}

/** Whether an entry names an address: as `host`, `host:port` or `*.domain`. All names of loopback are one host. */
function names(entryHost: string, { host, port }: Address): boolean {
  const [, name = entryHost, listedPort] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entryHost) ?? [];
  if (listedPort !== undefined && Number(listedPort) !== port) return false;
  const listed = plainHost(name);
  if (listed.startsWith("*.")) return host.endsWith(listed.slice(1));
  return listed === host || (isLoopback(listed) && isLoopback(host));
}

/** Whether a list has any path of an address. */
export function isMentioned(list: readonly string[] | undefined, address: Address): boolean {
  return (list ?? []).some((entry) => names(splitEntry(entry).host, address));
}

/** Whether a list covers a path of an address. A glob covers what lies below it too. With no path, only a whole host does. */
export function isListed(list: readonly string[] | undefined, address: Address, path?: string): boolean {
  return (list ?? []).some((entry) => {
    const { host, glob } = splitEntry(entry);
    if (!names(host, address)) return false;
    return glob === undefined || (path !== undefined && matcher().isMatch(path, [glob, `${glob}/**`], { dot: true }));
  });
}

export function passesThrough(url: string, http: HttpConfig | undefined): boolean {
  const parsed = parseUrl(url);
  return parsed !== undefined && isListed(http?.passthrough, addressOf(parsed), parsed.pathname);
}

/** Whether a request belongs on a tape. With no path, whether one to a path that nothing singles out does. */
export function isTaped(address: Address, path: string | undefined, http: HttpConfig | undefined): boolean {
  if (isListed(http?.passthrough, address, path)) return false;
  if (!isLoopback(address.host) || (path !== undefined && isModelPath(path))) return true;
  return isListed(http?.hosts, address, path) || BASE_URL_VARIABLES.some((name) => leadsTo(process.env[name], address));
}

function leadsTo(baseUrl: string | undefined, { port }: Address): boolean {
  const url = baseUrl ? parseUrl(reconnected(baseUrl)) : undefined;
  return url !== undefined && isLoopback(addressOf(url).host) && addressOf(url).port === port;
}

/** A client may add the scheme's own port, or turn the URL into a WebSocket's. */
const DISCONNECTED = /^((?:http|ws)s?:\/\/(?:[^/@]*@)?)([\w.-]+)\.port-(\d+)\.flowtape\.invalid(?::80|:443)?(?=[/?]|$)/;

/**
 * Rewrites a loopback URL to a host name that can never resolve, so that a replay cannot reach a local model.
 * `reconnected` reverses it.
 */
export function disconnected(baseUrl: string): string {
  const url = parseUrl(baseUrl);
  if (!url || !/^https?:$/.test(url.protocol) || !isLoopback(addressOf(url).host)) return baseUrl;
  const { host, port } = addressOf(url);
  const path = url.pathname === "/" && !baseUrl.endsWith("/") ? "" : url.pathname;
  return `${url.protocol}//${host.includes(":") ? "ipv6" : host}.port-${port}.flowtape.invalid${path}${url.search}`;
}

export function reconnected(url: string): string {
  if (!url.includes("flowtape")) return url;
  const direct = url.replace(
    DISCONNECTED,
    (_, start, host, port) => `${start}${host === "ipv6" ? "[::1]" : host}:${port}`,
  );
  const relayed: Record<string, string> = orNothing(() => JSON.parse(process.env[RELAYED_VARIABLE] ?? "")) ?? {};
  return direct.replace(/^http:\/\/127\.0\.0\.1:\d+\/flowtape-\w+\/\d+/, (relay) => ownEntry(relayed, relay) ?? relay);
}

/**
 * In a child that got a relay: by URL of that relay, where it leads. A child that is flowtape itself keeps tapes of its
 * own, and `reconnected` gives it the real addresses.
 */
export const RELAYED_VARIABLE = "FLOWTAPE_RELAYED";

/** A URL as a tape names it: no login, no fragment, and loopback as `localhost` with no port. */
export function tapedUrl(given: string): string {
  if (given !== latest.given) latest = { given, taped: withoutLocalParts(given) };
  return latest.taped;
}

/** The last result of `tapedUrl`. Most calls go to the same URL as the one before. */
let latest = { given: "", taped: "" };

function withoutLocalParts(given: string): string {
  const url = given[0] === "$" ? undefined : parseUrl(reconnected(given));
  if (!url) return given;
  return `${url.protocol}//${isLoopback(plainHost(url.hostname)) ? "localhost" : url.host}${url.pathname}${url.search}`;
}
