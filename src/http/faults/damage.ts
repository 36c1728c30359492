/** What each fault makes of a good answer. */

import type { Fault } from "../../core/types/fault.ts";
import { jsonOf, textOf } from "../body/body.ts";
import { findEvents } from "../body/events.ts";
import { type Answer, type ExchangeResponse, headerValue, withoutHeaders } from "../exchange.ts";
import { isRpc, type RpcMessage } from "../mcp/json-rpc.ts";
import { type ModelAnswer, SHAPES } from "../models/reply-shapes.ts";
import { type RewritableReply, rewritableReply, writeReply } from "../models/rewritable-reply.ts";
import { isOutage, outageOf } from "./outages.ts";

const REFUSAL = "I'm sorry, but I can't help with that.";
const TIMED_OUT: Answer = { ended: "server", error: { code: "ETIMEDOUT", message: "read ETIMEDOUT" } };
const RESET = { ended: "server", error: { code: "ECONNRESET", message: "other side closed" } } as const;

/** What a call would have got with a fault. Undefined for a fault that does not fit it. */
type Damage = (fault: Fault) => Answer | undefined;

/** `response` is the good answer to `sent`. */
export function damageOf(url: string, sent: unknown, response: ExchangeResponse): Damage {
  if (isRpc(sent)) return (fault) => damagedRpc(fault, url, sent, response);
  const reply = rewritableReply(response.body);
  return (fault) => {
    if (isOutage(fault)) return { ended: "whole", response: outageOf(fault, url, reply?.dialect) };
    if (fault === "timeout") return TIMED_OUT;
    const { body } = response;
    if (fault === "truncate") return sending(response, halfOfStream(body, reply));
    if (fault === "disconnect") {
      const halfOfBody = body.length > 1 ? [body.subarray(0, body.length >> 1)] : undefined;
      const half = sending(response, halfOfStream(body, reply) ?? halfOfBody);
      return half && { ...half, ...RESET };
    }
    const answer = reply && answerWith(fault, reply);
    return answer && sending(response, writeReply(reply, answer));
  };
}

function halfOfStream(body: Uint8Array, reply: RewritableReply | undefined): Uint8Array[] | undefined {
  if (reply?.framing === "whole") return undefined;
  if (reply) return writeReply(reply, halfOf(reply.answer), { isCut: true });
  const text = textOf(body) ?? "";
  const events = findEvents(text) ?? [];
  const last = events[(events.length >> 1) - 1];
  const ending = last && /^[\r\n]*/.exec(text.slice(last.end))?.[0];
  return last && [Buffer.from(text.slice(0, last.end) + ending)];
}

function sending(good: ExchangeResponse, chunks: Uint8Array[] | undefined): Answer | undefined {
  if (!chunks) return undefined;
  const headers = withoutHeaders(good.headers, /^content-length$/);
  const sizes = chunks.map(({ length }) => length);
  return { ended: "whole", response: { ...good, headers, body: Buffer.concat(chunks), chunks: sizes } };
}

/** Only a tool's call is struck. A server reports a tool's failure as a result, and its own as an error. */
function damagedRpc(fault: Fault, url: string, { method, id }: RpcMessage, good: ExchangeResponse): Answer | undefined {
  if (method !== "tools/call" || good.body.length === 0) return undefined;
  if (fault === "rate_limit" && !url.startsWith("mcp:")) return { ended: "whole", response: outageOf(fault, url) };
  const result = (text: string, isError: boolean) => ({ result: { content: [{ type: "text", text }], isError } });
  const answers: Partial<Record<Fault, object>> = {
    server_error: result("Internal server error", true),
    overloaded: { error: { code: -32603, message: "The server is overloaded" } },
    timeout: { error: { code: -32001, message: "Request timed out" } },
  };
  const answer = fault.startsWith("say:") ? result(fault.slice(4), false) : answers[fault];
  const line = JSON.stringify({ jsonrpc: "2.0", id, ...answer });
  const isStream = headerValue(good.headers, "content-type")?.includes("event-stream");
  return answer && sending(good, [Buffer.from(isStream ? `event: message\ndata: ${line}\n\n` : `${line}\n`)]);
}

function answerWith(fault: Fault, { answer, dialect, framing }: RewritableReply): ModelAnswer | undefined {
  const { stops } = SHAPES[dialect];
  const nothing = { ...answer, text: "", reasoning: undefined, calls: [], stop: stops.end };
  if (fault.startsWith("say:")) return { ...nothing, text: fault.slice(4) };
  if (fault === "refusal") return { ...nothing, refusal: REFUSAL, stop: stops.refusal };
  if (answer.text === "" && answer.calls.length === 0) return undefined;
  if (fault === "empty") return nothing;
  if (fault === "length") return { ...halfOf(answer), stop: stops.length };
  if (answer.calls.length === 0) return typeof jsonOf(answer.text) === "object" ? halfOf(answer) : undefined;
  if (dialect === "gemini") return { ...nothing, stop: "MALFORMED_FUNCTION_CALL" };
  // A whole reply of the other APIs holds the arguments as an object.
  if (framing === "whole" && !dialect.startsWith("openai")) return undefined;
  return { ...answer, calls: withLastHalved(answer.calls) };
}

/** The model stops in the middle of its text, or of its one tool call. Of several calls, the later half is missing. */
function halfOf(answer: ModelAnswer): ModelAnswer {
  const { text, calls } = answer;
  if (calls.length === 0) return { ...answer, text: firstHalf(text) };
  return { ...answer, calls: calls.length > 1 ? calls.slice(0, calls.length >> 1) : withLastHalved(calls) };
}

function withLastHalved(calls: ModelAnswer["calls"]): ModelAnswer["calls"] {
  return calls.map((call, at) => (at === calls.length - 1 ? { ...call, written: firstHalf(call.written) } : call));
}

function firstHalf(text: string): string {
  const characters = [...text];
  return characters.slice(0, characters.length >> 1).join("");
}
