import { z } from "zod";
import { tryUsersCode } from "../core/fallible.ts";
import { isObject } from "../core/json.ts";
import { fieldAt, fillIn } from "../flow/call/templates.ts";
import type { CallContext, Schema } from "../flow/declare/options.ts";
import { type Rule, sizeOf, smallestScalar } from "./smallest.ts";

/** A task's output in a dry run. It may break a rule such as a regular expression; the schema then refuses it. */
export function exampleOutput(type: "agent" | "function", schema: Schema | undefined, call: CallContext): unknown {
  if (!schema) return type === "agent" ? "stub" : undefined;
  return exampleFor(schema, call);
}

/** The examples that this schema itself, not a part of it, was given with `.meta({ examples })`. */
export function givenExamples(schema: Schema): unknown[] {
  const { meta } = schema as { meta?: () => { examples?: unknown } | undefined };
  const examples = (meta?.call(schema) ?? z.globalRegistry.get(schema))?.examples;
  return Array.isArray(examples) ? examples : [];
}

/** A copy of an example with `{unit}`, `{key}`, `{kind}` and `{params.x}` filled in. */
export function filled(example: unknown, call: CallContext): unknown {
  const fill = (part: unknown) => filled(part, call);
  if (typeof example === "string") return wholeParam(example, call) ?? fillIn(example, call);
  if (Array.isArray(example)) return example.map(fill);
  if (example instanceof Set) return new Set([...example].map(fill));
  if (example instanceof Map) return new Map([...example].map(([key, value]) => [fill(key), fill(value)]));
  if (!isObject(example) || ![Object.prototype, null].includes(Object.getPrototypeOf(example))) return example;
  return Object.fromEntries(Object.entries(example).map(([key, value]) => [fillIn(key, call), fill(value)]));
}

/** If `text` is a single `{params.x}` and that param is a list or an object, returns the param itself. */
function wholeParam(text: string, call: CallContext): object | undefined {
  const path = /^\{(params(?:\.[\w$-]+)+)\}$/.exec(text)?.[1];
  const value = path && fieldAt(path, call);
  return typeof value === "object" && value !== null ? value : undefined;
}

type Def = z.core.$ZodTypes["_zod"]["def"];

/**
 * Thrown when a recursive schema needs a value of itself. The nearest union or optional field then takes another
 * choice.
 */
const ENDLESS = Symbol("endless");

