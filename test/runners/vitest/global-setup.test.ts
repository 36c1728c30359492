import { expect, test } from "vitest";
import { configWith, createSuite } from "./support.ts";

test("a replay refuses the model calls of a global setup and teardown, and fails though they catch that", async () => {
  const suite = await createSuite(
    {
      "global.js": `import { ask, saw } from "./helpers.js";
        export const setup = async () => saw("setup", await ask("warm up").catch((error) => error.message));
        export const teardown = async () => saw("teardown", await ask("sum up").catch((error) => error.message));`,
      "a.test.js": `test("a", async () => saw("a", await ask("a")));`,
    },
    configWith({ globalSetup: ["./global.js"] }),
  );
  expect((await suite.pass("record")).seen).toEqual({ setup: "warm up #1", a: "a #2", teardown: "sum up #3" });
  const replayed = await suite.run("replay");
  expect(replayed).toMatchObject({
    code: 1,
    output: expect.stringMatching(/flowtape: .*belongs to no task/),
  });
  expect(replayed.seen).toEqual({
    setup: expect.stringContaining("belongs to no task"),
    a: "a #2",
    teardown: expect.stringContaining("belongs to no task"),
  });
  expect(suite.model.requests).toHaveLength(3);
});
