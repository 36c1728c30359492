import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { VITEST } from "../runners/vitest/support.ts";
import { countingModel } from "../support/counting-model.ts";
import { CLI, createProject, Project, REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { projectOf } from "../upkeep/faults/support.ts";

const pages = ["README.md", "CONTRIBUTING.md", ...readdirSync(join(REPOSITORY, "docs")).map((name) => `docs/${name}`)]
  .filter((name) => name.endsWith(".md"))
  .map((name) => ({ name, text: readFileSync(join(REPOSITORY, name), "utf8") }));

function blocksOf(name) {
  const { text } = pages.find((page) => page.name === name);
  const found = text.matchAll(/^```(\w+)(?: title="(.*)")?\n([\s\S]*?)^```/gm);
  return [...found].map(([, language, title, code]) => ({ language, title, code }));
}

/** Runs a block in a shell where `npx flowtape` is the built CLI. */
function shell(project, code, env) {
  return project.start("bash", ["-ec", `npx() { shift; node ${CLI} "$@"; }\n${code}`], { env }).ended;
}

test("the first recording goes as its page says", async () => {
  const project = createProject();
  let printed = "";
  for (const { language, title, code } of blocksOf("docs/first-recording.md")) {
    if (title) project.write({ [title]: code });
    if (language !== "sh") continue;
    const ended = await shell(project, code);
    expect(ended, ended.stderr).toMatchObject({ code: 0 });
    printed += ended.stdout;
  }
  expect(printed).toMatch(
    /recorded 2 tapes[\s\S]*Hello, sales!\n[\s\S]*\+ Write a warm greeting[\s\S]*2 launches[\s\S]*replay ok/,
  );
});

test("the first test suite goes as its page says", async () => {
  const project = createProject(
    {
      "package.json": { type: "module", scripts: { test: "vitest run" }, devDependencies: { vitest: "4" } },
      "node_modules/.bin/vitest": `#!/bin/sh\nexec node "${VITEST}" "$@"\n`,
      "greet.test.ts": `import OpenAI from "openai";
        import { test } from "vitest";
        test("greets", () => new OpenAI().chat.completions.create({ model: "gpt-5", messages: [{ role: "user", content: "Say hi" }] }));`,
    },
    { packages: ["vitest", "openai"] },
  );
  chmodSync(project.path("node_modules/.bin/vitest"), 0o755);
  const model = await countingModel();
  const [init, record, replay, miss, rerecord, accept] = blocksOf("docs/first-suite.md").map(({ code }) => code);
  const succeed = async (code, env) => {
    const ended = await shell(project, code, env);
    expect(ended, code + ended.stdout + ended.stderr).toMatchObject({ code: 0 });
  };

  await succeed(init);
  await succeed(record, model.env);
  await succeed(replay, model.urls);
  expect(model.requests).toHaveLength(1);

  project.edit("greet.test.ts", "Say hi", "Say hello");
  const missed = await shell(project, replay, { ...model.urls, NO_COLOR: "1" });
  expect(missed.code).toBe(1);
  expect(missed.stderr).toContain(miss.replace("https://api.openai.com", "http://localhost"));
  project.write({ "new.test.ts": project.read("greet.test.ts") });
  await succeed(rerecord, model.env);
  await succeed(replay, model.urls);

  project.edit("greet.test.ts", "Say hello", "Say hello, please");
  await succeed(accept, model.urls);
  await succeed(replay, model.urls);
  expect(model.requests).toHaveLength(3);
});

test("the commands of the page on stale tapes run on the README's flow", async () => {
  const flow = blocksOf("README.md").find(({ language }) => language === "ts").code;
  const project = createProject({
    "flow.ts": flow,
    "llm.ts": "export const ask = (prompt: string) => prompt;",
    "prompts/announce.md": "Announce these changes in one paragraph.\n",
  });
  project.agent(() => ({ points: [] }));
  await project.cli(["run", "flow.ts:docs", "--record", "--kwargs", '{"units":["alpha"]}']);
  project.commit().edit("prompts/announce.md", "paragraph", "sentence");
  const figures = /\(\d+ days old, cost .*\)/;
  const shown = blocksOf("README.md").find(({ language }) => language === "console").code;
  // The reads of this test's scripted agent are a blind spot, as those of Claude Code are not.
  const printed = (await project.cli("freshness")).stdout.replace(/^1 tape has blind spots.*\n/m, "");
  expect(`$ npx flowtape freshness\n${printed}`.replace(figures, "")).toBe(shown.replace(figures, ""));

  project.git("checkout", "prompts");
  for (const { code } of blocksOf("docs/stale-tapes.md").filter(({ language }) => language === "sh")) {
    const ended = await shell(project, code);
    expect(ended, code + ended.stderr).toMatchObject({ code: 0 });
  }
});

test("the demo mends a refactor for nothing, pays one call for a prompt edit, and accepts a shared one", async () => {
  const { code, stdout, stderr } = await new Project(temporaryDirectory()).cli("demo");
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/prompts.ts, line 2[\s\S]*1 same; nothing spent[\s\S]*\+ Use long sentences/);
  expect(stdout.match(/(?<=reached the model: )\d+/g).map(Number)).toEqual([4, 0, 0, 0, 0, 1, 0, 0, 0]);
  expect(stdout).toMatch(/2 tapes share cause (\w+)[\s\S]*accept --cause \1 /);
});

