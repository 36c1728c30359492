import { asBuffer } from "../../core/bytes.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { type Json, nestsTooDeep } from "../../core/json.ts";
import { hasRedaction } from "../../core/redact/marks.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { ALLOW_ADVICE, type Redactor } from "../../core/redact/redactor.ts";
import { clip, printable } from "../../core/text.ts";
import type { BlobSink, BlobSource } from "../../tape/blobs.ts";
import type { StoredCall, StoredExchanges } from "../../tape/exchanges/format.ts";
import { DEEPEST_INLINE, HistoryWriter } from "../../tape/exchanges/history.ts";
import { type CallDetail, hashOfReply, writeSidecars } from "../../tape/exchanges/sidecar.ts";
import { packValue } from "../../tape/exchanges/values.ts";
import { bodyTooLarge, looksLikeJson, MAX_BODY_BYTES, parseExactJson, textOf } from "../body/body.ts";
import { cleanBody } from "../body/clean-body.ts";
import {
  type Answer,
  type Exchange,
  type ExchangeResponse,
  groupHeaders,
  type Header,
  HOP_HEADER,
  mayHaveBody,
  withLength,
  withoutHeaders,
} from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import {
  hidePaths,
  type RequestView,
  rawRequest,
  redacting,
  redactRequest,
  viewRequest,
} from "../match/request-view.ts";
import { knownHeaders } from "../match/selecting-headers.ts";
import { replyIn } from "../models/model-reply.ts";
import { ExchangeReader } from "../play/exchange-reader.ts";
import { isBotCookie, learnFromExchanges, redactHeader, redactUrl, type Sent } from "./credentials.ts";

/**
 * The request headers that are stored beside those that select an answer. Any other might hold a credential under an
 * unknown name.
 */
const KEPT_REQUEST_HEADER = /^(accept|content-type|anthropic-(version|beta)|openai-beta)$/i;
const REVIEWED_HEADER = /^(content-type|content-disposition|location|link|allow|www-authenticate)$/;
const LARGEST_REVIEWED = 128 * 1024;

interface StoreOptions {
  /** For exchanges that are stored one at a time: the writer that has seen the earlier ones, and their number. */
  after?: { history: HistoryWriter; count: number };
  /** The owner's earlier answers, where these exchanges are stored apart from them. */
  earlier?: readonly Answer[];
  blobs: BlobSink;
  redactor: Redactor;
  /** For the exchanges that have none of their own. */
  places: PathPlaceholders;
  /** Told of each request whose reply a replay will give redacted. */
  onRedacted?: (request: string) => void;
}

/** Redacts exchanges and puts them in a tape's form. Throws a `FlowtapeError` for a body past the limits. */
export function storeExchanges(
  exchanges: readonly Exchange[],
  { blobs, redactor, places, onRedacted, after, earlier }: StoreOptions,
): StoredExchanges {
  // All secrets are learnt first, since one that a later exchange reveals may also appear in an earlier one.
  learnSecrets(exchanges, redactor, earlier);
  const { history, count } = after ?? { history: new HistoryWriter(blobs), count: 0 };
  const details: CallDetail[] = [];
  const calls = exchanges.map((exchange, position): StoredCall => {
    const { request, response, ended, error, placesHidden, matchesHeaders, hasAllHeaders, isAgents } = exchange;
    const cleaner = { redactor, places: placesHidden ? undefined : (exchange.places ?? places) };
    const view = storedView(exchange, cleaner, blobs);
    const detail: CallDetail = {
      requestHeaders: cleanHeaders(
        request.headers.filter(([name]) => KEPT_REQUEST_HEADER.test(name)),
        cleaner,
      ),
      matchesHeaders,
      hasAllHeaders,
      isAgents,
      delaysMs: exchange.delaysMs?.map((delay) => Math.max(0, Math.round(delay))),
    };
    details.push(detail);
    const call: StoredCall = { request: packRequest(view, { history, blobs, position: count + position, isAgents }) };
    if (response) call.response = storeResponse(view.method, response, detail, cleaner, blobs);
    if (ended !== "whole") call.ended = ended;
    if (error) call.error = redactor.json(error);
    if (onRedacted && !placesHidden && losesSecret(exchange, call, detail, cleaner))
      onRedacted(`${view.method} ${view.url}`);
    return call;
  });
  return { calls, sidecars: writeSidecars(details, blobs) };
}

/** `places` are the directories to hide. An exchange that was read from a tape has none left. */
interface Cleaning {
  redactor: Redactor;
  places: PathPlaceholders | undefined;
}

/** An exchange's request as a tape holds it. Its binary content goes to `blobs`. */
export function storedView(exchange: Exchange, { redactor, places }: Cleaning, blobs?: BlobSink): RequestView {
  const { request, matchesHeaders } = exchange;
  const selecting = request.selecting ?? (matchesHeaders ? undefined : knownHeaders(request.headers));
  const view = viewRequest({ ...rawRequest(exchange), selecting }, redacting(redactor, blobs));
  return redactRequest(places ? hidePaths(view, places) : view, redactor);
}

interface Packing {
  history: HistoryWriter;
  blobs: BlobSink;
  position: number;
  isAgents: boolean | undefined;
}

function packRequest({ method, url, headers, json, ...body }: RequestView, packing: Packing): StoredCall["request"] {
  const { history, blobs, position, isAgents } = packing;
  const packed = json === undefined ? packValue(body, blobs) : { json: history.pack(json, position, isAgents) };
  return { method, url, ...(headers && { headers }), ...(packed as object) };
}

