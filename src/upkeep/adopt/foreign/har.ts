import { z } from "zod";
import { isObject } from "../../../core/json.ts";
import { jsonOf } from "../../../http/body/body.ts";
import { headerValue, mayHaveBody, ungroupHeaders } from "../../../http/exchange.ts";
import type { Exchange, Header } from "../../../http/exchanges.ts";
import { type Format, headerValuesSchema, readEach, statusSchema } from "./format.ts";
import { fromEncoded, isHex, plainExchange } from "./plain-exchange.ts";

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
    postData: z
      .object({
        mimeType: text,
        text,
        encoding: text,
        params: z.array(z.object({ name: z.string(), value: text })).nullish(),
      })
      .nullish(),
  }),
  response: z.object({
    // A browser writes 0 or -1 for a request that got no answer.
    status: z.union([statusSchema, z.literal([0, -1])], "expected an HTTP status"),
    statusText: text,
    headers: headersSchema,
    content: z
      .object({ mimeType: text, size: z.number().nullish(), text, encoding: text, _isBinary: z.boolean().optional() })
      .default({}),
  }),
});

type Entry = z.infer<typeof entrySchema>;

export const har: Format = {
  name: "har",
  recognises: (document) => isObject(document) && isObject(document.log) && "entries" in document.log,
  read(document, warn) {
    const { entries } = (document as { log: { entries: unknown } }).log;
    const read = readEach(entries, "log.entries", entrySchema, (entry, place) => {
      const lack = whatLacks(entry);
      if (lack) warn(`${place} is left out: ${lack}`);
      const rank = { order: entry._order, started: Date.parse(entry.startedDateTime) || 0 };
      return lack ? [] : exchangeOf(entry).map((exchange) => ({ ...rank, exchange }));
    });
    // Polly sorts its file by a hash; `_order` counts the repeats of one request.
    return read.sort((a, b) => a.order - b.order || a.started - b.started).map(({ exchange }) => exchange);
  },
};

function whatLacks({ request, response: { status, content } }: Entry): string | undefined {
  if (/^(data|blob|wss?|file|[\w-]+-extension):/.test(request.url) || status === 101) return "it is not an HTTP call";
  if (status <= 0) return "it got no response";
  const hasBody = mayHaveBody(request.method, status) && (content.size ?? 0) > 0;
  return hasBody && typeof content.text !== "string" ? "the file does not hold its response's body" : undefined;
}

function exchangeOf({ request, response }: Entry): Exchange[] {
  const { postData } = request;
  const fields = (postData?.params ?? []).map(({ name, value }): [string, string] => [name, value ?? ""]);
  const sent = postData?.text || new URLSearchParams(fields).toString();
  return plainExchange(
    {
      ...request,
      headers: typed(request.headers, postData?.mimeType),
      chunks: [postData?.encoding === "base64" ? fromEncoded(sent, "base64") : Buffer.from(sent)],
    },
    { ...response, headers: typed(response.headers, response.content.mimeType), chunks: chunksOf(response) },
  );
}

function typed(headers: Header[], type: string | null | undefined): Header[] {
  return type && headerValue(headers, "content-type") === undefined ? [...headers, ["content-type", type]] : headers;
}

/** Polly keeps a compressed body as a JSON list of chunks: base64 now, hex before version 6. */
function chunksOf({ content, headers }: Entry["response"]): Buffer[] {
  const body = content.text ?? "";
  const encoding = content.encoding === "base64" ? "base64" : content._isBinary ? "hex" : undefined;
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
