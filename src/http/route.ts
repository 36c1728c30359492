import type { HttpConfig } from "../core/config/http-config.ts";
import { activityListener } from "../core/process/activity.ts";
import { currentScope, isSealed, processWide, type Scope } from "../core/scope.ts";
import { type Call, type Reply, refusal } from "./call.ts";
import { addressOf, isLoopback, isTaped, parseUrl, reconnected } from "./hosts.ts";
import { warnOfMcpServer } from "./mcp/reached-server.ts";
import type { OwnerTraffic } from "./traffic.ts";

/** The config of each seal that is in place. */
export const sealConfigs = processWide<{ http: HttpConfig | undefined }[]>("http.seals", () => []);

export function trafficOf(scope: Scope | undefined): OwnerTraffic | undefined {
  return scope?.traffic as OwnerTraffic | undefined;
}

/**
 * The HTTP config of the scope's owner. Code with no owner gets the strictest combination of the active seals' configs.
 */
export function configOf(scope: Scope | undefined): HttpConfig | undefined {
  const own = trafficOf(scope)?.http;
  if (own || sealConfigs.length === 0 || scope?.sealed === false) return own;
  const configs = sealConfigs.map(({ http }) => http ?? {});
  return {
    hosts: configs.flatMap((config) => config.hosts ?? []),
    passthrough: configs[0]?.passthrough?.filter((host) => configs.every((one) => one.passthrough?.includes(host))),
  };
}

export interface Route {
  /** The call's real URL, with a host name from `disconnected` turned back into its loopback address. */
  url: string;
  answer(call: Omit<Call, "url" | "sealed" | "launch">): Promise<Reply>;
}

/**
 * The route that answers a request which the running code makes now. Undefined when the request passes through untaped.
 */
export function routeOf(target: string): Route | undefined {
  const scope = currentScope();
  const traffic = trafficOf(scope);
  const sealed = isSealed();
  if (!traffic && !sealed) return undefined;
  const url = parseUrl(reconnected(target));
  if (!url || (url.protocol !== "https:" && url.protocol !== "http:")) return undefined;
  if (!isTaped(addressOf(url), url.pathname, configOf(scope))) {
    const { host } = addressOf(url);
    activityListener()?.passedThrough?.(isLoopback(host) ? "localhost" : host);
    if (sealed && traffic) warnOfMcpServer(url, traffic);
    return undefined;
  }
  const { href } = url;
  if (traffic) {
    return {
      url: href,
      answer: ({ method, headers, body, signal, send }) =>
        traffic.answer({ method, url: href, headers, body, signal, sealed, send }),
    };
  }
  const problem = `${url.origin}${url.pathname} was called during a replay, by code that belongs to no task or test`;
  return { url: href, answer: async () => refusal(`${problem}\n  make the call inside one, and record it`) };
}
