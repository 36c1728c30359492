// `format-3/` is a project as the third release recorded it, against a scripted model. Never record it again.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../src/core/hash.ts";
import { createProject, Project, REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { FORMAT_3_CHECKSUM } from "./known.ts";

const FROZEN = new Project(join(REPOSITORY, "test/compat/format-3"));

/** A copy of the project, with what its tapes depend on and a repository cannot hold. It has no key and no model. */
function thawed() {
  const project = createProject({
    ".gitignore": "node_modules\nlocal\ncache\n.env\n",
    ".env": "FLAVOUR=mint\n",
    "local/note.txt": "a note\n",
    "node_modules/shouting/package.json": { name: "shouting", version: "1.0.0", type: "module", main: "index.js" },
    "node_modules/shouting/index.js": "export const shout = (text) => text.toUpperCase();\n",
  });
  cpSync(FROZEN.root, project.root, { recursive: true });
  const temporary = new Project(temporaryDirectory()).write({ "outside.txt": "outside\n" });
  const env = { TONE: "warm", TMPDIR: temporary.root };
  const cli = async (command) => (await project.cli(`${command} --json`, { env })).json;
  return { project: project.commit(), temporary, env, cli };
}

const VALUE = {
  refuses: [true, "see ticket 7", 409, true],
  uses: ["1 FILE, 23 LETTERS", '{"b":1,"a":2}'],
  translates: "in Welsh",
  doubles: 10,
  closure: "W-e-l-s-h",
  headers: "with headers #1",
  logsIn: "log in #2",
  program: "42",
  searches: "docs/tea.md:1:Fill the kettle. #4",
  // Its tape was accepted after this typo was mended.
  styled: "Be breif.\n #5",
  writes: ["undefined", "traced\n"],
  // An amendment holds its place in the order, and the key on which it is gated.
  later: "added later",
};
const KEYS = Object.keys(VALUE).map((name) => name.replace("logsIn", "logs-in"));

test("nothing in the frozen decks of format 3 has changed", () => {
  expect(sha256(JSON.stringify(FROZEN.tree(".", { ignore: [] })))).toBe(FORMAT_3_CHECKSUM);
});

test("they verify, and the flow's deck replays strictly", async () => {
  const { cli } = thawed();
  expect(await cli("verify")).toMatchObject({ ok: true, problems: [] });
  const { ok, problems, warnings, value, tasks } = await cli("run flow.mjs:everything --replay --strict");
  expect({ ok, problems, warnings, value }).toEqual({ ok: true, problems: [], warnings: [], value: VALUE });
  expect(tasks.map(({ key, source }) => [key, source])).toEqual(KEYS.map((key) => [key, "played"]));
});

test("each tape is fresh, but for the one that refresh found to diverge", async () => {
  const { tapes, warnings } = await thawed().cli("freshness --max-age 100000");
  expect(tapes.map(({ deck, key, status }) => `${deck} ${key} ${status}`).sort()).toEqual([
    "tapes/doubted blind changed",
    ...KEYS.map((key) => `tapes/everything ${key} fresh`).sort(),
    "tapes/suite/(session) (shared) > setup fresh",
    "tapes/suite/runner.mjs suite > asks fresh",
  ]);
  expect([tapes.filter(({ accepted }) => accepted).map(({ key }) => key), warnings]).toEqual([["styled"], []]);
});

test("its traffic answers the code, the agent and the test runner that made it", async () => {
  const { project, env, cli } = thawed();
  const { tapes } = await cli("refresh tapes/everything --all --check --yes");
  expect(tapes.map(({ key, outcome, problem }) => [key, problem ?? outcome])).toEqual(KEYS.map((key) => [key, "same"]));
  const suite = await project.cli("exec --replay tapes/suite -- node runner.mjs", { env });
  expect(suite).toMatchObject({ code: 0, stdout: "setup #6\nasks #7\n" });
});

test("each thing that a task depends on tells an edit", async () => {
  const { project, temporary, env, cli } = thawed();
  project
    .write({
      ".env": "FLAVOUR=lime\n",
      "local/note.txt": "other\n",
      "local/new.txt": "",
      "docs/coffee.md": "A kettle.\n",
    })
    .edit("node_modules/shouting/package.json", "1.0.0", "2.0.0")
    .edit("flowtape.config.json", "calm", "wild")
    .edit("flow.mjs", "{ b: 1, a: 2 }", "{ a: 2, b: 1 }")
    .edit("tapes/everything/deck.json", "Welsh", "Breton");
  temporary.write({ "outside.txt": "other\n" });
  env.TONE = "cold";
  const { tapes } = await cli("freshness tapes/everything --max-age 100000");
  const changed = tapes.filter(({ status }) => status !== "fresh");
  expect(Object.fromEntries(changed.map(({ key, why }) => [key, why.map(({ path }) => path)]))).toEqual({
    uses: [
      "local/note.txt",
      "the git-ignored files in local/*",
      "the order of the keys in its params",
      "$TMPDIR/outside.txt",
      "npm:shouting",
      "$FLAVOUR",
      "$TONE",
    ],
    translates: [
      "flow.mjs",
      "flow.mjs",
      "$FLAVOUR in .env",
      "the run's kwargs, from which the flow sets what the task reads",
      "npm:shouting",
      "$FLAVOUR",
      "$TONE",
    ],
    doubles: ["the value of limit"],
    closure: ["source of (file)", "npm:shouting", "the value of language", "$FLAVOUR", "$TONE"],
    program: ["docs/coffee.md", "flow.mjs", "flowtape.config.json"],
    searches: ["what its search for /kettle/ finds in docs/coffee.md", "agents.own.env"],
  });
});
