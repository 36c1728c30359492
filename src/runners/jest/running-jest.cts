const { createRequire } = require("node:module") as typeof import("node:module");

/** Loads one of Jest's own packages, as its running `dependent` would. Under pnpm, flowtape could not import it by name. */
module.exports = (name: string, dependent = "jest-runner"): unknown => {
  const file = Object.keys(require.cache).find((path) => path.replaceAll("\\", "/").includes(`/${dependent}/build/`));
  return (file ? createRequire(file) : require)(name);
};
