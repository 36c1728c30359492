import { defineConfig } from "vitest/config";

// These tests install flowtape as a user does, and so need a package registry.
export default defineConfig({
  test: { include: ["test/package/*.test.ts"], testTimeout: 900_000, hookTimeout: 900_000 },
});
