import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { nextTurn } from "../../core/clock.ts";
import type { HttpConfig } from "../../core/config/http-config.ts";
import { messageOf } from "../../core/errors.ts";
import { ownEntry } from "../../core/json.ts";
import { collect } from "../body/body.ts";
import { type Call, type Reply, refusal } from "../call.ts";
import { agentRecognizer } from "../children/recognize-agent.ts";
import { pairHeaders, withoutHeaders } from "../exchange.ts";
import { parseUrl, reconnected } from "../hosts.ts";
import { STDIO_PATH } from "../mcp/stand-in-protocol.ts";
import { StdioSession } from "../mcp/stdio-session.ts";
import { emptySuccess } from "../telemetry.ts";
import { fateOf, isAgentsRequest } from "./fate.ts";
import { LastReply } from "./last-reply.ts";
import type { HostedRelay } from "./listener.ts";
import { Network, UntrustedServer } from "./network.ts";
import { passRequest, passUpgrade } from "./pass.ts";
import { respond } from "./respond.ts";
import { Tunnels } from "./tunnels.ts";

export const NOT_SERVED = "this proxy serves only the command that it was started for";

/** What a relay needs of the attempt, test or command whose exchanges it carries. */
export interface RelayOwner {
  readonly records: boolean;
  readonly http: HttpConfig | undefined;
  /** The URLs of the requests on the tape that it plays. */
  tapedUrls(): string[];
  /** False under a tape from before a child's requests to other servers than models were taped. */
  tapesAllHosts(): boolean;
  answer(call: Call): Promise<Reply>;
  /** Resolves once the calls that `answer` has been given so far have been played, sent or refused. */
  ready(): Promise<unknown>;
  /** Whether a directory is a placeholder on its tape already. */
  hides(directory: string): boolean;
  /** Fails the owner. */
  refuse(problem: string): void;
  warn(message: string): void;
  /** Answers what a test runner posts under `tests/` at the relay's address. `path` is what follows that. */
  hearRunner?(path: string, body: Buffer): Promise<Reply>;
}

/** A request's real URL, and the one that it has on the tape. */
interface Target extends Pick<Call, "mcp"> {
  url: URL;
  taped: string;
}

/** Turns the requests that reach one relay into calls of its owner. */
export class RelayEndpoint {
  readonly tunnels: Tunnels;
  readonly #relay: HostedRelay;
  readonly #launchOf: ReturnType<typeof agentRecognizer>;
  readonly #lastReply = new LastReply();
  readonly #responses = new Set<ServerResponse>();
  readonly #sessions: StdioSession[] = [];
  readonly #network: Network;
  #isAgent: boolean;

  constructor(relay: HostedRelay) {
    const { request, owner } = relay;
    this.#relay = { ...relay, sealed: relay.sealed || !owner.records };
    this.#network = new Network(request.env ?? process.env);
    this.tunnels = new Tunnels(this.#relay, this.#network);
    this.#launchOf = agentRecognizer(request, (directory) => owner.hides(directory));
    this.#isAgent = request.agent !== undefined;
  }

  /** Without a child's environment, a relay leads only to its upstreams. */
  get isProxy(): boolean {
    return this.#relay.request.env !== undefined;
  }

  /** `path` is what follows the relay's secret. */
  servePath(request: IncomingMessage, response: ServerResponse, path: string): void {
    const { owner, sealed, request: launch } = this.#relay;
    const signal = this.#watch(response);
    if (path === STDIO_PATH)
      this.#sessions.push(new StdioSession(request, response, owner, { sealed, launch: { places: launch.places } }));
    else this.#reply(request, response, this.#answerPath(request, path, signal));
  }

  async #answerPath(request: IncomingMessage, path: string, signal: AbortSignal): Promise<Reply> {
    const { owner, request: launch } = this.#relay;
    if (path.startsWith("tests/") && owner.hearRunner)
      return owner.hearRunner(path.slice("tests/".length), await bodyOf(request));
    const [, index, rest = ""] = /^(\d+)([/?].*)?$/.exec(path) ?? [];
    // A child may be given more MCP servers while it runs.
    const [name = "", given = ""] = Object.entries(launch.upstreams)[Number(index)] ?? [];
    const base = parseUrl(reconnected(given));
    const url = base && within(base, versionFor({ name, url: base }, rest) + rest);
    if (!base || !url) return refusal(NOT_SERVED, 403);
    if (isWebSocket(request)) return refusal(NO_WEBSOCKETS, 426);
    const server = ownEntry(launch.mcp, name);
    // A server need not offer a stream of its own, nor let a client end its session.
    if (server && request.method !== "POST") return refusal("a taped MCP server takes only POST", 405);
    if (server && rest === "") url.pathname = base.pathname;
    const mcp = server && { server: name, stateless: server.stateless };
    return this.#answer(request, await bodyOf(request), { url, taped: `$${name}${rest}`, mcp }, signal);
  }

  /** For a request that came as to a proxy. */
  serveUrl(request: IncomingMessage, response: ServerResponse, url: URL): void {
    this.#reply(request, response, this.#answerUrl(request, response, url));
  }

