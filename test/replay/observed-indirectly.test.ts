import { expect, test } from "vitest";
import { recordedPipeline } from "../support/pipeline.ts";

/** By kind: the code before the task, what the task returns, and the other files. `OLD` is edited wherever it stands. */
const CASES = {
  destructured: ["const { env } = process;", "env.TONE"],
  counted: ["", "process.env.MAX_TOKEN"],
  required: [
    "const load = createRequire(import.meta.url);",
    'load("./a.cjs").text',
    { "a.cjs": 'exports.text = "OLD";' },
  ],
  registered: [
    'import { add } from "./add.ts"; const tools = []; export const tool = add(tools, "OLD");',
    "tools",
    { "add.ts": "export const add = (list, one) => list.push(one);" },
  ],
  filled: [
    'import { fill } from "./fill.ts"; const settings = {}; export function before() { fill(settings); }',
    "settings",
    { "fill.ts": 'export function fill(given) { given.text = "OLD"; }' },
  ],
  stored: [
    'const store = new AsyncLocalStorage(); export const around = (work) => store.run("OLD", work);',
    "store.getStore()",
  ],
  sized: ["", 'fs.statSync("notes.md").size', { "notes.md": "OLD" }],
  configured: [
    'import { shared } from "./shared.ts";',
    "shared.text",
    {
      "shared.ts": "export const shared = {};",
      "flowtape.config.ts": 'import { shared } from "./shared.ts"; shared.text = "OLD"; export default {};',
    },
  ],
  ordered: [
    'import schema from "./schema.json" with { type: "json" };',
    "JSON.stringify(schema)",
    { "schema.json": '{ "a": 1, "b": 2 }' },
  ],
};

test("an edit is stale however indirectly it reaches the task, and only for that task", async () => {
  const head =
    'import fs from "node:fs"; import { AsyncLocalStorage } from "node:async_hooks"; import { createRequire } from "node:module"; import { task } from "flowtape";';
  const files = {};
  const all = {
    ...CASES,
    untouched: [
      'import { show } from "./show.ts"; const kept = {}; export const shown = () => show(kept);',
      "kept",
      { "show.ts": 'export const show = (given) => given.text + "OLD";' },
    ],
  };
  for (const [kind, [before, value, others]] of Object.entries(all))
    Object.assign(files, others, {
      [`${kind}-task.ts`]: `${head}\n${before}\nexport const run = task("${kind}", { run: () => ${value} });`,
    });
  const calls = Object.keys(all).map(
    (kind) =>
      `const ${kind} = await import("./${kind}-task.ts"); ${kind}.before?.(); await (${kind}.around ?? ((work) => work()))(() => ${kind}.run());`,
  );
  files["flow.ts"] = `export async function post() { ${calls.join("\n")} }`;
  const { project, statuses } = await recordedPipeline(files, { TONE: "old", MAX_TOKEN: "100" });
  const changed = async (env) =>
    Object.entries(await statuses(env)).flatMap(([key, status]) => (status === "fresh" ? [] : key));
  expect(await changed({ TONE: "old", MAX_TOKEN: "100" })).toEqual([]);
  for (const [path, text] of Object.entries(files)) if (text.includes("OLD")) project.edit(path, "OLD", "another");
  project.write({ "schema.json": '{ "b": 2, "a": 1 }' });
  expect(await changed({ TONE: "new", MAX_TOKEN: "200" })).toEqual(Object.keys(CASES));
});

test("a blind spot leaves out each argument that could be a secret", async () => {
  const secrets = ["hunter", "Zq21xK9vLp04mWt7", "correct-horse-9-battery"];
  const { project } = await recordedPipeline({
    ".gitignore": "node_modules\nlocal.json\n",
    "local.json": secrets,
    "flow.ts": `import { execFileSync } from "node:child_process"; import fs from "node:fs"; import { task } from "flowtape";
      const deploy = task("deploy", { run: () => {
        const [a, b, c] = JSON.parse(fs.readFileSync("local.json", "utf8"));
        execFileSync("true", ["deploy", "--password", a, b, "--token=" + c, "src/main.ts"]);
      } });
      export const post = () => deploy();`,
  });
  expect(project.readJson("tapes/post/deploy/deploy.json").blindSpots).toEqual([
    "ran `true deploy --password … … --token=… src/main.ts`",
  ]);
});

test("a task that is recorded again on top of its own earlier change says so", async () => {
  const { project, cli } = await recordedPipeline({
    "a.txt": "one\n",
    "flow.ts": `import fs from "node:fs"; import { task } from "flowtape";
      const add = task("add", { changes: ["a.txt"], run: () => fs.appendFileSync("a.txt", "added\\n") });
      export const post = () => add();`,
  });
  project.edit("a.txt", "one", "first");
  expect((await cli("rerecord --yes")).stderr).toContain(
    "add started from a.txt, which already holds what it wrote last time",
  );
});
