// `flowtape/jest-setup`, the preset's first setup file. It runs in the sandbox, and holds the project's own setup files back until the test
// file is being taped.
import type { Bridge } from "./jest-types.ts";

module.exports = () => {
  const bridge = (globalThis as Record<symbol, Bridge | undefined>)[Symbol.for("flowtape.jest")];
  if (bridge) return bridge.open();
  throw new Error(
    'flowtape cannot tape this file, since its project sets "runtime" itself or does not use the preset\n  set testEnvironment: "flowtape/jest" too, and name no other environment in a docblock',
  );
};
