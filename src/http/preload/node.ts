/**
 * Preloaded into a relay's Node children, whose clients mostly ignore the proxy variables. It leads their HTTP to the
 * relay, and leaves other connections alone. The settings are read at each call, since a child may get another relay.
 */

import { readFileSync, writeFileSync } from "node:fs";
import type { ClientRequest, RequestOptions } from "node:http";
import { createRequire, syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { join } from "node:path";
import type { ConnectionOptions, TLSSocket } from "node:tls";
import type { Dispatcher } from "undici";
import type { Environment } from "../../core/process/child-process.ts";
import type { processState } from "../../core/scope.ts";
import { addressOf, bracketed, isListed, isLoopback, parseUrl, reconnected } from "../hosts.ts";
import {
  AUTHORITY_FILE,
  PRELOAD_VARIABLE,
  PROXIED_PATH,
  type PreloadSettings,
  preloadSettings,
  SERVED_PORTS,
  ticket,
} from "./settings.ts";

// Importing `node:http` as an ES module would load undici too, on Node 22 and later.
const load = createRequire(import.meta.url);
const http: typeof import("node:http") = load("node:http");
const tls: typeof import("node:tls") = load("node:tls");

/** Wider than any model's path. The relay tapes a request to loopback only if it is for a model, and sends the others on. */
const MAY_BE_MODELS = /complet|respons|messag|embed|generat|chat|predict|infill/i;
const GLOBAL_DISPATCHER = Symbol.for("undici.globalDispatcher.1");
type TlsOptions = ConnectionOptions & { _agentKey?: string };
type AddRequest = (this: import("node:http").Agent, request: ClientRequest, options: RequestOptions) => void;

/** A thread with `SHARE_ENV` cannot be started with variables of its own. It is given its relay's here, over the shared ones. */
function overlayVariables(own: Environment | undefined): void {
  if (!own) return;
  const holder = (name: string | symbol) => (Object.hasOwn(own, name) ? own : shared);
  const shared = process.env;
  process.env = new Proxy(
    {},
    {
      get: (_, name) => Reflect.get(holder(name), name),
      has: (_, name) => name in holder(name),
      set: (_, name, value) => Reflect.deleteProperty(own, name) && Reflect.set(shared, name, value),
      deleteProperty: (_, name) => Reflect.deleteProperty(own, name) && Reflect.deleteProperty(shared, name),
      ownKeys: () => Object.keys({ ...shared, ...own }),
      getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(holder(name), name),
    },
  );
}

overlayVariables(load("node:worker_threads").getEnvironmentData(PRELOAD_VARIABLE));
const atStart = preloadSettings(process.env);

/** A test may empty the environment. */
function currentSettings(): PreloadSettings | undefined {
  const settings = preloadSettings(process.env) ?? atStart;
  return settings?.isOnlyOutsideRuns && isInRun() ? undefined : settings;
}

function leadTlsToRelay(): void {
  const { connect } = tls;
  tls.connect = (...args: unknown[]): TLSSocket => {
    const [port, host] = args;
    const given: TlsOptions = {
      ...(typeof port === "number" && { port }),
      ...(typeof host === "string" && { host }),
      ...(args.find((arg) => typeof arg === "object") as TlsOptions | undefined),
    };
    const settings = currentSettings();
    const options = settings && relayedTls(given, settings);
    if (!options) return Reflect.apply(connect, tls, args);
    return connect(options, args.find((arg) => typeof arg === "function") as (() => void) | undefined);
  };
}

function relayedTls(given: TlsOptions, settings: PreloadSettings): TlsOptions | undefined {
  const socket = given.socket as net.Socket | undefined;
  const name = (socket && given.servername) || given.host || "localhost";
  const url = parseUrl(reconnected(`https://${bracketed(name)}:${given.port ?? 443}`));
  if (!url || given.path || isListed(settings.passthrough, addressOf(url))) return undefined;
  if (isLoopback(addressOf(url).host) && !isListed(settings.hosts, addressOf(url))) return undefined;
  // A client that names its own authorities keeps them, and so refuses the relay as it would refuse any other server.
  const trust = given.ca || given.secureContext ? {} : { ca: readFileSync(join(settings.directory, AUTHORITY_FILE)) };
  if (socket) return socket.remotePort === settings.port ? { ...given, ...trust } : undefined;

  const offered = Array.isArray(given.ALPNProtocols) ? (given.ALPNProtocols as string[]) : [];
  // Only an HTTP agent has that key. A WebSocket client gives no sign but the port.
  const isHttp =
    url.port === "" || given._agentKey !== undefined || offered.some((one) => /^(h2|http\/1\.1)$/.test(one));
  if (!isHttp) return undefined;
  const { host, port } = addressOf(url);
  const check = given.checkServerIdentity ?? tls.checkServerIdentity;
  return {
    ...given,
    ...trust,
    host: "127.0.0.1",
    port: settings.port,
    checkServerIdentity: (_, certificate) => check(host, certificate),
    ALPNProtocols: [
      ...(offered.length > 0 ? offered : ["http/1.1"]),
      ticket(settings.secret, `${bracketed(host)}:${port}`),
    ],
  } as TlsOptions;
}

/**
 * Whether the running code is part of a run of this process's own, which keeps its own tapes of what is on loopback. That
 * flowtape is loaded is not enough, since `fork` and `Worker` inherit a test runner's `--import`. See `core/scope.ts`.
 */
function isInRun(): boolean {
  const state: typeof processState | undefined = Reflect.get(globalThis, Symbol.for("flowtape.process"));
  return (state?.scopes.getStore() ?? state?.ambient) !== undefined;
}

/** Where on the relay a request without TLS goes. Undefined if it goes straight to its server. */
function relayedPlain(method: string, target: string): { port: number; path: string } | undefined {
  const settings = currentSettings();
  const url = settings && parseUrl(target);
  if (!settings || url?.protocol !== "http:") return undefined;
  const address = addressOf(url);
  if (isListed(settings.passthrough, address)) return undefined;
  if (isLoopback(address.host)) {
    const mayBeModels = method.toUpperCase() === "POST" && MAY_BE_MODELS.test(url.pathname);
    const isAsked = mayBeModels || isListed(settings.hosts, address, url.pathname);
    if (!isAsked || url.pathname.startsWith("/flowtape-") || isInRun()) return undefined;
  }
  return { port: settings.port, path: `/${settings.secret}/${PROXIED_PATH}${target}` };
}

function leadNodeHttpToRelay(): void {
  const prototype = http.Agent.prototype as unknown as { addRequest: AddRequest; createConnection: unknown };
  const { addRequest, createConnection } = prototype;
  prototype.addRequest = function (request, options, ...older: unknown[]) {
    // Another kind of agent has TLS, a proxy or a mock behind it.
    const isPlain = (this as unknown as typeof prototype).createConnection === createConnection && !options.socketPath;
    const target = `http://${bracketed(options.host ?? "localhost")}:${options.port}${request.path}`;
    const relayed = isPlain && request.path[0] === "/" && !request.headersSent && relayedPlain(request.method, target);
    if (!relayed) return Reflect.apply(addRequest, this, [request, options, ...older]);
    request.path = relayed.path;
    addRequest.call(this, request, { ...options, host: "127.0.0.1", port: relayed.port, family: 4 });
  };
}

/** The change is made in the dispatcher, so that `fetch` still sees the real URL, also after a redirect. */
function leadFetchToRelay(): void {
  const own = globalThis.fetch;
  if (!own) return;
  globalThis.fetch = function fetch(input, init) {
    const url = input instanceof Request ? input.url : String(input);
    if (!url.startsWith("http:")) return own(input, init);
    const given = (init as { dispatcher?: Dispatcher } | undefined)?.dispatcher;
    const dispatch: Dispatcher["dispatch"] = (options, handler) => {
      const relayed = relayedPlain(options.method, `${options.origin}${options.path}`);
      const moved = relayed && { origin: `http://127.0.0.1:${relayed.port}`, path: relayed.path };
      const dispatcher = given ?? (Reflect.get(globalThis, GLOBAL_DISPATCHER) as Dispatcher);
      return dispatcher.dispatch({ ...options, ...moved }, handler);
    };
    const method = init?.method ?? (input instanceof Request ? input.method : "GET");
    if (!relayedPlain(method, url)) return own(input, init);
    return own(input, { ...init, dispatcher: { dispatch } } as RequestInit);
  };
}

/** A server in a child is code under test, so the relay lets requests reach it. */
function noteServedPorts(): void {
  const { listen } = net.Server.prototype;
  net.Server.prototype.listen = function (this: net.Server, ...args: unknown[]) {
    this.prependOnceListener("listening", () => {
      const [settings, address] = [currentSettings(), this.address()];
      if (!settings || typeof address !== "object" || !address) return;
      try {
        writeFileSync(join(settings.directory, SERVED_PORTS, String(address.port)), "");
      } catch {
        // The run has ended, or this process may not write there.
      }
    });
    return Reflect.apply(listen, this, args);
  };
}

// Deno and Bun may load this too, and obey the proxy variables by themselves.
if (!process.versions.deno && !process.versions.bun) {
  leadTlsToRelay();
  leadNodeHttpToRelay();
  leadFetchToRelay();
  noteServedPorts();
  syncBuiltinESMExports();
}
