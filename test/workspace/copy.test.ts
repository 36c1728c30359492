import { chmodSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ReusableCopy } from "../../src/workspace/copy/reusable-copy.ts";
import { copyProject } from "../../src/workspace/copy/scratch.ts";
import { createProject } from "../support/project.ts";

test.for([10, 100_000])("a copy keeps the content, permissions and time of a file of %i bytes", (size) => {
  const project = createProject({ "run.sh": "x".repeat(size) });
  chmodSync(project.path("run.sh"), 0o573);
  utimesSync(project.path("run.sh"), 1000, 2000);
  const { root, remove } = copyProject(project.root);
  onTestFinished(() => void remove());
  expect(readFileSync(join(root, "run.sh"), "utf8")).toBe("x".repeat(size));
  expect(statSync(join(root, "run.sh"))).toMatchObject({ mode: 0o100573, mtimeMs: 2_000_000, nlink: 1 });
});

test("removing a copy follows no link", () => {
  const project = createProject({ "src/a.txt": "a" });
  const { root, remove } = copyProject(project.root);
  mkdirSync(join(root, "deep"));
  symlinkSync(project.path("src"), join(root, "deep/link"));
  remove();
  expect([existsSync(root), project.read("src/a.txt")]).toEqual([false, "a"]);
});

test("a copy that is used again gets a file's permissions back", () => {
  const { root, remove } = copyProject(createProject({ "run.sh": "x" }).root);
  onTestFinished(() => void remove());
  chmodSync(join(root, "run.sh"), 0o644);
  const copy = new ReusableCopy(root, []);
  chmodSync(join(root, "run.sh"), 0o755);
  copy.reset(() => undefined);
  expect(statSync(join(root, "run.sh")).mode).toBe(0o100644);
});
