import { renameSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { configWith, createSuite } from "./support.ts";

vi.setConfig({ testTimeout: 300_000 });

const SAME_REQUEST = `test("a", async () => saw(process.env.WHO, await ask("same")));`;
const projects = (more) =>
  ["one", "two"].map((name) => ({ extends: true, test: { name, env: { WHO: name }, ...more } }));

test.each([
  ["Vitest's root", configWith({ projects: projects() }), "tapes"],
  ["another root", configWith({ projects: projects({ root: "app" }) }), "app/tapes"],
  ["the tapes option", configWith({ projects: projects() }, { tapes: "decks" }), "decks"],
])("two projects that share %s have a deck each", async (_, config, decks) => {
  const suite = await createSuite(
    { "app/a.test.js": SAME_REQUEST, "app/helpers.js": `export * from "../helpers.js";` },
    config,
  );
  const { seen } = await suite.pass("record");
  expect(seen.one).not.toBe(seen.two);
  expect((await suite.pass("replay")).seen).toEqual(seen);
  expect(["one", "two"].map((name) => suite.project.exists(`${decks}/${name}`))).toEqual([true, true]);
});

test("a deck outside the projects' directories plays, and another project does not record over it", async () => {
  const suite = await createSuite({ "a.test.js": SAME_REQUEST }, configWith({ projects: projects() }));
  await suite.pass("record", ["--project", "one"]);
  renameSync(suite.project.path("tapes/one/a.test.js"), suite.project.path("tapes/a.test.js"));
  await suite.pass("record", ["--project", "two"]);
  expect((await suite.pass("replay")).seen).toEqual({ one: "same #1", two: "same #2" });
});

test("each repeat of a test starts from the first answer, and a recording pays only for what a repeat adds", async () => {
  const suite = await createSuite({
    "a.test.js": `let round = 0;
      test("a", { repeats: 2 }, async () => saw(++round, [await ask("q"), await ask("q"), await ask("round " + round)]));`,
  });
  const seen = {
    1: ["q #1", "q #2", "round 1 #3"],
    2: ["q #1", "q #2", "round 2 #4"],
    3: ["q #1", "q #2", "round 3 #5"],
  };
  expect((await suite.pass("record")).seen).toEqual(seen);
  expect((await suite.pass("replay")).seen).toEqual(seen);
  expect(suite.model.requests).toHaveLength(5);
});
