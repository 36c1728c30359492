import { flowtape } from "flowtape/vitest";

export default { plugins: [flowtape()], test: { testTimeout: 120_000, hookTimeout: 120_000 } };
