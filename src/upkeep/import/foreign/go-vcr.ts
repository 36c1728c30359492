import { z } from "zod";
import { fieldsOf, itemsOf } from "../../../http/models/parts.ts";
import {
  FORM_TYPE,
  type Format,
  formText,
  headersSchema as headers,
  mediaType,
  readEach,
  statusSchema,
} from "./format.ts";
import { plainExchange } from "./plain-exchange.ts";

const message = z.object({
  headers,
  body: z.union([z.string(), z.instanceof(Buffer)], "expected text").nullish(),
  content_length: z.number().nullish(),
});

const interactionSchema = z.object({
  request: message.extend({
    method: z.string(),
    url: z.string(),
    form: z.record(z.string(), z.array(z.string())).nullish(),
  }),
  response: message.extend({ code: statusSchema, status: z.string().nullish() }),
});

/** Its cassettes have a list of `interactions` as vcrpy's do, but a request has a `url` in place of a `uri`. */
export const goVcr: Format = {
  name: "go-vcr",
  recognises: (document) => itemsOf(fieldsOf(document).interactions).some(({ request }) => "url" in fieldsOf(request)),
  read: (document, source) =>
    readEach(fieldsOf(document).interactions, "interactions", source, interactionSchema, exchangeOf),
};

function exchangeOf({ request, response }: z.infer<typeof interactionSchema>) {
  // Go puts the query's fields into `form` too.
  const query = new URLSearchParams(request.url.split("?")[1]);
  const fields = Object.entries(request.form ?? {}).filter(([name]) => !query.has(name));
  const sent = request.body || (mediaType(request.headers) === FORM_TYPE ? formText(fields) : "");
  return plainExchange(
    { ...request, size: request.content_length, chunks: [Buffer.from(sent)] },
    {
      status: response.code,
      statusText: response.status?.replace(/^\d+ ?/, ""),
      headers: response.headers,
      size: response.content_length,
      chunks: [Buffer.from(response.body ?? "")],
    },
  );
}
