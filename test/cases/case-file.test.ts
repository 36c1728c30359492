import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { parseCases } from "../../src/cases/load/case-file.ts";
import { caseFileSchema } from "../../src/cases/load/case-schema.ts";
import { findCaseFiles, loadCases, readCases, selectCases } from "../../src/cases/load/cases.ts";
import { resolveProfile } from "../../src/cases/load/profiles.ts";
import { UsageError } from "../../src/core/errors.ts";
import { prettyJson } from "../../src/core/json.ts";
import { createProject } from "../support/project.ts";
import { fuzzing } from "./support.ts";

const TEXT = `flow: flow.ts:docs
cases:
  - name: répare
    kwargs: { units: [alpha] }
    verdicts:
      - { task: review, output: { approved: false } }
    expect:
      reached: [review]
      attempts: { review: 2 }
      haltedAt: approval
`;
const parse = (text) => parseCases(text, "a.cases.yaml");
const withCase = (one) => stringify({ flow: "f.ts", cases: [{ name: "x", ...one }] });

test("the published schema is current (npm run schemas writes it)", async () => {
  await expect(prettyJson(z.toJSONSchema(caseFileSchema, { io: "input", target: "draft-7" }))).toMatchFileSnapshot(
    "../../docs/schemas/cases.schema.json",
  );
});

test.each(
  Object.entries({
    "a BOM and CRLF": Buffer.from(`\ufeff${TEXT.replaceAll("\n", "\r\n")}`),
    "UTF-16": Buffer.from(`\ufeff${TEXT}`, "utf16le"),
    "CR alone": Buffer.from(TEXT.replaceAll("\n", "\r")),
    "a closing document marker": Buffer.from(`${TEXT}---\n`),
    "one word for a list": Buffer.from(TEXT.replace("[review]", "review")),
  }),
)("a file with %s reads the same", (_, bytes) => {
  const project = createProject({ "a.cases.yaml": bytes });
  expect(readCases(project.path("a.cases.yaml"), project.root)).toEqual(parse(TEXT));
});

test("a case takes the file's settings, and anchors and merge keys work", () => {
  const [, second] = parse(
    `flow: a\\f.ts:x\ntolerance: 0.5%\ncases:\n- &base { name: a, git: true }\n- <<: *base\n  name: b\n`,
  );
  expect(second).toEqual({
    kind: "scenario",
    line: 5,
    spec: { flow: "a/f.ts:x", tolerance: 0.5, git: true, name: "b" },
  });
});

test("each mistyped key is refused with its file, its line and the nearest right key", () => {
  const text = TEXT.replace("verdicts", "verdict").replace("haltedAt", "halted_at");
  expect(() => parse(text)).toThrow(
    'a.cases.yaml:5: unknown key "verdict" in cases[0]; did you mean "verdicts"?\n' +
      'a.cases.yaml:10: unknown key "halted_at" in cases[0].expect; did you mean "haltedAt"?\n',
  );
});

test.each([
  ["", ":1: the file is empty"],
  ["flow: f.ts\n", ":1: cases: it is missing"],
  [TEXT.replace("    kwargs", "\tkwargs"), /:[34]: it is not valid YAML/],
  [`${TEXT}      haltedAt: other\n`, ":11: it is not valid YAML: Map keys must be unique"],
  [`${TEXT}---\n${TEXT}`, ":11: a second YAML document"],
  [TEXT.replace("flow: ", "flow:\u00a0"), "line 1 has a no-break space"],
  [`\`\`\`yaml\n${TEXT}\`\`\`\n`, "remove the ``` lines"],
  [`setup:\n${TEXT}`, ":1: setup: it has no value"],
  ["cases: &a [*a]", "an alias holds itself"],
  [TEXT.replace("review: 2", "review: two"), ":9: cases[0].expect.attempts.review"],
  [`${TEXT}  - name: répare\n`, ":11: répare: an earlier case has this name"],
  ["cases: [{ name: x }]", "x: it has no flow"],
  [withCase({ verdicts: [{ task: "a" }] }), "exactly one of output, error and rateLimited"],
  [withCase({ verdicts: [], deck: "d" }), "verdicts and deck exclude each other"],
  [withCase({ matrix: ["m"] }), "a matrix needs a case with a deck"],
  [withCase({ expect: { git: { clean: true } } }), "expect.git needs git: true"],
  [withCase({ expect: { failures: ["schema"] } }), "expect.failures is for a contract"],
  [withCase({ contract: { task: "a" }, expect: { reached: ["a"] } }), "a contract expects ok or failures, not reached"],
  [withCase({ contract: { task: "a", files: { "../x": "" } } }), "a path must lie in the workspace"],
  [withCase({ probe: { forbidden: [] } }), "a probe needs text"],
  [withCase({ tolerance: "1,5%" }), "tolerance"],
])("%j is refused", (text, message) => {
  expect(() => parse(text)).toThrow(message);
});

