/** The environment of a replay: no key that works, and no way out for a child process. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { HttpConfig } from "../../core/config/http-config.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { currentScope, processWide } from "../../core/scope.ts";
import type { Header } from "../exchange.ts";
import { addressOf, disconnected, isListed, isMentioned, parseUrl, reconnected, splitEntry } from "../hosts.ts";
import { AWS_KEYS, BASE_URL_VARIABLES, isModelPath, OPTIONAL_KEYS, REQUIRED_KEYS } from "../models/providers.ts";
import type { Undo } from "../patch.ts";
import { RELAY_URL } from "../proxy/addresses.ts";

const PLACEHOLDER = "flowtape-replay-placeholder-";
/** By a variable's name, how its provider's keys start. An app may check that before it makes a client. */
const KEY_PREFIXES: [name: RegExp, prefix: string][] = [
  [/OPENROUTER/, "sk-or-"],
  [/ANTHROPIC/, "sk-ant-"],
  [/(?<!AZURE_)OPENAI|DEEPSEEK/, "sk-"],
  [/GEMINI|GOOGLE/, "AIza"],
  [/GROQ/, "gsk_"],
  [/XAI/, "xai-"],
  [/PERPLEXITY/, "pplx-"],
  [/CEREBRAS/, "csk-"],
  [/^HF_|HUGGING_?FACE/, "hf_"],
  [/REPLICATE/, "r8_"],
  [/TAVILY/, "tvly-"],
];
const PLACEHOLDER_FOR = new RegExp(`(?:${KEY_PREFIXES.map(([, prefix]) => prefix).join("|")})?${PLACEHOLDER}(\\w+)`);
/**
 * The proxy that a replay's children get. Nothing listens on this port, so it refuses at once, even while this process
 * waits in `spawnSync`.
 */
export const REFUSING_PROXY = { host: "127.0.0.1", port: 1 };
const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "::1"];

const PROVIDER_KEYS = [...REQUIRED_KEYS, ...OPTIONAL_KEYS];

/** The variables that a replay's recording had. */
export interface ReplayEnvironment {
  keys: string[];
  urls: Record<string, string>;
  /** What the project's dotenv files define. Their loaders leave a variable alone that is set already. */
  dotenv: Record<string, string>;
}

/** The variables that keep a process with this environment from spending. The usual keys are among them even if unset. */
export function sealedVariables(env: Environment, http: HttpConfig | undefined): Record<string, string> {
  const keys = [
    ...REQUIRED_KEYS,
    ...OPTIONAL_KEYS.filter((key) => env[key]),
    ...(lacksAwsLogin(env, http) ? AWS_KEYS : []),
  ];
  return { ...Object.fromEntries(keys.map((name) => [name, PLACEHOLDER + name])), ...closedRoutes(env, http) };
}

function closedRoutes(env: Environment, http: HttpConfig | undefined): Record<string, string> {
  const closed: Record<string, string> = {};
  for (const [name, value = ""] of Object.entries(env)) {
    if (leadsToModel(name, value, http)) closed[name] = disconnected(value);
  }
  return { ...closed, ...proxyVariables(env, http) };
}

/** Whether a text holds an address that only a sealed environment has. */
export function holdsSealedAddress(text: string): boolean {
  return /127\.0\.0\.1:1(?!\d)|\.flowtape\.invalid/.test(text);
}

export function isPlaceholder(value: string): boolean {
  return new RegExp(`^${PLACEHOLDER_FOR.source}$`).test(value);
}

function shapedPlaceholder(name: string): string {
  const [, prefix = ""] = KEY_PREFIXES.find(([pattern]) => pattern.test(name)) ?? [];
  return prefix + PLACEHOLDER + name;
}

