import type { IncomingMessage, ServerResponse } from "node:http";
import { nextTurn, sleep } from "../../core/clock.ts";
import { messageOf } from "../../core/errors.ts";
import type { Json } from "../../core/json.ts";
import { clip } from "../../core/text.ts";
import { jsonOf } from "../body/body.ts";
import { ChunkQueue } from "../body/chunk-queue.ts";
import { type Call, linesIn, type Reply, type ReplyBody } from "../call.ts";
import type { RelayOwner } from "../proxy/endpoint.ts";
import { isRpc, type RpcMessage } from "./json-rpc.ts";
import { serverIdentity } from "./server-identity.ts";
import {
  CLIENT,
  CLIENT_END,
  END,
  IDENTITY_HEADER,
  OPENING,
  type Opening,
  onMessageLines,
  SERVER,
} from "./stand-in-protocol.ts";
import { LISTEN, Subscriptions } from "./subscriptions.ts";

/** How long a played answer waits for the client to answer the request that the server made before it. */
const CLIENT_ANSWER_MS = 10_000;

const STRAY_LINE = {
  server: { who: "", next: "let it log to stderr: its stdout is for the protocol" },
  client: { who: "the client of ", next: "send one JSON-RPC message on each line" },
};

/** A message that went to the real server, and the server's lines that belong to it. */
interface Sent {
  message: RpcMessage;
  isAwaitingAnswer: boolean;
  lines: ChunkQueue;
}

/**
 * One client's session with a stdio MCP server. Each message of the client is an exchange. Its reply holds its answer,
 * and the notifications and requests that the server sent meanwhile, or after it and before the client's next message.
 */
