import fc from "fast-check";
import { expect, test } from "vitest";
import { UseLog } from "../../src/agents/observed/use-log.ts";
import { sha256 } from "../../src/core/hash.ts";
import { digestFile } from "../../src/workspace/file-state.ts";
import { Pattern, Patterns } from "../../src/workspace/patterns.ts";
import { counted, createWorkspace } from "../support/runs.ts";

test("two globs that match one path are known to overlap", () => {
  const names = ["a", "b", "a.md", "b.ts"];
  const globs = fc.array(fc.constantFrom(...names, "*", "**", "*.md", "a*", "{a,b}", "{a/b,b}"), {
    minLength: 1,
    maxLength: 3,
  });
  const directories = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "b/b/", "a/b/a/"];
  const paths = directories.flatMap((directory) => names.map((name) => directory + name));
  const overlaps = fc.property(globs, globs, (...segments) => {
    const [one, other] = segments.map((parts) => new Pattern(parts.join("/")));
    return !paths.some((path) => one.matches(path) && other.matches(path)) || one.canOverlap(other);
  });
  fc.assert(overlaps, { seed: 1, numRuns: 3000 });
});

test.each([
  ["notes/a.md", "notes/b.md"],
  ["notes/*.md", "src/**"],
  ["**/*.md", "**/*.ts"],
  ["notes/a.md", "**/*.ts"],
])("%s and %s do not overlap", (one, other) => {
  expect(new Pattern(one).canOverlap(new Pattern(other))).toBe(false);
});

test.each(["site.v2", "example.com", "chart.js"])(
  "a task that changes the folder %s makes another wait",
  async (name) => {
    const log = [];
    const working = (kind, glob) =>
      counted(
        kind,
        async () => {
          log.push(`${kind} starts`);
          await new Promise((resolve) => setTimeout(resolve, 30));
          log.push(`${kind} ends`);
        },
        { changes: [glob] },
      );
    await createWorkspace().record(() => Promise.all([working("site", name)(), working("pages", "**/*.html")()]));
    expect(log).toEqual(["site starts", "site ends", "pages starts", "pages ends"]);
  },
);

test.each(["[id]", "(group)", "a*", "{a,b}", "!x", "a+b", "a\\b"])(
  "the unit %s stands for itself in a glob",
  async (unit) => {
    const workspace = createWorkspace(
      Object.fromEntries([unit, "a", "i", "group"].map((name) => [`${name}/in.txt`, ""])),
    );
    const kinds = { literal: ["{unit}/in.txt"], wild: ["{unit}/*.txt"] };
    for (const [kind, inputs] of Object.entries(kinds)) {
      await workspace.record(() => counted(kind, () => 1, { inputs })(unit, {}, { key: kind }));
      expect(Object.keys(workspace.tape(`${kind}/${kind}`).inputs.files ?? {})).toEqual([`${unit}/in.txt`]);
    }
  },
);

test.each(["app/[id]/page.tsx", "app/(shop)/page.tsx", "app/(shop)/[...all]", "!notes.md"])(
  "a function that gives the path %s names that file, and sees it change",
  async (path) => {
    const file = path.endsWith("]") ? `${path}/page.tsx` : path;
    const workspace = createWorkspace({ [file]: "one" });
    const read = counted("read", () => 1, { inputs: ({ params }) => [params.path] });
    const flow = () => read({ path: path.startsWith("!") ? `./${path}` : path });
    await workspace.record(flow);
    expect((await workspace.write({ [file]: "two" }).replay(flow)).tasks[0].stale).toBe(true);
  },
);

test("a glob reaches into directories that are named with brackets", () => {
  const pattern = new Pattern("app/(shop)/[...all]/*.tsx");
  expect(["app/(shop)/[...all]/page.tsx", "app/(shop)/[...all]/page.css"].map((path) => pattern.matches(path))).toEqual(
    [true, false],
  );
  expect(pattern.canOverlap(new Pattern("app/\\(shop\\)"))).toBe(true);
  expect(new Pattern("v[12].txt").matches("v2.txt")).toBe(true);
});

test("a large text hashes alike with CRLF and LF, also where a line end lies across two reads", () => {
  const lf = `${"x".repeat((8 << 20) - 1)}\nend\n`;
  const crlf = lf.replaceAll("\n", "\r\n");
  const workspace = createWorkspace({ crlf });
  expect(digestFile(workspace.path("crlf"), crlf.length)).toEqual({ hash: sha256(crlf), lfHash: sha256(lf) });
});

test.each(["a|b", "a+(b)", "@(a)", "[id]", "!a"])(
  "a new file matches the glob for an agent's listing of %s",
  (name) => {
    const log = new UseLog("/project");
    log.list(`/project/${name}`, "*");
    expect(new Patterns(log.summary().listed).matches(`${name}/new.txt`)).toBe(true);
  },
);
