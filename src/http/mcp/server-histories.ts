import { asBuffer } from "../../core/bytes.ts";
import { jsonOfBody } from "../body/body.ts";
import type { Call } from "../call.ts";
import { type Header, headerValue, withoutHeaders } from "../exchange.ts";
import { isRpc, type RpcMessage } from "./json-rpc.ts";
import { IDENTITY_HEADER } from "./stand-in-protocol.ts";

/**
 * An MCP server may keep state. So while a recording resumes, a server must not get a call that follows calls which
 * were only played, and once it has had a real call, no later one may be played.
 */

interface ServerHistory {
  /** The opening messages that were played, and that the real server needs before any other. */
  handshake: { call: Call; isAnswered: boolean }[];
  hasPlayedCall: boolean;
  hasSentCall: boolean;
  /** Resolves to the real server's session id once it has had the handshake. */
  caughtUp?: Promise<string | undefined>;
}

/** One MCP message, with what its server has been through. */
export interface McpMessage {
  /** `hasPaid` says that the owner has had a new answer already, after which its recorded calls will hardly all fit. */
  mayPlay(hasPaid: boolean): boolean;
  notePlayed(): void;
  /** Why it cannot go to the real server. */
  readonly obstacle: string | undefined;
  /** The call to send, which first gives the server the handshake that it has missed. */
  toSend(): Call;
}

const MCP_METHOD =
  /^(initialize$|ping$|(notifications|tools|resources|prompts|logging|completion|tasks|server|subscriptions)\/)/;
const SESSION = "mcp-session-id";

export function isMcpCall(call: Call): boolean {
  if (call.mcp || (call.method !== "POST" && headerValue(call.headers(), "mcp-protocol-version"))) return true;
  const body = typeof call.body === "string" ? call.body : asBuffer(call.body);
  const json = body.length <= 2 ** 20 && body.includes('"jsonrpc"') && jsonOfBody(call.body);
  return isRpc(json) && MCP_METHOD.test(json.method ?? "ping");
}

export class ServerHistories {
  readonly #servers = new Map<string, ServerHistory>();

  messageOf(call: Call, { method, id }: RpcMessage): McpMessage {
    const name = call.mcp?.server ?? call.url;
    const key = `${name} ${headerValue(call.headers(), IDENTITY_HEADER)}`;
    const known = method === "initialize" ? undefined : this.#servers.get(key);
    const server = known ?? { handshake: [], hasPlayedCall: false, hasSentCall: false };
    this.#servers.set(key, server);
    const keepsState = call.mcp?.stateless !== true;
    const isCall = method === "tools/call";
    return {
      mayPlay: (hasPaid) => !(keepsState && isCall && !server.hasPlayedCall && (hasPaid || server.hasSentCall)),
      notePlayed() {
        server.hasPlayedCall ||= isCall;
        const isOpening = method === "initialize" || method === "notifications/initialized";
        if (isOpening) server.handshake.push({ call, isAnswered: id !== undefined });
      },
      obstacle:
        keepsState && server.hasPlayedCall
          ? `the MCP server ${name.replace(/^MCP_/, "")} never saw the calls that were played`
          : undefined,
      toSend() {
        server.hasSentCall ||= isCall;
        const send: Call["send"] = async (headers, signal) => {
          server.caughtUp ??= catchUp(server.handshake.splice(0));
          return call.send(inSession(headers, await server.caughtUp), signal);
        };
        return { ...call, send };
      },
    };
  }
}

async function catchUp(handshake: ServerHistory["handshake"]): Promise<string | undefined> {
  let session: string | undefined;
  for (const { call, isAnswered } of handshake) {
    const { headers, body } = await call.send(inSession(call.headers(), session), new AbortController().signal);
    session ??= headerValue(headers, SESSION);
    if (isAnswered) await body.read();
    body.cancel();
  }
  return session;
}

function inSession(headers: Header[], session: string | undefined): Header[] {
  return session === undefined ? headers : [...withoutHeaders(headers, /^mcp-session-id$/i), [SESSION, session]];
}
