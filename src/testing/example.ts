import { z } from "zod";
import { orNothing } from "../core/fallible.ts";
import { isObject } from "../core/json.ts";
import { fillIn } from "../flow/call/templates.ts";
import type { CallContext, Schema } from "../flow/declare/options.ts";
import { type Rule, sizeOf, smallestBigInt, smallestDate, smallestNumber, smallestString } from "./smallest.ts";

/** What a task gives in a dry run. Where its schema has a rule that nothing here satisfies, the schema refuses it. */
export function exampleOutput(type: "agent" | "function", schema: Schema | undefined, call: CallContext): unknown {
  if (!schema) return type === "agent" ? "stub" : undefined;
  return new Examples(call).of(schema);
}

/** The examples that this very schema was given with `.meta({ examples })`. */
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

/** A text that is one field and nothing else may stand for a list or an object. */
function wholeParam(text: string, { params }: CallContext): object | undefined {
  const steps = /^\{params((?:\.[\w$-]+)+)\}$/.exec(text)?.[1]?.split(".").slice(1);
  const value = steps?.reduce((at, step) => (at as Record<string, unknown> | undefined)?.[step], params);
  return typeof value === "object" && value !== null ? value : undefined;
}

type Def = z.core.$ZodTypes["_zod"]["def"];

/** Thrown where a schema needs a value of itself; the nearest union or optional field then takes another way. */
const ENDLESS = Symbol("endless");

class Examples {
  readonly #call: CallContext;
  readonly #within = new Set<Schema>();
  #given = 0;

  constructor(call: CallContext) {
    this.#call = call;
  }

  of(schema: Schema): unknown {
    return this.#tried(schema)?.value;
  }

  #tried(schema: Schema, nth = 0): { value: unknown } | undefined {
    try {
      return { value: this.#value(schema, nth) };
    } catch (error) {
      if (error === ENDLESS) return undefined;
      throw error;
    }
  }