/** The changes that give `env` the keys and the URLs of a recording. Undefined unsets a variable. */
function recordedVariables(env: Environment, http: HttpConfig | undefined, recorded: ReplayEnvironment): Environment {
  const { keys, urls, dotenv } = recorded;
  const changes: Environment = {};
  for (const name of PROVIDER_KEYS) {
    const isSetByCode = Boolean(env[name]) && env[name] !== state.inherited[name];
    if (keys.includes(name) || isSetByCode) changes[name] = shapedPlaceholder(name);
    // An empty value keeps a dotenv loader from bringing the real key in.
    else if (dotenv[name]) changes[name] = "";
    else if (env[name]) changes[name] = undefined;
  }
  for (const name of keys.filter((key) => !env[key] && !PROVIDER_KEYS.includes(key))) {
    // Another service's key keeps its real value where there is one, since its host may pass through.
    if (!AWS_KEYS.includes(name)) changes[name] = dotenv[name] || shapedPlaceholder(name);
    else if (lacksAwsLogin(env, http)) changes[name] = PLACEHOLDER + name;
  }
  for (const [name, url] of Object.entries(urls)) {
    const own = dotenv[name] ?? "";
    const isPlainUrl = /^https?:\/\/[^$]+$/.test(own);
    if (!env[name]) changes[name] = isPlainUrl ? own : url;
  }
  return changes;
}

/** `recordings` has an entry for each seal that is in place, which is undefined for one that knows of no recording. */
function replayVariables(env: Environment, http: HttpConfig | undefined, recordings: Recordings): Environment {
  const changes: Environment = {};
  const known = recordings.filter((one) => one !== undefined);
  if (known.length > 0) {
    const joined = (part: "urls" | "dotenv") => Object.assign({}, ...known.map((one) => one[part]));
    const all = { keys: known.flatMap(({ keys }) => keys), urls: joined("urls"), dotenv: joined("dotenv") };
    Object.assign(changes, recordedVariables(env, http, all));
  }
  if (known.length < recordings.length) Object.assign(changes, sealedVariables(env, http));
  Object.assign(changes, closedRoutes({ ...env, ...changes }, http));
  // axios would take a plain request past the user's own mocks to this proxy. Children get these as they start.
  const isAddedPlainProxy = (name: string) => /^(http|all)_proxy$/i.test(name) && !env[name];
  return Object.fromEntries(Object.entries(changes).filter(([name]) => !isAddedPlainProxy(name)));
}

type Recordings = (ReplayEnvironment | undefined)[];

/** Bedrock's client signs each request, so it needs some keys. A login that exists stays: it may serve a host that passes. */
function lacksAwsLogin(env: Environment, http: HttpConfig | undefined): boolean {
  const isLogin = (name: string) =>
    /^AWS_(ACCESS_KEY_ID|PROFILE|WEB_IDENTITY_|CONTAINER_|SHARED_CREDENTIALS_|CONFIG_FILE)/.test(name);
  if (Object.keys(env).some((name) => isLogin(name) && env[name])) return false;
  if (http?.passthrough?.some((entry) => entry.includes("amazonaws.com"))) return false;
  return !["credentials", "config"].some((file) => existsSync(join(homedir(), ".aws", file)));
}

function leadsToModel(name: string, value: string, http: HttpConfig | undefined): boolean {
  if (!/^https?:/i.test(value)) return false;
  const isOwnRelay = RELAY_URL.test(value) && reconnected(value) === value;
  const url = isOwnRelay ? undefined : parseUrl(value);
  if (!url || isListed(http?.passthrough, addressOf(url), url.pathname)) return false;
  return BASE_URL_VARIABLES.includes(name) || isModelPath(url.pathname) || isMentioned(http?.hosts, addressOf(url));
}

export function proxyVariables(env: Environment, http: HttpConfig | undefined): Record<string, string> {
  const proxy = `http://${REFUSING_PROXY.host}:${REFUSING_PROXY.port}`;
  // NO_PROXY cannot name a path, so a host of which only some paths pass stays closed to children.
  const passed = (http?.passthrough ?? [])
    .map(splitEntry)
    .flatMap(({ host, glob }) => (glob ? [] : host.replace(/^\*/, "")));
  const direct = [...LOOPBACK_NAMES, ...passed];
  return {
    ...throughProxy(proxy, direct),
    // Without this, a Node child ignores the proxy variables.
    NODE_USE_ENV_PROXY: "1",
    ...(/^2[23]\./.test(process.versions.node) && { NODE_OPTIONS: withoutProxyWarning(env.NODE_OPTIONS ?? "") }),
  };
}

