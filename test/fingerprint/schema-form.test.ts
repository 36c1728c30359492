import { expect, test } from "vitest";
import { z } from "zod";
import * as mini from "zod/mini";
import { schemaForm } from "../../src/fingerprint/schema-form.ts";
import { canonicalJson } from "../../src/fingerprint/values.ts";

const form = (schema) => canonicalJson(schemaForm(schema));
const [text, number] = [z.string(), z.number()];

test("schemas that accept or say something else have another form", () => {
  const schemas = [
    ...[text, text.min(1), text.min(2), text.max(2), text.regex(/a/), text.regex(/b/), text.startsWith("a"), z.email()],
    ...[number, z.int(), number.gt(1), number.gte(1), number.multipleOf(2), z.coerce.number(), text.describe("a name")],
    ...[text.optional(), text.nullable(), text.default("a"), text.refine(Boolean), text.transform(Number)],
    ...[
      z.date().min(new Date(0)),
      z.date().min(new Date(1)),
      z.literal("1"),
      z.literal(1),
      z.enum(["a"]),
      z.enum(["b"]),
    ],
    ...[text, number].flatMap((of) => [
      ...[z.object({ a: of }), z.object({ b: of }), z.strictObject({ a: of }), z.array(of), z.set(of), z.tuple([of])],
      ...[z.tuple([], of), z.record(text, of), z.map(of, text), z.union([of, z.null()]), z.lazy(() => of)],
      ...[z.intersection(of, z.unknown()), z.templateLiteral(["a", of]), z.unknown().pipe(of)],
    ]),
  ];
  const forms = schemas.map(form);
  expect(forms.filter((item, index) => forms.indexOf(item) !== index)).toEqual([]);
});

test.each([
  ["a field's type", z.object({ a: text }), z.object({ a: number })],
  ["a check", text, text.min(1)],
  ["a description", text, text.describe("a name")],
])("%s is part of the form", (_, one, other) => {
  expect(form(one)).not.toBe(form(other));
});

test.each([
  ["the order of fields", z.object({ a: text, b: number }), z.object({ b: number, a: text })],
  [
    "the order of checks and values",
    z.tuple([text.min(1).max(2), z.enum(["a", "b"])]),
    z.tuple([text.max(2).min(1), z.enum(["b", "a"])]),
  ],
  ["messages and examples", text.min(1), text.min(1, "too short").meta({ examples: ["a"] })],
  ["the flavour of zod", z.object({ a: text.min(1) }), mini.object({ a: mini.string().check(mini.minLength(1)) })],
])("%s is no part of it", (_, one, other) => {
  expect(form(one)).toBe(form(other));
});

test("the form is flowtape's own, and ends for a recursive schema", () => {
  const tree = z.object({
    name: z.email(),
    get children() {
      return z.array(tree);
    },
  });
  expect(schemaForm(tree)).toEqual({
    type: "object",
    fields: {
      name: { type: "string", checks: ['string_format format="email"'] },
      children: { type: "array", of: "recursive 2" },
    },
  });
  const endless = () => z.lazy(() => z.array(endless()));
  expect(form(endless())).toContain("recursive");
});
