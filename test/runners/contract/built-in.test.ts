// The runners that need nothing installed. `npm run test:runners` has the others.
import { vi } from "vitest";
import { contract } from "./contract.ts";
import { nodeTest, vitest } from "./runners.ts";

vi.setConfig({ testTimeout: 300_000 });

contract("node:test", nodeTest(process.execPath, "module"));
contract("Vitest 4", vitest(4));
