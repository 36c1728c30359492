import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { pathTo } from "../../core/json.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import { indent } from "../../core/text.ts";
import { plainJson } from "../../fingerprint/values.ts";
import { isSchema } from "../../flow/declare/definition.ts";
import type { Schema } from "../../flow/declare/options.ts";
import { filled, givenExamples } from "../../testing/example.ts";
import { madeUpCall, type Subject } from "./subject.ts";

/** Takes every example, of a schema or of any part of it, through the schema that it was given to. */
export async function checkExamples({ definition, calls, problem, project }: Subject): Promise<void> {
  const real = calls[0]?.context;
  const call = real ?? madeUpCall(definition, project.root);
  for (const root of ["params", "output"] as const) {
    for (const [schema, path] of partsOf(definition.options[root], root)) {
      for (const [index, example] of givenExamples(schema).entries()) {
        const name = `examples[${index}] of ${path}`;
        // An example filled in from a made-up call has the right type, but may not have the right format.
        const isGuess = !real && /\{(unit|key|params\.)/.test(JSON.stringify(plainJson(example)));
        try {
          const { error } = await z.safeParseAsync(schema, root === "output" ? filled(example, call) : example);
          const issues = error?.issues.filter(({ code }) => !isGuess || /invalid_type|unrecognized/.test(code)) ?? [];
          if (issues.length === 0) continue;
          const problems = schemaProblems(schema, new z.core.$ZodError(issues), path).join("\n");
          problem("bad_example", `${name} does not fit its schema\n${indent(problems)}`);
        } catch (error) {
          if (!isGuess) problem("bad_example", `${name} cannot be used: ${messageOf(error)}`);
        }
      }
    }
  }
}

/** A schema and every schema inside it, each with the path of the value that it describes. */
function partsOf(root: Schema | undefined, name: string): Map<Schema, string> {
  const parts = new Map<Schema, string>();
  const visit = (schema: unknown, path: string, depth: number): void => {
    // A getter can return a new schema each time, so recursion is also cut off by depth.
    if (!isSchema(schema) || parts.has(schema) || depth > 12) return;
    parts.set(schema, path);
    const { shape = {}, checks, ...fields } = schema._zod.def as z.core.$ZodTypeDef & { shape?: object };
    for (const [key, field] of Object.entries(shape)) visit(field, pathTo(path, key), depth + 1);
    for (const [key, inner] of Object.entries(fields)) {
      const isMember = ["element", "valueType", "items", "rest"].includes(key);
      for (const part of [inner].flat()) visit(part, isMember ? `${path}[]` : path, depth + 1);
    }
    if (fields.type === "lazy") visit((schema as z.core.$ZodLazy)._zod.innerType, path, depth + 1);
  };
  visit(root, name, 0);
  return parts;
}
