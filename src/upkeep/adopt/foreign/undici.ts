import { z } from "zod";
import { isObject } from "../../../core/json.ts";
import { type Format, headersSchema as headers, readEach, statusSchema } from "./format.ts";
import { fromEncoded, plainExchange } from "./plain-exchange.ts";

const responseSchema = z.object({ statusCode: statusSchema, headers, body: z.string().default("") });
const snapshotSchema = z
  .object({
    request: z.object({ method: z.string(), url: z.string(), headers, body: z.string().nullish() }),
    responses: z.array(responseSchema).optional(),
    response: responseSchema.optional(),
  })
  .refine(({ responses, response }) => responses ?? response, "it has no responses");

/** A list of `{ hash, snapshot }`; an older file is an object of snapshots by hash. */
function snapshotsOf(document: unknown): unknown[] {
  if (Array.isArray(document)) return document.map((item) => (isObject(item) ? item.snapshot : undefined));
  return isObject(document) ? Object.values(document) : [];
}

export const undiciSnapshots: Format = {
  name: "undici",
  recognises: (document) =>
    snapshotsOf(document).some((one) => isObject(one) && "request" in one && ("responses" in one || "response" in one)),
  read: (document, warn) =>
    readEach(snapshotsOf(document), "snapshots", snapshotSchema, ({ request, responses, response }, place) => {
      // undici stores `String(body)`, so a stream or a form is lost as "[object …]".
      if (/^\[object \w+\]$/.test(request.body ?? "")) {
        warn(`${place} is left out: the file does not hold its request's body`);
        return [];
      }
      return (responses ?? (response ? [response] : [])).flatMap(({ statusCode, headers, body }) =>
        plainExchange(
          { ...request, chunks: [Buffer.from(request.body ?? "")] },
          { status: statusCode, headers, chunks: [fromEncoded(body, "base64")] },
        ),
      );
    }),
};
