import stableStringify from "fast-json-stable-stringify";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { type Json, nestsTooDeep } from "../../core/json.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import type { BlobSink } from "../../tape/blobs.ts";
import type { StoredCall, StoredExchanges } from "../../tape/exchanges/format.ts";
import { DEEPEST_INLINE, HistoryWriter } from "../../tape/exchanges/history.ts";
import { type CallDetail, writeSidecars } from "../../tape/exchanges/sidecar.ts";
import { packValue } from "../../tape/exchanges/values.ts";
import { asBuffer, bodyTooLarge, jsonOf, looksLikeJson, MAX_BODY_BYTES, parseExactJson, textOf } from "../body/body.ts";
import { type Cleaner, cleanBody } from "../body/clean-body.ts";
import { documentsOf } from "../body/events.ts";
import {
  type Exchange,
  type ExchangeResponse,
  groupHeaders,
  type Header,
  HOP_HEADER,
  mayHaveBody,
  withoutHeaders,
} from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import { hidePaths, rawRequest, redacting, redactRequest, viewRequest } from "../match/request-view.ts";
import { selectingHeaders } from "../match/selecting-headers.ts";
import { assembleReply } from "../models/model-reply.ts";
import {
  learnFromFields,
  learnFromJson,
  learnFromRequest,
  redactHeader,
  redactQuery,
  secretsOf,
} from "./credentials.ts";

/**
 * The request headers that are stored beside those that select an answer. Any other might hold a credential under an
 * unknown name.
 */
const KEPT_REQUEST_HEADER = /^(accept|content-type|anthropic-(version|beta)|openai-beta)$/i;
const REVIEWED_HEADER = /^(content-type|content-disposition|location|link|allow|www-authenticate)$/;
const LARGEST_REVIEWED = 128 * 1024;

interface StoreOptions {
  blobs: BlobSink;
  redactor: Redactor;
  /** The placeholders for all exchanges, or a function that gives those of each. */
  places: PathPlaceholders | ((exchange: Exchange) => PathPlaceholders);
}

/** Redacts exchanges and puts them in a tape's form. Throws a `FlowtapeError` for a body past the limits. */
export function storeExchanges(
  exchanges: readonly Exchange[],
  { blobs, redactor, places }: StoreOptions,
): StoredExchanges {
  // All secrets are learnt first, since one that a later exchange reveals may also appear in an earlier one.
  for (const exchange of exchanges) learnSecrets(exchange, redactor);
  const history = new HistoryWriter(blobs);
  const details: CallDetail[] = [];
  const calls = exchanges.map((exchange, position): StoredCall => {
    const { request, response, ended, error, placesHidden, matchesHeaders } = exchange;
    const own = typeof places === "function" ? places(exchange) : places;
    const cleaner = { redactor, hide: placesHidden ? (text: string) => text : own.hide };
    const selecting = request.selecting ?? (matchesHeaders ? undefined : selectingHeaders(request.headers));
    const view = viewRequest({ ...rawRequest(exchange), selecting }, redacting(redactor, blobs));
    const { method, url, headers, json, ...body } = redactRequest(placesHidden ? view : hidePaths(view, own), redactor);
    const packed = json === undefined ? (packValue(body, blobs) as object) : { json: history.pack(json, position) };
    const detail: CallDetail = {
      requestHeaders: cleanHeaders(
        request.headers.filter(([name]) => KEPT_REQUEST_HEADER.test(name)),
        cleaner,
      ),
      matchesHeaders,
      delaysMs: exchange.delaysMs?.map((delay) => Math.max(0, Math.round(delay))),
    };
    details.push(detail);
    return {
      request: { method, url, ...(headers && { headers }), ...packed },
      ...(response ? { response: storeResponse(method, response, detail, cleaner, blobs) } : {}),
      ...(ended === "whole" ? {} : { ended }),
      ...(error ? { error: redactor.json(error) } : {}),
    };
  });
  return { calls, sidecars: writeSidecars(details, blobs) };
}

