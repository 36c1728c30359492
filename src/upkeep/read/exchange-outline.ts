/** An attempt's exchanges in the form in which two recordings are compared. */
import { sha256 } from "../../core/hash.ts";
import { isObject, type Json } from "../../core/json.ts";
import { formatBytes } from "../../core/text.ts";
import { AGENT_NORMALIZERS } from "../../http/children/agent-normalizers.ts";
import type { Exchange } from "../../http/exchanges.ts";
import { normalizer } from "../../http/match/normalize.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { Attempt } from "../../tape/format.ts";
import { bodyValue, callsOf, turnText } from "./conversation.ts";
import { exchangesOf } from "./snapshot.ts";

interface ExchangeOutline {
  /** By protocol, one text for each turn. */
  model: string[];
  mcp: string[];
  websocket: string[];
  /** How each of those exchanges went. */
  endings: unknown[];
  /** Their whole requests, which also hold what a turn's text leaves out, such as a message that was dropped. */
  requests: unknown[];
  /** All other exchanges. */
  http: unknown[];
}

const withoutAgentNoise = normalizer(...Object.values(AGENT_NORMALIZERS), { toolTimes: true });
/** What a provider makes up for each reply, and an agent sends back. */
const MADE_UP = /^(id|\w+_id|signature|thoughtSignature|encrypted_content)$/;

export function outlineExchanges(attempt: Partial<Attempt>, blobs: BlobSource): ExchangeOutline {
  const { exchanges: stored, agent } = attempt;
  const read = exchangesOf(attempt, blobs);
  const exchanges = agent === undefined ? read : read.map(asReplayComparesIt);
  const outline: ExchangeOutline = { model: [], mcp: [], websocket: [], endings: [], requests: [], http: [] };
  for (const [at, { exchange, description, turn }] of callsOf(exchanges).entries()) {
    const { request, response, ended, error } = stored?.calls[at] ?? {};
    const ending = {
      call: `${request?.method} ${request?.url}`,
      requestHeaders: request?.headers,
      status: response?.status,
      redirectedTo: response?.url,
      headers: response?.headers,
      ended,
      error,
    };
    const sent = bodyOf(exchange.request.body);
    if (!turn) {
      outline.http.push({ ...ending, request: sent, reply: bodyOf(exchange.response?.body) });
      continue;
    }
    outline[turn.protocol].push(turnText(turn));
    const { model, messages } = description;
    const isRead = turn.replies.some((entries) => entries.length > 0);
    const stop = messages.flatMap((message) => message.stop ?? []).join(", ") || undefined;
    outline.endings.push({
      ...ending,
      model,
      stop,
      reply: isRead ? undefined : withoutIds(bodyOf(exchange.response?.body)),
    });
    outline.requests.push(agent === undefined ? sent : withoutIds(sent));
  }
  return outline;
}

/** Takes out of an agent's request the dates, session ids and durations that differ in every run. */
function asReplayComparesIt(exchange: Exchange): Exchange {
  const { method, url, body } = exchange.request;
  const json = bodyValue(body);
  if (!isObject(json) || "jsonrpc" in json) return exchange;
  const normal = withoutAgentNoise({ method, url, json }).json;
  return { ...exchange, request: { ...exchange.request, body: Buffer.from(JSON.stringify(normal)) } };
}

function withoutIds(value: Json | undefined): Json | undefined {
  return value && JSON.parse(JSON.stringify(value, (key, field) => (MADE_UP.test(key) ? undefined : field)));
}

function bodyOf(body: Uint8Array | undefined): Json | undefined {
  if (!body?.length) return undefined;
  return bodyValue(body) ?? `${formatBytes(body.length)}, ${sha256(body).slice(0, 12)}`;
}
