/** An attempt's exchanges as the turns of a conversation, which tell what is new in each from what it repeats. */

import stableStringify from "fast-json-stable-stringify";
import { asBuffer } from "../../core/bytes.ts";
import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { formatBytes, plural } from "../../core/text.ts";
import { jsonOf, jsonOfBody, textOf } from "../body/body.ts";
import { type Exchange, NO_BYTES } from "../exchange.ts";
import { assembleReply, replyDocuments } from "./model-reply.ts";
import { dataPart, fieldsOf, inlineImage, itemsOf, type Part, partsOf, sentParts, stringOf } from "./parts.ts";
import { endpointOf, isModelPath } from "./providers.ts";

export interface Entry {
  part: Part;
  /** The entry of an earlier turn that this one repeats. */
  repeats?: Entry;
  /** For a result: its call, where that was first seen. */
  call?: Entry;
}

export interface Turn {
  protocol: "model" | "mcp" | "websocket";
  sent: Entry[];
  /** One list for each choice. */
  replies: Entry[][];
}

/** One turn for each exchange; undefined for an exchange that is plain HTTP. */
export function turnsOf(exchanges: readonly Exchange[]): (Turn | undefined)[] {
  const seen = new Map<string, Entry>();
  return exchanges.map(({ request, response }) => {
    const fields = fieldsOf(jsonOfBody(request.body));
    const received = response?.body ?? NO_BYTES;
    const { documents } = replyDocuments(received);
    if (fields.jsonrpc === "2.0") return rpcTurn(fields, documents);
    const reply = assembleReply(received);
    // Over a WebSocket, the Responses API takes a whole request as one message.
    if (/^wss?:/.test(request.url) && !(reply.api && "input" in fields)) return socketTurn(request.body, received);
    const isCall =
      isModelPath(endpointOf(request.url)) ||
      reply.messages.length > 0 ||
      ("model" in fields && ("messages" in fields || "prompt" in fields));
    if (!isCall) return undefined;
    const sent = sentParts(fields);
    const made = documents.flatMap((document) => itemsOf(fieldsOf(document).data)).flatMap(generated);
    const history = new History(seen);
    // What follows the model's last words is this turn's question, even if an earlier turn asked the same.
    const asksFrom = sent.findLastIndex(({ role }) => role === "assistant") + 1;
    const mayRepeat = (part: Part, at: number) => at < asksFrom || part.role === "system" || part.type === "result";
    return {
      protocol: "model",
      sent: sent.map((part, at) => history.add(part, mayRepeat(part, at))),
      replies: (made.length > 0 ? [made] : reply.choices).map((parts) => {
        const choice = history.branch();
        return parts.map((part) => choice.add(part, false));
      }),
    };
  });
}

/**
 * The parts of one request and its reply. A part is known by what it says and by how often the request has said that,
 * not by its position, since agents rewrite and drop parts of their history.
 */
class History {
  readonly #seen: Map<string, Entry>;
  readonly #counts: Map<string, number>;
  readonly #unanswered: { id?: string; name: string; key: string; entry: Entry }[] = [];

  constructor(seen: Map<string, Entry>, counts = new Map<string, number>()) {
    this.#seen = seen;
    this.#counts = counts;
  }

  branch(): History {
    return new History(this.#seen, new Map(this.#counts));
  }

  add(part: Part, mayRepeat: boolean): Entry {
    const call = part.type === "result" ? this.#callOf(part) : undefined;
    const content = `${call?.key ?? ""} ${stableStringify({ ...part, id: undefined })}`;
    const count = (this.#counts.get(content) ?? 0) + 1;
    this.#counts.set(content, count);
    const key = `${count} ${content}`;
    const earlier = mayRepeat ? this.#seen.get(key) : undefined;
    const entry: Entry = { part, call: call?.entry, repeats: earlier?.call === call?.entry ? earlier : undefined };
    if (!entry.repeats) this.#seen.set(key, entry);
    if (part.type === "call") this.#unanswered.push({ ...part, key, entry: entry.repeats ?? entry });
    return entry;
  }

  #callOf({ id, name }: { id?: string; name?: string }) {
    const at = this.#unanswered.findIndex((call) => (id && call.id ? call.id === id : !name || call.name === name));
    return at < 0 ? undefined : this.#unanswered.splice(at, 1)[0];
  }
}

/** A JSON-RPC request is shown as a call with its result, and any other message as data. */
function rpcTurn(request: JsonObject, documents: Json[]): Turn {
  const data = (role: Part["role"], { method, params, result, error }: JsonObject): Entry => ({
    part: dataPart(role, stringOf(method) || "answer", params ?? result ?? error ?? {}),
  });
  const params = fieldsOf(request.params);
  const isTool = request.method === "tools/call";
  const [name, input] = isTool ? [params.name, params.arguments] : [request.method, params];
  const isRequest = request.method !== undefined && request.id !== undefined;
  const call: Entry = { part: { role: "assistant", type: "call", name: stringOf(name), input: input ?? {} } };
  const replies = documents.filter(isObject).map((document): Entry => {
    const message = document as JsonObject;
    if (!isRequest || message.method !== undefined) return data("assistant", message);
    const { content, isError, ...rest } = fieldsOf(message.result ?? message.error);
    const more = Object.keys(rest).length > 0 ? [dataPart("user", "data", rest)] : [];
    const failed = isError === true || message.error !== undefined;
    return { part: { role: "user", type: "result", content: [...partsOf(content, "user"), ...more], failed }, call };
  });
  return { protocol: "mcp", sent: [isRequest ? call : data("user", request)], replies: [replies] };
}

/** A client's message, and the server's messages up to the client's next one, which are stored as lines of JSON. */
function socketTurn(sent: Uint8Array, received: Uint8Array): Turn {
  const messages: JsonObject[] = [];
  for (const line of asBuffer(received).toString().split("\n").filter(Boolean)) {
    const last = messages.at(-1);
    const message = fieldsOf(jsonOf(line) ?? { $text: line });
    const goesOn = typeof last?.delta === "string" && typeof message.delta === "string" && last.type === message.type;
    if (goesOn) last.delta += stringOf(message.delta);
    else messages.push(message);
  }
  const json = jsonOfBody(sent);
  const own = isObject(json) ? json : { $text: textOf(sent), $bytes: asBuffer(sent).toString("latin1") };
  return {
    protocol: "websocket",
    sent: sent.length > 0 ? [{ part: socketPart("user", own as JsonObject) }] : [],
    replies: [messages.map((message) => ({ part: socketPart("assistant", message) }))],
  };
}

function socketPart(role: Part["role"], message: JsonObject): Part {
  const { $text, $utf8, $bytes, $close, type } = message;
  const text = $text ?? $utf8;
  if (typeof text === "string") return { role, type: "text", text };
  if (typeof $bytes === "string") return dataPart(role, "binary", formatBytes($bytes.length));
  return $close ? dataPart(role, "close", $close) : dataPart(role, stringOf(type) || "message", message);
}

/** An item of what an images or embeddings endpoint returns. */
function generated({ revised_prompt, url, b64_json, embedding }: JsonObject): Part[] {
  const role = "assistant";
  const size = Array.isArray(embedding) ? embedding.length : Buffer.byteLength(stringOf(embedding), "base64") / 4;
  return [
    ...partsOf(revised_prompt, role),
    ...(typeof url === "string" ? [{ role, type: "image", url } as const] : []),
    ...(b64_json ? [inlineImage(role, "image/png", b64_json)] : []),
    ...(embedding ? [dataPart(role, "embedding", plural(size, "number"))] : []),
  ];
}
