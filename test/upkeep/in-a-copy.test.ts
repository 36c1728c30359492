// `refresh` and `rerecord` run tasks in a sealed copy. What differs there must not reach a tape.
import { symlinkSync, truncateSync } from "node:fs";
import { expect, test } from "vitest";
import { go, projectWithFlow } from "../support/one-flow.ts";
import { createProject } from "../support/project.ts";

const outcomeOf = async (project, words) => (await project.cli(`${words} --json`)).json.tapes[0];

test.each(["refresh --yes", "rerecord --yes"])(
  "under %s a program finds git-ignored files with their times, but not the task's own cache",
  async (words) => {
    const project = projectWithFlow(
      `const build = task("build", { run: () => sh("sh build.sh") });\nexport const go = () => build();`,
      {
        ".gitignore": "node_modules\nlocal/\n",
        "local/fr.md": "French",
        "doc.md": "one",
        "build.sh": `language=fr; cat local/$language.md doc.md || echo default
          if test local/$language.md -nt doc.md; then echo newer; fi
          if test -e local/cache; then echo cached; fi; touch local/cache`,
      },
    ).commit();
    expect((await go(project, "--record")).value).toMatch(/^Frenchone/);
    project.write({ "doc.md": "two" });
    expect((await project.cli(words)).code).toBe(0);
    expect(await go(project, "--replay")).toMatchObject({ code: 0, value: "Frenchtwo" });
  },
);

test("a result that holds the replay's own proxy is not taped", async () => {
  const project = projectWithFlow(
    `const load = task("load", { run: () => process.env.HTTPS_PROXY ?? "none" });\nexport const go = () => load();`,
  );
  const unset = { HTTPS_PROXY: undefined };
  await go(project, "--record", unset);
  expect(await outcomeOf(project, "refresh --all")).toMatchObject({ outcome: "unprovable" });
  expect(await go(project, "--replay", unset)).toMatchObject({ code: 0, value: "none" });
});

test.each([
  ["falls back", 'fs.existsSync("local.md") ? read("local.md") : "default"'],
  ["fails", 'read("local.md")'],
])("in a clone, a task that %s without its git-ignored file keeps its tape, and the file is named", async (_, code) => {
  const project = projectWithFlow(
    `const load = task("load", { run: () => ${code} });\nexport const go = () => load();`,
    {
      ".gitignore": "node_modules\nlocal.md\n",
      "local.md": "mine",
    },
  );
  await go(project, "--record");
  const clone = project.commit().clone();
  const problem = expect.stringContaining("it ran without local.md");
  expect(await outcomeOf(clone, "refresh --all")).toMatchObject({ outcome: "failed", problem });
  expect(await go(clone, "--replay")).toMatchObject({ code: 0, value: "mine" });
});

test("freshness agrees with a replay where a program that always runs reads a git-ignored file", async () => {
  const project = projectWithFlow(
    `const check = task("check", { alwaysRun: true, run: () => sh("sh check.sh") });
    const report = task("report", { run: ({ params }) => params.log });
    export const go = async () => report({ log: await check() });`,
    { ".gitignore": "node_modules\nlocal.*\n", "local.mk": "-O1", "check.sh": "cat local.* || true" },
  );
  expect((await go(project, "--record")).value).toBe("-O1");
  expect((await project.cli("freshness")).code).toBe(0);
});

test("a git-ignored link to more than a copy takes is left out, and named", async () => {
  const elsewhere = createProject({ "large.bin": "" });
  truncateSync(elsewhere.path("large.bin"), 101 * 2 ** 20);
  const project = projectWithFlow(
    `const say = task("say", { run: () => sh("echo one") });\nexport const go = () => say();`,
    {
      ".gitignore": "node_modules\ndata\n",
    },
  );
  symlinkSync(elsewhere.root, project.path("data"));
  await go(project.commit(), "--record");
  const ended = await project.edit("flow.mjs", "echo one", "echo two").cli("rerecord --yes");
  expect(ended).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("data is git-ignored and too large to copy"),
  });
});
