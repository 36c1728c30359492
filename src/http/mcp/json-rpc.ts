import { asBuffer } from "../../core/bytes.ts";
import { orNothing } from "../../core/fallible.ts";
import { isObject, type Json } from "../../core/json.ts";
import { type Answer, withLength } from "../exchange.ts";
/** JSON-RPC requests are matched by method and params, and an answer carries the id of today's request. */

export interface RpcMessage {
  jsonrpc: "2.0";
  id?: Json;
  method?: string;
  params?: { _meta?: Record<string, Json>; progressToken?: Json; [name: string]: unknown };
}

export function isRpc(json: unknown): json is RpcMessage {
  return isObject(json) && json.jsonrpc === "2.0";
}

/** The keys of `_meta` that the protocol reserves, and those for tracing. */
const UNCOMPARED_META =
  /^(progressToken|traceparent|tracestate|baggage|sentry-trace)$|^([\w-]+\.)*(modelcontextprotocol|mcp)(\.[\w-]+)*\//;
/** A `_meta` with such a key was written by an agent program, which traces its own session in all of it. */
const AGENTS_META = /^(x-codex-|claudecode\/)/;

/** A request without its id, and without what MCP clients add about themselves and the conversation. */
export function comparedRpc(json: Json): Json {
  if (Array.isArray(json) && json.length > 0 && json.every(isRpc)) return json.map(comparedRpc);
  if (!isRpc(json) || json.method === undefined) return json;
  const { id, params, ...message } = json as RpcMessage;
  if (!isObject(params)) return { ...message, params: params ?? {} } as Json;
  const { _meta, ...given }: Record<string, unknown> = params;
  const meta = Object.entries(isObject(_meta) ? _meta : {}).filter(([key]) => !UNCOMPARED_META.test(key));
  if (meta.length > 0 && !meta.some(([key]) => AGENTS_META.test(key))) given._meta = Object.fromEntries(meta);
  if (message.method === "initialize") delete given.clientInfo;
  if (message.method === "notifications/cancelled") delete given.requestId;
  return { ...message, params: given } as Json;
}

/** A recorded reply as the answer to `today`: as plain JSON, as lines of JSON, or as server-sent events. */
export function withTodaysIds(outcome: Answer, recorded: Json | undefined, today: Json | undefined): Answer {
  const messagesIn = (json: unknown) => [json].flat().filter(isRpc);
  const before = messagesIn(recorded);
  const after = messagesIn(today);
  const changed = (part: (message: RpcMessage | undefined) => Json | undefined) =>
    new Map(
      before.flatMap((old, at) => (old.method && part(old) !== part(after[at]) ? [[part(old), part(after[at])]] : [])),
    );
  const ids = changed((message) => message?.id);
  const tokens = changed((message) => message?.params?._meta?.progressToken);
  if (!outcome.response || ids.size + tokens.size === 0) return outcome;

  const renumbered = (message: unknown): unknown => {
    if (Array.isArray(message)) return message.map(renumbered);
    if (!isRpc(message)) return message;
    if (message.method === undefined) return ids.has(message.id) ? { ...message, id: ids.get(message.id) } : message;
    const token = message.params?.progressToken;
    if (token === undefined || !tokens.has(token)) return message;
    return { ...message, params: { ...message.params, progressToken: tokens.get(token) } };
  };
  const rewritten = (text: string) => orNothing(() => JSON.stringify(renumbered(JSON.parse(text))));
  const text = asBuffer(outcome.response.body).toString();
  const whole = rewritten(text)?.concat(text.slice(text.trimEnd().length));
  const body = Buffer.from(
    whole ??
      // `.` and `$` would take U+2028, which JSON may hold, for the end of a line.
      text.replace(/(?<![^\r\n])(data: ?)?([[{][^\r\n]*)/g, (line, start = "", json) =>
        rewritten(json) ? start + rewritten(json) : line,
      ),
  );
  const headers = withLength(outcome.response.headers, body.length);
  return { ...outcome, response: { ...outcome.response, headers, body, chunks: [body.length] }, delaysMs: undefined };
}
