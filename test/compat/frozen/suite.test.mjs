import { beforeAll, describe, expect, test } from "vitest";
import { ask } from "./client.mjs";
import { summarize } from "./flow.ts";

let greeting;
beforeAll(async () => {
  greeting = await ask("hook");
});

describe("A suite", () => {
  test("asks", async () => expect([greeting, await ask("one")]).toEqual(["hook!", "one!"]));
  test("asks", async () => expect(await ask("two")).toBe("two!"));
  test("calls a task", async () => expect(await summarize("beta")).toEqual({ points: ["beta 1!"] }));
});
