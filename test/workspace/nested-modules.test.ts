import { expect, test } from "vitest";
import { Project } from "../support/project.ts";
import { counted, createWorkspace } from "../support/runs.ts";

const builder = (changes, files) => counted("build", ({ cwd }) => void new Project(cwd).write(files), { changes });

test.each(["dist/**", "dist"])("a node_modules that a task writes inside %s is restored", async (glob) => {
  const files = { "dist/package.json": "{}", "dist/node_modules/dep/index.js": "dep" };
  const workspace = createWorkspace();
  const build = builder([glob], files);
  expect((await workspace.record(build)).warnings).toEqual([]);
  for (const place of [workspace.elsewhere(), workspace]) {
    expect(await place.replay(build, { strict: true })).toMatchObject({ ok: true, warnings: [] });
    expect(place.tree()).toEqual(files);
  }
});

test("a write among installed packages is warned of, and is kept once changes names them", async () => {
  const start = { "app/package.json": "{}", "app/node_modules/dep/index.js": "old" };
  const written = { "app/node_modules/dep/index.js": "patched" };
  expect((await createWorkspace(start).record(builder(["app/**"], { "app/a.js": "a" }))).warnings).toEqual([]);
  expect((await createWorkspace(start).record(builder(["app/**"], written))).warnings).toEqual([
    expect.stringContaining("name app/node_modules in its changes"),
  ]);
  const workspace = createWorkspace(start);
  const patch = builder(["app/**", "app/node_modules"], written);
  expect((await workspace.record(patch)).warnings).toEqual([]);
  const clone = workspace.elsewhere(start);
  await clone.replay(patch);
  expect(clone.tree()).toEqual({ ...start, ...written });
});
