import { cpSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { createProject, REPOSITORY } from "../support/project.ts";

const PACKAGE = "node_modules/flowtape";
const CACHE = "node_modules/.cache/flowtape";
const FLOW = `import { task } from "flowtape";
  const greet = task("greet", { run: () => "hello" });
  export const one = () => greet();`;

/** A project with a copy of the package, and so with a cache that no other test shares. */
async function installed() {
  const packages = Object.keys(JSON.parse(readFileSync(join(REPOSITORY, "package.json"), "utf8")).dependencies);
  const project = createProject({ "flow.mjs": FLOW }, { packages }).withOwnCache().remove(PACKAGE);
  for (const part of ["dist", "package.json"])
    cpSync(join(REPOSITORY, part), project.path(PACKAGE, part), { recursive: true });
  const cli = (args) => project.node([`${PACKAGE}/dist/cli/main.js`, ...args.split(" ")]);
  const find = (folder, ending) =>
    (project.exists(folder) ? readdirSync(project.path(folder)) : [])
      .filter((name) => name.endsWith(ending))
      .map((name) => join(folder, name));
  await cli("run flow.mjs:one --record");
  return { project, cli, find, replay: () => cli("run flow.mjs:one --replay --strict") };
}

test("a replay keeps the library's bytecode, the next one uses it, and a check writes none", async () => {
  const { project, cli, find, replay } = await installed();
  expect((await cli("check flow.mjs:one")).code).toBe(0);
  expect(find(CACHE, ".bytecode")).toEqual([]);
  await replay();
  const [file] = find(CACHE, ".bytecode");
  const written = statSync(project.path(file)).ino;
  expect((await replay()).stdout).toContain("hello\nreplay ok");
  expect(statSync(project.path(file)).ino).toBe(written);
});

test("bytecode that is damaged, or is of other code of the same length, is not run", async () => {
  const { project, find, replay } = await installed();
  await replay();
  const [file] = find(CACHE, ".bytecode");
  const whole = readFileSync(project.path(file));
  for (const damaged of ["", whole.subarray(0, 5000), Buffer.from(whole).fill(0xff, 1000, 200_000)]) {
    project.write({ [file]: damaged });
    expect((await replay()).stdout).toContain("hello\nreplay ok");
    expect(readFileSync(project.path(file)).equals(Buffer.from(damaged))).toBe(false);
  }
  const [script] = find(`${PACKAGE}/dist/src/chunks`, ".cjs");
  project.write({ [script]: project.read(script).replaceAll('"run.json"', '"RUN.json"') }).remove("runs");
  await replay();
  expect(readdirSync(project.path("runs/one-replay"))).toContain("RUN.json");
});

test("a test that replaces functions of fs does not keep its own tape from being written", async () => {
  const project = createProject({
    "main.mjs": `import fs from "node:fs";
      import { task, withTape } from "flowtape";
      const greet = task("greet", { run: () => "hello" });
      await withTape({ deck: "tapes/t", name: "one", mode: "record" }, async () => {
        await greet();
        fs.writeFileSync = fs.renameSync = () => {};
      });`,
  });
  expect((await project.node(["main.mjs"])).stderr).toBe("");
  expect((await project.cli("verify")).stdout).toContain("2 tapes");
});

test("a program that a bundler has joined with flowtape still runs its tasks", async () => {
  const project = createProject({ "app.js": `${FLOW}\nconsole.log(await one());` });
  const files = { entryPoints: [project.path("app.js")], outfile: project.path("out/app.js") };
  await build({ ...files, bundle: true, platform: "node", format: "esm", logLevel: "silent" });
  expect(await project.remove("node_modules").node(["out/app.js"])).toMatchObject({ code: 0, stdout: "hello\n" });
});

test("a compiled flow that was cut short is compiled again", async () => {
  const project = createProject({ "flow.ts": FLOW }).withOwnCache();
  await project.cli("run flow.ts:one --record");
  const compiled = readdirSync(project.path(CACHE)).filter((name) => name.endsWith(".js"));
  expect(compiled).toHaveLength(1);
  project.write({ [join(CACHE, compiled[0])]: '"use strict";' });
  expect((await project.cli("run flow.ts:one --replay --strict")).stdout).toContain("hello\nreplay ok");
});
