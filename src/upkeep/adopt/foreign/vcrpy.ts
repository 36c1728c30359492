import { z } from "zod";
import { isObject } from "../../../core/json.ts";
import { type Format, headersSchema as headers, readEach, statusSchema } from "./format.ts";
import { plainExchange } from "./plain-exchange.ts";

const anything = z.unknown().optional();

const interactionSchema = z.object({
  request: z.object({ method: z.string(), uri: z.string(), headers, body: anything, parsed_body: anything }),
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

export const vcrpy: Format = {
  name: "vcrpy",
  recognises: (document) => isObject(document) && "interactions" in document,
  read: (document) =>
    readEach((document as { interactions: unknown }).interactions, "interactions", interactionSchema, (kept) => {
      const { request, response } = kept;
      const status = response.status?.code ?? response.status_code;
      if (status === undefined) throw new Error("its response has no status");
      const received = bodyOf(response.parsed_body, response.body ?? response.content);
      return plainExchange(
        { ...request, url: request.uri, chunks: [bodyOf(request.parsed_body, request.body)] },
        { status, statusText: response.status?.message, headers: response.headers, chunks: [received] },
      );
    }),
};

function bodyOf(parsed: unknown, body: unknown): Buffer {
  if (parsed !== undefined) return Buffer.from(jsonText(parsed));
  if (Buffer.isBuffer(body)) return body;
  if (typeof body === "string" || body === undefined || body === null) return Buffer.from(body ?? "");
  if (isObject(body) && "string" in body) return bodyOf(undefined, body.string);
  // A pickled `BytesIO`: its state starts with its content.
  if (isObject(body) && Array.isArray(body.state) && Buffer.isBuffer(body.state[0])) return body.state[0];
  return Buffer.from(jsonText(body));
}

/** Like `JSON.stringify`, but writes a BigInt as a number, so that a 64-bit id keeps its digits. */
function jsonText(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Buffer.isBuffer(value)) return JSON.stringify(value.toString());
  if (Array.isArray(value)) return `[${value.map(jsonText).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${jsonText(item)}`);
  return `{${members.join()}}`;
}