export class StdioSession {
  #settings: Opening = { name: "", environment: {} };
  #identity: string | undefined;
  readonly #subscriptions = new Subscriptions();
  readonly #response: ServerResponse;
  readonly #owner: RelayOwner;
  readonly #rules: Pick<Call, "sealed" | "launch">;
  readonly #calls = new Set<Promise<void>>();
  /** By the id of a request of the server's: lets the reply that holds it go on. */
  readonly #answered = new Map<Json | undefined, () => void>();
  #sent: Sent[] = [];
  #hasClientEnded = false;
  #isOver = false;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    owner: RelayOwner,
    rules: Pick<Call, "sealed" | "launch">,
  ) {
    this.#response = response;
    this.#owner = owner;
    this.#rules = rules;
    response.writeHead(200).flushHeaders();
    response.on("close", () => void this.close());
    request.on("error", () => {});
    onMessageLines(request, (line) => {
      const text = line.slice(1);
      if (this.#isOver || text.trim() === "") return;
      if (line[0] === OPENING) this.#open(text);
      else if (line[0] === CLIENT) this.#fromClient(text);
      else if (line[0] === SERVER) this.#fromServer(text);
      else if (line[0] === END) void this.#serverEnded(text);
      else if (line[0] === CLIENT_END) {
        this.#hasClientEnded = true;
        void this.#endWhenAnswered();
      }
    });
  }

  #open(settings: string): void {
    this.#settings = { ...this.#settings, ...(jsonOf(settings) as object) };
    this.#identity = serverIdentity(this.#settings);
  }

  #tell(tag: string, line: string): void {
    if (!this.#response.writableEnded) this.#response.write(`${tag}${line}\n`);
  }

  #answer(tag: string, id: Json | undefined, answer: object): void {
    this.#tell(tag, JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  }

  #parse(line: string, sender: "client" | "server"): RpcMessage | undefined {
    const message = jsonOf(line);
    if (isRpc(message)) return message;
    const { who, next } = STRAY_LINE[sender];
    const problem = `${who}the MCP server ${this.#settings.name} wrote a line that is not JSON-RPC, which is not taped: ${JSON.stringify(clip(line, 80))}\n  ${next}`;
    // An agent would pass over such a line too, and its user may not be able to mend the server.
    if (this.#settings.isUnasked) this.#owner.warn(problem);
    else this.#owner.refuse(problem);
    return undefined;
  }

  #fromClient(line: string): void {
    const message = this.#parse(line, "client");
    if (!message) return;
    const { id, method } = message;
    // Pings and cancellations depend on timing, so they are not taped.
    if (method === "ping") this.#answer(CLIENT, id, { result: {} });
    else if (method === "notifications/cancelled") {
      const cancelled = this.#sent.find((one) => one.isAwaitingAnswer && one.message.id === message.params?.requestId);
      if (cancelled || this.#subscriptions.isLive(message.params?.requestId)) this.#tell(SERVER, line);
      if (cancelled) cancelled.isAwaitingAnswer = false;
    } else {
      const call = this.#exchange(line, message).finally(() => this.#calls.delete(call));
      this.#calls.add(call);
    }
  }

  async #exchange(line: string, message: RpcMessage): Promise<void> {
    const { name, stateless, environment, isUnasked, variables } = this.#settings;
    const identity = this.#identity;
    const isRequest = message.method !== undefined && message.id !== undefined;
    let isLive = false;
    if (message.method === LISTEN) this.#subscriptions.asked(message);
    try {
      const reply = await this.#owner.answer({
        ...this.#rules,
        method: "POST",
        url: `mcp://${encodeURIComponent(name)}/${message.method ?? "answer"}`,
        headers: () =>
          Object.entries({ "content-type": "application/json", ...(identity && { [IDENTITY_HEADER]: identity }) }),
        body: line,
        mcp: { server: name, stateless, environment, variables, isUnasked },
        send: async () => {
          isLive = true;
          if (message.method === LISTEN) this.#subscriptions.sent(message);
          // A subscription is answered only when it ends, and what it brings until then is caused by later messages.
          return this.#send(line, message, isRequest && message.method !== LISTEN);
        },
      });
      if (message.method === undefined) this.#answered.get(message.id)?.();
      if (reply.refused === undefined) await this.#deliver(reply.body, isLive);
      else if (isRequest)
        this.#answer(CLIENT, message.id, { error: { code: -32603, message: `flowtape: ${reply.refused}` } });
    } catch (error) {
      if (!this.#isOver) this.#tell(END, JSON.stringify(messageOf(error)));
    }
  }

  #send(line: string, message: RpcMessage, isAwaitingAnswer: boolean): Reply {
    const lines = new ChunkQueue();
    this.#sent.push({ message, isAwaitingAnswer, lines });
    this.#endAnswered();
    this.#tell(SERVER, line);
    if (this.#isOver) lines.end();
    return { status: 200, headers: [["content-type", "application/jsonl"]], body: lines };
  }

  /** The latest exchange stays open, to take what the server says of its own accord. */
  #endAnswered(): void {
    const isDone = (one: Sent) => !one.isAwaitingAnswer && one !== this.#sent.at(-1);
    for (const one of this.#sent.filter(isDone)) one.lines.end();
    this.#sent = this.#sent.filter((one) => !isDone(one));
  }

  async #deliver(body: ReplyBody, isLive: boolean): Promise<void> {
    for await (const bytes of linesIn(body)) {
      const line = bytes.toString();
      const message = isLive ? undefined : jsonOf(line);
      const renumbered = isRpc(message) ? this.#subscriptions.played(message) : undefined;
      this.#tell(CLIENT, renumbered ? JSON.stringify(renumbered) : line);
      if (isRpc(message) && message.method !== undefined && message.id !== undefined)
        await this.#clientAnswer(message.id);
    }
  }

  async #clientAnswer(id: Json): Promise<void> {
    const answered = new AbortController();
    this.#answered.set(id, () => answered.abort());
    if (!this.#isOver && !this.#hasClientEnded) await sleep(CLIENT_ANSWER_MS, answered.signal);
    this.#answered.delete(id);
  }

  #fromServer(line: string): void {
    const message = this.#parse(line, "server");
    if (!message) return;
    const { id, method, params } = message;
    if (method === "ping") {
      this.#answer(SERVER, id, { result: {} });
      return;
    }
    const waiting = this.#sent.filter((one) => one.isAwaitingAnswer);
    const isAbout = (one: Sent) =>
      method === undefined
        ? one.message.id === id
        : params?.progressToken !== undefined && one.message.params?._meta?.progressToken === params.progressToken;
    const isUnprompted = method !== undefined || this.#subscriptions.isLive(id);
    const answered = waiting.find(isAbout);
    const exchange = answered ?? (isUnprompted ? (waiting.at(-1) ?? this.#sent.at(-1)) : undefined);
    exchange?.lines.push(Buffer.from(`${line}\n`));
    if (answered && method === undefined) answered.isAwaitingAnswer = false;
    this.#endAnswered();
    if (this.#hasClientEnded) void this.#endWhenAnswered();
  }

  async #serverEnded(how: string): Promise<void> {
    const [unanswered] = this.#sent.filter((one) => one.isAwaitingAnswer);
    const ending = `the MCP server ${this.#settings.name} ${how}`;
    const problem = unanswered ? `${ending} before it answered ${unanswered.message.method}` : ending;
    if (unanswered) this.#owner.refuse(`${problem}\n  the answers before that are kept; see what it printed on stderr`);
    for (const { isAwaitingAnswer, lines } of this.#sent.splice(0))
      lines.end(isAwaitingAnswer ? new Error(problem) : undefined);
    await Promise.all(this.#calls);
    this.#tell(END, JSON.stringify(problem));
    await this.close();
  }

  /** A client may close its end as soon as it has asked. */
  async #endWhenAnswered(): Promise<void> {
    // Let the calls that have just been made reach the server, or their tape.
    await this.#owner.ready();
    await nextTurn();
    if (!this.#sent.some((one) => one.isAwaitingAnswer)) await this.close();
  }

  async close(): Promise<void> {
    this.#isOver = true;
    for (const { lines } of this.#sent.splice(0)) lines.end();
    for (const goOn of this.#answered.values()) goOn();
    await Promise.all(this.#calls);
    this.#response.end();
  }
}
