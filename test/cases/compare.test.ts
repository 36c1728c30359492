import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { compareFiles } from "../../src/cases/expect/compare/file.ts";
import { readWorkbook } from "../../src/cases/expect/compare/workbook.ts";
import { parseXml } from "../../src/cases/expect/compare/xml.ts";
import { acceptGolden, compareGolden } from "../../src/cases/expect/golden.ts";
import { FlowtapeError } from "../../src/core/errors.ts";
import { createProject } from "../support/project.ts";
import { fuzzing, workbook } from "./support.ts";

const compare = (as, expected, actual, tolerance = 0) =>
  compareFiles(Buffer.from(expected), Buffer.from(actual), { as, tolerance });
/** One table, as the Python libraries of these names write it. */
const written = (by) => readFileSync(new URL(`fixtures/${by}.xlsx`, import.meta.url));
const sheet = (cells) => workbook({ S: `<row>${cells}</row>` });

test("text ignores line ends and nothing else", () => {
  expect(compare("text", "a\r\nb\r\n", "a\nb\n")).toEqual([]);
  expect(compare("text", "a\nb\n", "a\nb \n")).toEqual(["@@ -1,2 +1,2 @@", " a", "-b", "+b "]);
  expect(compare("text", [0, 13, 10], [0, 10])).toEqual(["the bytes differ (expected 3 B, got 2 B)"]);
  expect(compare("tree", "a", "b")).toEqual([]);
});

test("JSON is compared by value, with numbers within a percentage", () => {
  expect(compare("json", '\ufeff{"a": 1.1, "b": [-100]}', '{"b":[-99],"a":1.111}', 1)).toEqual([]);
  expect(
    compare("json", '{"a":100,"z":0,"s":"1","l":[1]}', '{"a":101.01,"z":1e-9,"s":1,"l":[1,null],"__proto__":1}', 1),
  ).toEqual([
    "a: expected 100 ± 1%, got 101.01",
    "z: expected 0 ± 1%, got 1e-9",
    's: expected "1", got 1',
    "l[1]: expected nothing, got null",
    "__proto__: expected nothing, got 1",
  ]);
  expect(compare("json", "{}", "{")[0]).toContain("the run's file: it is not valid JSON");
});

test("workbooks from two libraries hold the same table", () => {
  expect(Object.fromEntries(readWorkbook(written("xlsxwriter")).get("Costs & more"))).toEqual({
    ...{ A1: { value: "item" }, B1: { value: "usd" }, A2: { value: "tea <hot>" }, B2: { value: 1.5 } },
    ...{ A3: { value: "café" }, B3: { value: 2.25 }, A4: { value: "total" } },
    ...{ B4: { value: 3.75, formula: "SUM(B2:B3)" }, A5: { value: true } },
  });
  expect(compare("xlsx", written("openpyxl"), written("xlsxwriter"))).toEqual([]);
});

test.each([
  ["<c><v>100</v></c>", "<c><v>100.9</v></c>", []],
  ["<c><v>100</v></c>", "<c><v>102</v></c>", ["S!A1: expected 100 ± 1%, got 102"]],
  ["<c><v>1</v></c>", '<c t="str"><v>1</v></c>', ['S!A1: expected 1 ± 1%, got "1"']],
  ["<c><f>1+2</f><v>3</v></c>", "<c><v>3</v></c>", ["S!A1: expected the formula =1+2, got the literal 3"]],
  ["<c><f>1+2</f><v>3</v></c>", "<c><f>2+1</f><v>3</v></c>", []],
  ["<c><f>SUM(B1, C1)</f></c>", "<c><f>sum(B1,C1)</f></c>", []],
  ["<c><f>B1</f><v>0</v></c>", "<c><f>C1</f><v>0</v></c>", ["S!A1: expected the formula =B1, got the formula =C1"]],
  ["<c/>", '<c r="AB1"><v>1</v></c>', ["S!AB1: expected nothing, got 1"]],
])("the cell %s against %s", (expected, actual, differences) => {
  expect(compare("xlsx", sheet(expected), sheet(actual), 1)).toEqual(differences);
});

test("a filled formula reads as it does in each of its cells", () => {
  const first = '<c r="Y1"><f t="shared" si="0">LOG10(Z1)+$A1+A$1+SUM(B:B)&amp;"A1"</f></c>';
  const cells = readWorkbook(workbook({ S: `<row>${first}</row><row><c r="Z2"><f t="shared" si="0"/></c></row>` })).get(
    "S",
  );
  expect(cells.get("Z2").formula).toBe('LOG10(AA2)+$A2+B$1+SUM(C:C)&"A1"');
});

