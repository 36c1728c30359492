/** Catches the calls of `node:http` and `node:https`. Those that pass through are not touched. */

import type { IncomingMessage, RequestOptions } from "node:http";
import { syncBuiltinESMExports } from "node:module";
import { urlToHttpOptions } from "node:url";
import { onDemand } from "../../core/load/on-demand.ts";
import { groupHeaders, headerValue, ungroupAnyHeaders, withoutHeaders } from "../exchange.ts";
import { addressOf, bracketed, parseUrl, reconnected } from "../hosts.ts";
import { isModelPath } from "../models/providers.ts";
import { patch, type Undo } from "../patch.ts";
import { type Responder, responderTo } from "../responder.ts";
import { belowMocks, type HttpModule } from "./below-mocks.ts";
import { nockRequest, type Request } from "./nock-call.ts";
import { isNodeHttpMocked } from "./user-mocks.ts";

export function interceptNodeHttp(): Undo {
  // Importing `node:http` as an ES module would load undici too, on Node 22 and later.
  const undos = ["http", "https"].flatMap((scheme) => {
    const module = onDemand<Record<"request" | "get", Request> & HttpModule>(`node:${scheme}`)();
    const { request } = module;
    const taped =
      (original: Request, ends: boolean): Request =>
      (...given) => {
        const args = reconnectedArguments(`${scheme}:`, given);
        const options = optionsOf(args);
        const responder = options && responderFor(`${scheme}:`, options);
        if (!responder) return original(...args);
        const callback = args.find((argument) => typeof argument === "function");
        if (isNodeHttpMocked()) return original(belowMocks(options, responder, module), callback);
        const call = nockRequest(responder, options, request);
        if (callback) call.once("response", callback as (response: IncomingMessage) => void);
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

function responderFor(protocol: string, options: RequestOptions): Responder | undefined {
  const upgrade = headerValue(ungroupAnyHeaders(options.headers), "upgrade")?.toLowerCase();
  // A tunnel has no response to keep; in a replay the seal refuses it.
  if (options.method?.toUpperCase() === "CONNECT" || (upgrade && upgrade !== "websocket")) return undefined;
  if (options.socketPath && !isModelPath(options.path?.split("?")[0] ?? "")) return undefined;
  return responderTo(targetOf(protocol, options), { isBodyUnread: true, headers: options.headers });
}

/** Puts the real address in the place of one that the seal has disconnected, for a user's mock and for a path that passes. */
function reconnectedArguments(protocol: string, args: unknown[]): unknown[] {
  const options = optionsOf(args);
  const target = options && targetOf(protocol, { ...options, path: "/" });
  const url = target && reconnected(target) !== target && parseUrl(reconnected(target));
  if (!url) return args;
  const { host: hostname, port } = addressOf(url);
  const headers = groupHeaders(withoutHeaders(ungroupAnyHeaders(options?.headers), /^host$/));
  // msw and nock read `href`.
  const real = { ...options, host: hostname, hostname, port, href: url.href, headers };
  return [real, ...args.filter((argument) => typeof argument === "function")];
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
  return `${options.protocol || protocol}//${bracketed(host)}${port ? `:${port}` : ""}${path[0] === "/" ? "" : "/"}${path}`;
}
