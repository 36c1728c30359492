/** What the readers of other tools' formats share: headers, lists of entries, and bodies that were kept as values. */

import { z } from "zod";
import { messageOf } from "../../../core/errors.ts";
import { isObject } from "../../../core/json.ts";
import { schemaProblems } from "../../../core/schema-problems.ts";
import { headerValue, ungroupHeaders } from "../../../http/exchange.ts";
import type { Exchange, Header } from "../../../http/exchanges.ts";

/** A reader for one other tool's recording format. */
export interface Format {
  name: string;
  recognises(document: unknown): boolean;
  /** Throws an error that says what is wrong, and where. */
  read(document: unknown, source: Source): Exchange[];
}

/** The file that is being read. */
export interface Source {
  /** Hears of each entry that is left out. `isCall` says that a client was given an answer, which a tape will lack. */
  leftOut(message: string, isCall: boolean): void;
  /** The bytes of a file that the recording names, beside it. */
  attachment(name: string): Buffer;
}

/** Thrown for a call that could not be played truly. It is left out, and the import goes on and fails at its end. */
export class LeftOut extends Error {}

/** Thrown for an entry that holds no answer to lose. It is left out with a warning. */
export class NoCall extends LeftOut {}

export function lostBody(side: "request" | "response"): LeftOut {
  return new LeftOut(`the file does not hold its ${side}'s body\n  record that call with flowtape`);
}

const scalarSchema = z.union([z.string(), z.number(), z.boolean(), z.bigint(), z.instanceof(Buffer)]);
export const headerValuesSchema = z.union([scalarSchema, z.array(scalarSchema)], "expected text").nullish();

const headerListSchema = z.array(z.union([headerValuesSchema, z.tuple([scalarSchema, headerValuesSchema])]));

/** Headers, as an object by name, a list of pairs, or a flat list of names and values. */
export const headersSchema = z
  .union([z.record(z.string(), headerValuesSchema), headerListSchema], "expected names and their values")
  .nullish()
  .transform((headers) => {
    if (!Array.isArray(headers)) return ungroupHeaders(headers ?? {});
    const isPairs = headers.every((pair) => Array.isArray(pair) && pair.length === 2);
    const flat = isPairs ? headers.flat() : headers;
    return flat.flatMap((name, at) => (at % 2 ? [] : ungroupHeaders({ [String(name)]: flat[at + 1] })));
  });

export const statusSchema = z.int().min(100).max(999);

/** The items of a list, each checked by `schema` and turned into exchanges. `place` is the list's path in its file. */
export function readEach<Item, Result>(
  items: unknown,
  place: string,
  source: Source,
  schema: z.ZodType<Item>,
  read: (item: Item, place: string) => Result[],
): Result[] {
  if (!Array.isArray(items)) throw new Error(`${place} is not a list`);
  return items.flatMap((item, index) => {
    const at = `${place}[${index}]`;
    const checked = schema.safeParse(item);
    if (!checked.success) throw new Error(schemaProblems(schema, checked.error, at)[0]);
    try {
      return read(checked.data, at);
    } catch (error) {
      if (!(error instanceof LeftOut)) throw new Error(`${at}: ${messageOf(error)}`);
      source.leftOut(`${at} is left out: ${error.message}`, !(error instanceof NoCall));
      return [];
    }
  });
}

export const FORM_TYPE = "application/x-www-form-urlencoded";

/** What `JSON.stringify` makes of a Buffer. */
const bufferSchema = z.object({ type: z.literal("Buffer"), data: z.array(z.int().min(0).max(255)) });

/** The content type without its parameters; empty if there is none. */
export function mediaType(headers: Header[]): string {
  return (headerValue(headers, "content-type") ?? "").replace(/;.*/s, "").trim().toLowerCase();
}

export function isJsonType(headers: Header[]): boolean {
  return /[/+]json$/.test(mediaType(headers));
}

/** Like `JSON.stringify`, but writes a BigInt as a number, so that a 64-bit id keeps its digits. */
export function jsonText(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Buffer.isBuffer(value)) return JSON.stringify(value.toString());
  if (Array.isArray(value)) return `[${value.map(jsonText).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${jsonText(item)}`);
  return `{${members.join()}}`;
}

/** A URL-encoded form. A list repeats its name, and an object's fields are written `name[field]`. */
export function formText(fields: [name: string, value: unknown][]): string {
  const pairs = (name: string, value: unknown): [string, string][] => {
    if (Buffer.isBuffer(value) || typeof value !== "object" || value === null) return [[name, String(value ?? "")]];
    return Object.entries(value).flatMap(([key, item]) =>
      pairs(Array.isArray(value) && !isObject(item) ? name : `${name}[${key}]`, item),
    );
  };
  return new URLSearchParams(fields.flatMap(([name, value]) => pairs(name, value))).toString();
}

/** A request's body that a JavaScript recorder saved as it was given: text, a Buffer, or an object. */
export function savedRequestBody(body: unknown, headers: Header[]): Buffer {
  if (typeof body === "string" || body === undefined || body === null) return Buffer.from(body ?? "");
  if (Buffer.isBuffer(body)) return body;
  const buffer = bufferSchema.safeParse(body);
  if (buffer.success) return Buffer.from(buffer.data.data);
  if (isJsonType(headers) || typeof body !== "object") return Buffer.from(jsonText(body));
  const fields = Object.entries(body);
  // A stream, a Blob and a FormData are all saved as `{}`.
  if (fields.length === 0 || mediaType(headers).startsWith("multipart/")) throw lostBody("request");
  return Buffer.from(mediaType(headers) === FORM_TYPE ? formText(fields) : jsonText(body));
}