function exampleFor(root: Schema, call: CallContext): unknown {
  /** The schemas whose values are being made. */
  const within = new Set<Schema>();
  /** How many of the user's examples have been used. */
  let given = 0;
  return attempt(root)?.value;

  function attempt(schema: Schema, nth = 0): { value: unknown } | undefined {
    try {
      return { value: exampleOf(schema, nth) };
    } catch (error) {
      if (error === ENDLESS) return undefined;
      throw error;
    }
  }

  /**
   * `nth` asks for a value that differs from the earlier ones, as a set's members must. `outer` are further rules to
   * satisfy.
   */
  function exampleOf(schema: Schema, nth = 0, outer: Rule[] = []): unknown {
    const examples = givenExamples(schema);
    if (nth < examples.length) {
      given++;
      return filled(examples[nth], call);
    }
    // A getter can return a new schema each time, so recursion is also cut off by depth.
    if (within.has(schema) || within.size > 40) throw ENDLESS;
    within.add(schema);
    try {
      return smallest(schema, nth, [...rulesOf(schema), ...outer]);
    } finally {
      within.delete(schema);
    }
  }

  function smallest(schema: Schema, nth: number, rules: Rule[]): unknown {
    const def = defOf(schema);
    switch (def.type) {
      case "template_literal":
        return def.parts.map((part) => (part instanceof Object ? textOf(part) : String(part ?? ""))).join("");
      case "union":
        return oneOf(schema, def.options, nth);
      case "intersection": {
        const left = exampleOf(def.left, nth, rulesOf(def.right));
        const right = exampleOf(def.right, nth);
        return [merged(left, right), left, right].find((value) => fits(schema, value)) ?? merged(left, right);
      }
      case "optional":
      case "default":
      case "prefault":
        return ifGiven(def.innerType);
      case "nullable":
        return ifGiven(def.innerType) ?? null;
      case "nonoptional":
        return exampleOf(required(def.innerType), nth, rules);
      case "catch":
      case "readonly":
      case "success":
        return exampleOf(def.innerType, nth, rules);
      case "promise":
        return Promise.resolve(exampleOf(def.innerType));
      case "lazy":
        return exampleOf((schema as z.core.$ZodLazy)._zod.innerType, nth, rules);
      case "pipe":
        return piped(schema, def, nth);
      case "function":
        return () => attempt(def.output)?.value;
      default:
        return collection(schema, nth, rules);
    }
  }

  function collection(schema: Schema, nth: number, rules: Rule[]): unknown {
    const def = defOf(schema);
    const some = <T>(make: (index: number) => T) => Array.from({ length: sizeOf(rules) }, (_, index) => make(index));
    switch (def.type) {
      case "array":
        return some(() => exampleOf(def.element));
      case "set":
        return new Set(some((index) => exampleOf(def.valueType, index)));
      case "map":
        return new Map(some((index) => [exampleOf(def.keyType, index), exampleOf(def.valueType)]));
      case "tuple": {
        const items = def.items.map((item) => exampleOf(item, nth));
        while (items.length > 0 && items.at(-1) === undefined && def.items[items.length - 1]?._zod.optin) items.pop();
        return items;
      }
      case "object":
        return withoutUndefined(Object.entries(def.shape), (field) => exampleOf(field, nth));
      case "record": {
        const isPartial = "partial" in def && def.partial;
        const keys = isPartial ? [] : [...(def.keyType._zod.values ?? [])];
        return Object.fromEntries(keys.map((key) => [key, exampleOf(def.valueType)]));
      }
      default:
        return smallestScalar(schema, rules, nth);
    }
  }

  /** The value of an optional part: left out, unless it was given an example. */
  function ifGiven(schema: Schema): unknown {
    const before = given;
    const value = attempt(schema)?.value;
    return given > before && fits(schema, value) !== false ? value : undefined;
  }

  /**
   * A union's value: from the first member that holds an example, or else from the first for which a value can be made.
   */
  function oneOf(union: Schema, members: readonly Schema[], nth: number): unknown {
    const start = given;
    const made = members.flatMap((member) => {
      const before = given;
      const tried = attempt(member, nth);
      return tried ? [{ ...tried, isGiven: given > before }] : [];
    });
    const fitting = made.filter(({ value }) => fits(union, value) !== false);
    const chosen = made.find(({ isGiven }) => isGiven) ?? fitting[0] ?? made[0];
    given = start + Number(chosen?.isGiven ?? 0);
    if (!chosen && members.length > 0) throw ENDLESS;
    return chosen?.value;
  }

  /** A pipe's value, in the form that goes into it. It must pass both the input and the output schema. */
  function piped(schema: Schema, def: z.core.$ZodPipeDef, nth: number): unknown {
    const isPreprocess = defOf(def.in).type === "transform";
    const first = exampleOf(isPreprocess ? def.out : def.in, nth);
    if (fits(schema, first) !== false && givenExamples(def.out).length === 0) return first;
    const end = exampleOf(def.out, nth);
    const encoded = tryUsersCode(() => z.safeEncode(schema, end).data);
    const both = exampleOf(def.in, nth, rulesOf(def.out));
    return [encoded, end, String(end), both].find((value) => value !== undefined && fits(schema, value)) ?? first;
  }

  function textOf(part: Schema): string {
    const value = exampleOf(part);
    return value === undefined ? "" : String(value);
  }
}

function defOf(schema: Schema): Def {
  return (schema as z.core.$ZodTypes)._zod.def;
}

/** A schema's checks. A format such as `z.email()` is itself a check, and comes first. */
function rulesOf(schema: Schema): Rule[] {
  const { def } = schema._zod;
  return [...("check" in def ? [def] : []), ...(def.checks ?? []).map((check) => check._zod.def)] as Rule[];
}

function required(schema: Schema): Schema {
  const def = defOf(schema);
  return def.type === "optional" && givenExamples(schema).length === 0 ? required(def.innerType) : schema;
}

/** Whether the schema accepts the value. Undefined if the schema is asynchronous, or a transform threw. */
function fits(schema: Schema, value: unknown): boolean | undefined {
  return tryUsersCode(() => z.safeParse(schema, value).success);
}

function withoutUndefined(fields: [string, Schema][], make: (field: Schema) => unknown): Record<string, unknown> {
  const entries = fields.map(([name, field]) => ({ name, value: make(field), mayLack: field._zod.optin }));
  return Object.fromEntries(
    entries.filter(({ value, mayLack }) => value !== undefined || !mayLack).map(({ name, value }) => [name, value]),
  );
}

function merged(left: unknown, right: unknown): unknown {
  if (!isObject(left) || !isObject(right)) return left ?? right;
  const both = Object.entries(right).map(([key, value]) => [key, key in left ? merged(left[key], value) : value]);
  return { ...left, ...Object.fromEntries(both) };
}
