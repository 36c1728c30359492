import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TOPICS } from "../../src/run/check/report.ts";
import { createProject, REPOSITORY } from "../support/project.ts";

test("docs lists the pages and prints one, from any directory", async () => {
  const project = createProject();
  expect((await project.cli("docs")).stdout).toMatch(/^dry-runs +Dry runs$/m);
  expect((await project.cli("docs dry-runs")).stdout).toBe(readFileSync(join(REPOSITORY, "docs/dry-runs.md"), "utf8"));
  expect((await project.cli("docs testing.md --json")).json).toMatchObject({ ok: true, topic: "testing" });
});

test.each([
  ["dry-run", 'did you mean "dry-runs"?'],
  ["../README", "list them: flowtape docs"],
])("the topic %s is refused", async (topic, advice) => {
  expect(await createProject().cli(["docs", topic])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(advice),
  });
});

test("every topic that a problem or a message names is a page", async () => {
  const sources = ["src", "cli"].flatMap((folder) =>
    readdirSync(join(REPOSITORY, folder), { recursive: true })
      .filter((name) => name.endsWith(".ts"))
      .map((name) => readFileSync(join(REPOSITORY, folder, name), "utf8")),
  );
  const named = sources.flatMap((text) =>
    [...text.matchAll(/flowtape docs ([a-z][a-z-]*)/g)].map(([, topic]) => topic),
  );
  const pages = (await createProject().cli("docs --json")).json.topics.map(({ topic }) => topic);
  expect([...new Set([...named, ...Object.values(TOPICS)])].filter((topic) => !pages.includes(topic))).toEqual([]);
});

test("the page on dry runs lists every code of a check", () => {
  const page = readFileSync(join(REPOSITORY, "docs/dry-runs.md"), "utf8");
  expect(Object.keys(TOPICS).filter((code) => !page.includes(`\`${code}\``))).toEqual([]);
});