test("any damage to a file gives cases, or an error with a line", () => {
  const piece = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.constantFrom(..."&*!|>%@:-#[]{}'\"\n\t?", "&a ", "*a", "<<: ", "!!set ", "!!binary ", "---\n", "__proto__: "),
  );
  const edits = fc.array(fc.tuple(fc.nat(TEXT.length), fc.nat(8), piece), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(edits, (list) => {
      const text = list.reduce((all, [at, cut, put]) => all.slice(0, at) + put + all.slice(at + cut), TEXT);
      let cases = [];
      try {
        cases = parse(text);
      } catch (error) {
        expect(error).toBeInstanceOf(UsageError);
        expect(error.message).toMatch(/^a\.cases\.yaml:[1-9]\d*: /);
      }
      for (const { spec } of cases) expect(typeof spec.flow).toBe("string");
    }),
    fuzzing,
  );
});

test("any JSON value comes through a verdict unchanged", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const output = JSON.parse(JSON.stringify(value));
      const text = JSON.stringify({ flow: "f.ts", cases: [{ name: "x", verdicts: [{ task: "a", output }] }] });
      expect(JSON.stringify(parse(text)[0].spec.verdicts[0].output)).toBe(JSON.stringify(output));
    }),
    fuzzing,
  );
});

test("cases are found, given decks by model, filtered and sharded", () => {
  const cases = [{ name: "gold", expected: "e" }, { name: "gold-2" }, { name: "other" }];
  const text = stringify({ flow: "f.ts", matrix: ["small", "big"], cases });
  const project = createProject({ "sub/b.cases.yml": text, "node_modules/x/c.cases.yaml": text, "notes.yaml": text });
  const all = loadCases(findCaseFiles(project.root), project.root);
  const select = (selection) => selectCases(all, { models: "all", ...selection }).map(({ name }) => name);
  expect(all.map(({ deck }) => deck?.slice(project.root.length))).toEqual([
    "/tapes/cases/sub/b/gold/small",
    "/tapes/cases/sub/b/gold/big",
    undefined,
    undefined,
  ]);
  expect(select({ models: "first" })).toEqual(["gold [small]", "gold-2", "other"]);
  expect(select({ filters: ["gold"] })).toEqual(["gold [small]", "gold [big]"]);
  expect(select({ filters: ["big", "o*r"] })).toEqual(["gold [big]", "other"]);
  expect(["1/3", "2/3", "3/3"].map((shard) => select({ shard }))).toEqual([
    ["gold [small]", "other"],
    ["gold [big]"],
    ["gold-2"],
  ]);
  expect(() => select({ filters: ["othre"] })).toThrow('did you mean "other"?');
  for (const shard of ["0/2", "3/2", "2"]) expect(() => select({ shard })).toThrow("is not a shard");
});

test("a profile extends another, or changes the built-in one of its name", () => {
  const profiles = {
    "ci-live": { maxCost: 1 },
    nightly: { extends: "ci-live", models: "all" },
    a: { extends: "b" },
    b: { extends: "a" },
  };
  expect(resolveProfile("nightly", profiles)).toMatchObject({ mode: "live", maxCost: 1, models: "all" });
  expect(resolveProfile("ci-live")).toMatchObject({ mode: "live", maxCost: 5, models: "first" });
  expect(() => resolveProfile("a", profiles)).toThrow("a extends b extends a");
  expect(() => resolveProfile("nighty", profiles)).toThrow('did you mean "nightly"?');
});
