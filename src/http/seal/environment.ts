/** The environment of a replay: no key that works, and no way out for a child process. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { HttpConfig } from "../../core/config/http-config.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { currentScope, processWide } from "../../core/scope.ts";
import type { Header } from "../exchange.ts";
import { addressOf, disconnected, isListed, isMentioned, parseUrl, reconnected, splitEntry } from "../hosts.ts";
import { BASE_URL_VARIABLES, isModelPath, OPTIONAL_KEYS, REQUIRED_KEYS } from "../models/providers.ts";
import type { Undo } from "../patch.ts";

const PLACEHOLDER = "flowtape-replay-placeholder-";
const PLACEHOLDER_FOR = new RegExp(`${PLACEHOLDER}(\\w+)`);
/**
 * The proxy that a replay's children get. Nothing listens on this port, so it refuses at once, even while this process
 * waits in `spawnSync`.
 */
export const REFUSING_PROXY = { host: "127.0.0.1", port: 1 };
const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "::1"];
/** The base URLs of flowtape's own proxies, which a replay's children must reach. */
const RELAY_URL = /^http:\/\/127\.0\.0\.1:\d+\/flowtape-[0-9a-f]{32}\//;

/** The variables that keep a process with this environment from spending. */
export function sealedVariables(env: Environment, http: HttpConfig | undefined): Record<string, string> {
  const sealed: Record<string, string> = {};
  for (const name of [...REQUIRED_KEYS, ...OPTIONAL_KEYS.filter((key) => env[key])]) sealed[name] = PLACEHOLDER + name;
  for (const name of lacksAwsLogin(env, http) ? AWS_KEYS : []) sealed[name] = PLACEHOLDER + name;
  for (const [name, value = ""] of Object.entries(env)) {
    if (leadsToModel(name, value, http)) sealed[name] = disconnected(value);
  }
  return { ...sealed, ...proxyVariables(env, http) };
}

const AWS_KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

/** Bedrock's client signs each request, so it needs some keys. A login that exists stays: it may serve a host that passes. */
function lacksAwsLogin(env: Environment, http: HttpConfig | undefined): boolean {
  const isLogin = (name: string) =>
    /^AWS_(ACCESS_KEY_ID|PROFILE|WEB_IDENTITY_|CONTAINER_|SHARED_CREDENTIALS_|CONFIG_FILE)/.test(name);
  if (Object.keys(env).some((name) => isLogin(name) && env[name])) return false;
  if (http?.passthrough?.some((entry) => entry.includes("amazonaws.com"))) return false;
  return !["credentials", "config"].some((file) => existsSync(join(homedir(), ".aws", file)));
}

function leadsToModel(name: string, value: string, http: HttpConfig | undefined): boolean {
  const isOwnRelay = RELAY_URL.test(value) && reconnected(value) === value;
  const url = /^https?:/i.test(value) && !isOwnRelay ? parseUrl(value) : undefined;
  if (!url || isListed(http?.passthrough, addressOf(url), url.pathname)) return false;
  return BASE_URL_VARIABLES.includes(name) || isModelPath(url.pathname) || isMentioned(http?.hosts, addressOf(url));
}

export function proxyVariables(env: Environment, http: HttpConfig | undefined): Record<string, string> {
  const proxy = `http://${REFUSING_PROXY.host}:${REFUSING_PROXY.port}`;
  // NO_PROXY cannot name a path, so a host of which only some paths pass stays closed to children.
  const passed = (http?.passthrough ?? [])
    .map(splitEntry)
    .flatMap(({ host, glob }) => (glob ? [] : host.replace(/^\*/, "")));
  const direct = [...LOOPBACK_NAMES, ...passed].join(",");
  const variables = Object.entries({ HTTPS_PROXY: proxy, HTTP_PROXY: proxy, ALL_PROXY: proxy, NO_PROXY: direct });
  return {
    ...Object.fromEntries(variables.flatMap(([name, value]) => [name, name.toLowerCase()].map((key) => [key, value]))),
    // Without this, a Node child ignores the proxy variables.
    NODE_USE_ENV_PROXY: "1",
    ...(/^2[23]\./.test(process.versions.node) && { NODE_OPTIONS: withoutProxyWarning(env.NODE_OPTIONS ?? "") }),
  };
}

