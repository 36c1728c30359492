import { z } from "zod";
import type { Awaitable } from "../../core/awaitable.ts";
import { memoized } from "../../core/memo.ts";
import { schemaForm } from "../../fingerprint/schema-form.ts";
import type { Schema } from "../declare/options.ts";

/** The parts of a schema that can run the user's code, which may be asynchronous. A recursive part may hide one. */
const MAY_WAIT = /"(custom|transform|pipe|promise|function|property|recursive)/;
const mayWait = memoized((schema: Schema) => MAY_WAIT.test(JSON.stringify(schemaForm(schema))));

/** Parses at once where nothing in the schema can be asynchronous. */
export function parseWith(schema: Schema, value: unknown): Awaitable<z.ZodSafeParseResult<unknown>> {
  return mayWait(schema) ? z.safeParseAsync(schema, value) : z.safeParse(schema, value);
}
