import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { isObject } from "../../../core/json.ts";
import { headerValue } from "../../../http/exchange.ts";
import type { Header } from "../../../http/exchanges.ts";
import { type Format, headersSchema, readEach, statusSchema } from "./format.ts";
import { fromEncoded, isHex, plainExchange } from "./plain-exchange.ts";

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
  read: (document) =>
    readEach(document, "", definitionSchema, (kept) => {
      const { method, status, response } = kept;
      const headers = kept.rawHeaders.length > 0 ? kept.rawHeaders : kept.headers;
      const sent = kept.reqheaders;
      const url = kept.scope.replace(/\/$/, "") + kept.path;
      return plainExchange(
        { method, url, headers: sent, chunks: [requestBody(kept.body, sent)] },
        { status, headers, chunks: responseChunks(response, headers, kept.responseIsBinary === true) },
      );
    }),
};

/** A body's bytes. nock stores a JSON body parsed, so it is serialised again. */
function printed(body: unknown): Buffer {
  return Buffer.from(typeof body === "string" ? body : (JSON.stringify(body) ?? ""));
}

/** nock stores a binary request body as hex without marking it, so that has to be inferred. */
function requestBody(body: unknown, headers: Header[]): Buffer {
  const mayBeBinary = isHex(body) && !/^text\//.test(headerValue(headers, "content-type") ?? "");
  const bytes = mayBeBinary ? Buffer.from(body, "hex") : undefined;
  return bytes && !isUtf8(bytes) ? bytes : printed(body ?? "");
}

function responseChunks(body: unknown, headers: Header[], isBinary: boolean): Buffer[] {
  if (headerValue(headers, "content-encoding") !== undefined && Array.isArray(body) && body.every(isHex)) {
    return body.map((chunk) => Buffer.from(chunk, "hex"));
  }
  return [isBinary && typeof body === "string" ? fromEncoded(body, "hex") : printed(body)];
}