/** The same exchanges with other requests at some positions. The answers and their sidecars stay as they are. */
export function withRequests(
  stored: StoredExchanges,
  requests: ReadonlyMap<number, RequestView>,
  blobs: BlobSource & BlobSink,
): StoredExchanges {
  const reader = new ExchangeReader(stored, blobs);
  const history = new HistoryWriter(blobs);
  // A request refers to what earlier ones held, so all are packed again.
  const calls = stored.calls.map((call, position) => {
    const view = requests.get(position) ?? reader.request(position);
    return { ...call, request: packRequest(view, { history, blobs, position, isAgents: reader.isAgents(position) }) };
  });
  return { ...stored, calls };
}

export function learnSecrets(exchanges: readonly Exchange[], redactor: Redactor, earlier?: readonly Answer[]): void {
  if (exchanges.some(({ response }) => response && response.body.length > MAX_BODY_BYTES)) throw bodyTooLarge();
  learnFromExchanges(exchanges, sentBody, redactor, earlier);
}

export function sentBody(exchange: Exchange): Sent {
  const { json, form, parts = [] } = viewRequest(rawRequest(exchange));
  return { json, fields: form ?? parts.map((part) => [part.name, part.filename ? "" : (part.text ?? "")]) };
}

function cleanHeaders(headers: Header[], { redactor, places }: Cleaning): Header[] {
  return headers.map(([name, value]) =>
    redactHeader([name.toLowerCase(), places?.hide(value, name) ?? value], redactor),
  );
}

/** Each response's redacted body, with the versions of the redactor and the paths that made it. */
const cleanBodies = new WeakMap<ExchangeResponse, { knowledge: unknown[]; clean: ReturnType<typeof cleanBody> }>();

/** An answer is stored twice, in the log and on its tape. It is cleaned again only if a secret or a directory is new since. */
function cleanResponseBody(response: ExchangeResponse, { redactor, places }: Cleaning): ReturnType<typeof cleanBody> {
  const knowledge = [response.body, redactor, redactor.version, places, places?.version];
  const earlier = places?.hasCommonPath ? undefined : cleanBodies.get(response);
  if (earlier?.knowledge.every((part, at) => part === knowledge[at])) return earlier.clean;
  const clean = cleanBody(response, { redactor, hide: places?.hide ?? String });
  cleanBodies.set(response, { knowledge, clean });
  return clean;
}

function storeResponse(
  method: string,
  response: ExchangeResponse,
  detail: CallDetail,
  cleaner: Cleaning,
  blobs: BlobSink,
): StoredCall["response"] {
  const { status, url } = response;
  const { body, chunks } = cleanResponseBody(response, cleaner);
  let headers = cleanHeaders(withoutHeaders(response.headers, HOP_HEADER), cleaner);
  if (mayHaveBody(method, status)) headers = withLength(withoutHeaders(headers, /^content-encoding$/), body.length);
  const reviewed = headers.filter(([name]) => REVIEWED_HEADER.test(name)).sort(([a], [b]) => byCodeUnit(a, b));
  detail.headers = withoutHeaders(headers, REVIEWED_HEADER);
  detail.statusText = cleaner.redactor.text(response.statusText ?? "") || undefined;
  detail.chunks = chunks.length > 1 ? chunks : undefined;
  const taped = url && tapedUrl(url);
  const finalUrl = taped && redactUrl(cleaner.places?.hide(taped, "url") ?? taped, cleaner.redactor);
  return {
    status,
    ...(finalUrl ? { url: finalUrl } : {}),
    ...(reviewed.length > 0 ? { headers: groupHeaders(reviewed) } : {}),
    ...storeBody(body, detail, cleaner.redactor, blobs),
  };
}

/** Whether a replay gives a client less than the exchange did. No client reads a bot filter's cookie. */
function losesSecret({ response }: Exchange, call: StoredCall, detail: CallDetail, cleaner: Cleaning): boolean {
  const headers = detail.headers?.filter((header) => !isBotCookie(header));
  const head = JSON.stringify([call.error, call.response?.url, call.response?.headers, detail.statusText, headers]);
  const body = response && cleanResponseBody(response, cleaner).body;
  return (
    hasRedaction(head) ||
    (body !== undefined && body !== response?.body && hasRedaction(asBuffer(body).toString("latin1")))
  );
}

function storeBody(body: Uint8Array, detail: CallDetail, redactor: Redactor, blobs: BlobSink) {
  if (body.length === 0) return {};
  const text = textOf(body);
  const reply = text === undefined ? undefined : redactor.json(streamedReply(body));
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
function streamedReply(body: Uint8Array): Json | undefined {
  const { api, model, messages, error, streamed } = replyIn(body);
  if (!api || !streamed) return undefined;
  const choices = messages.map(({ reasoning, text, toolCalls, stop }) => ({
    reasoning,
    text: text || undefined,
    toolCalls: toolCalls.length > 0 ? toolCalls.map(({ name, input }) => ({ name, input })) : undefined,
    stop,
  }));
  const source = JSON.stringify({ model, ...(choices.length === 1 ? choices[0] : { choices }), error });
  return nestsTooDeep(source, DEEPEST_INLINE) ? undefined : JSON.parse(source);
}
/** The warning for the requests that `onRedacted` was told of. */
export function redactedRepliesWarning(owner: string, [first = "", ...more]: string[]): string {
  const others = more.length > 0 ? `, as ${more.length === 1 ? "does one more" : `do ${more.length} more`}` : "";
  const request = printable(clip(first, 200));
  return `${owner}: the reply to ${request} holds a secret${others}, so a replay gives that part redacted\n  ${ALLOW_ADVICE}`;
}