test("the example's committed deck replays strictly, at any age", async () => {
  const runs = temporaryDirectory();
  const replay = `run docs/examples/pipeline/flow.ts:docs --replay --strict --json --runs-dir ${runs}`;
  const { json } = await new Project(REPOSITORY).cli(replay);
  expect(json).toMatchObject({ ok: true, value: { modules: 2 }, warnings: [] });
  expect(json.tasks.find(({ key }) => key === "summarize-beta").attempts).toBe(2);
  expect(json.tasks.map(({ key }) => key)).toContain("review-alpha~2");
});

test("every whole module in the manual compiles", async () => {
  const project = createProject({}, { packages: ["vitest", "openai", "@types/node"] });
  const modules = pages.flatMap(({ name }) =>
    blocksOf(name)
      .filter(({ language, code }) => language === "ts" && /^import /m.test(code) && !/from "\.\.?\//.test(code))
      .map(({ code }, index) => [`${name.replace(/\W/g, "-")}-${index}.ts`, code]),
  );
  expect(modules.length).toBeGreaterThan(8);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: "nodenext",
    target: "es2023",
    types: ["node"],
  };
  project.write({ ...Object.fromEntries(modules), "tsconfig.json": { compilerOptions } });
  expect(await project.start(join(REPOSITORY, "node_modules/.bin/tsc")).ended).toMatchObject({ stdout: "", code: 0 });
});

test("every flag that the manual gives a command exists", async () => {
  const uses = pages.flatMap(({ name, text }) =>
    [...text.matchAll(/(?:^|npx |`)flowtape ([a-z]+)([^`\n|#]*)/gm)].flatMap(([, command, rest]) =>
      (rest.split(" -- ")[0].match(/--[a-z-]+/g) ?? []).map((flag) => ({ name, command, flag })),
    ),
  );
  const project = createProject();
  const helps = {};
  for (const command of new Set(uses.map((use) => use.command)))
    helps[command] = (await project.cli([command, "--help"])).stdout;
  expect(uses.length).toBeGreaterThan(30);
  expect(uses.filter(({ command, flag }) => !new RegExp(`${flag}(?![\\w-])`).test(helps[command]))).toEqual([]);
});

test("every link leads to a file and a heading, and the README lists every page", () => {
  const anchorsOf = (path) =>
    [...readFileSync(path, "utf8").matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap(({ name, text }) =>
    [...text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const path = file ? join(REPOSITORY, dirname(name), file) : join(REPOSITORY, name);
        return !existsSync(path) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${name}: ${link}`),
  );
  expect(broken).toEqual([]);
  expect(pages.slice(1).filter(({ name }) => !pages[0].text.includes(`(${name})`))).toEqual([]);
});

test("the page on faults has a real flaw, and its fix mends it", async () => {
  const [flow, , fix] = blocksOf("docs/faults.md");
  const { project, cli, record } = await projectOf("", { "flow.ts": flow.code });
  await record();
  const sweep = "faults --only server_error,truncate,length,refusal,empty";
  expect(await cli(sweep)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("after truncate, length, refusal, empty"),
  });
  project.edit("flow.ts", "return text;", `${fix.code}return text;`);
  expect((await cli("refresh")).code).toBe(0);
  expect(await cli(sweep)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("1 recovered, 4 failed; 0 findings"),
  });
});