test("sheets count by name and order", () => {
  expect(compare("xlsx", workbook({ A: "", B: "" }), workbook({ B: "", A: "" }))).toEqual([
    'sheets: expected ["A","B"], got ["B","A"]',
  ]);
  expect(compare("xlsx", workbook({ A: "" }), "a,b")[0]).toContain("the run's file: it is not an xlsx workbook");
});

function readsOrRefuses(bytes) {
  let book = new Map([["", new Map()]]);
  try {
    book = readWorkbook(bytes);
  } catch (error) {
    expect(error).toBeInstanceOf(FlowtapeError);
    expect(error.message).not.toMatch(/call stack|of undefined|not a function/);
  }
  expect(book.size).toBeGreaterThan(0);
}

test("a damaged archive is read or refused", () => {
  const whole = written("xlsxwriter");
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 12 }),
      fc.nat(30),
      (flips, cut) => {
        const bytes = Buffer.from(whole);
        for (const [at, byte] of flips) bytes[at] = byte;
        readsOrRefuses(bytes.subarray(0, cut > 25 ? -cut : undefined));
      },
    ),
    fuzzing,
  );
});

test("a damaged sheet is read or refused", () => {
  const xml =
    '<row r="1"><c r="A1" t="s"><v>0</v></c><c><f t="shared" si="1">B2</f></c><c><f t="shared" si="1"/></c></row>';
  const piece = fc.oneof(
    fc.string(),
    fc.constantFrom("<", ">", '"', "&#x110000;", "<![CDATA[", "<!--", "<!DOCTYPE a>", "1e999", "-1"),
  );
  fc.assert(
    fc.property(fc.nat(xml.length), fc.nat(10), piece, (at, cut, put) =>
      readsOrRefuses(workbook({ S: xml.slice(0, at) + put + xml.slice(at + cut) })),
    ),
    fuzzing,
  );
});

test("any text and number come back from a sheet", () => {
  const escaped = (text) => [...text].map((char) => (char === "_" ? "_x005F_" : `&#${char.codePointAt(0)};`)).join("");
  fc.assert(
    fc.property(
      fc.string({ unit: "grapheme", minLength: 1 }),
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      (text, number) => {
        const cells = readWorkbook(
          sheet(`<c t="inlineStr"><is><t>${escaped(text)}</t></is></c><c><v>${number}</v></c>`),
        ).get("S");
        expect([...cells.values()].map(({ value }) => value)).toEqual([text, number + 0]);
      },
    ),
    fuzzing,
  );
});

test("a golden names every missing, extra, changed and deleted file, and accepting it keeps what it replaces", () => {
  const project = createProject({
    ...{
      "root/untouched.txt": "u",
      "root/new.txt": "n\n",
      "root/changed.txt": "b\n",
      "root/near.json": "101",
      "root/x.log": "",
    },
    ...{
      "expected/changed.txt": "a\n",
      "expected/old/gone.txt": "g",
      "expected/near.json": "100",
      "expected/.DS_Store": "",
    },
  });
  const changes = { created: ["new.txt", "near.json", "x.log"], modified: ["changed.txt"], deleted: ["in.txt"] };
  const spec = { ignore: ["*.log"], compare: { "*.json": { tolerance: 2 } } };
  const compareNow = () => compareGolden(spec, project.path("expected"), project.path("root"), changes).differences;
  expect(compareNow().map(({ message }) => message)).toEqual([
    "changed.txt differs from the expected file\n  @@ -1,1 +1,1 @@\n  -a\n  +b",
    "new.txt was written, and is not expected\n  +n",
    "old/gone.txt is expected, and the run left none",
    "the deleted files differ from .flowtape-deleted\n  in.txt was deleted, and is not listed",
  ]);
  acceptGolden(project.path("expected"), compareNow(), () => project.path("backup"));
  expect(compareNow()).toEqual([]);
  expect(project.tree("expected")).toEqual({
    ".DS_Store": "",
    ".flowtape-deleted": "in.txt\n",
    "changed.txt": "b\n",
    "near.json": "100",
    "new.txt": "n\n",
  });
  expect(project.tree("backup")).toEqual({ "changed.txt": "a\n", "old/gone.txt": "g" });
});

test("XML may refer to a forbidden character, but its tags must match whatever they are called", () => {
  expect(parseXml("<a>&#x110000; & b</a>").text).toBe("&#x110000; & b");
  expect(() => parseXml("<a></entity></a>")).toThrow("not well-formed");
});
