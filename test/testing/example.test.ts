import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import * as mini from "zod/mini";
import { exampleOutput } from "../../src/testing/example.ts";

const call = {
  kind: "review",
  unit: "alpha",
  key: "review-alpha",
  params: { n: 3, list: [1], a: { b: "c" } },
  cwd: "/",
};
const exampleOf = (schema) => exampleOutput("function", schema, call);
const given = (schema, ...examples) => schema.meta({ examples });
const tree = z.object({
  name: z.string(),
  get children() {
    return z.array(tree);
  },
  get parent() {
    return tree.optional();
  },
});
const expression = z.lazy(() => z.union([z.object({ not: expression }), z.literal("leaf")]));

test.each([
  ["a string", z.string(), ""],
  ["a minimum length", z.string().min(3).max(9), "aaa"],
  ["an exact length in upper case", z.string().length(2).uppercase(), "AA"],
  ["a start, a middle and an end", z.string().startsWith("x").includes("-").endsWith(".md").min(7), "x-aa.md"],
  ["a number", z.number(), 0],
  ["a positive number", z.number().positive(), 1],
  ["a negative integer", z.int().negative(), -1],
  ["a range below zero", z.number().min(-9).max(-2.5), -2.5],
  ["a range around zero", z.number().min(-9).max(9), 0],
  ["an open range with no whole number", z.number().gt(0).lt(1), 0.5],
  ["an integer above a fraction", z.int().min(2.5), 3],
  ["a multiple", z.number().min(7).multipleOf(5), 10],
  ["a decimal multiple", z.number().gt(0.2).multipleOf(0.1), 0.3],
  ["a bigint", z.bigint().gt(10n).multipleOf(4n), 12n],
  ["a negative bigint", z.bigint().negative(), -1n],
  ["a boolean", z.boolean(), false],
  ["a date", z.date(), new Date(0)],
  ["a date after another", z.date().min(new Date("2030-01-01")), new Date("2030-01-01")],
  ["an enum", z.enum(["b", "a"]), "b"],
  ["a numeric enum", z.enum({ Up: 5, Down: 6, 5: "Up", 6: "Down" }), 5],
  ["a literal", z.literal([7, 8]), 7],
  ["null", z.null(), null],
  ["NaN", z.nan(), Number.NaN],
  ["void", z.void(), undefined],
  ["anything", z.object({ a: z.any(), b: z.unknown(), c: z.json() }), { a: null, b: null, c: "" }],
  ["optionals", z.object({ a: z.string().optional(), b: z.int().default(4), c: z.string().nullish() }), {}],
  ["a nullable", z.object({ a: z.string().nullable() }), { a: null }],
  ["a required field", z.object({ a: z.int().optional() }).required(), { a: 0 }],
  ["an array", z.array(z.string()), []],
  ["a minimum of members", z.array(z.int().min(1)).min(2), [1, 1]],
  ["a tuple", z.tuple([z.string(), z.int().optional()], z.boolean()), [""]],
  ["a record", z.record(z.string(), z.int()), {}],
  ["a record of an enum", z.record(z.enum(["a", "b"]), z.int()), { a: 0, b: 0 }],
  ["a partial record", z.partialRecord(z.enum(["a", "b"]), z.int()), {}],
  ["a set", z.set(z.int()).min(3), new Set([0, 1, 2])],
  [
    "a map",
    z.map(z.string(), z.int()).min(2),
    new Map([
      ["", 0],
      ["1", 0],
    ]),
  ],
  ["a union", z.union([z.string().regex(/x/), z.int()]), 0],
  [
    "a discriminated union",
    z.discriminatedUnion("t", [z.object({ t: z.literal("a") }), z.object({ t: z.literal("b") })]),
    { t: "a" },
  ],
  ["an intersection", z.object({ a: z.int() }).and(z.object({ b: z.string() })), { a: 0, b: "" }],
  ["a template", z.templateLiteral(["v", z.int(), ".", z.enum(["x", "y"])]), "v0.x"],
  ["a recursive object", tree, { name: "", children: [] }],
  ["a recursive union", expression, "leaf"],
  [
    "a transform",
    z
      .string()
      .min(1)
      .transform((text) => text.length),
    "a",
  ],
  ["a pipe", z.string().pipe(z.email()), "stub@example.com"],
  ["a pipe into a number", z.string().pipe(z.coerce.number().min(5)), "5"],
  ["a preprocessor", z.preprocess((value) => value, z.int().min(2)), 2],
  ["a string for a boolean", z.stringbool(), "false"],
  ["wrappers", z.int().min(1).catch(9).readonly().brand("id"), 1],
  ["zod/mini", mini.object({ a: mini.string().check(mini.minLength(1)), b: mini.optional(mini.int()) }), { a: "a" }],
  ["the first example", given(z.int(), 5, 6), 5],
  ["a falsy example", given(z.int().nullable(), 0), 0],
  ["an example of a part", z.object({ a: given(z.string(), "x"), b: z.int() }), { a: "x", b: 0 }],
  ["an example inside an optional", z.object({ a: given(z.string(), "x").optional() }), { a: "x" }],
  ["an example of members", z.array(given(z.string(), "x")).min(2), ["x", "x"]],
  ["an example of a later union member", z.union([z.int(), given(z.string(), "x")]), "x"],
  ["an example before a refinement", given(z.string(), "x").refine((text) => text === "x"), "x"],
  ["an example before a description", given(z.string(), "x").describe("a name"), "x"],
  [
    "fields",
    given(z.any(), { "{unit}": ["{kind} {key} {params.n} {params.a.b} {other}"] }),
    { alpha: ["review review-alpha 3 c {other}"] },
  ],
  ["a field that is a list", given(z.array(z.int()), "{params.list}"), [1]],
])("%s", (_, schema, expected) => {
  const value = exampleOf(schema);
  expect(value).toStrictEqual(expected);
  expect(z.safeParse(schema, value).error).toBeUndefined();
});

