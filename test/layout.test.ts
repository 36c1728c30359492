import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, posix, relative } from "node:path";
import { parseSync } from "oxc-parser";
import { expect, test } from "vitest";
import { REPOSITORY } from "./support/project.ts";

/** From the top down. Folders on one line do not import each other. */
const LAYERS = [
  ["cli"],
  ["src/runners", "src/view"],
  ["src/cases"],
  ["src/upkeep"],
  ["src/run"],
  ["src/testing"],
  ["src/flow", "src/replay"],
  ["src/context"],
  ["src/agents", "src/http", "src/workspace"],
  ["src/tape", "src/fingerprint"],
  ["src/core"],
];
/** The package's entry gathers the layers. A program loads it only for its effect, which is to serve a user's flow. */
const ENTRY = ["src/index.ts", "src/api.ts"];
/** These stand behind entry points of their own, and hand the API to the user's files that they load. */
const OTHER_ENTRIES = ["src/runners/vitest/cases.ts", "src/run/owners/test/library.ts"];

const files = ["src", "cli"]
  .flatMap((top) => readdirSync(join(REPOSITORY, top), { recursive: true }).map((name) => `${top}/${name}`))
  .map((path) => path.replaceAll("\\", "/"))
  .filter((path) => /\.tsx?$/.test(path));

const folderOf = (path) => LAYERS.flat().find((folder) => path.startsWith(`${folder}/`));
const levelOf = (path) => LAYERS.findIndex((line) => line.includes(folderOf(path)));

const parsed = new Map(
  files.map((path) => {
    const text = readFileSync(join(REPOSITORY, path), "utf8");
    const { program, module } = parseSync(path, text);
    return [path, { text, program, module }];
  }),
);

function importsOf(path) {
  const { text, module } = parsed.get(path);
  const { staticImports, staticExports, dynamicImports } = module;
  const found = [
    ...staticImports.map(({ moduleRequest, entries }) => [moduleRequest.value, entries.length === 0]),
    ...staticExports.flatMap(({ entries }) => entries.map(({ moduleRequest }) => [moduleRequest?.value ?? "", false])),
    ...dynamicImports.map(({ moduleRequest: { start, end } }) => [text.slice(start + 1, end - 1), false]),
  ];
  return found
    .filter(([name]) => name.startsWith("."))
    .map(([name, isForEffect]) => ({ target: posix.join(dirname(path), name), isForEffect }));
}

function isAllowed(path, { target, isForEffect }) {
  if (ENTRY.includes(path)) return folderOf(target) !== "cli";
  if (ENTRY.includes(target)) return isForEffect || folderOf(path) === "cli" || OTHER_ENTRIES.includes(path);
  return folderOf(path) === folderOf(target) || levelOf(path) < levelOf(target);
}

test("every source file is in a layer", () => {
  expect(files.filter((path) => !folderOf(path) && !ENTRY.includes(path))).toEqual([]);
});

test("no folder holds more than 16 files, but for the one that has a file for each command", () => {
  const counts = {};
  for (const top of ["src", "cli"]) {
    for (const entry of readdirSync(join(REPOSITORY, top), { recursive: true, withFileTypes: true })) {
      const folder = relative(REPOSITORY, entry.parentPath).replaceAll("\\", "/");
      if (entry.isFile()) counts[folder] = (counts[folder] ?? 0) + 1;
    }
  }
  expect(Object.keys(counts).length).toBeGreaterThan(LAYERS.length);
  expect(Object.entries(counts).filter(([folder, count]) => count > 16 && folder !== "cli/commands")).toEqual([]);
});

test("imports run downward only", () => {
  const imports = files.flatMap((path) => importsOf(path).map((found) => [path, found]));
  expect(imports.length).toBeGreaterThan(files.length);
  const wrong = imports.filter(([path, found]) => !isAllowed(path, found));
  expect(wrong.map(([path, { target }]) => `${path} imports ${target}`)).toEqual([]);
});

test("no file adds to another's types, which would be a tie that no import shows", () => {
  expect(files.filter((path) => /^declare module "\./m.test(parsed.get(path).text))).toEqual([]);
});

test("no two files import each other's values", () => {
  const valuesOf = (path) =>
    (parsed.get(path)?.module.staticImports ?? [])
      .filter(({ entries }) => entries.some(({ isType }) => !isType))
      .map(({ moduleRequest }) => posix.join(dirname(path), moduleRequest.value));
  expect(files.flatMap(valuesOf).length).toBeGreaterThan(files.length);
  expect(files.filter((path) => valuesOf(path).some((other) => valuesOf(other).includes(path)))).toEqual([]);
});

const FUNCTION = /^(FunctionDeclaration|(Arrow)?FunctionExpression)$/;
const BRANCH = /^((If|For|ForIn|ForOf|While|DoWhile)Statement|(Conditional|Logical)Expression|CatchClause)$/;

test("no function has more than 25 branches", () => {
  const functions = [];
  const visit = (node, path, enclosing) => {
    if (typeof node !== "object" || node === null) return;
    const own = FUNCTION.test(node.type) ? { path, offset: node.start, branches: 0 } : enclosing;
    if (own !== enclosing) functions.push(own);
    if (BRANCH.test(node.type) || (node.type === "SwitchCase" && node.test) || /^(\?\?|\|\||&&)=$/.test(node.operator))
      own.branches++;
    for (const part of Object.values(node)) visit(part, path, own);
  };
  for (const [path, { program }] of parsed) visit(program, path, { branches: 0 });
  expect(functions.some(({ branches }) => branches > 15)).toBe(true);
  expect(functions.filter(({ branches }) => branches > 25)).toEqual([]);
});
