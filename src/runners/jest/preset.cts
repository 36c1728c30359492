// `preset: "flowtape"`. A project's own `testEnvironment` would replace a preset's, and most name one. So the preset
// brings a runtime, which tapes whichever environment a file has.
module.exports = {
  runtime: require.resolve("./runtime.cjs"),
  setupFiles: [require.resolve("./setup-file.cjs")],
  watchPathIgnorePatterns: ["<rootDir>/runs/", "<rootDir>/tapes/"],
};
