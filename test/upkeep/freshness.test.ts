import { expect, test } from "vitest";
import { freshness } from "../../src/index.ts";
import { freshnessAnnotations, freshnessMarkdown, freshnessText } from "../../src/upkeep/survey/freshness-formats.ts";
import { createProject } from "../support/project.ts";
import { blobPath, pipeline, statuses } from "./pipeline.ts";

test("an edited prompt is named by line, with what may follow, and nothing is launched or written", async () => {
  const { project, launched, editPrompt, at } = await pipeline();
  expect(await freshness(undefined, at)).toMatchObject({ ok: true, commands: [], coverage: { playable: 3, total: 3 } });
  editPrompt();
  const everything = () => project.tree(".", { ignore: ["node_modules"] });
  const before = everything();

  const { code, json } = await project.cli("freshness --json");

  expect(code).toBe(1);
  expect(json.commands).toEqual(["flowtape rerecord tapes/docs --key summarize-alpha"]);
  const why = {
    part: "definition",
    path: "instructions",
    line: 2,
    before: "Summarize alpha in three points:",
    after: "Summarize alpha in five points:",
  };
  expect(json.tapes).toMatchObject([
    { deck: "tapes/docs", key: "summarize-alpha", status: "changed", ageDays: 0, costUsd: 0.04, why: [why] },
    { key: "prepare-alpha", status: "fresh", mayFollow: false, costUsd: null },
    { key: "review-alpha", status: "fresh", mayFollow: true },
  ]);
  expect(launched()).toEqual([]);
  expect(everything()).toEqual(before);
  expect(freshnessText(json)).toBe(`tapes/docs: 2 fresh, 1 changed
  changed  summarize-alpha (0 days old, cost $0.04)
    instructions, line 2
      - Summarize alpha in three points:
      + Summarize alpha in five points:
    may follow: review-alpha
1 tape has blind spots; to check it at no cost: flowtape refresh --all
coverage: 3 of 3 tasks have a playable tape

next:
  flowtape rerecord tapes/docs --key summarize-alpha`);
  expect(freshnessMarkdown(json)).toContain(
    "```diff\ninstructions, line 2\n- Summarize alpha in three points:\n+ Summarize",
  );
  expect(freshnessAnnotations(json)).toContain(
    "::error file=tapes/docs/summarize/summarize-alpha.json,title=summarize-alpha is changed::summarize-alpha: instructions, line 2%0A",
  );
});

test("a changed input file and a changed param are named", async () => {
  const { project, at } = await pipeline();
  project.write({ "src/0.txt": "other" }).edit("flow.ts", "{ summary }));", "{ summary, tone: 'dry' }));");
  const { tapes } = await freshness("tapes", at);
  expect(tapes.slice(0, 2)).toMatchObject([
    { key: "prepare-alpha", why: [{ part: "inputs", path: "src/0.txt" }] },
    { key: "review-alpha", why: [{ part: "params", path: "params.tone", before: null, after: "dry" }] },
  ]);
});

test("tapes behind a missing one are unknown, never unused, and the proposed command mends the deck", async () => {
  const { project, at, shell, launched } = await pipeline();
  project.remove("tapes/docs/summarize/summarize-alpha.json");
  const report = await freshness("tapes", at);
  expect(statuses(report)).toEqual({
    "summarize-alpha": "missing",
    "prepare-alpha": "fresh",
    "review-alpha": "unknown",
  });
  expect(report).toMatchObject({ ok: false, coverage: { playable: 2, total: 3 } });

  expect((await shell(`${report.commands[0]} --yes`)).code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);
  expect((await freshness("tapes", at)).ok).toBe(true);
});

test.each([
  [
    "merge markers",
    (project) => project.write({ "tapes/docs/summarize/summarize-alpha.json": "<<<<<<< HEAD\n=======\n>>>>>>> b\n" }),
    /merge conflict/,
  ],
  ["a missing blob", (project) => project.remove(blobPath(project, "summarize/summarize-alpha")), /is missing/],
])("a tape with %s is corrupt, and the proposed command replaces it", async (_, damage, problem) => {
  const { project, at, shell, launched } = await pipeline();
  damage(project);
  const report = await freshness("tapes", at);
  expect(report.tapes[0]).toMatchObject({
    key: "summarize-alpha",
    status: "corrupt",
    problem: expect.stringMatching(problem),
  });
  expect((await shell(`${report.commands[0]} --yes`)).code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);
  expect((await freshness("tapes", at)).ok).toBe(true);
});

test("a tape that holds a file by hash only is unplayable, and its command raises the cap", async () => {
  const { at, shell } = await pipeline({ flags: ["--record", "--record-max-file-mb", "0"], code: 1 });
  const report = await freshness("tapes", at);
  expect(report.tapes[0]).toMatchObject({ status: "unplayable", problem: expect.stringContaining("notes/0.txt") });
  expect(report.commands).toEqual(["flowtape rerecord tapes/docs --key summarize-alpha --record-max-file-mb 1"]);
  expect((await shell(`${report.commands[0]} --yes`)).code).toBe(0);
  expect((await freshness("tapes", at)).ok).toBe(true);
});

