// `preset: "flowtape"`. A project's own `testEnvironment` would replace a preset's, and most name one. So the preset
// brings a runtime, which tapes whichever environment a file has.

// Under Plug'n'Play on some versions of Node, this file's own `require` has no cache and loads no ES module.
const load = (require("node:module") as typeof import("node:module")).createRequire(__filename);

// Other tools, such as knip, read a preset too.
if (Object.keys(load.cache).some((path) => /@jest.core.build/.test(path))) load("./global-hooks.cjs");

module.exports = {
  runtime: require.resolve("./runtime.cjs"),
  setupFiles: [require.resolve("./setup-file.cjs")],
  watchPathIgnorePatterns: ["<rootDir>/runs/", "<rootDir>/tapes/"],
};
