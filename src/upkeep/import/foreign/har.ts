import { z } from "zod";
import { jsonOf } from "../../../http/body/body.ts";
import { headerValue, mayHaveBody, ungroupHeaders } from "../../../http/exchange.ts";
import type { Exchange, Header } from "../../../http/exchanges.ts";
import { fieldsOf } from "../../../http/models/parts.ts";
import {
  type Format,
  formText,
  headerValuesSchema,
  isJsonType,
  jsonText,
  lostBody,
  mediaType,
  NoCall,
  readEach,
  type Source,
  savedRequestBody,
  statusSchema,
} from "./format.ts";
import { fromEncoded, isHex, isRedirect, plainExchange } from "./plain-exchange.ts";

const text = z.string().nullish();
const headersSchema = z
  .array(z.object({ name: z.string(), value: headerValuesSchema }))
  .default([])
  .transform((headers) => headers.flatMap(({ name, value }) => ungroupHeaders({ [name]: value })));

const entrySchema = z.object({
  _order: z.number().default(0),
  startedDateTime: z.string().default(""),
  request: z.object({
    method: z.string(),
    url: z.string(),
    headers: headersSchema,
    bodySize: z.number().nullish(),
    postData: z
      .object({
        mimeType: text,
        text: z.unknown().optional(),
        encoding: text,
        _file: text,
        params: z.array(z.object({ name: z.string(), value: z.unknown().optional() })).nullish(),
      })
      .nullish(),
  }),
  response: z.object({
    // A browser writes 0 or -1 for a request that got no answer.
    status: z.union([statusSchema, z.literal([0, -1])], "expected an HTTP status"),
    statusText: text,
    headers: headersSchema,
    content: z
      .object({
        mimeType: text,
        size: z.number().nullish(),
        text,
        encoding: text,
        _file: text,
        _isBinary: z.boolean().optional(),
      })
      .default({}),
  }),
});

type Entry = z.infer<typeof entrySchema>;

export const har: Format = {
  name: "har",
  recognises: (document) => "entries" in fieldsOf(fieldsOf(document).log),
  read(document, source) {
    const { entries } = fieldsOf(fieldsOf(document).log);
    const read = readEach(entries, "log.entries", source, entrySchema, (entry) => {
      const rank = { order: entry._order, started: Date.parse(entry.startedDateTime) || 0 };
      return exchangeOf(entry, source).map((exchange) => ({ ...rank, exchange }));
    });
    // Polly sorts its file by a hash; `_order` counts the repeats of one request.
    return read.sort((a, b) => a.order - b.order || a.started - b.started).map(({ exchange }) => exchange);
  },
};

function exchangeOf(entry: Entry, source: Source): Exchange[] {
  const { request, response } = entry;
  if (/^(data|blob|wss?|file|[\w-]+-extension):/.test(request.url) || response.status === 101)
    throw new NoCall("it is not an HTTP call");
  if (response.status <= 0) throw new NoCall("it got no response");
  const sent = typed(request.headers, request.postData?.mimeType);
  return plainExchange(
    { ...request, headers: sent, size: request.bodySize, chunks: [requestBody(request, sent, source)] },
    {
      ...response,
      headers: typed(response.headers, response.content.mimeType),
      size: response.content.size,
      chunks: responseChunks(entry, source),
    },
  );
}

function requestBody({ method, postData }: Entry["request"], headers: Header[], source: Source): Buffer {
  if (!postData) return Buffer.alloc(0);
  const { text: kept, _file: file, encoding, mimeType, params } = postData;
  if (file) return source.attachment(file);
  if (typeof kept === "string" && encoding === "base64") return fromEncoded(kept, "base64");
  if (kept) return savedRequestBody(kept, headers);
  const fields = (params ?? []).map(({ name, value }): [string, unknown] => [name, value]);
  // Polly notes the type of a body that is not text, and nothing else of it.
  const isLost =
    fields.length === 0 ? kept !== "" && mimeType && method !== "GET" : /^multipart/.test(mediaType(headers));
  if (isLost) throw lostBody("request");
  return Buffer.from(
    fields.length > 0 && isJsonType(headers) ? jsonText(Object.fromEntries(fields)) : formText(fields),
  );
}

/** Playwright may keep a body in a file of its own, and gives -1 as the size of one that it did not measure. */
function responseChunks({ request, response }: Entry, source: Source): Buffer[] {
  const { status, content, headers } = response;
  if (content._file) return [source.attachment(content._file)];
  const isEmpty = content.size === 0 || headerValue(headers, "content-length") === "0";
  if (typeof content.text !== "string" && !isEmpty && mayHaveBody(request.method, status) && !isRedirect(status))
    throw lostBody("response");
  return chunksOf(response);
}

function typed(headers: Header[], type: string | null | undefined): Header[] {
  return type && headerValue(headers, "content-type") === undefined ? [...headers, ["content-type", type]] : headers;
}

/** Polly keeps a compressed body as a JSON list of chunks: base64 now, hex before version 6. */
function chunksOf({ content, headers }: Entry["response"]): Buffer[] {
  const body = content.text ?? "";
  const olderEncoding = content._isBinary ? "hex" : undefined;
  const encoding = content.encoding === "base64" ? "base64" : olderEncoding;
  const isCompressed = headerValue(headers, "content-encoding") !== undefined;
  const list = body.startsWith('["') && (encoding || isCompressed) ? jsonOf(body) : undefined;
  if (Array.isArray(list) && encoding)
    return list.map((chunk) => fromEncoded(typeof chunk === "string" ? chunk : "?", encoding));
  // Nothing marks the chunks as hex, so they must start like gzip. Otherwise a reply that is a list of ids would be
  // decoded.
  if (Array.isArray(list) && list.every(isHex) && list[0]?.startsWith("1f8b")) {
    return list.map((chunk) => Buffer.from(chunk, "hex"));
  }
  return [encoding ? fromEncoded(body, encoding) : Buffer.from(body)];
}