test("age and disuse fail only when asked to, and their commands run", async () => {
  const { project, at, editTape, shell, launched } = await pipeline();
  editTape("summarize/summarize-alpha", (tape) => {
    tape.recordedAt = new Date(Date.now() - 40.5 * 86_400_000).toISOString();
  });
  project.edit("flow.ts", "await review(unit, { summary })", "summary");
  const report = await freshness("tapes", at);
  expect(statuses(report)).toEqual({
    "prepare-alpha": "fresh",
    "summarize-alpha": "expired",
    "review-alpha": "unused",
  });
  expect(report).toMatchObject({ ok: true, tapes: [{}, { ageDays: 40 }, {}] });
  expect((await freshness("tapes", { ...at, failOn: "expired", maxAge: 41 })).ok).toBe(true);
  expect((await project.cli("freshness --fail-on unused,expired")).code).toBe(1);
  await expect(freshness("tapes", { ...at, failOn: "expird" })).rejects.toThrow('did you mean "expired"');

  expect(report.commands).toHaveLength(2);
  for (const command of report.commands) expect((await shell(`${command} --yes`)).code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);
  expect(statuses(await freshness("tapes", at))).toEqual({ "prepare-alpha": "fresh", "summarize-alpha": "fresh" });
});

test("proposed commands quote any key, and reports keep it text", async () => {
  const units = ["it's $(touch pwned) `x` *", "a\nb\u001b[31m,%"];
  const { project, at, editPrompt, shell, launched } = await pipeline({ units });
  editPrompt();
  const report = await freshness("tapes", at);
  for (const format of [freshnessMarkdown, freshnessAnnotations]) expect(format(report)).not.toContain("\u001b");
  expect(
    freshnessAnnotations(report)
      .split("\n")
      .every((line) => line.startsWith("::")),
  ).toBe(true);
  expect(freshnessMarkdown(report)).toContain("`` summarize-it's $(touch pwned) `x` * ``");

  expect((await shell(`${report.commands[0]} --yes`)).code).toBe(0);
  expect(launched()).toEqual(units.map((unit) => `summarize-${unit}`));
  expect(project.exists("pwned")).toBe(false);
});

test("a flow that no longer loads leaves its tapes unknown, and is not ok", async () => {
  const { project, at } = await pipeline();
  project.edit("flow.ts", "export async function docs", "export async function renamed");
  const report = await freshness("tapes", at);
  expect(new Set(Object.values(statuses(report)))).toEqual(new Set(["unknown"]));
  expect(report).toMatchObject({ ok: false, decks: [{ problem: expect.stringContaining('no export "docs"') }] });
});

test("a borrowed round is missing, and a step that always runs is never stale", async () => {
  const flow = (rounds) => `import { task } from "flowtape";
    const step = task("step", { run: () => 1 });
    const build = task("build", { alwaysRun: true, run: () => ${rounds} });
    export async function loop() { for (let n = 0; n < ${rounds}; n++) await step(); return build(); }`;
  const project = createProject({ "flow.ts": flow(1) });
  await project.cli("run flow.ts:loop --record");
  project.write({ "flow.ts": flow(2) });
  expect(statuses(await freshness("tapes", { cwd: project.root }))).toEqual({
    "step~2": "missing",
    step: "fresh",
    build: "fresh",
  });
});

test("it warns of a fingerprint that cannot stay fresh", async () => {
  const project = createProject({
    "flow.ts": `import { task } from "flowtape";
      const step = task("step", { run: () => 1 });
      export const moving = () => step({ at: new Date(), id: crypto.randomUUID(), out: "/tmp/job-1/out" });`,
  });
  await project.cli("run flow.ts:moving --record");
  const { warnings } = await freshness("tapes", { cwd: project.root });
  expect(warnings.map((warning) => warning.split(" (")[0])).toEqual([
    "step: params.at holds a timestamp",
    "step: params.id holds a UUID",
    "step: params.out holds a temp path",
  ]);
});

test("it works from another directory, and finding no deck is an error", async () => {
  const { project, editPrompt } = await pipeline();
  editPrompt();
  const { json } = await project.cli("freshness docs --json", { cwd: "tapes" });
  expect(json.commands).toEqual(["flowtape rerecord docs --key summarize-alpha"]);
  expect(await project.cli("freshness src")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("there is no deck in src"),
  });
});

test("an edit to a file that is a source, an input and imported code is shown once", async () => {
  const project = createProject({
    "words.js": 'export const WORD = "one";',
    "flow.js": `import { task } from "flowtape"; import { WORD } from "./words.js";
      const say = task("say", { sources: ["words.js"], inputs: ["words.js"], run: () => WORD });
      export const go = async () => [await say("a"), await say("b")];`,
  });
  await project.cli("run flow.js:go --record");
  const { stdout } = await project.edit("words.js", "one", "two").cli("freshness");
  expect(stdout.match(/.*words\.js.*/g)).toEqual(["  words.js, line 1"]);
});
