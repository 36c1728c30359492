import { symlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { json, serve } from "../http/support/servers.ts";
import { createSuite } from "../runners/vitest/support.ts";
import { go, projectWithFlow } from "../support/one-flow.ts";
import { createProject } from "../support/project.ts";

const FRESH = { code: 0, problems: [] };
const staleFor = (text) => ({ code: 1, problems: [expect.stringContaining(text)] });

describe("a function task that starts a program", () => {
  const FILES = {
    "src/sum.js": "export const sum = (a, b) => a + b;",
    "check.js": 'import { sum } from "./src/sum.js"; process.exit(sum(1, 2) === 3 ? 0 : 1);',
    "package.json": { type: "module", scripts: { test: "node check.js" } },
    "README.md": "Sums.",
  };
  const testing = (options = "") =>
    projectWithFlow(
      `const check = task("check", { ${options} run: () => { try { sh("npm test"); return { passed: true }; } catch { return { passed: false }; } } });
      export const go = () => check();`,
      FILES,
    ).commit();
  const broken = (project) => project.edit("src/sum.js", "a + b", "a - b");

  test("is stale once any tracked file changes, and the recording and the failure print both ways out", async () => {
    const project = testing();
    const lines = /inputs: \["src\/\*\*"\][\s\S]*alwaysRun: true/;
    expect((await go(project, "--record")).stderr).toMatch(lines);
    expect(await go(project.commit().clone(), "--replay")).toMatchObject(FRESH);
    const report = await go(broken(project), "--replay");
    expect(report).toMatchObject(staleFor("src/sum.js"));
    expect(report.problems[0]).toMatch(lines);
  });

  test("gets that advice once for its kind", async () => {
    const project = projectWithFlow(`const run = () => sh("true");
      const [lint, check] = [task("lint", { run }), task("check", { run })];
      export const go = async () => [await check("a"), await check("b"), await lint("a")];`);
    const { stderr } = await go(project, "--record");
    expect(stderr.match(/^\w+(?=: it starts a program)/gm)).toEqual(["check", "lint"]);
  });

  test("is stale for new code that git does not track yet, and not for a report that lies at the top", async () => {
    const project = testing().write({ "notes.txt": "never committed" });
    await go(project, "--record");
    expect(await go(project.remove("notes.txt").write({ "comment.md": "" }), "--replay")).toMatchObject(FRESH);
    expect(await go(project.write({ "src/new.test.js": "" }), "--replay")).toMatchObject(staleFor("src/new.test.js"));
  });

  test("depends on its inputs alone once it declares them, unless one of them matches nothing", async () => {
    for (const [glob, afterReadme] of [
      ["src/**", 0],
      ["scr/**", 1],
    ]) {
      const project = testing(`inputs: ["${glob}"],`);
      await go(project, "--record");
      expect((await go(project.write({ "README.md": "" }), "--replay")).code).toBe(afterReadme);
      expect((await go(broken(project), "--replay")).code).toBe(1);
    }
  });

  test("gives today's result under alwaysRun", async () => {
    const project = testing("alwaysRun: true,");
    await go(project, "--record");
    expect(await go(broken(project), "--replay")).toMatchObject({ ...FRESH, value: { passed: false } });
  });

  test("stays fresh beside tasks that write, and a flow that leaves a report", async () => {
    const project = projectWithFlow(`
      const make = task("make", { run: ({ unit }) => fs.writeFileSync(unit + ".txt", unit) });
      const count = task("count", { run: () => sh("sleep 0.1; echo 1") });
      export async function go() {
        await make("before");
        await Promise.all([make("first"), count(), make("beside")]);
        await make("after");
        fs.mkdirSync("out", { recursive: true });
        fs.writeFileSync("out/report.json", "{}");
      }`).commit();
    expect(await go(project, "--record")).toMatchObject({ ...FRESH, warnings: [] });
    expect(await go(project, "--replay")).toMatchObject(FRESH);
    expect(await go(project.commit().clone(), "--replay")).toMatchObject(FRESH);
  });
});

describe("an installed package that run reaches", () => {
  const installed = (version, prompt) => ({
    "node_modules/@acme/prompts/package.json": {
      name: "@acme/prompts",
      version,
      type: "module",
      exports: "./index.js",
    },
    "node_modules/@acme/prompts/index.js": `export const PROMPT = "${prompt}";`,
  });
  const using = (options = "") =>
    projectWithFlow(
      `import { z } from "zod";
      import { PROMPT } from "@acme/prompts";
      const say = task("say", { ${options} output: z.string(), validators: { text: (out) => z.string().parse(out) && [] }, run: () => PROMPT });
      export const go = () => say();`,
      installed("1.0.0", "yes"),
    );

  test("counts by its version, and refresh clears a harmless upgrade", async () => {
    const project = using();
    await go(project, "--record");
    const { dependencies } = project.readJson("tapes/go/say/say.json").observed;
    expect(dependencies).toEqual([{ kind: "package", name: "@acme/prompts", state: "1.0.0" }]);
    expect(await go(project.write(installed("1.0.1", "yes")), "--replay")).toMatchObject(staleFor("npm:@acme/prompts"));
    expect((await project.cli("refresh --json")).json.tapes).toMatchObject([{ outcome: "same" }]);
    expect(await go(project, "--replay")).toMatchObject(FRESH);
    expect(await go(project.write(installed("2.0.0", "no")), "--replay")).toMatchObject(staleFor("2.0.0"));
  });

  test("is left out by observe.ignore", async () => {
    const project = using('observe: { ignore: ["npm:@acme/*"] },');
    await go(project, "--record");
    expect(await go(project.write(installed("1.0.1", "yes")), "--replay")).toMatchObject(FRESH);
  });
});

describe("in any checkout", () => {
  const reading = (expression, files = {}) =>
    projectWithFlow(
      `const size = task("size", { run: () => String(${expression}).length });\nexport const go = () => size();`,
      {
        ".gitignore": "node_modules\n.env\nlocal.*\n",
        ...files,
      },
    );

  test.each(["TONE", "NODE_ENV", "CI"])(
    "another value of $%s is stale, and only an absent one is unchecked",
    async (name) => {
      const project = reading(`process.env.${name}`);
      await go(project, "--record", { [name]: "dry-as-dust" });
      expect(JSON.stringify(project.tree("tapes"))).not.toContain("dry-as-dust");
      const clone = project.commit().clone();
      expect(await go(clone, "--replay", { [name]: "dry-as-dust" })).toMatchObject({ ...FRESH, warnings: [] });
      expect(await go(clone, "--replay", { [name]: "warm" })).toMatchObject(staleFor(`$${name}`));
      const unchecked = [expect.stringContaining(`unchecked: $${name}`)];
      expect(await go(clone, "--replay", { [name]: undefined })).toMatchObject({ ...FRESH, warnings: unchecked });
    },
  );

  test("freshness sees a changed variable whatever the runs directory was", async () => {
    const project = reading("process.env.TONE");
    await go(project, "--record --runs-dir out", { TONE: "dry" });
    expect((await project.cli("freshness --runs-dir out", { env: { TONE: "warm" } })).code).toBe(1);
  });

  test("another git-ignored file is stale, but not for another key in it", async () => {
    const settings = (model, key) => ({ "local.json": { model, key: `sk-proj-${key.repeat(4)}` } });
    const project = reading('JSON.parse(read("local.json")).model', settings("small", "Zq8Xw2Lm4N"));
    await go(project, "--record");
    const clone = project.commit().clone();
    expect(await go(clone, "--replay")).toMatchObject(FRESH);
    expect(await go(clone.write(settings("small", "Bc1Df3Gh5J")), "--replay")).toMatchObject({
      ...FRESH,
      warnings: [],
    });
    expect(await go(clone.write(settings("larger", "Bc1Df3Gh5J")), "--replay")).toMatchObject(staleFor("local.json"));
  });

  test.each([
    '(process.loadEnvFile(".env"), process.env.TONE)',
    'Object.fromEntries(read(".env").split("\\n").map((line) => line.split("="))).TONE',
  ])("a dotenv file counts by the variables that are read: %s", async (expression) => {
    const project = reading(expression, { ".env": "TONE=dry\nOTHER=1\n" });
    await go(project, "--record");
    const clone = project.commit().clone();
    expect(await go(clone.write({ ".env": "OTHER=2\nTONE=dry\n" }), "--replay")).toMatchObject(FRESH);
    expect(await go(clone.write({ ".env": "TONE=warm\n" }), "--replay")).toMatchObject(staleFor("$TONE in .env"));
  });

  test.each([
    ["that lacked it", { ".env": "OTHER=1\n" }],
    ["that was absent", {}],
  ])("a variable that is added to a dotenv file %s counts, where the code parses the file", async (_, files) => {
    const parsed = 'Object.fromEntries(read(".env").split("\\n").map((line) => line.split("=")))';
    const project = reading(`(fs.existsSync(".env") ? ${parsed} : {}).TONE`, files);
    await go(project, "--record");
    expect(await go(project.write({ ".env": "OTHER=2\n" }), "--replay")).toMatchObject(FRESH);
    const problems = [expect.stringMatching(/the new variables in \.env.*TONE/s)];
    expect(await go(project.write({ ".env": "TONE=warm\n" }), "--replay")).toMatchObject({ code: 1, problems });
  });

  test("a file outside the project counts too", async () => {
    const [home, temporary] = [createProject({ "prompt.md": "one" }), createProject()];
    const env = { HOME: home.root, TMPDIR: temporary.root };
    const project = reading('read(process.env.HOME + "/prompt.md")');
    await go(project, "--record", env);
    expect(await go(project, "--replay", env)).toMatchObject(FRESH);
    home.write({ "prompt.md": "three" });
    expect(await go(project, "--replay", env)).toMatchObject(staleFor("prompt.md"));
  });
});

test("a module whose path is computed makes every file count, until the task names its sources", async () => {
  const loading = (options) =>
    projectWithFlow(
      `const say = task("say", { ${options} run: async ({ params }) => (await import(params.url)).default });
      export const go = () => say({ url: new URL("./plugins/a.mjs", import.meta.url).href });`,
      { "plugins/a.mjs": 'export default "yes";' },
    );
  for (const [options, afterOtherEdit] of [
    ["", 1],
    ['sources: ["plugins/**"],', 0],
    ['sources: ["plugin/**"],', 1],
  ]) {
    const project = loading(options);
    await go(project, "--record");
    expect((await go(project.write({ "other.mjs": "" }), "--replay")).code).toBe(afterOtherEdit);
    expect(await go(project.edit("plugins/a.mjs", "yes", "no"), "--replay")).toMatchObject(staleFor("plugins/a.mjs"));
  }
});

describe("under Vitest, a task is stale after an edit to", () => {
  const config = `import { flowtape } from "flowtape/vitest";
    const at = (path) => new URL(path, import.meta.url).pathname;
    export default { plugins: [flowtape()], resolve: { alias: { "@": at("./src"), words: at("./src/text.js") } } };`;
  const FILES = {
    "src/text.js": 'export const TEXT = "yes";',
    "src/__mocks__/text.js": 'export const TEXT = "yes";',
    "src/unrelated.js": "export const other = 1;",
    "prompts/a.txt": "yes",
  };
  const DIRECT = 'import { TEXT } from "./src/text.js";';

  test.each([
    ["a module behind an alias", 'import { TEXT } from "@/text.js";', "", "src/text.js"],
    ["a module behind an alias that looks like a package", 'import { TEXT } from "words";', "", "src/text.js"],
    [
      "a file of import.meta.glob",
      'const TEXT = import.meta.glob("./prompts/*.txt", { query: "?raw", import: "default", eager: true });',
      "",
      "prompts/a.txt",
    ],
    ["a file in __mocks__", DIRECT, 'vi.mock("./src/text.js");', "src/__mocks__/text.js"],
    ["the factory of a mock", DIRECT, 'vi.mock("./src/text.js", () => ({ TEXT: "yes" }));', "a.test.js"],
  ])("%s", async (_, imports, mock, edited) => {
    const suite = await createSuite(
      {
        ...FILES,
        "tasks.js": `import { task } from "flowtape";\n${imports}\nexport const say = task("say", { run: () => TEXT });`,
        "a.test.js": `import { say } from "./tasks.js";\n${mock}\ntest("says", async () => { await say(); });`,
      },
      config,
    );
    await suite.pass("record");
    suite.project.edit("src/unrelated.js", "1", "2");
    await suite.pass("replay");
    suite.project.edit(edited, "yes", "no");
    expect(await suite.run("replay")).toMatchObject({ code: 1, output: expect.stringContaining("the tape is stale") });
  });

  test("what the test sets in a module, or in a closure", async () => {
    const suite = await createSuite({
      "tasks.js": `import { task } from "flowtape";
        let lang; export const configure = (given) => { lang = given; };
        export const say = task("say", { run: () => lang });
        export const times = (n) => task("times", { run: () => n })();`,
      "a.test.js":
        'import { configure, say } from "./tasks.js";\ntest("says", async () => { configure("yes"); await say(); });',
      "b.test.js":
        'import { times } from "./tasks.js";\ntest("times", async () => { await times(Number(process.env.N)); });',
    });
    await suite.pass("record", [], { env: { N: "1" } });
    await suite.pass("replay", [], { env: { N: "1" } });
    suite.project.edit("a.test.js", "yes", "no");
    const { output } = await suite.run("replay", [], { env: { N: "2" } });
    for (const key of ["say", "times"]) expect(output).toContain(`${key}: the tape is stale`);
  });
});

test("two agents that write equal text to different files at once both stay fresh", async () => {
  const project = projectWithFlow(`
    const note = agentTask("note", { instructions: "Note it", changes: ["notes/{unit}.md"] });
    export const go = () => Promise.all([note("a"), note("b")]);`);
  const model = await serve((_, response) => json(response, { choices: [] }));
  project.agent(async ({ fs, unit }) => {
    const text = "The very same sentence, twice over.";
    fs.mkdirSync("notes", { recursive: true });
    fs.writeFileSync(`notes/${unit}.md`, text);
    while (fs.readdirSync("notes").length < 2) await new Promise((done) => setTimeout(done, 10));
    await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body: JSON.stringify({ text }) });
    return "done";
  });
  const env = { OPENAI_BASE_URL: `${model.url}/v1` };
  expect(await go(project, "--record", env)).toMatchObject(FRESH);
  expect(model.requests).toHaveLength(2);
  expect(await go(project, "--replay", env)).toMatchObject(FRESH);
});