export function learnSecrets(exchange: Exchange, redactor: Redactor): void {
  const { request, response } = exchange;
  learnFromRequest(request.url, request.headers, redactor);
  const { json, form, parts } = viewRequest(rawRequest(exchange));
  learnFromJson(json, redactor);
  learnFromFields(form ?? parts?.map((part) => [part.name, part.filename ? "" : (part.text ?? "")]) ?? [], redactor);
  if (!response) return;
  if (response.body.length > MAX_BODY_BYTES) throw bodyTooLarge();
  const body = asBuffer(response.body);
  if (body.length <= LARGEST_REVIEWED) learnFromJson(jsonOf(body.toString()), redactor);
  for (const header of response.headers) {
    // A cookie is learnt only if the response repeats it. Providers set a new one in every reply, and learning them all
    // would slow redaction.
    const isEchoed = (secret: string) =>
      body.includes(secret) || response.headers.some((other) => other !== header && other[1].includes(secret));
    for (const secret of secretsOf(header)) {
      if (!/^set-cookie/i.test(header[0]) || isEchoed(secret)) redactor.addSecret(secret, "credential");
    }
  }
}

function cleanHeaders(headers: Header[], { redactor, hide }: Cleaner): Header[] {
  return headers.map(([name, value]) => redactHeader([name.toLowerCase(), hide(value)], redactor));
}

function storeResponse(
  method: string,
  response: ExchangeResponse,
  detail: CallDetail,
  cleaner: Cleaner,
  blobs: BlobSink,
): StoredCall["response"] {
  const { status, url } = response;
  const { body, chunks } = cleanBody({ body: response.body, chunks: response.chunks ?? [] }, cleaner);
  let headers = cleanHeaders(withoutHeaders(response.headers, HOP_HEADER), cleaner);
  if (mayHaveBody(method, status)) headers = withLength(withoutHeaders(headers, /^content-encoding$/), body.length);
  const reviewed = headers.filter(([name]) => REVIEWED_HEADER.test(name)).sort(([a], [b]) => byCodeUnit(a, b));
  detail.headers = withoutHeaders(headers, REVIEWED_HEADER);
  detail.statusText = cleaner.redactor.text(response.statusText ?? "") || undefined;
  detail.chunks = chunks.length > 1 ? chunks : undefined;
  return {
    status,
    ...(url ? { url: cleaner.redactor.text(cleaner.hide(redactQuery(tapedUrl(url)))) } : {}),
    ...(reviewed.length > 0 ? { headers: groupHeaders(reviewed) } : {}),
    ...storeBody(body, detail, cleaner.redactor, blobs),
  };
}

/** Makes a `content-length` header, if there is one, say `length`. */
export function withLength(headers: Header[], length: number): Header[] {
  return headers.map((header) => (header[0] === "content-length" ? [header[0], String(length)] : header));
}

function storeBody(body: Uint8Array, detail: CallDetail, redactor: Redactor, blobs: BlobSink) {
  if (body.length === 0) return {};
  const text = textOf(body);
  const reply = redactor.json(streamedReply(text ?? ""));
  if (reply !== undefined) {
    Object.assign(detail, { body, replyHash: hashOfReply(reply) });
    return { reply: packValue(reply, blobs) };
  }
  if (text === undefined || text.length > LARGEST_REVIEWED) return { blob: blobs.put(body) };
  if (looksLikeJson(text) && nestsTooDeep(text, DEEPEST_INLINE)) return { blob: blobs.put(body) };
  const json = parseExactJson(text);
  if (json === undefined) return { text: packValue(text, blobs) };
  const ending = text.slice(text.trimEnd().length);
  const indent = [0, 2, 4].find((spaces) => JSON.stringify(json, null, spaces) + ending === text);
  if (indent === undefined) detail.body = body;
  else detail.layout = [indent, ending];
  return { json: packValue(json, blobs) };
}

/**
 * The readable form of a streamed model reply. Ids and the boundaries between tokens are left out, since they differ
 * each time.
 */
function streamedReply(text: string): Json | undefined {
  const { documents, streamed } = documentsOf(text);
  const { api, model, messages, error } = assembleReply(streamed ? documents : []);
  if (!api) return undefined;
  const choices = messages.map(({ reasoning, text, toolCalls, stop }) => ({
    reasoning,
    text: text || undefined,
    toolCalls: toolCalls.length > 0 ? toolCalls.map(({ name, input }) => ({ name, input })) : undefined,
    stop,
  }));
  const source = JSON.stringify({ model, ...(choices.length === 1 ? choices[0] : { choices }), error });
  return nestsTooDeep(source, DEEPEST_INLINE) ? undefined : JSON.parse(source);
}

export function hashOfReply(reply: Json): string {
  return sha256(stableStringify(reply));
}
