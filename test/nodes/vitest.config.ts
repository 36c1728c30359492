import { resolve } from "node:path";
import { defineConfig } from "vitest/config";
import { mainLane } from "../../vitest.config.ts";

/** These start many processes. Node 20 and 24 run them, so the short form leaves them out on the version between. */
const SLOW = [
  "test/http/{children,mcp,mcp-identity}.test.ts",
  "test/replay/{observed,observed-indirectly,observing-cost,resume}.test.ts",
  "test/compat/{format-2,frozen}.test.ts",
  "test/run/{check,exec}.test.ts",
  "test/{cases/isolation,cli/run,tape/merging,testing/stub-run}.test.ts",
  "test/runners/*/interception.test.ts",
];
const isShort = process.env.FLOWTAPE_NODES === "short" && process.versions.node.startsWith("22.");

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
    exclude: [...mainLane.exclude, "test/replay/random-flows.test.ts", ...(isShort ? SLOW : [])],
    // The processes that tests start share their compiled code.
    env: { NODE_COMPILE_CACHE: resolve("node_modules/.cache/node") },
  },
});
