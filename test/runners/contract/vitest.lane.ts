import { contract } from "./contract.ts";
import { nodeOf, vitest } from "./runners.ts";

contract("Vitest 3", vitest(3));
contract("Vitest 5 on Node 22", { ...vitest(5), node: nodeOf(22) });
