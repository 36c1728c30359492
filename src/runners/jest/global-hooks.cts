// Seals `globalSetup` and `globalTeardown` in a replay. A project's own would replace a preset's, so this wraps the method
// through which Jest's main process runs both: https://github.com/jestjs/jest/blob/main/packages/jest-core/src/runGlobalHook.ts
import type { JestTransformer } from "./jest-types.ts";

const { createScriptTransformer } = require("./running-jest.cjs")("@jest/transform", "@jest/core");

// `attach.ts` looks for this, also in Jest's workers.
process.env.FLOWTAPE_SEALS_JEST_HOOKS = "1";
// `command.ts` reads this in Jest's workers.
process.env.FLOWTAPE_JEST_WORDS = JSON.stringify([...process.execArgv, ...process.argv.slice(1)]);

// The class is not exported. An instance with no transforms is ready long before Jest has found its tests.
createScriptTransformer({ transform: [], transformIgnorePatterns: [] }).then((instance: JestTransformer) => {
  const prototype: JestTransformer = Object.getPrototypeOf(instance);
  const original = prototype.requireAndTranspileModule;
  prototype.requireAndTranspileModule = async function (...args) {
    // Only a global hook is loaded with a callback and no options.
    const isHook = args.length === 2;
    const unseal = isHook && (require("./attach.js") as typeof import("./attach.ts")).sealProject(this._config);
    try {
      return await original.apply(this, args);
    } finally {
      if (unseal) unseal();
    }
  };
});
