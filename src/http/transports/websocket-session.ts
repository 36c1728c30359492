import type { Duplex } from "node:stream";
import { nextTurn } from "../../core/clock.ts";
import { codeOf, messageOf } from "../../core/errors.ts";
import { createHash } from "../../core/load/crypto.ts";
import { memoized } from "../../core/memo.ts";
import { fitsRedacted } from "../../core/redact/marks.ts";
import { currentScope, isSealed } from "../../core/scope.ts";
import { firstLine } from "../../core/text.ts";
import { ChunkQueue } from "../body/chunk-queue.ts";
import { linesIn, networkError, type Reply, type Upgradable } from "../call.ts";
import { type Header, headerValue, NO_BYTES, withoutHeaders } from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import { type CaughtCall, outsideOwners, type Responder } from "../responder.ts";
import { noteUntaped, refuse } from "../seal/untaped.ts";
import { MemorySocket } from "./memory-socket.ts";
import { closeMessage, frameOf, type Message, messageReader } from "./websocket-frames.ts";
import { lineOf, messageOfLine } from "./websocket-lines.ts";

/** RFC 6455 has a server hash the client's key with this. */
const ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const CUT_MESSAGE = "FLOWTAPE_CUT_MESSAGE";
const INTERNAL_ERROR = 1011;

/** By owner and URL, how many sockets have been opened. */
const openedBy = memoized((_owner: object) => new Map<string, number>());

/**
 * One WebSocket. Its handshake is an exchange, and so is each message of the client. The reply of each holds what the
 * server sent after it and before the client's next message. Pings depend on timing, so each side's are answered here.
 */
export class WebSocketSession {
  readonly #responder: Responder;
  readonly #url: URL;
  /** With a message's own number, this keeps equal messages of different conversations from getting each other's answers. */
  readonly #number: Header;
  #messages = 0;
  #client: Duplex | undefined;
  /** Undefined where the handshake was played. */
  #server: Duplex | undefined;
  /** The body that takes the server's messages now. */
  #latest: ChunkQueue | undefined;
  /** Resolves when each of the client's messages so far has been played or sent. */
  #asked: Promise<unknown> = Promise.resolve();
  /** Resolves when each reply so far has reached the client. */
  #delivered: Promise<void> = Promise.resolve();
  #hasClientClosed = false;
  #hasToldClose = false;
  #hasOwnerEnded = false;

  constructor(responder: Responder) {
    this.#responder = responder;
    this.#url = new URL(responder.url.replace(/^http/, "ws"));
    const counts = openedBy(responder.traffic ?? responder);
    const address = tapedUrl(this.#url.origin + this.#url.pathname);
    const number = (counts.get(address) ?? 0) + 1;
    counts.set(address, number);
    this.#number = ["websocket-number", String(number)];
  }

  /** The answer to the client's handshake. `send` makes the real one. */
  async open({ headers: given, signal, send }: CaughtCall): Promise<Upgradable> {
    const headers = given();
    const reply = await this.#responder.answer({
      method: "GET",
      url: this.#url.href,
      headers: () => [...headers, this.#number],
      body: NO_BYTES,
      signal,
      send: async (sent, upstream) => {
        // Compression is not offered, since a compressed message could not be redacted.
        const offered = withoutHeaders(sent, /^(websocket-number|sec-websocket-extensions)$/);
        const { socket, ...answer }: Upgradable = await send(offered, upstream);
        if (!socket) return answer;
        this.#listenToServer(socket);
        const kept = withoutHeaders(answer.headers, /^(connection|upgrade|sec-websocket-accept|:status)$/);
        return { status: 101, headers: kept, body: this.#nextBody() };
      },
    });
    if (reply.status !== 101) return reply;
    const [socket, far] = MemorySocket.pair();
    this.#start(far, reply);
    return { ...reply, headers: accepting(headers, reply.headers), socket };
  }

  /** `client` is the server's end of the client's connection. */
  #start(client: Duplex, handshake: Reply): void {
    this.#client = client;
    this.#deliver(Promise.resolve(handshake));
    const reader = messageReader(
      "client",
      (message) => this.#fromClient(message),
      (error) => this.#fail(`cannot tape ${this.#name}: ${error.message}`),
    );
    client.on("error", () => {}).on("close", () => void this.#asked.then(() => this.#hangUp()));
    client.on("end", () => client.end());
    client.on("data", reader.read);
    this.#responder.traffic?.beforeClose(async () => {
      await this.#asked;
      this.#hasOwnerEnded = true;
      if (!this.#server) return;
      // A socket that outlives its owner goes on working, with a body that no tape takes.
      const isOpen = this.#latest?.ended === false;
      this.#latest?.end();
      if (isOpen) this.#deliver(Promise.resolve({ body: this.#nextBody() }));
    });
  }

