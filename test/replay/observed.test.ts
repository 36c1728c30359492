import { describe, expect, test } from "vitest";
import { PIPELINE, recordedPipeline } from "../support/pipeline.ts";

/** A flow of tasks that make no request. Each is given by the body of its `run`. */
function flowOf(tasks, head = "") {
  const declared = Object.entries(tasks).map(([kind, options]) => `const ${kind} = task("${kind}", { ${options} });`);
  const calls = Object.keys(tasks).map((kind) => `await ${kind}()`);
  return `import * as fs from "node:fs";\nimport { task } from "flowtape";\n${head}\n${declared.join("\n")}\nexport const post = async () => [${calls}];\n`;
}

describe("code", () => {
  test("an edit to an imported prompt is stale with its file and line, and only for the task that reaches it", async () => {
    const { project, cli } = await recordedPipeline();
    project.edit("prompts.ts", "Polish ", "Shorten ");
    const { json, code } = await cli("freshness");
    expect(code).toBe(1);
    expect(json.tapes.map(({ key, status }) => [key, status])).toEqual([
      ["write-tea", "changed"],
      ["title", "fresh"],
    ]);
    expect(json.tapes[0].why).toMatchObject([
      { part: "observed", path: "prompts.ts", line: 4, after: expect.stringContaining("Shorten") },
    ]);
    expect(json.commands).toEqual(["flowtape refresh tapes/post", "flowtape rerecord tapes/post --key write-tea"]);
    expect((await cli("run flow.ts:post --replay --strict")).code).toBe(1);
  });

  test("comments, formatting, types, unused exports and a moved file leave tapes fresh", async () => {
    const { project, statuses } = await recordedPipeline();
    project
      .edit("llm.ts", "() => 1", "() => 2")
      .edit("llm.ts", 'const MODEL = "small";', "// Cheap.\nconst MODEL: string  =  'small'");
    project
      .write({ "text/prompts.ts": project.read("prompts.ts") })
      .remove("prompts.ts")
      .edit("flow.ts", "./prompts.ts", "./text/prompts.ts");
    expect(await statuses()).toEqual({ "write-tea": "fresh", title: "fresh" });
  });

  test("every way of importing counts, each for its own task", async () => {
    const modules = {
      "reexported.ts": 'export const a = "old";',
      "namespace.ts": 'export const b = "old"; export const other = 1;',
      "default.ts": 'export default () => "old";',
      "class.ts": 'export class D { say() { return "old"; } }',
      "data.json": '{ "e": "old" }',
      "required.cjs": 'exports.f = "old";',
      "lib/aliased.ts": 'export const g = "old";',
      "lazy.ts": 'export const h = "old";',
    };
    const head = `import { createRequire } from "node:module";
import { a } from "./index.ts"; import * as all from "./namespace.ts"; import c from "./default.ts"; import { D } from "./class.ts";
import data from "./data.json" with { type: "json" }; import { g } from "@/aliased.ts";
const require = createRequire(import.meta.url);`;
    const uses = [
      "a",
      "all.b",
      "c()",
      "new D().say()",
      "data.e",
      'require("./required.cjs").f',
      "g",
      '(await import("./lazy.ts")).h',
    ];
    const { project, statuses, recording } = await recordedPipeline({
      ...modules,
      "index.ts": 'export * from "./reexported.ts";',
      "tsconfig.json": { compilerOptions: { paths: { "@/*": ["./lib/*"] } } },
      "flow.ts": flowOf(Object.fromEntries(uses.map((use, index) => [`t${index}`, `run: async () => ${use}`])), head),
    });
    expect(recording.value).toEqual(uses.map(() => "old"));
    for (const file of Object.keys(modules)) project.edit(file, "old", "new");
    expect(Object.values(await statuses())).toEqual(Object.keys(modules).map((file) => `changed ${file}`));
  });

  test("a module that cannot be parsed counts whole, and stops nothing", async () => {
    const flow = flowOf({ lazy: 'run: async () => (Math.random() > 1 ? import("./broken.ts") : 1)' });
    const { project, statuses } = await recordedPipeline({ "broken.ts": "export const = ;", "flow.ts": flow });
    expect(await statuses()).toEqual({ lazy: "fresh" });
    project.write({ "broken.ts": "export const = ;;" });
    expect(await statuses()).toEqual({ lazy: "changed broken.ts" });
  });
});

