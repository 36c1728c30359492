import type { Duplex } from "node:stream";
import type { KnownAgent, Normalizers } from "../core/types/relay.ts";
import type { Header } from "./exchange.ts";

/**
 * An intercepted request. Every interceptor, and the relay, hands it to the owner's traffic in this form and gets a
 * `Reply`.
 */
export interface Call {
  method: string;
  url: string;
  /** A function, so that the headers are built only on demand: a replay seldom needs them. */
  headers: () => Header[];
  body: string | Uint8Array;
  signal?: AbortSignal | undefined;
  /** True when the call must not reach the network. */
  sealed: boolean;
  /** The child process that sent it, if it came through the relay. */
  launch?: { agent?: KnownAgent; normalizers?: Normalizers; places?: Record<string, string> };
  /** For a message to an MCP server that flowtape stands in for. */
  mcp?: {
    server: string;
    stateless?: boolean;
    environment?: NodeJS.ProcessEnv;
    /** The names in `environment` that the user set for this server. Undefined where that is not known. */
    variables?: string[];
    /** An agent started the server, and adds variables of its own. */
    isUnasked?: boolean;
  };
  /** For a message on a WebSocket: what became of its handshake. The message must go the same way. */
  follows?: "played" | "sent";
  /** It has been sent already, by another thread, and `send` gives the answer that it got. */
  isPaid?: boolean;
  /** Another thread has answered its client already, so no fault can reach that. */
  isAnswered?: boolean;
  /** Sends it to the network with these headers. The reply's body must be decoded. */
  send(headers: Header[], signal: AbortSignal): Promise<Reply>;
}

export interface Reply {
  status: number;
  statusText?: string | undefined;
  headers: Header[];
  /** Where redirects led. */
  url?: string | undefined;
  body: ReplyBody;
  /** On a reply from flowtape itself: why the call got no other. */
  refused?: string;
  /** On a played reply in a run that has faults: its place on the tape, and whether it was recorded to its end. */
  taped?: { position: number; isWhole: boolean };
}

/** A reply, with the connection if the server agreed to an upgrade. */
export type Upgradable = Reply & { socket?: Duplex };

export interface ReplyBody {
  /** The next chunk, or undefined at the end. Throws or rejects when the stream breaks or the call is aborted. */
  read(): Uint8Array | undefined | Promise<Uint8Array | undefined>;
  /** Takes the chunks that can be had without waiting, which is faster than reading them one by one. */
  takeReady?(): Uint8Array[];
  /** The client wants no more. */
  cancel(): void;
}

/**
 * How long a child gets to read the start of a reply before its connection breaks, in a recording and in a replay. It acts on
 * what it has read, and a break that comes at once may overtake the data, or a tool that the data has started.
 */
export const BEFORE_BREAK_MS = 1000;

/**
 * The error of a connection that failed, now or in the recording. Each interceptor converts it to the form that its
 * client expects.
 */
export function networkError({ code = "ECONNRESET", message }: { code?: string; message: string }): Error {
  return Object.assign(new Error(message), { code });
}

/** The reason with which a call is aborted whose client gave up waiting, as `AbortSignal.timeout` names it. */
export function timeoutError(): Error {
  return Object.assign(new Error("the client gave up waiting"), { name: "TimeoutError" });
}

/**
 * An error reply from flowtape itself. The status is 400 because no SDK or agent retries that; the body fits every
 * provider's error format.
 */
export function refusal(message: string, status = 400): Reply {
  // The message ends in a newline: SDKs append their own words, which must not join the command on its last line.
  const error = { type: "flowtape_miss", code: "flowtape_miss", message: `flowtape: ${message}\n` };
  const reply = jsonReply({ type: "error", error }, status);
  return { ...reply, headers: [...reply.headers, ["x-should-retry", "false"]], refused: message };
}

export function jsonReply(value: object, status = 200): Reply {
  return wholeReply(status, "application/json", Buffer.from(JSON.stringify(value)));
}

/** A reply that flowtape makes itself, with its body in one chunk. */
export function wholeReply(status: number, contentType: string, body: Uint8Array): Reply {
  const chunks = body.length > 0 ? [body] : [];
  const headers = Object.entries({ "content-type": contentType, "content-length": String(body.length) });
  return { status, headers, body: { read: () => chunks.pop(), cancel() {} } };
}

/** The lines of a body as they arrive, without their line feeds. */
export async function* linesIn(body: ReplyBody): AsyncIterable<Buffer> {
  let rest = Buffer.alloc(0);
  for (let chunk = await body.read(); chunk; chunk = await body.read()) {
    rest = Buffer.concat([rest, chunk]);
    for (let end = rest.indexOf("\n"); end >= 0; end = rest.indexOf("\n")) {
      yield rest.subarray(0, end);
      rest = rest.subarray(end + 1);
    }
  }
  if (rest.length > 0) yield rest;
}
