const { createRequire } = require("node:module") as typeof import("node:module");

/** Loads one of Jest's own packages, in the version that is running. Under pnpm, flowtape could not import it by name. */
module.exports = (name: string): unknown => {
  const runner = Object.keys(require.cache).find((path) => /[\\/]jest-runner[\\/]build[\\/]/.test(path));
  return (runner ? createRequire(runner) : require)(name).default;
};