  /** `nth` asks for a value unlike the earlier ones, as a set's members must be. `outer` are rules that also apply. */
  #value(schema: Schema, nth = 0, outer: Rule[] = []): unknown {
    const examples = givenExamples(schema);
    if (nth < examples.length) {
      this.#given++;
      return filled(examples[nth], this.#call);
    }
    // A getter can make a new schema each time, so depth ends what identity does not.
    if (this.#within.has(schema) || this.#within.size > 40) throw ENDLESS;
    this.#within.add(schema);
    try {
      return this.#smallest(schema, nth, [...rulesOf(schema), ...outer]);
    } finally {
      this.#within.delete(schema);
    }
  }

  #smallest(schema: Schema, nth: number, rules: Rule[]): unknown {
    const def = defOf(schema);
    const some = <T>(make: (index: number) => T) => Array.from({ length: sizeOf(rules) }, (_, index) => make(index));
    switch (def.type) {
      case "string":
        return smallestString(rules, nth);
      case "number":
        return smallestNumber(rules, nth);
      case "bigint":
        return smallestBigInt(rules, nth);
      case "date":
        return smallestDate(rules, nth);
      case "boolean":
        return nth > 0;
      case "nan":
        return Number.NaN;
      case "symbol":
        return Symbol("stub");
      case "null":
      case "any":
      case "unknown":
        return nth > 0 && def.type !== "null" ? nth : null;
      case "literal":
      case "enum":
        return [...(schema._zod.values ?? [])][nth];
      case "template_literal":
        return def.parts.map((part) => (part instanceof Object ? this.#textOf(part) : String(part ?? ""))).join("");
      case "array":
        return some(() => this.#value(def.element));
      case "set":
        return new Set(some((index) => this.#value(def.valueType, index)));
      case "map":
        return new Map(some((index) => [this.#value(def.keyType, index), this.#value(def.valueType)]));
      case "tuple": {
        const items = def.items.map((item) => this.#value(item, nth));
        while (items.length > 0 && items.at(-1) === undefined && def.items[items.length - 1]?._zod.optin) items.pop();
        return items;
      }
      case "object":
        return withoutUndefined(Object.entries(def.shape), (field) => this.#value(field, nth));
      case "record": {
        const isPartial = "partial" in def && def.partial;
        const keys = isPartial ? [] : [...(def.keyType._zod.values ?? [])];
        return Object.fromEntries(keys.map((key) => [key, this.#value(def.valueType)]));
      }
      case "union":
        return this.#oneOf(schema, def.options, nth);
      case "intersection": {
        const [left, right] = [this.#value(def.left, nth, rulesOf(def.right)), this.#value(def.right, nth)];
        return [merged(left, right), left, right].find((value) => fits(schema, value)) ?? merged(left, right);
      }
      case "optional":
      case "default":
      case "prefault":
        return this.#ifGiven(def.innerType);
      case "nullable":
        return this.#ifGiven(def.innerType) ?? null;
      case "nonoptional":
        return this.#value(required(def.innerType), nth, rules);
      case "catch":
      case "readonly":
      case "success":
        return this.#value(def.innerType, nth, rules);
      case "promise":
        return Promise.resolve(this.#value(def.innerType));
      case "lazy":
        return this.#value((schema as z.core.$ZodLazy)._zod.innerType, nth, rules);
      case "pipe":
        return this.#piped(schema, def, nth);
      case "file":
        return new File([new Uint8Array(sizeOf(rules))], "stub", {
          type: rules.find((rule) => rule.mime)?.mime?.[0],
        });
      case "function":
        return () => this.of(def.output);
      default:
        return undefined;
    }
  }

  /** What may be left out is, unless it was given an example. */
  #ifGiven(schema: Schema): unknown {
    const before = this.#given;
    const value = this.#tried(schema)?.value;
    return this.#given > before && fits(schema, value) !== false ? value : undefined;
  }

  /** The first member that holds an example, or else the first that has a value. */
  #oneOf(union: Schema, members: readonly Schema[], nth: number): unknown {
    const start = this.#given;
    const made = members.flatMap((member) => {
      const before = this.#given;
      const tried = this.#tried(member, nth);
      return tried ? [{ ...tried, isGiven: this.#given > before }] : [];
    });
    const fitting = made.filter(({ value }) => fits(union, value) !== false);
    const chosen = made.find(({ isGiven }) => isGiven) ?? fitting[0] ?? made[0];
    this.#given = start + Number(chosen?.isGiven ?? 0);
    if (!chosen && members.length > 0) throw ENDLESS;
    return chosen?.value;
  }

  /** An output is given in the form that goes into the pipe, and must get through both of its ends. */
  #piped(schema: Schema, def: z.core.$ZodPipeDef, nth: number): unknown {
    const isPreprocess = defOf(def.in).type === "transform";
    const first = this.#value(isPreprocess ? def.out : def.in, nth);
    if (fits(schema, first) !== false && givenExamples(def.out).length === 0) return first;
    const end = this.#value(def.out, nth);
    const encoded = orNothing(() => z.safeEncode(schema, end).data);
    const both = this.#value(def.in, nth, rulesOf(def.out));
    return [encoded, end, String(end), both].find((value) => value !== undefined && fits(schema, value)) ?? first;
  }

  #textOf(part: Schema): string {
    const value = this.#value(part);
    return value === undefined ? "" : String(value);
  }
}

function defOf(schema: Schema): Def {
  return (schema as z.core.$ZodTypes)._zod.def;
}

/** A format such as `z.email()` is its own first check. */
function rulesOf(schema: Schema): Rule[] {
  const { def } = schema._zod;
  return [...("check" in def ? [def] : []), ...(def.checks ?? []).map((check) => check._zod.def)] as Rule[];
}

function required(schema: Schema): Schema {
  const def = defOf(schema);
  return def.type === "optional" && givenExamples(schema).length === 0 ? required(def.innerType) : schema;
}

/** Undefined where that cannot be told at once: the schema is asynchronous, or a transform threw. */
function fits(schema: Schema, value: unknown): boolean | undefined {
  return orNothing(() => z.safeParse(schema, value).success);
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
