import { isUtf8 } from "node:buffer";
import zlib from "node:zlib";
import { codeOf } from "../../../core/errors.ts";
import { MAX_DEPTH, nestsTooDeep } from "../../../core/json.ts";
import { total } from "../../../core/lists.ts";
import { looksLikeJson, MAX_BODY_BYTES, textOf } from "../../../http/body/body.ts";
import { headerValue, mayHaveBody, NO_BYTES, withoutHeaders } from "../../../http/exchange.ts";
import type { Exchange, ExchangeRequest, ExchangeResponse, Header } from "../../../http/exchanges.ts";
import { parseUrl } from "../../../http/hosts.ts";
import { FORM_TYPE, LeftOut, lostBody, mediaType, NoCall } from "./format.ts";

/** A message as another tool kept it: its body may still be compressed, whatever the headers say. */
interface ForeignMessage {
  headers: Header[];
  chunks: Buffer[];
  /** The body's length, where the tool noted it apart from the headers. */
  size?: number | null;
}

type ForeignRequest = ForeignMessage & { method: string; url: string };
type ForeignResponse = ForeignMessage & { status: number; statusText?: string | null };

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const BINARY_TYPE = /^(image\/(?!svg)|audio\/|video\/|font\/|multipart\/)|octet-stream|pdf|zip|protobuf|eventstream/;
const TOO_LARGE = "a body is over 256 MB, the most that a tape holds\n  take that exchange out of the file";

/** Converts a foreign request and response to an exchange. */
export function plainExchange(request: ForeignRequest, response: ForeignResponse): Exchange[] {
  if (response.status < 200) throw new NoCall("it is a protocol upgrade, whose messages the file does not hold");
  const plain = plainRequest(request);
  return [{ request: plain, response: plainResponse(plain.method, response), ended: "whole" }];
}

function plainRequest(request: ForeignRequest): ExchangeRequest {
  const url = parseUrl(request.url);
  const [placeholder] = /<[^<>]{1,80}>/.exec(url ? "" : request.url) ?? [];
  if (placeholder)
    throw new LeftOut(
      `its address holds the placeholder ${placeholder}, which no request can match\n  put the value in its place in the file, and import it again`,
    );
  if (!/^https?:/i.test(url?.protocol ?? request.url))
    throw new Error("its URL does not start with http:// or https://");
  if (!url) throw new Error("its URL has no valid host and port");
  if (!/^[a-z][a-z_-]*$/i.test(request.method)) throw new Error("its method is not a word");
  const { headers, body } = decoded(request);
  requireBody("request", request, body);
  const text = textOf(body) ?? "";
  if (looksLikeJson(text) && nestsTooDeep(text)) throw new Error(`its request nests deeper than ${MAX_DEPTH} levels`);
  const type = headerValue(headers, "content-type") === undefined ? typeOf(body) : undefined;
  if (type) headers.push(["content-type", type]);
  return { method: request.method.toUpperCase(), url: url.href, headers, body };
}

function plainResponse(method: string, response: ForeignResponse): ExchangeResponse {
  const { status } = response;
  const statusText = response.statusText?.replace(/[^\t\x20-\x7e]/g, "") || undefined;
  if (!mayHaveBody(method, status)) return { status, statusText, headers: sendable(response.headers), body: NO_BYTES };
  const plain = decoded(response);
  if (!isRedirect(status)) requireBody("response", response, plain.body);
  return { status, statusText, ...plain };
}

/** Browsers keep no body of a redirect, and clients read none. */
export function isRedirect(status: number): boolean {
  return [301, 302, 303, 307, 308].includes(status);
}

/** Leaves out a message whose body the other tool dropped, or spoiled by saving bytes as text. */
function requireBody(side: "request" | "response", message: ForeignMessage, body: Buffer): void {
  const headers = sendable(message.headers);
  const size = Math.max(message.size ?? 0, Number(headerValue(headers, "content-length")) || 0);
  if (size > 0 && message.chunks.every((chunk) => chunk.length === 0)) throw lostBody(side);
  const wasGzip = body.subarray(0, 4).toString() === "\x1f\uFFFD";
  if ((wasGzip || BINARY_TYPE.test(mediaType(headers))) && body.includes("\uFFFD") && isUtf8(body))
    throw new LeftOut(`its ${side}'s body was saved as text, which lost some of its bytes`);
}

