// The preset's first setup file. It runs in the sandbox, and holds the project's own setup files back until the test
// file is being taped.
module.exports = () => {
  const bridge = (globalThis as Record<symbol, import("./jest-types.ts").Bridge | undefined>)[
    Symbol.for("flowtape.jest")
  ];
  if (bridge) return bridge.open();
  throw new Error(
    'the flowtape preset cannot tape this project, which sets "runtime" itself\n  set testEnvironment: "flowtape/jest" too',
  );
};