describe("files", () => {
  const files = {
    "a.md": "one\n",
    "loaded.md": "one\n",
    "notes/first.md": "one\n",
    "text.ts":
      'import { readFileSync } from "node:fs";\nexport const TEXT = readFileSync(new URL("./loaded.md", import.meta.url), "utf8");',
    "flow.ts": flowOf(
      {
        reads: 'run: () => fs.promises.readFile("a.md", "utf8")',
        lists: 'run: () => fs.readdirSync("notes")',
        probes: 'run: () => fs.existsSync("extra.md")',
        loads: "run: () => TEXT",
        writes:
          'changes: ["own.txt"], run: () => { fs.writeFileSync("own.txt", "x"); return fs.readFileSync("own.txt", "utf8"); }',
      },
      'import { TEXT } from "./text.ts";',
    ),
  };

  test("a file that was read, listed, found absent or read as its module loaded counts, and one written first does not", async () => {
    const { project, statuses } = await recordedPipeline(files);
    expect(new Set(Object.values(await statuses()))).toEqual(new Set(["fresh"]));
    project.write({ "a.md": "two\n", "notes/second.md": "", "extra.md": "", "loaded.md": "two\n" }).remove("own.txt");
    expect(await statuses()).toEqual({
      reads: "changed a.md",
      lists: "changed notes/second.md",
      probes: "changed extra.md",
      loads: "changed loaded.md",
      writes: "fresh",
    });
  });

  test("observe leaves out what it ignores, and false leaves out everything", async () => {
    const { project, statuses } = await recordedPipeline(files);
    project.write({ "a.md": "two\n", "extra.md": "", "flowtape.config.json": { observe: { ignore: ["a.md"] } } });
    expect(await statuses()).toMatchObject({ reads: "fresh", probes: "changed extra.md" });
    project.write({ "flowtape.config.json": { observe: false } });
    expect(await statuses()).toMatchObject({ reads: "fresh", probes: "fresh" });
  });

  test("when two tasks add a line to one file, recording the first again does not bring the old text back", async () => {
    const adding = (line) => `changes: ["doc.txt"], run: () => fs.appendFileSync("doc.txt", "${line}\\n")`;
    const { project, cli } = await recordedPipeline({
      "doc.txt": "start\n",
      "flow.ts": flowOf({ first: adding("one"), second: adding("two") }),
    });
    project.edit("flow.ts", '"one', '"uno');
    expect((await cli("rerecord --yes")).json.recorded.map(({ key }) => key)).toEqual(["first", "second"]);
    expect((await cli("run flow.ts:post --replay --strict")).code).toBe(0);
    expect(project.read("doc.txt")).toBe("start\nuno\ntwo\n");
  });

  test("a second recording, over the first one's output, replays strictly in a clone that lacks it", async () => {
    const making =
      'changes: ["out.txt"], run: () => { const was = fs.existsSync("out.txt"); fs.writeFileSync("out.txt", "x"); }';
    const { project, cli } = await recordedPipeline({
      "flow.ts": flowOf({ lists: 'run: () => void fs.readdirSync(".")', makes: making }),
    });
    await cli("run flow.ts:post --record");
    const clone = project.remove("out.txt").commit().clone();
    expect(await clone.cli("run flow.ts:post --replay --strict")).toMatchObject({ code: 0 });
  });

  test("a task that reads what a task beside it writes fails the recording", async () => {
    const recording = recordedPipeline({
      "flow.ts": `import * as fs from "node:fs"; import { task } from "flowtape";
const makes = task("makes", { changes: ["x.txt"], run: () => fs.writeFileSync("x.txt", "x") });
const reads = task("reads", { run: async () => { await new Promise((done) => setTimeout(done, 300)); return fs.readFileSync("x.txt", "utf8"); } });
export const post = () => Promise.all([makes(), reads()]);`,
    });
    await expect(recording).rejects.toThrow(
      /it read x.txt, which makes wrote after this task was called.*\n.*take turns/,
    );
  });

  test("freshness fails where a strict replay would refuse to replace an edited file, and its command mends that", async () => {
    const { project, cli } = await recordedPipeline({
      "flow.ts": flowOf({ makes: 'changes: ["out.txt"], run: () => fs.writeFileSync("out.txt", "x")' }),
    });
    project.write({ "out.txt": "mine" });
    expect((await cli("run flow.ts:post --replay --strict")).code).toBe(1);
    const { code, json } = await cli("freshness");
    expect([code, json.decks[0].problem]).toEqual([1, expect.stringContaining("refuse to replace out.txt")]);
    expect((await cli(json.commands[0].replace("flowtape ", ""))).code).toBe(0);
    expect([(await cli("freshness")).code, (await cli("run flow.ts:post --replay --strict")).code]).toEqual([0, 0]);
  });
});

