import { symlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { go, projectWithFlow } from "../support/one-flow.ts";
import { createProject } from "../support/project.ts";

const OK = { code: 0, problems: [] };
const failsWith = (pattern) => ({ code: 1, problems: [expect.stringMatching(pattern)] });
const IGNORING = { ".gitignore": "node_modules\nbuild\n*.log\n" };

describe("a write that no task declared", () => {
  test.each([
    [
      "its own code",
      'fs.writeFileSync("out.md", "new"); fs.rmSync("old", { recursive: true }); fs.cpSync("seed", "a/b", { recursive: true })',
    ],
    [
      "a stream and a rename",
      'const stream = fs.createWriteStream("t"); await new Promise((done) => stream.end("new", done)); await fs.promises.rename("t", "out.md"); await fs.promises.rm("old", { recursive: true }); await fs.promises.cp("seed", "a/b", { recursive: true })',
    ],
    ["a program", 'sh("printf new > out.md; rm -r old; mkdir a; cp -r seed a/b")'],
  ])("is taped when it is made by %s", async (_, code) => {
    const project = projectWithFlow(
      `const make = task("make", { run: async () => { ${code}; } });
      export const go = async () => { await make(); return read("out.md"); };`,
      { "out.md": "old", "old/file.txt": "x", "seed/one.txt": "1" },
    ).commit();
    expect(await go(project, "--record")).toMatchObject({ ...OK, warnings: [] });
    expect(project.readJson("tapes/go/undeclared.json").modified).toEqual(["out.md"]);
    project.git("add", "tapes");
    project.git("commit", "-m", "Tapes");
    const clone = project.clone();
    for (const place of [clone, project]) expect(await go(place, "--replay")).toMatchObject({ ...OK, value: "new" });
    expect([clone.read("a/b/one.txt"), clone.exists("old/file.txt")]).toEqual(["1", false]);
  });

  test("is taped when an agent makes it", async () => {
    const project = projectWithFlow(`const make = agentTask("make", { instructions: "Write" });
      export const go = async () => { await make(); return read("out.md"); };`);
    project.agent(({ fs }) => fs.writeFileSync("out.md", "new") ?? "done");
    await go(project, "--record");
    expect(await go(project.remove("out.md"), "--replay")).toMatchObject({ ...OK, value: "new" });
  });

  test("is on the tape of the task around the one that makes it", async () => {
    const project = projectWithFlow(`const inner = task("inner", { run: () => fs.writeFileSync("out.md", "new") });
      const outer = task("outer", { run: () => inner() });
      export const go = async () => { await outer(); return read("out.md"); };`);
    await go(project, "--record");
    expect(await go(project.remove("out.md"), "--replay")).toMatchObject({ ...OK, value: "new" });
  });

  test("is not taped if git ignores the file, and code that goes on to read it fails until it is declared", async () => {
    const project = projectWithFlow(
      `const make = task("make", { run: () => { fs.mkdirSync("build", { recursive: true }); fs.writeFileSync("build/a.js", "new"); fs.appendFileSync("run.log", "x"); } });
      export const go = async () => { await make(); return 1; };`,
      IGNORING,
    ).commit();
    for (const flag of ["--record", "--replay"]) expect(await go(project, flag)).toMatchObject(OK);
    expect(project.readJson("tapes/go/make/make.json").attempts[0].files).toBeUndefined();
    project.edit("flow.mjs", "return 1", 'return read("build/a.js")');
    for (const flag of ["--replay", "--record"])
      expect(await go(project, flag)).toMatchObject(
        failsWith(/git ignores it\n {2}add "build\/a.js" to the changes of make/),
      );
    project.edit("flow.mjs", "{ run:", '{ changes: ["build/a.js"], run:');
    expect(await go(project, "--record")).toMatchObject(OK);
    expect(await go(project.remove("build"), "--replay")).toMatchObject({ ...OK, value: "new" });
  });

  test("fails the code that reads it, if it lies outside the workspace", async () => {
    const project = projectWithFlow(`const path = process.env.TMPDIR + "/out.txt";
      const make = task("make", { run: () => fs.writeFileSync(path, "new") });
      export const go = async () => { await make(); return read(path); };`);
    const env = { TMPDIR: createProject().root };
    for (const flag of ["--record", "--replay"])
      expect(await go(project, flag, env)).toMatchObject(
        failsWith(/changed \$TMPDIR\/out.txt.*\n.*write under its cwd/),
      );
  });

  test("fails the code that reads it, if two tasks' programs could have made it", async () => {
    const project = projectWithFlow(
      `import { exec } from "node:child_process";
      const make = task("make", { inputs: ["make.sh"], run: ({ unit }) => new Promise((done) => exec("sh make.sh " + unit, () => done())) });
      export const go = async () => { await Promise.all([make("a"), make("b")]); return read("a.txt"); };`,
      { "make.sh": 'sleep 0.3; echo new > "$1.txt"; sleep 0.3' },
    );
    for (const flag of ["--record", "--replay"])
      expect(await go(project, flag)).toMatchObject(
        failsWith(/changed a.txt, .*another task's program ran at the same time/),
      );
  });
});

test("git on history that is not as a played task left it fails the replay, and --scratch mends that", async () => {
  const project = projectWithFlow(
    `const save = task("save", { inputs: [], run: () => void sh("echo new > a.txt && git add a.txt && git -c user.name=t -c user.email=t@example.invalid commit -qm Saved") });
    export const go = async () => { await save(); return sh("git log -1 --format=%s"); };`,
  ).commit();
  const before = project.clone();
  await go(project, "--record");
  expect(await go(project, "--replay")).toMatchObject({ ...OK, value: "Saved" });
  const tapes = Object.entries(project.tree("tapes")).map(([path, text]) => [
    `tapes/${path}`,
    Buffer.from(text, "latin1"),
  ]);
  for (const place of [project.commit("Tapes"), before.write(Object.fromEntries(tapes))]) {
    expect(await go(place, "--replay")).toMatchObject(failsWith(/not as save left it\n {2}add --scratch/));
    expect(await go(place, "--replay --scratch")).toMatchObject({ ...OK, value: "Saved" });
  }
});

describe("a recording", () => {
  test.each(['changes: ["log.md"],', ""])(
    "starts from the files as they were before the last one: %s",
    async (changes) => {
      const project = projectWithFlow(
        `const add = task("add", { ${changes} run: () => fs.appendFileSync("log.md", "line\\n") });
      export const go = async () => { await add(); return read("log.md"); };`,
        { "log.md": "start\n" },
      );
      for (const flag of ["--record", "--record", "--replay"])
        expect(await go(project, flag)).toMatchObject({ ...OK, value: "start\nline\n" });
    },
  );

  test("fails, and keeps the playable tape, when an output has grown past the cap", async () => {
    const project = projectWithFlow(`
      const make = task("make", { changes: ["out.bin"], run: ({ params }) => fs.writeFileSync("out.bin", Buffer.alloc(params.size)) });
      export const go = (kwargs) => make(kwargs);`);
    await go(project, '--record --kwargs {"size":1}');
    const good = project.read("tapes/go/make/make.json");
    expect(await go(project, '--record --kwargs {"size":5000000}')).toMatchObject(failsWith(/--record-max-file-mb 5/));
    expect(project.read("tapes/go/make/make.json")).toBe(good);
    expect(await go(project.remove("out.bin"), "--replay")).toMatchObject(OK);
  });

  test("fails for a declared output behind a link out of the workspace", async () => {
    const project =
      projectWithFlow(`const make = task("make", { changes: ["out/a.md"], run: () => fs.writeFileSync("out/a.md", "x") });
      export const go = () => make();`);
    symlinkSync(createProject().root, project.path("out"));
    expect(await go(project, "--record")).toMatchObject(failsWith(/make was not recorded: it wrote out\/a.md/));
  });

  test("with other kwargs says first that it overwrites, and names a second deck", async () => {
    const project = projectWithFlow(
      'const say = task("say", { run: () => 1 });\nexport const go = (kwargs) => say(kwargs);',
    );
    await go(project, '--record --kwargs {"a":1}');
    const { stderr } = await go(project, '--record --kwargs {"a":2}');
    expect(stderr).toMatch(/^tapes\/go .*same key is overwritten\n.*--record tapes\/go-2\n/);
  });
});

test("a tape whose output was deleted by hand is corrupt, and one for a task that returns nothing is not", async () => {
  const project = projectWithFlow(`const [say, mute] = [task("say", { run: () => "yes" }), task("mute", { run() {} })];
    export const go = async () => [await mute(), await say()];`);
  await go(project, "--record");
  expect(await go(project, "--replay")).toMatchObject(OK);
  const tape = project.readJson("tapes/go/say/say.json");
  delete tape.attempts[0].output;
  project.write({ "tapes/go/say/say.json": tape });
  expect(await go(project, "--replay")).toMatchObject(failsWith(/has no output/));
  expect((await project.cli("freshness --json")).json.tapes[0]).toMatchObject({ key: "say", status: "corrupt" });
});

test("--record-missing pays for what is missing, fails for a stale tape, and leaves the deck sound", async () => {
  const project = projectWithFlow(`const say = task("say", { run: () => "yes" });
    const more = task("more", { run: () => 1 });
    export const go = async () => [await say()];`);
  await go(project, "--record");
  project.edit("flow.mjs", '"yes"', '"no"').edit("flow.mjs", "await say()", "await say(), await more()");
  expect(await go(project, "--record-missing")).toMatchObject({
    ...failsWith(/say: the tape is stale/),
    value: ["yes", 1],
  });
  expect(project.readJson("tapes/go/deck.json").run).toMatchObject({ ok: true });
  expect(await go(project, "--record-missing --allow-stale")).toMatchObject({ ...OK, value: ["yes", 1] });
});

test("a recording with other kwargs builds on what the last one left", async () => {
  const project = projectWithFlow(
    `const note = task("note", { run: ({ unit }) => fs.appendFileSync("CHANGES.md", unit + "\\n") });
    export const go = async ({ version }) => { await note(version); return read("CHANGES.md"); };`,
    { "CHANGES.md": "" },
  );
  await go(project, '--record --kwargs {"version":"v1"}');
  for (const flags of ['--record --kwargs {"version":"v2"}', '--record --kwargs {"version":"v2"}', "--replay"])
    expect(await go(project, flags)).toMatchObject({ ...OK, value: "v1\nv2\n" });
});

describe("what the flow's own code writes", () => {
  test("into a task's file is not taken for the user's edit, though it differs each time", async () => {
    const project = projectWithFlow(`const make = task("make", { run: () => fs.writeFileSync("out.md", "text") });
      export const go = async () => { await make(); fs.appendFileSync("out.md", String(Math.random())); };`);
    await go(project, "--record");
    for (const place of [project.commit().clone(), project, project])
      expect(await go(place, "--replay")).toMatchObject(OK);
    expect((await go(project.write({ "out.md": "mine" }), "--replay")).code).toBe(1);
  });

  test("into a folder that a task has listed leaves that task fresh", async () => {
    const project = projectWithFlow(
      `const list = task("list", { run: () => fs.readdirSync("docs").join() });
      export const go = async () => { const names = await list(); fs.writeFileSync("docs/SUMMARY.md", names); return names; };`,
      { "docs/a.md": "" },
    );
    for (const flag of ["--record", "--replay", "--record"])
      expect(await go(project, flag)).toMatchObject({ ...OK, value: "a.md" });
    expect(await go(project.commit().clone(), "--replay")).toMatchObject(OK);
    expect((await go(project.write({ "docs/b.md": "" }), "--replay")).code).toBe(1);
  });
});

test("a folder that a task's program makes, and that the task then clears, is no input", async () => {
  const project =
    projectWithFlow(`const make = task("make", { inputs: [], run() { sh("mkdir work; touch work/a"); fs.rmSync("work", { recursive: true }); } });
    export const go = () => make();`);
  for (const flag of ["--record", "--replay"]) expect(await go(project, flag)).toMatchObject(OK);
});

test("a flow that exits in a replay leaves the files as it found them", async () => {
  const project = projectWithFlow(`const make = task("make", { run: () => fs.writeFileSync("out.md", "text") });
    export const go = async () => { if (process.env.QUIT) process.exit(0); await make(); };`);
  await go(project, "--record");
  await go(project, "--replay", { QUIT: "1" });
  expect(project.read("out.md")).toBe("text");
});

describe("a git-ignored file", () => {
  const LOCAL = { ".gitignore": "node_modules\nlocal.*\n" };

  test.each([
    ["is not on the tape if nothing read it", "", false],
    ["is put back for the task that read it", "await load();", true],
  ])("that a task replaces %s", async (_, first, isTaped) => {
    const project = projectWithFlow(
      `const load = task("load", { run: () => read("local.txt").length });
      const save = task("save", { changes: ["local.txt"], run: () => fs.writeFileSync("local.txt", "new") });
      export const go = async () => { ${first} await save(); };`,
      { ...LOCAL, "local.txt": "my own licence" },
    );
    await go(project, "--record");
    expect(JSON.stringify(project.tree("tapes")).includes("my own licence")).toBe(isTaped);
    expect(await go(project, "--replay")).toMatchObject({ code: 0, problems: [] });
  });

  test("that a task builds cannot be the program of one that always runs, unless it is declared", async () => {
    const project = projectWithFlow(
      `const build = task("build", { inputs: ["flow.mjs"], run: () => sh("echo echo built > local.sh; chmod +x local.sh") });
      const check = task("check", { alwaysRun: true, run: () => sh("./local.sh") });
      export const go = async () => { await build(); return check(); };`,
      LOCAL,
    );
    const problems = [expect.stringContaining('add "local.sh" to the changes of build')];
    await go(project, "--record");
    expect(await go(project, "--replay")).toMatchObject({ code: 1, problems });
  });
});
