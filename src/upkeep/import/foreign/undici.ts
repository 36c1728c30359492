import { z } from "zod";
import { isObject } from "../../../core/json.ts";
import { headerValue } from "../../../http/exchange.ts";
import type { Header } from "../../../http/exchanges.ts";
import { fieldsOf, itemsOf } from "../../../http/models/parts.ts";
import {
  type Format,
  headersSchema as headers,
  lostBody,
  mediaType,
  readEach,
  savedRequestBody,
  statusSchema,
} from "./format.ts";
import { fromEncoded, plainExchange } from "./plain-exchange.ts";

const responseSchema = z.object({ statusCode: statusSchema, headers, body: z.string().default("") });
const snapshotSchema = z
  .object({
    request: z.object({ method: z.string(), url: z.string(), headers, body: z.unknown().optional() }),
    responses: z.array(responseSchema).optional(),
    response: responseSchema.optional(),
  })
  .refine(({ responses, response }) => responses ?? response, "it has no responses");

/** A list of `{ hash, snapshot }`; an older file is an object of snapshots by hash. */
function snapshotsOf(document: unknown): unknown[] {
  return Array.isArray(document)
    ? itemsOf(document).map(({ snapshot }) => snapshot)
    : Object.values(fieldsOf(document));
}

export const undiciSnapshots: Format = {
  name: "undici",
  recognises: (document) =>
    snapshotsOf(document).some((one) => isObject(one) && "request" in one && ("responses" in one || "response" in one)),
  read: (document, source) =>
    readEach(snapshotsOf(document), "snapshots", source, snapshotSchema, ({ request, responses, response }) => {
      const sent = requestBody(request.body, request.headers);
      return (responses ?? (response ? [response] : [])).flatMap(({ statusCode, headers, body }) =>
        plainExchange(
          { ...request, chunks: [sent] },
          { status: statusCode, headers, chunks: [fromEncoded(body, "base64")] },
        ),
      );
    }),
};

/** undici stores `String(body)`. So a stream or a form is lost as `[object …]`, and a Uint8Array becomes `104,105`. */
function requestBody(body: unknown, sent: Header[]): Buffer {
  if (typeof body !== "string") return savedRequestBody(body, sent);
  if (/^\[object \w+\]$/.test(body)) throw lostBody("request");
  const isText = mediaType(sent).startsWith("text/") || Number(headerValue(sent, "content-length")) === body.length;
  const numbers = isText || /[^\d,]/.test(body) ? [] : body.split(",");
  const isBytes = numbers.length > 1 && numbers.every((number) => String(Number(number) & 255) === number);
  return isBytes ? Buffer.from(numbers.map(Number)) : Buffer.from(body);
}
