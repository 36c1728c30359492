import { userRealm } from "../../core/scope.ts";
import { collect } from "../body/body.ts";
import type { Reply } from "../call.ts";
import { type Header, headerValue, NO_BYTES, withoutHeaders } from "../exchange.ts";
import { parseUrl, reconnected } from "../hosts.ts";
import { type Responder, responderTo } from "../responder.ts";
import { asFetchError, responseOf } from "./fetch-response.ts";
import { isFetchMocked } from "./user-mocks.ts";
import { usesMockAgent } from "./via-dispatcher.ts";

type Fetch = typeof fetch;
type Input = Parameters<Fetch>[0];

/** Keeps a `Request` alive with its copy. Its signal stops following the caller's once it is garbage-collected. */
const FOLLOWED = Symbol("followed");

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const MOST_REDIRECTS = 20;

/** A `fetch` that hands taped calls to the running code's owner, and all others to `original`. */
export function tapedFetch(original: Fetch): Fetch {
  return Object.assign(function fetch(input: Input, init?: RequestInit) {
    const real = reconnectedInput(input);
    // The user's mock has passed this call on without seeing its real address, so it is asked again.
    if (real !== input && isFetchMocked(userRealm.global)) return userRealm.global.fetch(real, init);
    const hints = { body: init?.body, headers: init?.headers ?? (isRequest(real) ? real.headers : undefined) };
    const responder = usesMockAgent(init) ? undefined : responderTo(urlOf(real), hints);
    return responder ? answer(responder, real, init ?? {}, original, 0) : original(real, init);
  }, original);
}

/** A `fetch` that gives a user's mock the real address in the place of one that the seal has disconnected. */
export function reconnectingFetch(mock: Fetch): Fetch {
  return Object.assign((input: Input, init?: RequestInit) => mock(reconnectedInput(input), init), mock);
}

function reconnectedInput(input: Input): Input {
  const given = urlOf(input);
  const real = reconnected(given);
  if (real === given) return input;
  return isRequest(input) ? Object.assign(new Request(real, input), { [FOLLOWED]: input }) : real;
}

function urlOf(input: Input): string {
  return isRequest(input) ? input.url : String(input);
}

function isRequest(input: unknown): input is Request {
  return typeof input === "object" && input !== null && "url" in input;
}

interface Outgoing {
  method: string;
  headers: () => Header[];
  body: string | Uint8Array;
  init: RequestInit;
}

/**
 * Reads a call with a string body or none without building a `Request`, which costs more than the rest of a replay.
 * Undefined for other calls.
 */
function plainRequest(input: unknown, init: RequestInit): Outgoing | undefined {
  const { method = "GET", body } = init;
  const isPlain = typeof body === "string" ? /^(POST|PUT|PATCH|DELETE)$/i.test(method) : body == null;
  if (!isPlain || isRequest(input)) return undefined;
  const headers = () => [...new Headers(init.headers)];
  return { method: method.toUpperCase(), headers, body: (body as string | null) ?? NO_BYTES, init };
}

async function anyRequest(input: Input, init: RequestInit): Promise<Outgoing> {
  const request = new Request(input, init);
  const { method, signal, redirect } = request;
  const body = request.body ? await collect(request.body) : NO_BYTES;
  // Use the caller's signal: `request.signal` stops following it once the `Request` is garbage-collected.
  const callers = init.signal ?? (isRequest(input) ? input.signal : signal);
  return { method, headers: () => [...request.headers], body, init: { ...init, signal: callers, redirect } };
}

async function answer(responder: Responder, input: Input, given: RequestInit, original: Fetch, hops: number) {
  const request = plainRequest(input, given) ?? (await anyRequest(input, given));
  const { method, body, init } = request;
  const signal = init.signal ?? undefined;
  let reply: Reply;
  try {
    reply = await responder.answer({
      method,
      headers: request.headers,
      body,
      signal,
      send: async (headers, upstream) =>
        replyOf(
          await original(responder.url, {
            ...init,
            method,
            headers,
            body: body.length ? (body as RequestInit["body"]) : null,
            signal: upstream,
          }),
        ),
    });
  } catch (error) {
    throw asFetchError(error, signal, "fetch failed");
  }
  const location = REDIRECTS.has(reply.status) && init.redirect !== "manual" && headerValue(reply.headers, "location");
  if (!location)
    return responseOf(reply, method, reply.url ?? responder.url, hops > 0 || reply.url !== undefined, signal);
  return follow(
    parseUrl(location, responder.url),
    reply.status,
    { ...request, url: responder.url },
    original,
    hops + 1,
  );
}

/** Follows a recorded redirect. The other interceptors, and other tools, record each hop as an exchange of its own. */
async function follow(
  target: URL | undefined,
  status: number,
  from: Outgoing & { url: string },
  original: Fetch,
  hops: number,
): Promise<Response> {
  if (!target || from.init.redirect === "error" || hops > MOST_REDIRECTS) {
    throw new TypeError("fetch failed", { cause: new Error("unexpected redirect") });
  }
  const asGet = status === 303 ? from.method !== "HEAD" : status < 303 && from.method === "POST";
  let headers = asGet ? withoutHeaders(from.headers(), /^content-/) : from.headers();
  if (target.origin !== new URL(from.url).origin) headers = withoutHeaders(headers, /authorization$|^cookie$/);
  const body = asGet || from.body.length === 0 ? null : (from.body as RequestInit["body"]);
  const init = { ...from.init, method: asGet ? "GET" : from.method, headers, body };
  const responder = responderTo(target.href);
  return responder ? answer(responder, target, init, original, hops) : original(target, init);
}

function replyOf(response: Response): Reply {
  const reader = response.body?.getReader();
  return {
    status: response.status,
    statusText: response.statusText,
    headers: [...response.headers],
    url: response.redirected ? response.url : undefined,
    body: {
      read: () => reader?.read().then(({ value }) => value),
      cancel: () => void reader?.cancel().catch(() => {}),
    },
  };
}