test("a git-ignored module counts without its text reaching the deck, and a scratch copy loads it", async () => {
  const project = projectWithFlow(
    `import { config } from "./config.local.mjs";
    const say = task("say", { sources: ["*.local.mjs"], run: () => config.model });
    export const go = () => say();`,
    {
      ".gitignore": "node_modules\n*.local.mjs\n",
      "config.local.mjs": 'export const config = { model: "small", door: "open-sesame" };',
    },
  ).commit();
  await go(project, "--record");
  expect(JSON.stringify(project.tree("tapes"))).not.toContain("open-sesame");
  expect(await go(project, "--replay --scratch")).toMatchObject({ ...FRESH, value: "small" });
  expect(await go(project.edit("config.local.mjs", "small", "large"), "--replay")).toMatchObject(
    staleFor("config.local.mjs"),
  );
});

test.each([
  [
    "a base URL that is used as text",
    "process.env.DOCS_BASE_URL",
    "",
    (_, env) => Object.assign(env, { DOCS_BASE_URL: "https://new.example" }),
  ],
  [
    "a temporary file that the flow wrote",
    'read(process.env.TMPDIR + "/in.md")',
    'fs.copyFileSync("doc.md", process.env.TMPDIR + "/in.md");',
    (project) => project.write({ "doc.md": "two" }),
  ],
  [
    "the order of params that are written out",
    "JSON.stringify(params)",
    "",
    (project) => project.edit("flow.mjs", "a: 1, b: 2", "b: 2, a: 1"),
  ],
  [
    "a tracked file under runs/",
    'read("runs/exp/metrics.json")',
    "",
    (project) => project.write({ "runs/exp/metrics.json": "2" }),
  ],
  [
    "the files of a folder that it clears",
    'fs.rmSync("out", { recursive: true, force: true }), fs.mkdirSync("out"), fs.writeFileSync("out/a.md", "a")',
    "",
    (project) => project.write({ "out/newer.md": "" }),
  ],
])("a task depends on %s", async (_, expression, before, edit) => {
  const project = projectWithFlow(
    `const use = task("use", { run: ({ params }) => (${expression}) });
    export const go = () => { ${before} return use({ a: 1, b: 2 }); };`,
    { "doc.md": "one", "runs/exp/metrics.json": "1" },
  ).commit();
  const env = { DOCS_BASE_URL: "https://old.example", TMPDIR: createProject().root };
  for (const flag of ["--record", "--replay"]) expect(await go(project, flag, env)).toMatchObject(FRESH);
  edit(project, env);
  expect(await go(project, "--replay", env)).toMatchObject(staleFor("the tape is stale"));
});