/**
 * Infers a form's content type from its body. nock stores no request headers, and a form is matched by its fields only
 * if it has that type.
 */
function typeOf(body: Buffer): string | undefined {
  const start = body.subarray(0, 4096).toString("latin1");
  const boundary = /^--([\w'()+,./:=?-]{1,70})\r\ncontent-/i.exec(start)?.[1];
  if (boundary) return `multipart/form-data; boundary=${boundary}`;
  return /^[\w%.*+[\]-]+=[\w%.*+[\]~=&-]*$/.test(start) ? FORM_TYPE : undefined;
}

/** Without HTTP/2's pseudo-headers, and with values that a client accepts. */
function sendable(headers: Header[]): Header[] {
  return headers
    .filter(([name]) => TOKEN.test(name))
    .flatMap(([name, value]) => value.split(/\r?\n/).map((line): Header => [name.toLowerCase(), line.trim()]))
    .map(
      ([name, value]): Header => [name, /[\u0100-\uffff]/.test(value) ? Buffer.from(value).toString("latin1") : value],
    )
    .filter(([, value]) => /^[\t\x20-\x7e\x80-\xff]*$/.test(value));
}

function decoded(message: ForeignMessage): { headers: Header[]; body: Buffer; chunks?: number[] } {
  const headers = sendable(message.headers);
  const sizes = message.chunks.map((chunk) => chunk.length).filter((size) => size > 0);
  if ((total(sizes) ?? 0) > MAX_BODY_BYTES) throw new Error(TOO_LARGE);
  const kept = Buffer.concat(message.chunks);
  const encodings = (headerValue(headers, "content-encoding") ?? "").toLowerCase().split(/\s*,\s*/);
  const body = encodings.reduceRight<Buffer>(decompress, kept);
  const chunks = body === kept && sizes.length > 1 ? sizes : undefined;
  return { headers: withoutHeaders(headers, /^content-encoding$/), body, ...(chunks && { chunks }) };
}

/**
 * Some tools store the decoded body but keep `content-encoding`, so a body that is not compressed is returned as it is.
 */
function decompress(body: Buffer, encoding: string): Buffer {
  if (encoding === "" || body.length === 0) return body;
  const limit = { maxOutputLength: MAX_BODY_BYTES };
  const isGzip = /gzip$/.test(encoding) && body[0] === 0x1f && body[1] === 0x8b;
  const isZstd = encoding === "zstd" && body.subarray(0, 4).toString("hex") === "28b52ffd";
  const { zstdDecompressSync } = zlib as { zstdDecompressSync?: (body: Buffer, options: object) => Buffer };
  if (isZstd && !zstdDecompressSync)
    throw new Error("a body is compressed with zstd\n  import it with Node 22.15 or later");
  try {
    // Z_SYNC_FLUSH accepts a truncated body, as from a stream that its client cancelled.
    if (isGzip) return zlib.gunzipSync(body, { ...limit, finishFlush: zlib.constants.Z_SYNC_FLUSH });
    if (isZstd && zstdDecompressSync) return zstdDecompressSync(body, limit);
    if (textOf(body) !== undefined) return body;
    if (encoding === "br") return zlib.brotliDecompressSync(body, limit);
    if (encoding !== "deflate") return body;
    return ((body[0] ?? 0) & 0x0f) === 8 ? zlib.inflateSync(body, limit) : zlib.inflateRawSync(body, limit);
  } catch (error) {
    if (codeOf(error) === "ERR_BUFFER_TOO_LARGE") throw new Error(TOO_LARGE);
    if (isGzip || isZstd)
      throw new Error(`a ${encoding} body is damaged\n  restore the file, or take that exchange out`);
    return body;
  }
}

export function isHex(text: unknown): text is string {
  return typeof text === "string" && text.length % 2 === 0 && !/[^0-9a-f]/i.test(text);
}

/** Decodes strictly. `Buffer.from` alone skips invalid characters, and would give a wrong body in silence. */
export function fromEncoded(text: string, encoding: "hex" | "base64"): Buffer {
  const isSound = encoding === "hex" ? isHex(text) : !/[^\w+/=\s-]/.test(text);
  if (!isSound) throw new Error(`a body is not valid ${encoding}`);
  return Buffer.from(text, encoding);
}
