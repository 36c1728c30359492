import { flowtape } from "flowtape/vitest";
import { defineConfig } from "vitest/config";

export default defineConfig({
  // In your own project, `flowtape()` is enough. This example shares the repository's tapes/ and runs/.
  plugins: [flowtape({ tapes: "../../../tapes/sdk-tests", runsDir: "../../../runs" })],
  test: { globalSetup: "scripted-model.ts" },
});
