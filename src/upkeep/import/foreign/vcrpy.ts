import { z } from "zod";
import { isObject } from "../../../core/json.ts";
import type { Header } from "../../../http/exchanges.ts";
import { fieldsOf, itemsOf } from "../../../http/models/parts.ts";
import {
  FORM_TYPE,
  type Format,
  formText,
  headersSchema,
  jsonText,
  lostBody,
  mediaType,
  readEach,
  statusSchema,
} from "./format.ts";
import { plainExchange } from "./plain-exchange.ts";

const anything = z.unknown().optional();
const pairsSchema = z.array(z.tuple([z.string(), z.unknown()]));

/** Before vcrpy 1, a request's headers are a pickled set of pairs, and a response's are lines as they came. */
const headers = z.preprocess((kept) => {
  if (!Array.isArray(kept)) return kept;
  if (kept.length === 1 && pairsSchema.safeParse(kept[0]).success) return kept[0];
  const lines = kept.map((line) => (typeof line === "string" ? /^([\w-]+):(.*)$/s.exec(line)?.slice(1) : undefined));
  return lines.every(Boolean) ? lines.map((line) => line?.map((part) => part.trim())) : kept;
}, headersSchema);

/** Before vcrpy 1, a request has its URL in parts. */
function withUri(request: unknown): unknown {
  const parts = z
    .object({ protocol: z.string(), host: z.string(), port: z.int(), path: z.string() })
    .safeParse(request);
  if (!parts.success) return request;
  const { protocol, host, port, path } = parts.data;
  return { uri: `${protocol}://${host}:${port}${path}`, ...(request as object) };
}

const interactionSchema = z.object({
  request: z.preprocess(
    withUri,
    z.object({ method: z.string(), uri: z.string(), headers, body: anything, parsed_body: anything }),
  ),
  response: z.object({
    status: z.object({ code: statusSchema, message: z.string().nullish() }).optional(),
    headers,
    body: anything,
    parsed_body: anything,
    // Before vcrpy 6, httpx cassettes have these two fields instead.
    status_code: statusSchema.optional(),
    content: anything,
  }),
});

/** aiohttp's `FormData`, pickled. Each field is its options, its headers and its value. */
const formDataSchema = z.object({
  _is_multipart: z.literal(false),
  _fields: z.array(z.tuple([z.tuple([pairsSchema]), z.unknown(), z.unknown()])).min(1),
});

export const vcrpy: Format = {
  name: "vcrpy",
  recognises: (document) =>
    "interactions" in fieldsOf(document) || itemsOf(document).some(({ request }) => "protocol" in fieldsOf(request)),
  read(document, source) {
    const [list, place] = isObject(document) ? [document.interactions, "interactions"] : [document, ""];
    return readEach(list, place, source, interactionSchema, ({ request, response }) => {
      const status = response.status?.code ?? response.status_code;
      if (status === undefined) throw new Error("its response has no status");
      const received = responseBody(response.parsed_body, response.body ?? response.content);
      return requestBodies(request.parsed_body, request.body, request.headers).flatMap((sent) =>
        plainExchange(
          { ...request, url: request.uri, chunks: [sent] },
          { status, statusText: response.status?.message, headers: response.headers, chunks: [received] },
        ),
      );
    });
  },
};

/** Undefined for a body that was kept as a value. */
function bytesOf(body: unknown): Buffer | undefined {
  if (Buffer.isBuffer(body)) return body;
  if (typeof body === "string" || body === undefined || body === null) return Buffer.from(body ?? "");
  // A pickled `BytesIO`: its state starts with its content.
  if (isObject(body) && Array.isArray(body.state) && Buffer.isBuffer(body.state[0])) return body.state[0];
  // A pickled iterator, whose argument is its chunks.
  const list = isObject(body) ? body.args : body;
  const chunks: unknown[] = Array.isArray(list) ? list.flat() : [];
  return chunks.length > 0 && chunks.every(Buffer.isBuffer) ? Buffer.concat(chunks) : undefined;
}

function responseBody(parsed: unknown, body: unknown): Buffer {
  if (parsed !== undefined) return Buffer.from(jsonText(parsed));
  // With aiohttp, a response that has no body is `{}`.
  const kept = isObject(body) && ("string" in body || Object.keys(body).length === 0) ? body.string : body;
  return bytesOf(kept) ?? Buffer.from(jsonText(kept));
}

/**
 * With aiohttp, a cassette has the dict that was given as `data` or as `json`, and does not say which. Where no header
 * tells, and it could be a form, this gives both.
 */
function requestBodies(parsed: unknown, body: unknown, sent: Header[]): Buffer[] {
  const type = mediaType(sent);
  const kept = parsed ?? (isObject(body) && Object.keys(body).join() === "string" ? body.string : body);
  const bytes = parsed === undefined ? bytesOf(kept) : undefined;
  if (bytes) return [bytes];
  if (isObject(kept) && "_is_multipart" in kept) {
    const form = formDataSchema.safeParse(kept).data;
    if (!form) throw lostBody("request");
    return [
      Buffer.from(formText(form._fields.map(([[options], , value]) => [String(new Map(options).get("name")), value]))),
    ];
  }
  const json = Buffer.from(jsonText(kept));
  const fields = isObject(kept) ? Object.entries(kept) : pairsSchema.safeParse(kept).data;
  if (!fields) return [json];
  if (type === FORM_TYPE) return [Buffer.from(formText(fields))];
  const isFlat = fields.length > 0 && fields.every(([, value]) => ![value].flat().some(isObject));
  return type === "" && parsed === undefined && isFlat ? [json, Buffer.from(formText(fields))] : [json];
}
