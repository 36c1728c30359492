import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalJson, decodeValue, encodeValue, plainJson } from "../../src/fingerprint/values.ts";

const corpus = process.env.FLOWTAPE_CORPUS;
const throughDisk = (value) => decodeValue(JSON.parse(JSON.stringify(encodeValue(value, "value"))));
const hashed = (value) => canonicalJson(encodeValue(value, "value", { sorted: true }));

test.skipIf(!corpus)("the canonical form is that of the RFC 8785 vectors", () => {
  const read = (side, name) => readFileSync(join(corpus, "rfc8785", side, name), "utf8");
  const names = readdirSync(join(corpus, "rfc8785/input"));
  expect(names.length).toBeGreaterThan(0);
  for (const name of names) expect(hashed(JSON.parse(read("input", name))), name).toBe(read("output", name));
});

const LOOK_ALIKES = [
  ...[undefined, null, Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, 0, -0, 1, 1n, "1", "NaN", ""],
  ...[{}, [], [undefined], [null], { a: undefined }, { a: 1 }, new Map([["a", 1]]), [["a", 1]], new Set([["a", 1]])],
  ...[new Map(), new Set(), new Date(0), new Date(0).toISOString(), Buffer.from([1]), new Uint8Array([1]), [1]],
  ...[new Int8Array([1]), new Uint8Array([1]).buffer, new Float64Array([1]), "AQ=="],
  ...[{ $type: "undefined" }, { $type: "BigInt", value: "1" }, { $type: "Object", value: { $type: "undefined" } }],
  JSON.parse('{"__proto__": {"a": 1}}'),
];

test("values that JSON confuses never collide, and each comes back with its type", () => {
  expect(new Set(LOOK_ALIKES.map(hashed)).size).toBe(LOOK_ALIKES.length);
  for (const value of LOOK_ALIKES) expect(throughDisk(value)).toStrictEqual(value);
  expect(throughDisk(new Date(Number.NaN)).getTime()).toBeNaN();
});

test.each([
  ["NaN is not null", Number.NaN, null],
  ["undefined is not null", undefined, null],
  ["an object cannot pass for a tagged value", { $type: "undefined" }, undefined],
])("in a hash, %s", (_, one, other) => {
  expect(hashed(one)).not.toBe(hashed(other));
});

test("any storable value comes back the same", () => {
  const values = fc.anything({ withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true });
  fc.assert(
    fc.property(values, (value) => void expect(throughDisk(value)).toEqual(value)),
    { seed: 1, numRuns: 200 },
  );
});

test("the order of keys and members is no part of a hash, and that of a list is", () => {
  const build = (keys) => [
    Object.fromEntries(keys.map((key) => [key, 1])),
    new Set(keys),
    new Map(keys.map((key) => [key, 1])),
  ];
  expect(hashed(build(["a", "z", "ä"]))).toBe(hashed(build(["ä", "a", "z"])));
  expect(hashed(["a", "z"])).not.toBe(hashed(["z", "a"]));
});

const cycle = { list: [] };
cycle.list.push(cycle);

test.each([
  [{ client() {} }, "params.client is a function"],
  [{ "a b": [Symbol()] }, 'params["a b"][0] is a symbol'],
  [{ [Symbol("hidden")]: 1 }, "params is an object with the key Symbol(hidden)"],
  [cycle, "params.list[0] is a cycle"],
  [{ client: new (class Client {})() }, "params.client is an instance of Client"],
  [new Map([["url", new URL("file:///")]]), "params.url is an instance of URL"],
  [JSON.parse(`${"[".repeat(600)}${"]".repeat(600)}`), "nested deeper than 512 levels"],
])("what a tape cannot hold is refused with its path: $1", (value, message) => {
  expect(() => encodeValue(value, "params")).toThrow(message);
});

test.each([
  { $type: "Function", value: "1" },
  { $type: "BigInt", value: "x" },
  { $type: "Int16Array", value: "AQ==" },
])("the tag %o is refused as corrupt", (stored) => expect(() => decodeValue(stored)).toThrow("cannot be read"));

test("plain JSON keeps what JSON would lose whole", () => {
  expect(plainJson({ n: 1n, at: new Date(0) })).toEqual({
    n: { $type: "BigInt", value: "1" },
    at: "1970-01-01T00:00:00.000Z",
  });
  expect([plainJson(cycle), plainJson(undefined)]).toEqual([null, null]);
});