test("a temporary file counts under its real path too, where a link leads to the directory as on macOS", async () => {
  const project = projectWithFlow(`const folder = fs.realpathSync(process.env.TMPDIR);
    const use = task("use", { run: () => read(folder + "/in.md") });
    export const go = () => use();`);
  const linked = (text) => {
    const holder = createProject({ "real/in.md": text });
    symlinkSync("real", holder.path("link"));
    return { TMPDIR: holder.path("link") };
  };
  await go(project, "--record", linked("one"));
  expect(await go(project, "--replay", linked("one"))).toMatchObject(FRESH);
  expect(await go(project, "--replay", linked("three"))).toMatchObject(staleFor("$TMPDIR/in.md"));
});

test("a task may format a stack with a hook that reads a file, as source-map-support does", async () => {
  const project = projectWithFlow(
    `Error.prepareStackTrace = () => read("map.txt");
    const trace = task("trace", { run: () => new Error().stack });
    export const go = () => trace();`,
    { "map.txt": "mapped" },
  );
  expect(await go(project, "--record")).toMatchObject({ ...FRESH, value: "mapped" });
});

test("a task's own git-ignored cache does not make it stale, and refresh proves it without that cache", async () => {
  const model = await serve((_, response) => json(response, "paid for"));
  const project = projectWithFlow(
    `const ask = task("ask", { run: async () => {
      if (fs.existsSync(".cache/a")) return read(".cache/a");
      const answer = await (await fetch("${model.url}/v1/chat/completions", { method: "POST", body: "{}" })).json();
      fs.mkdirSync(".cache", { recursive: true });
      fs.writeFileSync(".cache/a", answer);
      return answer;
    } });
    export const go = () => ask();`,
    { ".gitignore": "node_modules\n.cache\n" },
  ).commit();
  for (const flag of ["--record", "--replay"]) expect(await go(project, flag)).toMatchObject(FRESH);
  expect((await project.cli("refresh --all --json")).json.tapes).toMatchObject([{ outcome: "same" }]);
});
