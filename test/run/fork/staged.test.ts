import { expect, test } from "vitest";
import { forkProject } from "./support.ts";

const LOOK = "git status -s -- . ':!tapes'; git diff --staged; git diff";

test.for([
  ["repository", []],
  ["shallow clone", ["--depth=1", "--no-local"]],
] as const)("a scratch copy of a %s, and a fork, have what is staged there", async ([, flags]) => {
  const body = `const look = () => sh("${LOOK}"); return [look(), (await fork("one", look)).value];`;
  const { project, main } = forkProject(body, { "gone.txt": "gone\n" });
  const where = project.commit("More").clone(...flags);
  where.write({ "a.txt": "staged\n", "new.txt": "new\n", "later.txt": "later\n" }).git("add", "a.txt", "new.txt");
  where.write({ "a.txt": "staged\nedited\n" }).git("rm", "-q", "gone.txt");
  where.git("add", "-N", "later.txt");
  const [own, forked] = (await main("", where)).value;
  expect(own).toContain("MM a.txt\nD  gone.txt\n A later.txt\nA  new.txt");
  expect([forked, ...(await main("--scratch", where)).value]).toEqual([own, own, own]);
});

test("a copy starts without what the recording itself staged, and with what the user did", async () => {
  const declarations = `const stage = task("stage", { inputs: [], changes: ["b.txt"], run: () => sh("echo task > b.txt; git add b.txt") });`;
  const look = `sh("git status -s -- . ':!tapes'")`;
  const { project, main } = forkProject(
    `const before = ${look}; await stage(); return [before, ${look}];`,
    {},
    { declarations },
  );
  project.write({ "a.txt": "staged\n", "later.txt": "later\n" }).git("add", "a.txt");
  project.git("add", "-N", "later.txt");
  const value = ["M  a.txt\n A later.txt", "M  a.txt\nM  b.txt\n A later.txt"];
  for (const flags of ["--record", "--replay --strict --scratch"]) expect((await main(flags)).value).toEqual(value);
});

test("git sees an edit of the same size that a fork's first task makes at once", async () => {
  const body = `const { value, changed } = await fork("one", () => run("edit", "echo c > b.txt; git diff-files --name-only"));
    return [value, changed];`;
  expect((await forkProject(body).main()).value).toEqual(["b.txt", ["b.txt"]]);
});
