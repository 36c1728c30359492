/** A test runner can put other code in place of a module that a task imports. */
import { basename, extname } from "node:path";
import { placesThat } from "../code/parsed-file.ts";
import { argumentsOf, isNode, type SyntaxNode, stringValue } from "../code/syntax.ts";
import type { CodeWalk } from "./code-walk.ts";
import type { Module } from "./module.ts";
import type { Imported, ModuleGraph } from "./module-graph.ts";

/** What Vitest, Jest, `node:test` and Bun call the object that makes mocks, and its methods that replace a module. */
const MOCKERS = ["vi", "jest", "mock", "t"];
const MOCKS_MODULE = /^(mock|doMock|setMock|unstable_mockModule|module)$/;
const MOCKS_EXPORT = /^(spyOn|method|replaceProperty)$/;

/** The modules that may stand in for some of a walk's code under the tests of `testFile`, which may be one of them. */
export function moduleMocks(walk: CodeWalk, graph: ModuleGraph, testFile: Module): Module[] {
  const packages = [...walk.read.keys()].flatMap((used) => (typeof used === "string" ? used.split("#", 1) : []));
  const reached = new Set<Imported | undefined>([...walk.modules, ...packages]);
  const manual = [
    ...[...walk.modules].map((module) => {
      const { path } = module.file;
      return graph.resolve(`./__mocks__/${basename(path, extname(path))}`, module);
    }),
    ...[...new Set(packages)].flatMap((name) => graph.nearest(`__mocks__/${name.replace(/^node:/, "")}`, testFile)),
  ].filter((found) => typeof found === "object");
  const isMocked = mockedSpecifiers(testFile).some((specifier) => {
    const imported = graph.resolve(specifier, testFile);
    return imported === undefined || reached.has(imported);
  });
  return isMocked ? [...manual, testFile] : manual;
}

function mockedSpecifiers(testFile: Module): string[] {
  return MOCKERS.flatMap((name) => placesThat("calls", name, testFile.file)).flatMap(({ node }) => {
    const { property } = node.callee as SyntaxNode;
    const [target] = argumentsOf(node);
    if (!isNode(property) || !target) return [];
    if (MOCKS_EXPORT.test(String(property.name)))
      return testFile.bindings.get(String(target.name))?.imported?.from ?? [];
    if (!MOCKS_MODULE.test(String(property.name))) return [];
    // Vitest also takes `import("./module")` in place of the path.
    return stringValue(isNode(target.source) ? target.source : target) ?? [];
  });
}
