import { resolve } from "node:path";
import { defineConfig } from "vitest/config";
import { mainLane } from "../../vitest.config.ts";

/** The part of `npm test` that can differ between versions of Node. */
const FULL = [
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
];

/** The short form tests where flowtape patches or loads into Node, and not the logic that is built on that. */
const SHORT = [
  "test/http/{clients,contract,exchanges,outages,own-app,proxy,seal,sent-bodies,traffic,untaped,user-mocks}.test.ts",
  "test/http/transports/*.test.ts",
  "test/run/{nesting,register,services,with-tape}.test.ts",
  "test/runners/*/example.test.ts",
  "test/core/*.test.ts",
  "test/compat/{surface,version-1}.test.ts",
];

/** It runs these on the newest Node alone, so the versions on either side stand for the one between. */
const SHORT_ON_NEWEST = [
  "test/{compat/format-[23],http/children,http/relay,run/exec}.test.ts",
  "test/replay/{effects,errors,observed,observed-indirectly,outputs,playing,recording,run-values}.test.ts",
  "test/runners/*/interception.test.ts",
  "test/{adapters,fingerprint,flow,workspace}/**/*.test.ts",
  "test/tape/!(merging).test.ts",
];

const isNewest = process.versions.node.startsWith("24.");
const short = isNewest ? [...SHORT, ...SHORT_ON_NEWEST] : SHORT;

export default defineConfig({
  test: {
    ...mainLane,
    include: process.env.FLOWTAPE_NODES === "short" ? short : FULL,
    exclude: [...mainLane.exclude, "test/replay/random-flows.test.ts"],
    // The processes that tests start share their compiled code.
    env: { NODE_COMPILE_CACHE: resolve("node_modules/.cache/node") },
  },
});
