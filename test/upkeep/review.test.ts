import { cpSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { diff, init, verify } from "../../src/index.ts";
import { createProject } from "../support/project.ts";
import { blobPath, pipeline, script } from "./pipeline.ts";

test("show prints a deck, and a tape by key or by file, with no escape sequence", async () => {
  const { project } = await pipeline({ agentScript: script({ answer: '"red \\u001b[31m"' }) });
  expect((await project.cli("show")).stdout).toMatch(
    /tapes\/docs: 3 tapes[\s\S]*summarize-alpha +completed, 1 attempt, cost \$0.04/,
  );
  const { stdout } = await project.cli("show tapes/docs --key summarize-alpha");
  expect(stdout).toContain("attempt 1: completed, scripted");
  expect(stdout).toContain("created notes/0.txt:\n      @@ -0,0 +1,1 @@\n      +red \\u001b[31m");
  expect(stdout).toContain("transcript:\n      [prompt]\n      Be brief.");
  expect(stdout).not.toContain("\u001b");
  expect((await project.cli("show tapes/docs/summarize/summarize-alpha.json")).stdout).toBe(stdout);

  project.write({ "tapes/docs/review/review-alpha.json": "{" });
  expect(await project.cli("show --json")).toMatchObject({
    code: 1,
    json: { decks: [{ tapes: [{}, {}], corrupt: [{ id: "review/review-alpha" }] }] },
  });
});

test("diff compares with a revision or another deck, and passes over dates", async () => {
  const { project, agent, at, editPrompt } = await pipeline();
  project.remove("notes").commit();
  cpSync(project.path("tapes/docs"), project.path("old"), { recursive: true });
  await project.cli("run flow.ts:docs --record --scratch");
  expect((await project.cli("diff --against HEAD")).stdout).toBe("no differences\n");

  editPrompt();
  agent.script(script({ answer: '(cost(0.5), "new")' }));
  await project.cli("run flow.ts:docs --record --scratch");
  await project.cli("prune --yes");
  const { stdout } = await project.cli("diff tapes/docs --against HEAD");
  expect(stdout).toContain(`changed summarize-alpha (tapes/docs)
  instructions, line 2
    - Summarize alpha in three points:
    + Summarize alpha in five points:
  output.summary
    - "about one"
    + "new"
  notes/0.txt
    @@ -1,1 +1,1 @@
    -about one
    +new
  cost $0.04 → $0.50
`);
  expect((await project.cli("diff old tapes/docs")).stdout).toBe(stdout);
  project.remove("old/prepare", "tapes/docs/review");
  expect((await diff("old", "tapes/docs", at)).tapes.map(({ status }) => status)).toEqual([
    "added",
    "removed",
    "changed",
  ]);
  await expect(diff("tapes", undefined, { ...at, against: "--nope" })).rejects.toThrow("is not a commit");
});

test("show and diff find by its key a task that ran inside another", async () => {
  const project = createProject({
    "flow.ts": `import { task } from "flowtape";
const leaf = task("leaf", { run: ({ unit }) => "old " + unit });
const branch = task("branch", { run: async () => [await leaf("a"), await leaf("b")].length });
const trunk = task("trunk", { run: () => branch() });
const other = task("other", { run: () => "old" });
export const tree = async () => [await trunk(), await other()];`,
  });
  await project.cli("run flow.ts:tree --record");
  const shown = async (flags) => (await project.cli(`show --json ${flags}`)).json.decks[0].tapes;
  expect(await shown("--key leaf-b")).toMatchObject([
    { id: "trunk/trunk", key: "leaf-b", inside: "trunk", attempts: [{ output: "old b" }] },
  ]);
  expect(await shown("--key leaf-b --key branch")).toMatchObject([{ key: "branch" }]);
  expect((await project.cli("show --key leaf-a")).stdout).toMatch(/^leaf-a, inside trunk\n.*old a\n$/s);

  project.commit().write({ "flow.ts": project.read("flow.ts").replaceAll("old", "new") });
  await project.cli("run flow.ts:tree --record");
  const { json } = await project.cli("diff --against HEAD --key leaf-a --json");
  expect(json.tapes.map(({ key }) => key)).toEqual(["trunk"]);
});

test("diff shows tool calls", async () => {
  const { project, at, editTape } = await pipeline();
  const { Deck } = await import("../../src/tape/deck.ts");
  cpSync(project.path("tapes/docs"), project.path("old"), { recursive: true });
  const transcript = new Deck(project.path("tapes/docs")).blobs.put(
    '{"type":"tool_call","name":"Bash","input":{"command":"ls"}}\n',
  );
  editTape("review/review-alpha", (tape) => Object.assign(tape.attempts[0], { transcript }));
  expect((await diff("old", "tapes/docs", at)).tapes).toMatchObject([
    { conversations: [{ name: "transcript", changes: [{ after: expect.stringMatching(/call Bash.*command: ls/s) }] }] },
  ]);
});

test("verify finds each kind of fault, never prints a secret, and writes nothing", async () => {
  const { project, at, editTape } = await pipeline();
  expect(await project.cli("verify")).toMatchObject({ code: 0, stdout: expect.stringContaining("3 tapes") });
  const secret = "a-planted-value-0123456789";
  vi.stubEnv("PLANTED_TOKEN", secret);
  onTestFinished(() => vi.unstubAllEnvs());
  editTape("review/review-alpha", (tape) => Object.assign(tape.attempts[0], { message: secret }));
  editTape("prepare/prepare-alpha", (tape) => Object.assign(tape, { atempts: [] }));
  project.write({
    [blobPath(project, "summarize/summarize-alpha")]: "cut",
    ".gitignore": "node_modules\nundeclared.json\n",
  });
  project.write({ "tapes/docs/README": "", "tapes/docs/readme": "" }).commit();
  const before = project.tree(".", { ignore: ["node_modules"] });

  const report = await verify("tapes", at);

  expect(report.problems.map(({ check }) => check)).toEqual(["schema", "secret", "blob", "ignored", "case"]);
  expect(report.problems[0].message).toContain('did you mean "attempts"');
  expect(JSON.stringify(report)).not.toContain(secret);
  expect(project.tree(".", { ignore: ["node_modules"] })).toEqual(before);
});

test("diff and verify tell several decks apart, also one in a repository of its own", async () => {
  const { project, at, editTape } = await pipeline();
  for (const copy of ["tapes/docs-2", "tapes/more/docs", "tapes/own/docs"])
    cpSync(project.path("tapes/docs"), project.path(copy), { recursive: true });
  project.write({ "tapes/own/.gitignore": "README\n", ".gitignore": "node_modules\nNOTES\ntapes/own\n" }).commit();
  for (const words of ["init -q", "add -A", "-c user.name=t -c user.email=t@example.invalid commit -qm Start"])
    project.git("-C", "tapes/own", ...words.split(" "));
  editTape("review/review-alpha", (tape) => Object.assign(tape.attempts[0], { message: "another" }));
  project.remove("tapes/more/docs/prepare", "tapes/own/docs/review");
  project.write({ "tapes/docs-2/NOTES": "", "tapes/own/docs/NOTES": "", "tapes/own/docs/README": "" });

  const { tapes } = await diff("tapes", undefined, { ...at, against: "HEAD" });
  expect(tapes.map(({ deck, key, status }) => `${deck} ${key} ${status}`)).toEqual([
    "tapes/docs review-alpha changed",
    "tapes/more/docs prepare-alpha removed",
    "tapes/own/docs review-alpha removed",
  ]);
  const { problems } = await verify("tapes", at);
  expect(problems.map(({ file }) => file)).toEqual(["tapes/docs-2/NOTES", "tapes/own/docs/README"]);
});

test("init writes a project that runs, and overwrites nothing", async () => {
  const project = createProject();
  expect((await project.cli("init")).code).toBe(0);
  expect((await project.cli("run flow.ts:hello --stub --json")).json.value).toEqual([{ points: ["a", "b", "c"] }]);

  project.remove("flowtape.config.ts").write({ "flow.ts": `${project.read("flow.ts")}// mine\n` });
  const agent = project.agent(({ cost }) => cost(0.01) ?? { points: ["x", "y", "z"] });
  expect(await init(".", { cwd: project.root })).toMatchObject({
    created: [],
    kept: ["flowtape.config.json", "flow.ts", expect.any(String)],
  });
  expect(project.read("flow.ts")).toContain("// mine");

  const { jobs } = parse(project.read(".github/workflows/flowtape.yml"));
  const steps = [...jobs["record-missing"].steps, ...jobs.replay.steps];
  const commands = steps.flatMap(({ run = "" }) => [...run.matchAll(/^npx flowtape (.*)/gm)].map(([, words]) => words));
  expect(commands).toHaveLength(4);
  for (const command of commands) expect(await project.cli(command)).toMatchObject({ code: 0 });
  expect(agent.launches).toBe(1);
});
