// `runtime: "flowtape/jest-runtime"`: tapes whichever environment a file has, also one that its docblock names.
type Attach = typeof import("./attach.ts");
type JestProject = import("./jest-types.ts").JestProject;
type JestEnvironment = import("./jest-types.ts").JestEnvironment;
type JestRun = import("./jest-types.ts").JestRun;
type Arguments = [JestProject, JestEnvironment, ...resolverToCoverage: unknown[]];

// Under Plug'n'Play on some versions of Node, this file's own `require` has no cache and loads no ES module.
const load = (require("node:module") as typeof import("node:module")).createRequire(__filename);
const Runtime = load("./running-jest.cjs")("jest-runtime").default as new (...args: Arguments) => object;

module.exports = class TapedRuntime extends Runtime {
  constructor(...args: Arguments) {
    const [project, environment, , , , , path, run] = args;
    (load("./attach.js") as Attach).attach(environment, { project, path: path as string, run: run as JestRun });
    super(...args);
  }
};
