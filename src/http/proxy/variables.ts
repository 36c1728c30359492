/** The variables that lead a child to its relay. */

import { delimiter } from "node:path";
import type { HttpConfig } from "../../core/config/http-config.ts";
import { ownEntry } from "../../core/json.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { NOWHERE, PROVIDER_URLS, RELAY_VARIABLE, type Relay, type RelayRequest } from "../../core/types/relay.ts";
import {
  addressOf,
  isListed,
  isLoopback,
  isTaped,
  parseUrl,
  plainHost,
  RELAYED_VARIABLE,
  reconnected,
  splitEntry,
} from "../hosts.ts";
import { BASE_URL_VARIABLES } from "../models/providers.ts";
import { javaVariables } from "../preload/java.ts";
import { preloadOption } from "../preload/node-shim.ts";
import { PRELOAD_VARIABLE, type PreloadSettings } from "../preload/settings.ts";
import { outsideOwners } from "../responder.ts";
import { throughProxy } from "../seal/environment.ts";
import { RELAY_URL, relayUrls } from "./addresses.ts";
import type { RelayOwner } from "./endpoint.ts";
import { BUNDLE_VARIABLES, bundleFor, OVERRIDING_VARIABLES, runAuthority } from "./trust.ts";

const PROXY_VARIABLE = /^(https?|all|no)_proxy$/i;

/**
 * Completes a request that has a child's environment. Two kinds of variable become upstreams: one that names a model on
 * loopback, which some clients never take to a proxy, and one by which the tape names its requests.
 */
export function completed(request: RelayRequest, owner: RelayOwner, sealed: boolean): RelayRequest {
  const { env } = request;
  if (!env) return request;
  const upstreams: Record<string, string> = {};
  for (const [name, value = ""] of Object.entries(env)) {
    if (namesLocalModel(name, value, owner.http)) upstreams[name] = reconnected(value);
  }
  // A known agent's requests match wherever they go.
  for (const name of request.agent ? [] : variablesOnTape(owner)) {
    const value = reconnected(env[name] ?? "");
    if (/^https?:\/\/./.test(value) && parseUrl(value)) upstreams[name] = value;
    else if (sealed) upstreams[name] = ownEntry(PROVIDER_URLS, name) ?? NOWHERE;
  }
  for (const [name, url] of Object.entries(upstreams)) if (RELAY_URL.test(url)) delete upstreams[name];
  return {
    ...request,
    upstreams: { ...upstreams, ...request.upstreams },
    tapes: owner.tapesAllHosts() ? request.tapes : "models",
    env: sealed ? withRealProxy(env) : env,
  };
}

function namesLocalModel(name: string, value: string, http: HttpConfig | undefined): boolean {
  if (!/^https?:/.test(value) || !/^\w+$/.test(name) || /^FLOWTAPE_|_PROXY$/i.test(name)) return false;
  // Bedrock's requests are signed with their host, so they cannot go to another.
  const url = /BEDROCK/.test(name) ? undefined : parseUrl(reconnected(value));
  if (!url || !isLoopback(addressOf(url).host)) return false;
  if (BASE_URL_VARIABLES.includes(name)) return !isListed(http?.passthrough, addressOf(url), url.pathname);
  return isTaped(addressOf(url), url.pathname, http);
}

function variablesOnTape(owner: RelayOwner): Set<string> {
  return new Set(owner.tapedUrls().flatMap((url) => /^\$(?!MCP_)(\w+)/.exec(url)?.[1] ?? []));
}

/** A replay's environment has a proxy that refuses. What passes through goes by the user's own. */
function withRealProxy(env: Environment): Environment {
  const real = outsideOwners(() => Object.entries(process.env).filter(([name]) => PROXY_VARIABLE.test(name)));
  return Object.fromEntries([...Object.entries(env).filter(([name]) => !PROXY_VARIABLE.test(name)), ...real]);
}

/** The URLs and the variables of the relay with this port and secret, for a request that is `completed`. */
export function relaySettings(
  { port, secret, http }: { port: number; secret: string; http: HttpConfig | undefined },
  request: RelayRequest,
): Pick<Relay, "urls" | "address" | "variables"> {
  const { urls, address } = relayUrls(port, secret, request);
  const rewritten = Object.entries(urls).filter(([name]) => !request.mcp?.[name]);
  const variables = { ...Object.fromEntries(rewritten), [RELAY_VARIABLE]: address };
  const { env } = request;
  if (!env) return { urls, address, variables };

  const passthrough = http?.passthrough ?? [];
  const { directory } = runAuthority();
  const preload = preloadOption();
  const bundle = bundleFor(env);
  const trusting = [...BUNDLE_VARIABLES, ...OVERRIDING_VARIABLES.filter((name) => env[name])];
  const proxying = {
    ...proxyVariables(env, `http://${secret}:-@127.0.0.1:${port}`, passthrough),
    ...Object.fromEntries(trusting.map((name) => [name, bundle])),
    // Java prints these options as it starts, which would differ in what a test or an agent reads.
    ...(request.isCommand && javaVariables(env, port, bundle)),
    NODE_OPTIONS: `${env.NODE_OPTIONS?.replace(preload, "") ?? ""} ${preload}`.trim(),
    PYTHONPATH: [directory, env.PYTHONPATH].filter(Boolean).join(delimiter),
  };
  const own = Object.fromEntries([...Object.keys(proxying), PRELOAD_VARIABLE].map((name) => [name, env[name] ?? null]));
  const settings: PreloadSettings = { port, secret, directory, hosts: http?.hosts ?? [], passthrough, own };
  const relayed = rewritten.map(([name, url]) => [url, withoutLogin(request.upstreams[name] as string)]);
  return {
    urls,
    address,
    variables: {
      ...variables,
      ...proxying,
      [PRELOAD_VARIABLE]: JSON.stringify(settings),
      [RELAYED_VARIABLE]: JSON.stringify(Object.fromEntries(relayed)),
    },
  };
}

/** The user's own NO_PROXY is for the relay to obey. The child's has only the parts of loopback that pass through. */
function proxyVariables(env: Environment, proxy: string, passthrough: readonly string[]): Record<string, string> {
  const direct = passthrough.map(splitEntry).flatMap(({ host, glob }) => {
    const [, name = "", port = ""] = /^(.*?)(:\d+)?$/.exec(host) ?? [];
    return !glob && isLoopback(plainHost(name)) ? [`localhost${port}`, `127.0.0.1${port}`] : [];
  });
  return {
    ...throughProxy(proxy, direct),
    // Node's own support for a proxy would bring all of loopback to the relay.
    ...(env.NODE_USE_ENV_PROXY && { NODE_USE_ENV_PROXY: "0" }),
  };
}

function withoutLogin(url: string): string {
  return url.replace(/^(https?:\/\/)[^/@]*@/, "$1").replace(/\/*(\?.*)?$/, "");
}
