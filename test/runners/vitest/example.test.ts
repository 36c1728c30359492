import { expect, test } from "vitest";
import { Project, REPOSITORY } from "../../support/project.ts";
import { VITEST } from "./support.ts";

test("the example suite replays from its committed deck, and leaves the deck alone", async () => {
  const repository = new Project(REPOSITORY);
  const deck = repository.tree("tapes/sdk-tests");
  const { code, stdout, stderr } = await repository.node([VITEST, "run", "--root", "docs/examples/sdk-tests"], {
    env: { NO_COLOR: "1" },
  });
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toContain("3 passed");
  expect(repository.tree("tapes/sdk-tests")).toEqual(deck);
});