const formats = {
  ...Object.fromEntries(
    `email url httpUrl hostname uuid uuidv4 uuidv6 uuidv7 guid emoji nanoid cuid cuid2 ulid xid ksuid ipv4 ipv6 cidrv4 cidrv6
     mac base64 base64url e164 jwt hex file symbol int32 uint32 float32 int64 uint64 undefined function`
      .split(/\s+/)
      .map((name) => [name, z[name]()]),
  ),
  ...Object.fromEntries(["date", "time", "datetime", "duration"].map((name) => [`iso ${name}`, z.iso[name]()])),
  milliseconds: z.iso.datetime({ precision: 3 }),
  "a method's format": z.string().email(),
  "a hash": z.hash("sha256"),
  "a hash in base64": z.hash("md5", { enc: "base64" }),
  "some base64": z.base64().min(5),
  promise: z.promise(z.int()),
};

test.each(Object.entries(formats))("the example of %s fits", async (_, schema) => {
  expect((await schema.safeParseAsync(exampleOf(schema))).error).toBeUndefined();
});

test("an integer is the allowed one nearest to zero, whatever its bounds", () => {
  const bound = fc.integer({ min: -60, max: 60 });
  fc.assert(
    fc.property(bound, bound, fc.boolean(), fc.boolean(), fc.integer({ min: 1, max: 7 }), (low, high, gt, lt, step) => {
      const schema = z.int()[gt ? "gt" : "gte"](low)[lt ? "lt" : "lte"](high).multipleOf(step);
      const allowed = Array.from({ length: 121 }, (_, at) => at - 60).filter((n) => schema.safeParse(n).success);
      fc.pre(allowed.length > 0);
      expect(exampleOf(schema)).toBe(allowed.sort((a, b) => Math.abs(a) - Math.abs(b))[0]);
    }),
    { numRuns: 400 },
  );
});

test("a task with no schema gives plain text if it is an agent's, and nothing if it is a function's", () => {
  expect(exampleOutput("agent", undefined, call)).toBe("stub");
  expect(exampleOutput("function", undefined, call)).toBeUndefined();
});

test("a flow that changes its example does not change the next one", () => {
  const schema = given(z.object({ list: z.array(z.int()) }), { list: [1] });
  exampleOf(schema).list.push(2);
  expect(exampleOf(schema)).toEqual({ list: [1] });
});

test("a schema with no finite value is refused, not followed for ever", () => {
  const endless = z.object({
    get next() {
      return endless;
    },
  });
  expect(endless.safeParse(exampleOf(endless)).success).toBe(false);
});
