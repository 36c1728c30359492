import stableStringify from "fast-json-stable-stringify";
import { z } from "zod";
import { asBuffer } from "../../core/bytes.ts";
import { FlowtapeError } from "../../core/errors.ts";
import type { Json } from "../../core/json.ts";
import { hasRedaction } from "../../core/redact/redactor.ts";
import { type BlobSource, hashSchema } from "../../tape/blobs.ts";
import { RESTORE_ADVICE } from "../../tape/damage.ts";
import type { StoredCall, StoredExchanges } from "../../tape/exchanges/format.ts";
import { unpackHistory } from "../../tape/exchanges/history.ts";
import { type CallDetail, hashOfReply, readSidecars } from "../../tape/exchanges/sidecar.ts";
import { corruptExchanges, unpackValue } from "../../tape/exchanges/values.ts";
import { jsonOf } from "../body/body.ts";
import {
  type Answer,
  type Exchange,
  type Header,
  headerValue,
  NO_BYTES,
  ungroupHeaders,
  withLength,
  withoutHeaders,
} from "../exchange.ts";
import { printBody, type RequestView, viewContent } from "../match/request-view.ts";
import { editedAnswer, rewritableReply, writeReply } from "../models/rewritable-reply.ts";

const optionalText = z.string().optional();
const blob = hashSchema.optional();
const otherBodySchema = z.object({
  text: optionalText,
  form: z.array(z.tuple([z.string(), z.string()])).optional(),
  parts: z
    .array(z.object({ name: z.string(), filename: optionalText, type: optionalText, text: optionalText, blob }))
    .optional(),
  blob,
});

const editedReplySchema = z.strictObject({
  ...{ model: optionalText, reasoning: optionalText, text: optionalText, stop: optionalText },
  toolCalls: z.array(z.strictObject({ name: z.string(), input: z.unknown().optional() })).optional(),
});

/** Stored exchanges, decoded as they are asked for. Damage throws a `FlowtapeError`. */
export class ExchangeReader {
  readonly #calls: readonly StoredCall[];
  readonly #blobs: BlobSource;
  readonly #detailOf: (position: number) => CallDetail;
  /**
   * Caches the requests that refer to others or are referred to. The rest are quick to unpack again, so a long tape is
   * not held twice.
   */
  readonly #linked = new Map<number, RequestView>();
  #unpacked = 0;
  #latest: { position: number; view: RequestView } | undefined;

  constructor({ calls, sidecars }: StoredExchanges, blobs: BlobSource) {
    this.#calls = calls;
    this.#blobs = blobs;
    this.#detailOf = readSidecars(sidecars, blobs);
  }

  get length(): number {
    return this.#calls.length;
  }

