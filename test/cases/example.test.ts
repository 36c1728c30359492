import { testCases } from "../../src/runners/vitest/index.ts";
import { REPOSITORY } from "../support/project.ts";

await testCases("docs/examples/pipeline", { cwd: REPOSITORY });
