/** Catches the calls of `node:http` and `node:https`. Those that pass through are not touched. */
import type { ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import { syncBuiltinESMExports } from "node:module";
import { urlToHttpOptions } from "node:url";
import { onDemand } from "../../core/load/on-demand.ts";
import { headerValue, ungroupAnyHeaders } from "../exchange.ts";
import { addressOf, parseUrl, reconnected } from "../hosts.ts";
import { patch, type Undo } from "../patch.ts";
import { routeOf } from "../route.ts";
import { nockRequest, type Request } from "./nock-call.ts";

export function interceptNodeHttp(): Undo {
  // Importing `node:http` as an ES module would load undici too, on Node 22 and later.
  const undos = ["http", "https"].flatMap((scheme) => {
    const module = onDemand<Record<"request" | "get", Request>>(`node:${scheme}`)();
    const { request } = module;
    const taped =
      (original: Request, ends: boolean): Request =>
      (...args) => {
        const call = tapedRequest(`${scheme}:`, args, request);
        if (!call) return original(...reconnectedArguments(`${scheme}:`, args));
        return ends ? call.end() : call;
      };
    return [patch(module, "request", () => taped(request, false)), patch(module, "get", (get) => taped(get, true))];
  });
  syncBuiltinESMExports();
  return () => {
    for (const undo of undos) undo();
    syncBuiltinESMExports();
  };
}

function tapedRequest(protocol: string, args: unknown[], original: Request): ClientRequest | undefined {
  const options = optionsOf(args);
  // A tunnel or a WebSocket has no response to keep; in a replay the seal refuses it.
  if (!options || options.socketPath || options.method?.toUpperCase() === "CONNECT") return undefined;
  const route = routeOf(targetOf(protocol, options));
  if (!route || headerValue(ungroupAnyHeaders(options.headers), "upgrade")) return undefined;
  const request = nockRequest(route, options, original);
  const callback = args.find((argument) => typeof argument === "function");
  return callback ? request.once("response", callback as (response: IncomingMessage) => void) : request;
}

/** A path that passes may be asked for under a base URL that the seal has disconnected. */
function reconnectedArguments(protocol: string, args: unknown[]): unknown[] {
  const options = optionsOf(args);
  const target = options && targetOf(protocol, { ...options, path: "/" });
  const url = target && reconnected(target) !== target && parseUrl(reconnected(target));
  if (!url) return args;
  const { host: hostname, port } = addressOf(url);
  return [{ ...options, hostname, port }, ...args.filter((argument) => typeof argument === "function")];
}

function optionsOf([first, second]: unknown[]): RequestOptions | undefined {
  const isUrl = typeof first === "string" || (typeof first === "object" && first !== null && "searchParams" in first);
  if (!isUrl) return typeof first === "object" ? { ...first } : undefined;
  const url = parseUrl(String(first));
  return url && { ...urlToHttpOptions(url), ...(typeof second === "object" ? second : {}) };
}

function targetOf(protocol: string, options: RequestOptions): string {
  const path = options.path || "/";
  // A request to an HTTP proxy names its origin in the path.
  if (/^https?:\/\//.test(path)) return path;
  const host = options.hostname || options.host || "localhost";
  const port = options.port || options.defaultPort;
  const name = /^[^[].*:.*:|^::/.test(host) ? `[${host}]` : host;
  return `${options.protocol || protocol}//${name}${port ? `:${port}` : ""}${path[0] === "/" ? "" : "/"}${path}`;
}