  /** Undefined where the request does not concern the tape, and has been dealt with. */
  async #answerUrl(request: IncomingMessage, response: ServerResponse, url: URL): Promise<Reply | undefined> {
    const signal = this.#watch(response);
    let body: Buffer | undefined;
    let fate = fateOf(url, request, this.#relay);
    if (fate === "by its body") {
      body = await bodyOf(request);
      fate = fateOf(url, request, this.#relay, body);
    }
    if (fate === "pass") return void passRequest(this.#network.opener(url), request, response, body);
    if (fate === "cut") return void response.destroy();
    if (fate === "decline") return refusal(`a replay does not reach ${url.host}`, 404);
    if (fate === "drop") return emptySuccess({ headers: () => pairHeaders(request.rawHeaders) });
    const untapable = this.#untapable(request, url);
    return untapable ?? this.#answer(request, body ?? (await bodyOf(request)), { url, taped: url.href }, signal);
  }

  #untapable(request: IncomingMessage, url: URL): Reply | undefined {
    const isGrpc = /^application\/grpc(?!-web)/.test(request.headers["content-type"] ?? "");
    if (!isGrpc && !isWebSocket(request)) return undefined;
    // Codex tries a WebSocket first, and turns to HTTP on this status.
    if (!isGrpc && isAgentsRequest(request)) return refusal(NO_WEBSOCKETS, 426);
    const problem = `a child's ${isGrpc ? "gRPC call" : "WebSocket"} to ${url.host} cannot be taped\n  let the client use plain HTTP; or, to let it through in replays too, list "${url.host}" under http.passthrough`;
    this.#relay.owner.refuse(problem);
    return refusal(problem);
  }

  /** False if the request is one for the tape. */
  passUpgrade(request: IncomingMessage, socket: Socket, url: URL): boolean {
    if (!isWebSocket(request) || fateOf(url, request, this.#relay) !== "pass") return false;
    passUpgrade(this.#network.opener(url), request, socket);
    return true;
  }

  /** The signal aborts if the client goes before its answer is whole. */
  #watch(response: ServerResponse): AbortSignal {
    const gone = new AbortController();
    this.#responses.add(response);
    response.on("close", () => {
      this.#responses.delete(response);
      if (!response.writableFinished) gone.abort();
    });
    return gone.signal;
  }

  #reply(request: IncomingMessage, response: ServerResponse, answer: Promise<Reply | undefined>): void {
    answer
      .catch((error) => unreachable(error))
      .then((reply) => reply && respond(reply, request.method ?? "GET", response))
      .catch(() => (request.httpVersionMajor === 2 ? response.destroy(CUT) : response.socket?.destroySoon()));
  }

  async #answer(request: IncomingMessage, body: Buffer, target: Target, signal: AbortSignal): Promise<Reply> {
    const { owner, sealed, request: launch } = this.#relay;
    const { url, taped, mcp } = target;
    const { method = "GET" } = request;
    const userAgent = request.headers["user-agent"] ?? "";
    launch.onUserAgent?.(userAgent);
    this.#isAgent ||= isAgentsRequest(request);
    const given = () => pairHeaders(request.rawHeaders);
    const reply = await owner.answer({
      method,
      url: taped,
      headers: () => withoutHeaders(given(), /^(:|proxy-)/),
      body,
      signal,
      sealed,
      launch: this.#launchOf(mcp ? "" : userAgent, body),
      mcp,
      send: (own, upstreamSignal) => {
        const headers = [...given().filter(([name]) => name[0] === ":"), ...own];
        const outgoing = { url, method, headers, isHttp2: request.httpVersionMajor === 2 };
        return this.#network.send(outgoing, body, upstreamSignal).catch((error) => {
          if (error instanceof UntrustedServer) owner.refuse(untrusted(url, error));
          throw error;
        });
      },
    });
    return mcp ? reply : this.#lastReply.watch(body, reply);
  }

  lastStop(): string | undefined {
    return this.#lastReply.stop();
  }

  async close(): Promise<void> {
    await Promise.all(this.#sessions.map((session) => session.close()));
    await this.tunnels.close({ isAgent: this.#isAgent });
    for (const response of this.#responses) response.destroy();
    // Wait for the connections' `close` events, which come a moment later.
    await nextTurn().then(nextTurn);
    this.#network.close();
  }
}

const NO_WEBSOCKETS = "WebSockets cannot be taped; use HTTP";
const CUT = new Error("the reply broke off");

function isWebSocket({ headers }: IncomingMessage): boolean {
  return /websocket/i.test(headers.upgrade ?? "");
}

function untrusted({ host }: URL, { message }: Error): string {
  return `nothing was sent to ${host}, whose certificate is not trusted: ${message}\n  if it is the right server, name a file with its authority in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS`;
}

/** A request that is too large is left open, so that it can be refused. */
function bodyOf(request: IncomingMessage): Promise<Buffer> {
  return collect(request.iterator({ destroyOnReturn: false }));
}

/**
 * Anthropic's own SDKs add `/v1` to their base URL. Vercel's adds it only to Anthropic's address, and so not to the
 * proxy's.
 */
function versionFor({ name, url }: { name: string; url: URL }, rest: string): string {
  const isBare = name === "ANTHROPIC_BASE_URL" && url.pathname === "/";
  return isBare && /^\/(messages|files|models|skills)([/?]|$)/.test(rest) ? "/v1" : "";
}

/** The URL that `rest` names under `base`; undefined when it would climb out. */
function within(base: URL, rest: string): URL | undefined {
  const root = base.pathname.replace(/\/+$/, "");
  const url = parseUrl(`${base.origin}${root}${rest}`);
  if (url?.origin !== base.origin || !`${url.pathname}/`.startsWith(`${root}/`)) return undefined;
  if (base.search) url.search = [base.search, url.search.slice(1)].filter(Boolean).join("&");
  return base.username ? Object.assign(url, { username: base.username, password: base.password }) : url;
}

function unreachable(error: unknown): Reply {
  const reply = refusal(`the upstream did not answer: ${messageOf(error)}`, 502);
  return { ...reply, headers: withoutHeaders(reply.headers, /^x-should-retry$/) };
}
