/** Where HTTP carries credentials: in headers, cookies, URLs, forms and the fields of a JSON body. */

import { asBuffer } from "../../core/bytes.ts";
import { isObject, type Json } from "../../core/json.ts";
import {
  isSecretCookie,
  looksGenerated,
  looksLikeKey,
  looksLikePassword,
  looksLikeToken,
  looksSecret,
} from "../../core/redact/likeness.ts";
import { hasRedaction, isMark, percentDecoded } from "../../core/redact/marks.ts";
import { hintOf, isCookieHeader, isCredentialHeader, isDoubtfulName, PAGING } from "../../core/redact/names.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { clip, printable } from "../../core/text.ts";
import { jsonOf } from "../body/body.ts";
import type { Answer, Exchange, Header } from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";

/** A reply's fields are read for credentials only up to this size. A larger one is still redacted in place. */
const LARGEST_READ = 128 * 1024;

/** Redacts a request's URL, and leaves all but its secrets as they are spelled. */
export function redactUrl(url: string, redactor: Redactor): string {
  const clean = redactor.text(url);
  if (!clean.includes("=")) return clean;
  return clean.replace(/([?&#])([\w.-]+)=([^&#\s>]+)/g, (found, lead, name: string, written: string) => {
    const value = redactor.parameter(name, percentDecoded(written));
    return isMark(value) ? `${lead}${name}=${value}` : found;
  });
}

/** How a message names a request. */
export function requestName({ method, url }: { method: string; url: string }, redactor: Redactor): string {
  return printable(`${method} ${clip(redactUrl(tapedUrl(url), redactor), 200)}`);
}

/** Headers such as `x-shop-token` and `x-object-key`, which may hold a credential, and may not. */
function mayBeCredential([name, value]: Header): boolean {
  return /(^|-)token$|^x-.*-key$/i.test(name) && !PAGING.test(name) && looksGenerated(value);
}

function cookiesOf([name, value]: Header): { name: string; value: string }[] {
  return value
    .split(";")
    .slice(0, /^set-/i.test(name) ? 1 : undefined)
    .map((cookie) => ({
      name: cookie.split("=", 1)[0]?.trim() ?? "",
      value: cookie.slice(cookie.indexOf("=") + 1).trim(),
    }));
}

export function redactHeader(header: Header, redactor: Redactor): Header {
  const [name, value] = header;
  const hidden = (secret: string, label: string) => redactor.standIn(secret, label);
  if (isCredentialHeader(name)) return [name, redactor.text(value.replace(/\S+$/, (token) => hidden(token, "secret")))];
  const [cookie] = name === "set-cookie" ? cookiesOf(header) : [];
  if (!cookie || !isSecretCookie(cookie.name, cookie.value)) return [name, redactor.field(value, name)];
  return [
    name,
    redactor.text(value.replace(/^([^=;]*=)?([^;]+)/, (_, lead = "", secret) => lead + hidden(secret, "cookie"))),
  ];
}

/** Cloudflare sets these in every reply of many model providers, and no client reads them. */
export function isBotCookie([name, value]: Header): boolean {
  return /^set-cookie$/i.test(name) && /^(__cf_bm|_cfuvid)=/.test(value);
}

/** The known secrets that a header carries. */
function secretsOf(header: Header): string[] {
  const [name, value] = header;
  if (isCookieHeader(name)) {
    return cookiesOf(header).flatMap((cookie) => (isSecretCookie(cookie.name, cookie.value) ? [cookie.value] : []));
  }
  if (!isCredentialHeader(name)) return [];
  const aws = /^AWS4-\S+ Credential=(\w+)\/.*\bSignature=(\w+)/.exec(value);
  if (aws) return aws.slice(1).filter(looksSecret);
  const [, scheme, token = value.trim()] = /^(\w+) +(\S+)$/.exec(value.trim()) ?? [];
  if (scheme?.toLowerCase() !== "basic") return [token].filter(looksLikeToken);
  const login = Buffer.from(token, "base64").toString();
  return [token, login.slice(login.indexOf(":") + 1) || login.slice(0, -1)].filter(looksLikePassword);
}

function queryOf(url: string): [string, string][] {
  return url.includes("?") ? [...new URLSearchParams(url.slice(url.indexOf("?")))] : [];
}

/** Teaches the redactor what a request logs in with, so that it is hidden wherever it is echoed. */
export function learnFromRequest(url: string, headers: readonly Header[], redactor: Redactor): void {
  for (const secret of headers.flatMap(secretsOf)) redactor.addSecret(secret);
  redactor.known(url);
  learnFromFields(queryOf(url), redactor);
}

function learnFromFields(fields: [string, string][], redactor: Redactor): void {
  for (const [name, value] of fields) if (hintOf(name) === "credential") redactor.addGuess(name, value);
}

function learnFromJson(value: Json | undefined, redactor: Redactor): void {
  if (typeof value !== "object" || value === null) return;
  for (const [name, item] of Object.entries(value)) {
    if (hintOf(name)) redactor.json(item, name);
    learnFromJson(item, redactor);
  }
  // Azure's data sources log in with `{ type: "api_key", key }`.
  const { type, key } = isObject(value) ? value : {};
  if (typeof key === "string" && /^(api_key|key_and_key_id)$/.test(String(type))) redactor.addGuess("key", key);
}

/** A request's body, parsed. */
export interface Sent {
  json: Json | undefined;
  fields: [string, string][];
}

/**
 * Teaches the redactor the credentials of a series of exchanges. A value that is sent as a `key` or a `token` is no
 * credential if an earlier reply, other than a login's, handed it out: then it names a page or an object. `before`
 * are the answers that preceded the series.
 */
export function learnFromExchanges(
  exchanges: readonly Exchange[],
  bodyOf: (exchange: Exchange) => Sent,
  redactor: Redactor,
  before: readonly Answer[] = [],
): void {
  const judged = new Set<string>();
  for (const [position, exchange] of exchanges.entries()) {
    const { url, headers } = exchange.request;
    const { json, fields } = bodyOf(exchange);
    learnFromRequest(url, headers, redactor);
    learnFromFields(fields, redactor);
    learnFromJson(json, redactor);
    for (const [name, value] of doubtfulValues(exchange, { json, fields })) {
      if (judged.has(value) || !(looksSecret(value) || looksGenerated(value)) || hasRedaction(value)) continue;
      judged.add(value);
      const earlier = [...before, ...exchanges.slice(0, position)];
      if (earlier.findLast((answer) => handsOut(answer, value))) redactor.markHarmless(value);
      else if (looksGenerated(value)) redactor.addGuess(name, value);
    }
    learnFromResponse(exchange, redactor);
  }
}

/** What a request sends under a name that may be a credential's, and may not. */
export function doubtfulValues({ request }: Exchange, { json, fields }: Sent): Header[] {
  const parameters = [...queryOf(request.url), ...fields].filter(
    ([name, value]) => hintOf(name) === "ambiguous" || (hintOf(name) === "parameter" && looksLikeKey(value)),
  );
  return [...parameters, ...doubtfulFields(json), ...request.headers.filter(mayBeCredential)];
}

/** In JSON, a `key` or a `code` nearly always names an object, so those are left. */
function doubtfulFields(value: Json | undefined): Header[] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([name, item]): Header[] => {
    if (typeof item !== "string") return doubtfulFields(item);
    return isDoubtfulName(name) && !/^(key|code)$/i.test(name) && looksLikeKey(item) ? [[name, item]] : [];
  });
}