/**
 * Silences the warning that Node 22 and 23 print for NODE_USE_ENV_PROXY. A child's output may end up in a request,
 * which would then miss.
 */
function withoutProxyWarning(options: string): string {
  const quiet = "--disable-warning=UNDICI-EHPA";
  return options.includes(quiet) ? options : `${options} ${quiet}`.trim();
}

const state = processWide("http.environment", () => ({
  /** By name, what a sealed variable held before, and what was put there. */
  replaced: new Map<string, { real: string | undefined; sealed: string }>(),
  target: process.env,
}));

/**
 * Writes the sealed values into the environment, replacing earlier ones. It is called again whenever the seals' configs
 * change.
 */
export function sealVariables(http: HttpConfig | undefined): void {
  restoreVariables();
  const variables = Object.entries(sealedVariables(state.target, http));
  // All are read before any is written: on Windows, two of them can be one variable.
  for (const [name, sealed] of variables) state.replaced.set(name, { real: state.target[name], sealed });
  for (const [name, sealed] of variables) state.target[name] = sealed;
}

function restoreVariables(): void {
  for (const [name, { real, sealed }] of state.replaced) {
    // A value that the user's code has set since the seal is left alone.
    if (state.target[name] !== sealed) continue;
    if (real === undefined) delete state.target[name];
    else state.target[name] = real;
  }
  state.replaced.clear();
}

/**
 * Replaces `process.env` with a view in which a live run beside a replay, and its children, still get the real values.
 * The sealed values are in the real environment, so that code which bypasses `process.env` sees them too.
 */
export function splitEnvironment(): Undo {
  const target = process.env;
  state.target = target;
  const hiddenFromLive = (name: string | symbol) => {
    const variable = state.replaced.get(name as string);
    return variable && currentScope()?.sealed === false && target[name as string] === variable.sealed
      ? variable
      : undefined;
  };
  const read = (name: string | symbol) => (hiddenFromLive(name) ?? { real: target[name as string] }).real;
  const write = (name: string | symbol, value: unknown) => {
    const variable = hiddenFromLive(name);
    if (variable) variable.real = value === undefined ? undefined : String(value);
    else if (value === undefined) delete target[name as string];
    else target[name as string] = value as string;
    return true;
  };
  const view = new Proxy(target, {
    get: (_, name) => read(name),
    has: (_, name) => read(name) !== undefined,
    set: (_, name, value) => write(name, value ?? String(value)),
    deleteProperty: (_, name) => write(name, undefined),
    ownKeys: () => Reflect.ownKeys(target).filter((name) => read(name) !== undefined),
    getOwnPropertyDescriptor: (_, name) => {
      const [descriptor, value] = [Reflect.getOwnPropertyDescriptor(target, name), read(name)];
      return descriptor && value !== undefined ? { ...descriptor, value } : undefined;
    },
  });
  process.env = view;
  return () => {
    // A test suite may have replaced `process.env` with a copy. That copy holds the sealed values, so it is restored
    // too.
    if (process.env === view) process.env = target;
    for (const [name, { real, sealed }] of process.env === target ? [] : state.replaced) {
      if (process.env[name] !== sealed) continue;
      if (real === undefined) delete process.env[name];
      else process.env[name] = real;
    }
    restoreVariables();
  };
}

/**
 * Replaces placeholder keys in headers with the real ones. A client that was made during a replay keeps its
 * placeholder, and may be used in a live run later.
 */
export function withRealKeys(headers: Header[]): Header[] {
  const real = (found: string, name: string) =>
    (REQUIRED_KEYS.includes(name) || OPTIONAL_KEYS.includes(name) ? process.env[name] : undefined) ?? found;
  return headers.map(([name, value]) => [name, value.replace(PLACEHOLDER_FOR, real)]);
}
