import type { z } from "zod";
import { pathTo } from "./json.ts";
import { suggest } from "./nearest.ts";

/** One line for each thing that `schema` refused, with its path; a mistyped key comes with the nearest right one. */
export function schemaProblems(schema: z.core.$ZodType, error: z.core.$ZodError, root = ""): string[] {
  return error.issues.flatMap((issue) => describe(schema, issue, [], root));
}

function describe(schema: z.core.$ZodType, issue: z.core.$ZodIssue, parent: PropertyKey[], root: string): string[] {
  const path = [...parent, ...issue.path];
  const place = path.reduce<string>(pathTo, root);
  if (issue.code === "unrecognized_keys") {
    const known = new Set(keysAt(schema, path));
    return issue.keys.map((key) => `unknown key "${key}"${place && ` in ${place}`}${suggest(key, known)}`);
  }
  if (issue.code === "invalid_union") {
    // A union branch whose type fitted, and whose errors all lie deeper, is the one that the author meant. Only its
    // errors are shown.
    const meant = issue.errors.filter((branch) =>
      branch.every((inner) => inner.path.length > 0 || inner.code === "unrecognized_keys"),
    );
    const [closest] = meant.sort((a, b) => a.length - b.length);
    if (closest) return closest.flatMap((inner) => describe(schema, inner, path, root));
  }
  return [place ? `${place}: ${issue.message}` : issue.message];
}

function keysAt(schema: z.core.$ZodType | undefined, path: PropertyKey[]): string[] {
  if (!schema) return [];
  const def = (schema as z.core.$ZodTypes)._zod.def;
  const [step, ...rest] = path;
  if ("innerType" in def) return keysAt(def.innerType, path);
  switch (def.type) {
    case "object":
      return step === undefined ? Object.keys(def.shape) : keysAt(def.shape[String(step)], rest);
    case "array":
      return keysAt(def.element, rest);
    case "record":
      return keysAt(def.valueType, rest);
    case "union":
      return def.options.flatMap((option) => keysAt(option, path));
    case "pipe":
      return [...keysAt(def.in, path), ...keysAt(def.out, path)];
    case "lazy":
      return keysAt(def.getter(), path);
    default:
      return [];
  }
}