/** The variables that send all hosts but the `direct` ones through `proxy`. Clients differ in the case that they read. */
export function throughProxy(proxy: string, direct: string[]): Record<string, string> {
  const variables = Object.entries({
    HTTPS_PROXY: proxy,
    HTTP_PROXY: proxy,
    ALL_PROXY: proxy,
    NO_PROXY: direct.join(),
  });
  return Object.fromEntries(
    variables.flatMap(([name, value]) => [name, name.toLowerCase()].map((key) => [key, value])),
  );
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
  replaced: new Map<string, { real: string | undefined; sealed: string | undefined }>(),
  /** The variables that have held a placeholder. */
  placeholders: new Set(PROVIDER_KEYS),
  /** The variables as the first seal found them. */
  inherited: {} as Environment,
  target: process.env,
}));

/**
 * Writes the sealed values into the environment, replacing earlier ones. It is called again whenever the seals' configs
 * change.
 */
export function sealVariables(http: HttpConfig | undefined, recordings: Recordings): void {
  restoreIn(state.target);
  state.replaced.clear();
  const variables = Object.entries(replayVariables(state.target, http, recordings));
  // All are read before any is written: on Windows, two of them can be one variable.
  for (const [name, sealed] of variables) state.replaced.set(name, { real: state.target[name], sealed });
  for (const [name, sealed] of variables) {
    setVariable(state.target, name, sealed);
    if (sealed?.includes(PLACEHOLDER)) state.placeholders.add(name);
  }
}

function restoreIn(env: Environment): void {
  for (const [name, { real, sealed }] of state.replaced) {
    // A value that the user's code has set since the seal is left alone.
    if (env[name] === sealed) setVariable(env, name, real);
  }
}

function setVariable(env: Environment, name: string, value: string | undefined): void {
  if (value === undefined) delete env[name];
  else env[name] = value;
}

/**
 * Replaces `process.env` with a view in which a live run beside a replay, and its children, still get the real values.
 * The sealed values are in the real environment, so that code which bypasses `process.env` sees them too.
 */
export function splitEnvironment(): Undo {
  const target = process.env;
  state.target = target;
  state.inherited = { ...target };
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
    else setVariable(target, name as string, value as string | undefined);
    return true;
  };
  const view = new Proxy(target, {
    get: (_, name) => read(name),
    has: (_, name) => read(name) !== undefined,
    set: (_, name, value) => write(name, value ?? String(value)),
    deleteProperty: (_, name) => write(name, undefined),
    ownKeys: () =>
      [...new Set([...Reflect.ownKeys(target), ...state.replaced.keys()])].filter((name) => read(name) !== undefined),
    getOwnPropertyDescriptor: (_, name) => {
      const value = read(name);
      return typeof value !== "string" ? undefined : { value, writable: true, enumerable: true, configurable: true };
    },
  });
  process.env = view;
  return () => {
    // A test suite may have replaced `process.env` with a copy. That copy holds the sealed values, so it is restored
    // too.
    if (process.env === view) process.env = target;
    else restoreIn(process.env);
    restoreIn(target);
    state.replaced.clear();
  };
}

/**
 * Replaces placeholder keys in headers with the real ones. A client that was made during a replay keeps its
 * placeholder, and may be used in a live run later.
 */
export function withRealKeys(headers: Header[]): Header[] {
  const real = (found: string, name: string) => (state.placeholders.has(name) ? process.env[name] : undefined) ?? found;
  return headers.map(([name, value]) => [name, value.replace(PLACEHOLDER_FOR, real)]);
}