  urlOf(position: number): string {
    return (this.#calls[position] as StoredCall).request.url;
  }

  /** The request at `position`. It shares objects with other requests, so it must not be changed. */
  request(position: number): RequestView {
    const view = this.#storedRequest(position);
    if (view.text === undefined && view.blob === undefined) return view;
    // Format 1 stored a multipart body with its random boundary.
    const type = headerValue(this.#detailOf(position).requestHeaders ?? [], "content-type") ?? "";
    if (!/^multipart\//i.test(type)) return view;
    return { ...view, ...viewContent(view.text ?? this.#blobs.get(view.blob as string), type) };
  }

  /** Whether a request with other selecting headers is another request than the one at `position`. */
  matchesHeaders(position: number): boolean {
    return this.#detailOf(position).matchesHeaders === true;
  }

  hasAllHeaders(position: number): boolean {
    return this.#detailOf(position).hasAllHeaders === true;
  }

  isAgents(position: number): boolean {
    return this.#detailOf(position).isAgents === true;
  }

  #storedRequest(position: number): RequestView {
    // Earlier requests are unpacked first, so that a long chain of `@same` references needs no deep recursion.
    for (; this.#unpacked < position; this.#unpacked++) this.#unpackRequest(this.#unpacked);
    const known = this.#latest?.position === position ? this.#latest.view : this.#linked.get(position);
    const view = known ?? this.#unpackRequest(position);
    if (this.#unpacked === position) this.#unpacked++;
    this.#latest = { position, view };
    return view;
  }

  #unpackRequest(position: number): RequestView {
    const { method, url, headers, json, ...other } = (this.#calls[position] as StoredCall).request;
    const head = { method, url, ...(headers && { headers }) };
    if (json !== undefined) {
      let isLinked = false;
      const earlier = (back: number) => {
        if (back > position) return undefined;
        isLinked = true;
        this.#linked.set(position - back, this.#storedRequest(position - back));
        return this.#linked.get(position - back)?.json;
      };
      const view = { ...head, json: unpackHistory(json, earlier, this.#blobs) };
      if (isLinked) this.#linked.set(position, view);
      return view;
    }
    const body = otherBodySchema.safeParse(unpackValue(other, this.#blobs));
    if (!body.success) throw corruptExchanges(`the body of request ${position + 1} is malformed`);
    return { ...head, ...body.data };
  }

  answer(position: number): Answer {
    const { response, ended = "whole", error } = this.#calls[position] as StoredCall;
    const detail = this.#detailOf(position);
    const answer: Answer = { ended, placesHidden: true };
    if (error) answer.error = error;
    if (detail.delaysMs) answer.delaysMs = detail.delaysMs;
    if (!response) return answer;
    const body = this.#body(response, detail, position);
    const headers = [...ungroupHeaders(response.headers ?? {}), ...(detail.headers ?? [])];
    const fits = detail.chunks?.reduce((sum, size) => sum + size, 0) === body.length;
    const inOnePiece = body.length > 0 ? [body.length] : [];
    answer.response = {
      status: response.status,
      headers: body.length > 0 ? withLength(headers, body.length) : headers,
      body,
      chunks: fits ? detail.chunks : inOnePiece,
    };
    if (detail.statusText) answer.response.statusText = detail.statusText;
    if (response.url) answer.response.url = response.url;
    return answer;
  }

  #body(response: NonNullable<StoredCall["response"]>, detail: CallDetail, position: number): Uint8Array {
    if (response.blob) return this.#blobs.get(response.blob);
    if (response.json !== undefined) return printJson(unpackValue(response.json, this.#blobs), detail);
    if (response.text !== undefined) {
      const text = unpackValue(response.text, this.#blobs);
      if (typeof text !== "string") throw corruptExchanges(`the text of response ${position + 1} is not text`);
      return Buffer.from(text);
    }
    if (response.reply === undefined) return NO_BYTES;
    const reply = unpackValue(response.reply, this.#blobs);
    if (detail.body && (hashOfReply(reply) === detail.replyHash || hasRedaction(JSON.stringify(reply)))) {
      return detail.body;
    }
    const recorded = detail.body && rewritableReply(detail.body);
    const fits = editedReplySchema.safeParse(reply);
    if (recorded && fits.success) return Buffer.concat(writeReply(recorded, editedAnswer(recorded, reply)));
    const problem = `the "reply" of exchange ${position + 1} was edited, and cannot be made a stream again`;
    const remedy = recorded
      ? 'it takes "model", "reasoning", "text", "stop", and "toolCalls" with a "name" and an "input" each'
      : RESTORE_ADVICE;
    throw new FlowtapeError("corrupt_tape", problem, remedy);
  }

  exchange(position: number): Exchange {
    const view = this.#storedRequest(position);
    const { body, contentType } = printBody(view, this.#blobs);
    const kept = this.#detailOf(position).requestHeaders ?? [];
    const isTyped = !contentType || (!view.parts && headerValue(kept, "content-type")?.startsWith(contentType));
    const headers: Header[] = isTyped
      ? kept
      : [...withoutHeaders(kept, /^content-type$/), ["content-type", contentType]];
    return {
      request: { method: view.method, url: view.url, headers, ...(view.headers && { selecting: view.headers }), body },
      ...this.answer(position),
      ...(this.matchesHeaders(position) && { matchesHeaders: true }),
      ...(this.hasAllHeaders(position) && { hasAllHeaders: true }),
      ...(this.isAgents(position) && { isAgents: true }),
    };
  }
}

/**
 * The bytes of a JSON response: the recorded ones, unless the tape's JSON was edited. The edit then wins, since it is
 * what a reviewer read.
 */
function printJson(json: Json, { body, layout: [indent, ending] = [0, ""] }: CallDetail): Uint8Array {
  if (body && stableStringify(jsonOf(asBuffer(body).toString())) === stableStringify(json)) return body;
  return Buffer.from(JSON.stringify(json, null, indent) + ending);
}

/**
 * Decodes all stored exchanges. Secrets stay redacted and directories stay placeholders. A request's body keeps its
 * value, but not always its spacing.
 */
export function readExchanges(stored: StoredExchanges, blobs: BlobSource): Exchange[] {
  const reader = new ExchangeReader(stored, blobs);
  return stored.calls.map((_, position) => reader.exchange(position));
}

export function readExchange(stored: StoredExchanges, blobs: BlobSource, position: number): Exchange {
  return new ExchangeReader(stored, blobs).exchange(position);
}
