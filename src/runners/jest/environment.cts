// `testEnvironment: "flowtape/jest"`: Jest's Node environment, taped.
import type { JestEnvironment, JestProject, JestRun } from "./jest-types.ts";

type Configs = { projectConfig: JestProject; globalConfig: JestRun };
type Context = { testPath: string };

// Under Plug'n'Play on some versions of Node, this file's own `require` has no cache and loads no ES module.
const load = (require("node:module") as typeof import("node:module")).createRequire(__filename);
const NodeEnvironment = load("./running-jest.cjs")("jest-environment-node").default as new (
  configs: Configs,
  context: Context,
) => JestEnvironment;

module.exports = class TapedEnvironment extends NodeEnvironment {
  constructor(configs: Configs, context: Context) {
    super(configs, context);
    // It is loaded only now, because Jest transforms whatever an environment's module loads at its top level.
    const { attachAsEnvironment } = load("./attach.js") as typeof import("./attach.ts");
    attachAsEnvironment(this, { project: configs.projectConfig, run: configs.globalConfig, path: context.testPath });
  }
};