export function handsOut({ response }: Answer, value: string): boolean {
  const holds = (spelled: string) =>
    response &&
    (asBuffer(response.body).includes(spelled) || response.headers.some(([, text]) => text.includes(spelled)));
  return [value, encodeURIComponent(value)].some(holds);
}

function learnFromResponse({ request, response }: Exchange, redactor: Redactor): void {
  if (!response) return;
  const body = asBuffer(response.body);
  const json = body.length <= LARGEST_READ ? jsonOf(body.toString()) : undefined;
  learnFromJson(json, redactor);
  const isLogin =
    request.method !== "GET" && /\/(log_?in|sign_?in|o?auth\w*|sessions?|\w*tokens?)\b[^?]*(\?|$)/i.test(request.url);
  if (isLogin && isObject(json) && typeof json.token === "string") redactor.addGuess("token", json.token);
  for (const header of response.headers) {
    if (mayBeCredential(header)) redactor.addGuess(...header);
    const isEchoed = (secret: string) =>
      body.includes(secret) || response.headers.some((other) => other !== header && other[1].includes(secret));
    for (const secret of secretsOf(header)) {
      if (!isCookieHeader(header[0]) || isEchoed(secret)) redactor.addSecret(secret);
      else if (!isBotCookie(header)) redactor.addCookie(cookiesOf(header)[0]?.name ?? "", secret);
    }
  }
}