describe("variables and git-ignored files", () => {
  const files = {
    ...PIPELINE,
    ".gitignore": "node_modules\n.env\nprivate.txt\n",
    ".env": "REGION=north-by-northwest\n",
    "private.txt": "mine\n",
    "prompts.ts": `import { existsSync, readFileSync } from "node:fs";
export const outline = (topic: string) => "Outline " + topic + " in a " + process.env.TONE + " tone" + (process.env.CI ? "" : "");
export const draft = (plan: string) => "Draft from " + plan + (process.env.REGION === "south" ? "!" : "");
export const polish = (text: string) => "Polish " + text + (existsSync("private.txt") ? readFileSync("private.txt", "utf8").slice(99) : "");`,
  };
  const env = { CI: undefined, TONE: "dry", REGION: "north-by-northwest" };

  test("a variable that the code reads counts, and its value is on the tape only if a request holds it", async () => {
    const { project, statuses } = await recordedPipeline(files, env);
    expect(project.readJson("tapes/post/write/write-tea.json").observed.variables).toEqual({
      CI: false,
      TONE: "dry",
    });
    expect(JSON.stringify(project.tree("tapes"))).not.toContain("northwest");
    expect(await statuses({ ...env, OTHER: "1" })).toMatchObject({ "write-tea": "fresh" });
    expect(await statuses({ ...env, CI: "1" })).toMatchObject({ "write-tea": "changed $CI" });
    expect(await statuses({ ...env, TONE: "warm" })).toMatchObject({ "write-tea": "changed $TONE" });
    expect(await statuses({ ...env, REGION: "south" })).toMatchObject({ "write-tea": "changed $REGION" });
    project.write({ "private.txt": "edited\n" });
    expect(await statuses(env)).toMatchObject({ "write-tea": "changed private.txt" });
  });

  test("a clone with no key, no variables and no ignored files replays strictly, and names what it could not check", async () => {
    const { project, model } = await recordedPipeline(files, env);
    const { code, json } = await project
      .commit()
      .clone()
      .cli("run flow.ts:post --replay --strict --json", { env: { ...model.urls, CI: undefined } });
    expect([json.problems, code, json.warnings]).toEqual([
      [],
      0,
      [expect.stringMatching(/^unchecked: \$REGION, \$TONE, private.txt;/)],
    ]);
  });
});

