import { expect, test } from "vitest";
import { contract } from "./contract.ts";
import { nodeOf, vitest } from "./runners.ts";
import { createSuite, testFile } from "./suite.ts";

contract("Vitest 3", vitest(3));
contract("Vitest 5 on Node 22", { ...vitest(5), node: nodeOf(22) });

test("in a vm pool of Vitest 3, a task is recorded and played", async () => {
  const body = 'const ask1 = task("ask", { run: () => ask("one") });\ntest("a", async () => saw("a", await ask1()));';
  const suite = await createSuite(vitest(3), { "a.test.js": testFile(vitest(3), body, { flowtape: "{ task }" }) });
  for (const mode of ["record", "replay"])
    expect((await suite.pass(mode, ["--pool=vmThreads"])).seen).toEqual({ a: "one #1" });
});
