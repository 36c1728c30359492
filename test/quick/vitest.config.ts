import { defineConfig } from "vitest/config";
import { mainLane } from "../../vitest.config.ts";

// The lane for the edit loop: the part of `npm test` that starts few processes.
export default defineConfig({
  test: {
    ...mainLane,
    include: [
      "test/layout.test.ts",
      "test/{adapters,core,fingerprint,flow,replay,tape,testing,workspace}/**/*.test.ts",
      "test/cases/{case-file,compare}.test.ts",
      "test/compat/{schemas,surface}.test.ts",
      "test/http/{contract,exchanges,seal}.test.ts",
      "test/run/with-tape.test.ts",
    ],
    exclude: [
      ...mainLane.exclude,
      "test/adapters/acp.test.ts",
      "test/core/child-process.test.ts",
      "test/fingerprint/loaders.test.ts",
      "test/flow/agent-tasks.test.ts",
      "test/replay/random-flows.test.ts",
      "test/testing/stub-run.test.ts",
    ],
  },
});
