import { resolve } from "node:path";
import { defineConfig } from "vitest/config";
import { mainLane } from "../../vitest.config.ts";

/** These start many processes. The short form leaves them out, but runs those that patch Node itself on the newest. */
const SLOW = [
  "test/http/{mcp,mcp-identity}.test.ts",
  "test/replay/{observing-cost,resume}.test.ts",
  "test/{cases/isolation,cli/run,compat/frozen,run/check,tape/merging,testing/stub-run}.test.ts",
];
const SLOW_AND_PATCHING = [
  "test/{compat/format-[23],http/children,run/exec}.test.ts",
  "test/replay/{observed,observed-indirectly}.test.ts",
  "test/runners/*/interception.test.ts",
];
/** These patch little of Node, so in the short form the versions on either side stand for the one between. */
const LEAST_BOUND = ["test/{adapters,fingerprint,flow,replay,tape,testing,workspace}/**"];
const isNewest = process.versions.node.startsWith("24.");
const between = isNewest ? [] : [...SLOW_AND_PATCHING, ...LEAST_BOUND];
const leftOut = process.env.FLOWTAPE_NODES === "short" ? [...SLOW, ...between] : [];

// The part of `npm test` that can differ between versions of Node.
export default defineConfig({
  test: {
    ...mainLane,
    include: [
      // Interception, sockets and the seal.
      "test/http/**/*.test.ts",
      "test/run/{exec,register,services,with-tape}.test.ts",
      "test/runners/*/{example,interception}.test.ts",
      // Loaders, child processes and signals.
      "test/{adapters,core,testing}/**/*.test.ts",
      "test/cases/isolation.test.ts",
      "test/cli/run.test.ts",
      // What is hashed and stored, and what the release stored.
      "test/{compat,fingerprint,tape}/**/*.test.ts",
      // The file system, async context and the order of promises.
      "test/{flow,replay,workspace}/**/*.test.ts",
      "test/run/{check,nesting}.test.ts",
    ],
    exclude: [...mainLane.exclude, "test/replay/random-flows.test.ts", ...leftOut],
    // The processes that tests start share their compiled code.
    env: { NODE_COMPILE_CACHE: resolve("node_modules/.cache/node") },
  },
});