describe("what lies inside a task", () => {
  test("a program that a task ran is a blind spot, which show and freshness state", async () => {
    const head = 'import { execSync } from "node:child_process";';
    const { project, cli } = await recordedPipeline({
      "flow.ts": flowOf({ runs: 'run: () => String(execSync("echo hi"))' }, head),
    });
    expect((await cli("freshness")).json.tapes).toMatchObject([
      { status: "fresh", observed: true, blindSpots: ["ran `echo hi`"] },
    ]);
    expect((await project.cli("freshness")).stdout).toContain(
      "1 tape has blind spots; to check it at no cost: flowtape refresh --all",
    );
    expect((await project.cli("show")).stdout).toMatch(/blind spots:\s+ran `echo hi`/);
  });

  test("what a nested task reads counts for the task around it", async () => {
    const head = 'const inner = task("inner", { run: () => fs.readFileSync("a.md", "utf8") });';
    const { project, statuses } = await recordedPipeline({
      "a.md": "one",
      "flow.ts": flowOf({ outer: "run: () => inner()" }, head),
    });
    project.write({ "a.md": "two" });
    expect(await statuses()).toEqual({ outer: "changed a.md" });
  });

  test("a run inside a flow, in a scratch copy of its own, is checked, proved and recorded through that flow", async () => {
    const { project, cli, statuses, paidFor } = await recordedPipeline({
      ...PIPELINE,
      "inner.ts": PIPELINE["flow.ts"],
      "flow.ts":
        'import { runFlow } from "flowtape";\nexport const post = async () => (await runFlow("inner.ts:post", {}, { scratch: true })).value;',
    });
    project.edit("prompts.ts", "Polish ", "Shorten ");
    expect(await statuses()).toEqual({ "write-tea": "changed prompts.ts", title: "fresh" });
    expect((await cli("refresh")).json.tapes).toMatchObject([{ key: "write-tea", outcome: "diverged" }]);
    expect(await paidFor(() => cli("rerecord --yes"))).toBe(1);
    expect((await cli("freshness")).code).toBe(0);
  });

  test("a command agent depends on its script and on a file that it edits in place", async () => {
    const { project, statuses } = await recordedPipeline({
      "doc.txt": "first line\n",
      "agent.cjs": 'require("node:fs").appendFileSync("doc.txt", require("./line.cjs"));',
      "line.cjs": 'module.exports = "added\\n";',
      "flowtape.config.json": {
        agents: { own: { type: "command", command: ["node", "agent.cjs"] } },
        defaults: { agent: "own" },
      },
      "flow.ts":
        'import { agentTask } from "flowtape";\nconst edit = agentTask("edit", { instructions: "Edit", changes: ["doc.txt"] });\nexport const post = () => edit();',
    });
    expect(await statuses()).toEqual({ edit: "fresh" });
    project.edit("line.cjs", "added", "other").write({ "doc.txt": "another start\n" });
    expect(await statuses()).toEqual({ edit: "changed line.cjs doc.txt" });
  });

  test("freshness and a strict replay agree on an agent whose file has changed under its tape", async () => {
    const { project, cli } = await recordedPipeline({
      "doc.txt": "first\n",
      "agent.cjs": 'require("node:fs").writeFileSync("doc.txt", "replaced\\n");',
      "flowtape.config.json": { agents: { own: { type: "command", command: ["node", "agent.cjs"] } } },
      "flow.ts":
        'import { agentTask } from "flowtape";\nconst edit = agentTask("edit", { agent: "own", instructions: "Edit", changes: ["doc.txt"] });\nexport const post = () => edit();',
    });
    const codes = async () => [(await cli("freshness")).code, (await cli("run flow.ts:post --replay --strict")).code];
    expect(await codes()).toEqual([0, 0]);
    project.write({ "doc.txt": "mine\n" });
    expect(await codes()).toEqual([1, 1]);
    expect(project.read("doc.txt")).toBe("mine\n");
  });

  test("the git-ignored scripts of an agent and its MCP server are compared where they were recorded, and a clone replays without them", async () => {
    const { project, cli, statuses } = await recordedPipeline({
      ".gitignore": "node_modules\nbuilt\n",
      "built/agent.cjs": 'console.log("old");',
      "flowtape.config.json": { agents: { own: { type: "command", command: ["node", "built/agent.cjs"] } } },
      "built/server.cjs": 'console.error("old");',
      "flow.ts":
        'import { agentTask } from "flowtape";\nconst mcpServers = { own: { command: "node", args: ["built/server.cjs"] } };\nconst ask = agentTask("ask", { agent: "own", instructions: "Say", mcpServers });\nexport const post = () => ask();',
    });
    const { json } = await project.commit().clone().cli("run flow.ts:post --replay --strict --json");
    expect(json).toMatchObject({
      ok: true,
      warnings: [expect.stringContaining("unchecked: built/agent.cjs, built/server.cjs")],
    });
    project.edit("built/agent.cjs", "old", "new");
    expect(await statuses()).toEqual({ ask: "changed built/agent.cjs" });
    project.edit("built/server.cjs", "old", "new");
    expect((await cli("refresh")).json.tapes).toMatchObject([
      { outcome: "unprovable", problem: expect.stringContaining("its MCP server has changed") },
    ]);
  });
});

test("accept takes today's observations, so that the next edit is stale again", async () => {
  const { project, cli, statuses } = await recordedPipeline();
  project.write({ "prompts/title.md": "Give a title.\n" }).edit("llm.ts", "the model said", "it said");
  expect((await cli("accept --key title --reason harmless")).code).toBe(0);
  expect(await statuses()).toEqual({ title: "fresh", "write-tea": "changed llm.ts" });
  project.write({ "prompts/title.md": "Give two titles\n" });
  expect(await statuses()).toMatchObject({ title: "changed prompts/title.md" });
});