  get #name(): string {
    return `the WebSocket to ${this.#url.host}${this.#url.pathname}`;
  }

  #fromClient(message: Message): void {
    if (message.kind === "ping") this.#toClient({ ...message, kind: "pong" });
    else if (message.kind === "close") void this.#close(message);
    else if (this.#hasToldClose) return;
    else if (this.#server && isSealed()) this.#abandon(refuse(this.#url.host, currentScope()).message);
    else if (this.#server && this.#hasOwnerEnded) {
      noteUntaped(this.#url, "a WebSocket that an earlier task or test opened", "open the socket where it is used");
      this.#toServer(message);
    } else this.#exchange(message);
  }

  #exchange(message: Message): void {
    const headers: Header[] = [this.#number, ["websocket-message", String(++this.#messages)]];
    const reply = this.#responder.answer({
      method: "SEND",
      url: this.#url.href,
      headers: () => headers,
      body: message.data,
      follows: this.#server ? "sent" : "played",
      send: async () => {
        const body = this.#nextBody();
        if (this.#server?.writable) this.#toServer(message);
        else body.end();
        return { status: 200, headers: [], body };
      },
    });
    // A refusal must not wait for its turn: in a recording, the body before it ends only when a message is sent.
    const checked = reply.then(
      ({ refused }) => refused !== undefined && this.#abandon(refused),
      () => {},
    );
    this.#asked = Promise.all([this.#asked, checked]);
    this.#deliver(reply);
  }

  #nextBody(): ChunkQueue {
    this.#latest?.end();
    this.#latest = new ChunkQueue();
    return this.#latest;
  }

  #deliver(coming: Promise<Pick<Reply, "body" | "refused">>): void {
    this.#delivered = this.#delivered.then(async () => {
      try {
        const { body, refused } = await coming;
        if (refused !== undefined) return;
        for await (const line of linesIn(body)) {
          // The client handles one message, and begins to wait for the next, before that comes.
          await nextTurn();
          this.#toClient(messageOfLine(line));
        }
      } catch (error) {
        const problem = `${this.#name} broke: ${messageOf(error)}`;
        if (codeOf(error) === CUT_MESSAGE)
          this.#responder.traffic?.refuse(
            `${problem}\n  the messages before that are kept; mend the server, and record again`,
          );
        await nextTurn();
        this.#client?.end();
      }
    });
  }

  #listenToServer(server: Duplex): void {
    this.#server = server;
    const cut = (message: string) => this.#latest?.end(networkError({ code: CUT_MESSAGE, message }));
    const reader = messageReader(
      "server",
      (message) => this.#fromServer(message),
      (error) => {
        cut(error.message);
        server.destroy();
      },
    );
    const ended = () => {
      if (this.#hasClientClosed) this.#latest?.end();
      else if (reader.isInMessage()) cut("the server closed it in the middle of a message");
      else this.#latest?.end(networkError({ message: "other side closed" }));
      server.destroy();
    };
    server.on("error", ended).on("end", ended).on("close", ended);
    server.on("data", reader.read);
  }

  #fromServer(message: Message): void {
    if (message.kind === "ping") {
      this.#toServer({ ...message, kind: "pong" });
      return;
    }
    const isEcho = message.kind === "close" && this.#hasClientClosed;
    if (!isEcho) this.#latest?.push(lineOf(message));
    if (message.kind !== "close") return;
    if (!isEcho) this.#toServer(message);
    this.#hangUp();
  }

  /** The client closes, or answers the server's closing. What the server had sent until then still arrives. */
  async #close(message: Message): Promise<void> {
    await this.#asked;
    this.#hasClientClosed = true;
    this.#toServer(message);
    await this.#delivered;
    this.#toClient(message);
    this.#client?.end();
  }

  #fail(problem: string): void {
    this.#abandon(this.#responder.traffic?.refuse(problem) ?? problem);
  }

  /** After a miss. A client often waits for a message alone, so its owner is ended too. */
  #abandon(reason: string): void {
    this.#toClient(closeMessage(INTERNAL_ERROR, `flowtape: ${firstLine(reason)}`));
    this.#hangUp();
    if (!this.#hasOwnerEnded) this.#responder.traffic?.endOwner();
  }

  #hangUp(): void {
    this.#latest?.end();
    outsideOwners(() => this.#server?.end());
  }

  #toClient(message: Message): void {
    if (this.#client?.writable && !this.#hasToldClose) this.#client.write(frameOf(message, "server"));
    this.#hasToldClose ||= message.kind === "close";
  }

  #toServer(message: Message): void {
    if (this.#server?.writable) outsideOwners(() => this.#server?.write(frameOf(message, "client")));
  }
}

/** The headers with which a server accepts today's handshake. A subprotocol may hold a key, which the tape lacks. */
function accepting(request: Header[], response: Header[]): Header[] {
  const key = headerValue(request, "sec-websocket-key") ?? "";
  const offered = headerValue(request, "sec-websocket-protocol")?.split(/\s*,\s*/) ?? [];
  const chosen = (value: string) => offered.find((protocol) => fitsRedacted(value, protocol)) ?? value;
  return [
    ["connection", "Upgrade"],
    ["upgrade", "websocket"],
    ["sec-websocket-accept", createHash("sha1").update(`${key}${ACCEPT_SUFFIX}`).digest("base64")],
    ...response.map(([name, value]): Header => [name, name === "sec-websocket-protocol" ? chosen(value) : value]),
  ];
}
