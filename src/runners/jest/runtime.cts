// `runtime: "flowtape/jest-runtime"`: tapes whichever environment a file has, also one that its docblock names.
import type { JestEnvironment, JestProject, JestRun } from "./jest-types.ts";

type Arguments = [JestProject, JestEnvironment, ...resolverToCoverage: unknown[]];

// Under Plug'n'Play on some versions of Node, this file's own `require` has no cache and loads no ES module.
const load = (require("node:module") as typeof import("node:module")).createRequire(__filename);
const Runtime = load("./running-jest.cjs")("jest-runtime").default as new (...args: Arguments) => object;

module.exports = class TapedRuntime extends Runtime {
  constructor(...args: Arguments) {
    const [project, environment, , , , , path, run] = args;
    const { attach } = load("./attach.js") as typeof import("./attach.ts");
    attach(environment, { project, path: path as string, run: run as JestRun });
    super(...args);
  }
};
