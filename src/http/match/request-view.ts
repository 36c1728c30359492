import { sha256 } from "../../core/hash.ts";
import { changesAny, isObject, type Json, mapStrings, nestsTooDeep } from "../../core/json.ts";
import { withoutClaims } from "../../core/redact/marks.ts";
import { hintOf } from "../../core/redact/names.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import type { BlobSink, BlobSource } from "../../tape/blobs.ts";
import { bodyTooDeep, bodyTooLarge, isExact, jsonOfBody, looksLikeJson, MAX_BODY_BYTES, textOf } from "../body/body.ts";
import { parseMultipart, printMultipart, withFixedBoundaries } from "../body/multipart.ts";
import { type Exchange, headerValue } from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import { redactUrl } from "../record/credentials.ts";
import type { SelectingHeaders } from "./selecting-headers.ts";

type PartView = { name: string; filename?: string; type?: string; text?: string; blob?: string };

/**
 * A request with its body parsed, as it is matched and as a tape shows it. The body is at most one of the optional
 * fields.
 */
export type RequestView = {
  method: string;
  url: string;
  headers?: SelectingHeaders;
  json?: Json;
  text?: string;
  form?: [string, string][];
  parts?: PartView[];
  /** The SHA-256 of binary content. */
  blob?: string;
};

export interface RawRequest {
  method: string;
  url: string;
  selecting?: SelectingHeaders;
  body: string | Uint8Array;
  /** Asked for only when the body is not JSON. */
  contentType: () => string | undefined;
}

export function rawRequest({ request }: Exchange): RawRequest {
  return { ...request, contentType: () => headerValue(request.headers, "content-type") };
}

const HASH_ONLY: BlobSink = { put: sha256 };

/** A request's view without its body. */
export function headOf({ method, url, selecting: headers }: RawRequest): RequestView {
  return { method: method.toUpperCase(), url: tapedUrl(url), ...(headers && { headers }) };
}

/** Throws a `FlowtapeError` for a body past the limits. Binary content goes to `blobs`. */
export function viewRequest(request: RawRequest, blobs = HASH_ONLY): RequestView {
  const { body } = request;
  const head = headOf(request);
  if (body.length === 0) return head;
  checkSize(body);
  const json = jsonOfBody(body);
  if (json !== undefined && isExact(json, body)) return { ...head, json };
  const text = textOf(body);
  if (text !== undefined && looksLikeJson(text) && nestsTooDeep(text)) throw bodyTooDeep();
  const type = request.contentType() ?? "";
  const form = text !== undefined && /^application\/x-www-form-urlencoded/i.test(type) ? parseForm(text) : undefined;
  if (form) return { ...head, form };
  const bytes = typeof body === "string" ? Buffer.from(body) : body;
  const parts = parseMultipart(bytes, type)?.map(({ content, ...part }) => {
    const partText = textOf(content);
    return partText === undefined ? { ...part, blob: blobs.put(content) } : { ...part, text: partText };
  });
  if (parts) return { ...head, parts };
  return { ...head, ...viewContent(text ?? bytes, type, blobs) };
}

/** A body that is compared byte for byte, but for a multipart body's boundaries. */
export function viewContent(content: string | Uint8Array, contentType: string, blobs = HASH_ONLY) {
  const fixed = withFixedBoundaries(content, contentType);
  return typeof content === "string" ? { text: fixed.toString() } : { blob: blobs.put(fixed as Uint8Array) };
}

/** Throws as `viewRequest` would, at a fraction of its cost. */
export function checkLimits(body: string | Uint8Array): void {
  checkSize(body);
  const text = textOf(body) ?? "";
  if (looksLikeJson(text) && nestsTooDeep(text)) throw bodyTooDeep();
}

function checkSize(body: string | Uint8Array): void {
  if (body.length > MAX_BODY_BYTES / 3 && Buffer.byteLength(body) > MAX_BODY_BYTES) throw bodyTooLarge();
}

/**
 * Wraps `blobs` so that binary content is redacted first, as on a tape. Content that held a secret therefore gets
 * another hash.
 */
export function redacting(redactor: Redactor, blobs = HASH_ONLY): BlobSink {
  return { put: (bytes) => blobs.put(redactor.bytes(Buffer.from(bytes))) };
}

/**
 * Parses a URL-encoded form. Undefined if decoding would lose bytes, since different bodies would then compare equal.
 */
function parseForm(text: string): [string, string][] | undefined {
  const fields = [...new URLSearchParams(text)];
  return fields.some((field) => field.join().includes("\uFFFD")) ? undefined : fields;
}

export function hidePaths(view: RequestView, places: PathPlaceholders): RequestView {
  return changesAny(view, places.hide) ? mapStrings(view, places.hide) : view;
}

export function redactRequest(view: RequestView, redactor: Redactor): RequestView {
  const clean = redactor.json({ ...view, url: redactUrl(view.url, redactor) });
  for (const field of clean.form ?? []) field[1] = redactor.parameter(...field);
  for (const part of clean.parts ?? []) {
    if (part.text !== undefined && part.filename === undefined) part.text = redactor.parameter(part.name, part.text);
  }
  const { json } = clean;
  for (const [name, value] of isObject(json) ? Object.entries(json) : []) {
    if (typeof value === "string" && hintOf(name) === "credential")
      Object.assign(json as object, { [name]: redactor.parameter(name, value) });
  }
  return changesAny(clean, withoutClaims) ? mapStrings(clean, withoutClaims) : clean;
}

/** Turns a view back into a body. A form or multipart body comes with the content type that is needed to read it. */
export function printBody(view: RequestView, blobs: BlobSource): { body: Uint8Array; contentType?: string } {
  if (view.json !== undefined) return { body: Buffer.from(JSON.stringify(view.json)) };
  if (view.form) {
    const body = Buffer.from(new URLSearchParams(view.form).toString());
    return { body, contentType: "application/x-www-form-urlencoded" };
  }
  const contentOf = ({ text, blob }: { text?: string; blob?: string }) =>
    blob ? blobs.get(blob) : Buffer.from(text ?? "");
  if (view.parts) return printMultipart(view.parts.map((part) => ({ ...part, content: contentOf(part) })));
  return { body: contentOf(view) };
}
