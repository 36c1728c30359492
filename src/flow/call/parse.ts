import { z } from "zod";
import { type Awaitable, andThen } from "../../core/awaitable.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import type { Schema } from "../declare/options.ts";

/**
 * As `safeParseAsync` in zod's `v4/core/parse.ts`, but with no promise unless the schema really waits. Calls claim their
 * files once their params are parsed, so a needless wait would let a later call go first. `root` names the value.
 */
export function parseWith(
  schema: Schema,
  given: unknown,
  root: string,
): Awaitable<{ value: unknown; problems: string[] }> {
  const context = { async: true };
  return andThen(schema._zod.run({ value: given, issues: [] }, context), ({ value, issues }) => {
    const finalized = issues.map((issue) => z.core.util.finalizeIssue(issue, context, z.config()));
    return { value, problems: issues.length > 0 ? schemaProblems(schema, new z.ZodError(finalized), root) : [] };
  });
}
