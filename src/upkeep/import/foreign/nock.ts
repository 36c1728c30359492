import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { orNothing } from "../../../core/fallible.ts";
import { isObject } from "../../../core/json.ts";
import { headerValue } from "../../../http/exchange.ts";
import type { Header } from "../../../http/exchanges.ts";
import { type Format, headersSchema, isJsonType, mediaType, readEach, statusSchema } from "./format.ts";
import { fromEncoded, isHex, plainExchange } from "./plain-exchange.ts";

/** The hex digits of a SHA-512. */
const LONGEST_DIGEST = 128;

const definitionSchema = z.object({
  scope: z.string(),
  method: z.string().default("GET"),
  path: z.string(),
  body: z.unknown().optional(),
  status: statusSchema.default(200),
  response: z.unknown().optional(),
  rawHeaders: headersSchema,
  headers: headersSchema,
  reqheaders: headersSchema,
  responseIsBinary: z.boolean().optional(),
});

export const nockBack: Format = {
  name: "nock",
  // nock writes an empty list for a test that made no call.
  recognises: (document) =>
    Array.isArray(document) &&
    (document.length === 0 || document.some((item) => isObject(item) && "scope" in item && "path" in item)),
  read: (document, source) =>
    readEach(document, "", source, definitionSchema, (kept) => {
      const { method, status, response } = kept;
      const headers = kept.rawHeaders.length > 0 ? kept.rawHeaders : kept.headers;
      const sent = kept.reqheaders;
      const url = kept.scope.replace(/\/$/, "") + kept.path;
      return plainExchange(
        { method, url, headers: sent, chunks: [requestBody(kept.body, sent)] },
        { status, headers, chunks: responseChunks(response, headers, kept.responseIsBinary) },
      );
    }),
};

/** A body's bytes. nock stores a JSON body parsed, so it is serialised again. */
function printed(body: unknown, headers: Header[]): Buffer {
  const isText = typeof body === "string" && !wasJsonString(body, headers);
  return Buffer.from(isText ? body : (JSON.stringify(body) ?? ""));
}

/** nock stores the JSON `"tea"` and the text `tea` alike. */
function wasJsonString(text: string, headers: Header[]): boolean {
  const length = Number(headerValue(headers, "content-length"));
  if (length === Buffer.byteLength(text) || !isJsonType(headers)) return false;
  if (length === Buffer.byteLength(JSON.stringify(text))) return true;
  // A fixture that was written by hand may hold its JSON as text, and a server may mislabel a page or cut a reply short.
  return !/^\s*([[{<]|$)/.test(text) && orNothing(() => JSON.parse(text)) === undefined;
}

/** nock stores a binary request body as hex without marking it, so that has to be inferred. */
function requestBody(body: unknown, headers: Header[]): Buffer {
  const mayBeBinary = isHex(body) && !/^text\//.test(headerValue(headers, "content-type") ?? "");
  const bytes = mayBeBinary ? Buffer.from(body, "hex") : undefined;
  return bytes && !isUtf8(bytes) ? bytes : printed(body ?? "", headers);
}

function responseChunks(body: unknown, headers: Header[], isBinary = isUnmarkedHex(body, headers)): Buffer[] {
  if (headerValue(headers, "content-encoding") !== undefined && Array.isArray(body) && body.every(isHex)) {
    return body.map((chunk) => Buffer.from(chunk, "hex"));
  }
  return [isBinary && typeof body === "string" ? fromEncoded(body, "hex") : printed(body, headers)];
}

/** Older versions of nock store a binary reply as hex, and do not mark it. A text, such as a digest, may look the same. */
function isUnmarkedHex(body: unknown, headers: Header[]): boolean {
  if (!isHex(body) || isUtf8(Buffer.from(body, "hex"))) return false;
  const length = Number(headerValue(headers, "content-length"));
  if (length === body.length || length === body.length / 2) return length < body.length;
  if (headerValue(headers, "content-encoding") !== undefined) return true;
  const type = mediaType(headers);
  return type === "" ? body.length > LONGEST_DIGEST : !/^text\/|json|xml|urlencoded/.test(type);
}
