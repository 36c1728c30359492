import { defineConfig } from "vitest/config";
import { mainLane } from "../../../vitest.config.ts";

export default defineConfig({
  test: { ...mainLane, include: ["test/runners/contract/*.lane.ts"], testTimeout: 300_000 },
});
