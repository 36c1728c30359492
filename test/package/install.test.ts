import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { canInstallNodes, installNode } from "../nodes/install.mjs";
import { countingModel } from "../support/counting-model.ts";
import { Project, REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { succeed, User } from "./user.ts";

const FLOW = `import { agentTask, task } from "flowtape";
import { z } from "zod";
const prepare = task("prepare", { output: z.object({ text: z.string() }), run: ({ unit }) => ({ text: unit as string }) });
const summarize = agentTask("summarize", {
  params: z.object({ text: z.string() }),
  instructions: ({ params }) => \`Summarize \${params.text}\`,
  changes: ["{unit}.md"],
});
export const docs = async ({ unit }: { unit: string }) => summarize(unit, await prepare(unit));
`;
const REPLAY =
  'runFlow("flow.ts:docs", undefined, { replay: true, strict: true }).then((report) => console.log(JSON.stringify(report)));';
const SCRIPTS = {
  module: `import { runFlow } from "flowtape";\n${REPLAY}`,
  commonjs: `const { runFlow } = require("flowtape");\n${REPLAY}`,
};

/** The working tree as a repository of its own, so that nothing which was built earlier is packed. */
const holder = realpathSync(mkdtempSync(join(tmpdir(), "flowtape-package-")));
const source = new Project(join(holder, "source"));
const tarball = () =>
  join(
    holder,
    readdirSync(holder).find((name) => name.endsWith(".tgz")),
  );
const user = new User(holder);

beforeAll(() => {
  const listed = new Project(REPOSITORY)
    .git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    .split("\0");
  for (const path of listed.filter((name) => name && existsSync(join(REPOSITORY, name)))) {
    cpSync(join(REPOSITORY, path), source.path(path));
  }
  source.commit().git("clone", "-q", "--bare", ".", join(holder, "flowtape.git"));
  symlinkSync(join(REPOSITORY, "node_modules"), source.path("node_modules"), "junction");
  execFileSync("npm", ["pack", "--pack-destination", holder], { cwd: source.root, stdio: "pipe" });
});

afterAll(() => rmSync(holder, { recursive: true, force: true }));

test.each(["module", "commonjs"])("in a %s project, it records and replays a TypeScript flow", async (type) => {
  const project = new Project(temporaryDirectory()).write({
    "package.json": { type },
    "flow.ts": FLOW,
    "main.js": SCRIPTS[type],
  });
  await succeed(project.start("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", tarball(), "zod@4"]));
  const agent = project.agent(({ fs, unit, prompt }) => fs.writeFileSync(`${unit}.md`, prompt) ?? "written");
  const path = [dirname(process.execPath), project.path("node_modules/.bin")].join(delimiter);
  const flowtape = (...args) =>
    succeed(project.start(project.path("node_modules/.bin/flowtape"), args, { env: { PATH: path } }));

  await flowtape("run", "flow.ts:docs", "--record", "--kwargs", '{"unit":"alpha"}');
  project.remove("alpha.md");
  const played = { ok: true, value: "written", tasks: [{ source: "played" }, { source: "played" }], warnings: [] };
  expect((await flowtape("run", "flow.ts:docs", "--replay", "--strict", "--scratch", "--json")).json).toMatchObject(
    played,
  );
  expect((await succeed(project.start(process.execPath, ["main.js"]))).json).toMatchObject(played);
  expect([project.read("alpha.md"), agent.launches]).toEqual(["Summarize alpha", 1]);
});

test("under Vitest 5, two projects with one root have a deck each, and each repeat starts from the first answer", async () => {
  const project = new Project(temporaryDirectory()).write({
    "package.json": { type: "module" },
    "vitest.config.js": `import { flowtape } from "flowtape/vitest";
      const projects = ["one", "two"].map((name) => ({ test: { name, env: { WHO: name } } }));
      export default { plugins: [flowtape()], test: { projects, testTimeout: 60_000 } };`,
    "a.test.js": `import { appendFileSync } from "node:fs";
      import { test } from "vitest";
      test("a", { repeats: 1 }, async () => {
        const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "same" }] });
        const reply = await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body })).json();
        appendFileSync("seen/" + process.env.WHO, reply.choices[0].message.content + ";");
      });`,
  });
  const packages = [tarball(), "zod@4", "vitest@5", "vite"];
  await succeed(project.start("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", ...packages]));
  const model = await countingModel();
  const seenIn = async (FLOWTAPE_MODE) => {
    project.write({ "seen/one": "", "seen/two": "" });
    const env = { ...model.env, FLOWTAPE_MODE };
    await succeed(project.start(process.execPath, ["node_modules/vitest/vitest.mjs", "run"], { env }));
    return project.tree("seen");
  };
  const recorded = await seenIn("record");
  expect(Object.values(recorded).sort()).toEqual(["same #1;same #1;", "same #2;same #2;"]);
  expect([await seenIn("replay"), model.requests.length]).toEqual([recorded, 2]);
  expect(["one", "two"].map((name) => project.exists(`tapes/${name}/a.test.js/deck.json`))).toEqual([true, true]);
});

/** A test of a call, a task and a child process, given `test` and `task`. */
const ASKING = `test("asks", async () => {
  const { execFileSync } = process.getBuiltinModule("node:child_process");
  const asked = await task("ask", { run: () => ask("task") })();
  const said = [await ask("test"), asked, execFileSync("node", ["child.cjs"], { encoding: "utf8" })];
  if (!/^test #\\d+,task #\\d+,child #\\d+\\n$/.test(said.join())) throw new Error(said.join());
});
`;
const IN_MODULE = `import { task } from "flowtape";\nimport ask from "./ask.cjs";\n${ASKING}`;
const IN_COMMONJS = `const { task } = require("flowtape");\nconst ask = require("./ask.cjs");\n${ASKING}`;

const RUNNERS = {
  jest: {
    packages: ["jest@30"],
    script: "jest",
    files: {
      "jest.config.js": 'module.exports = { testMatch: ["**/a.jest.js"], testTimeout: 120000 };\n',
      "a.jest.js": IN_COMMONJS,
    },
  },
  vitest: {
    packages: ["vitest@4", "vite@7"],
    script: "vitest run",
    files: {
      "vitest.config.mjs": 'export default { test: { include: ["a.vitest.mjs"], testTimeout: 120000 } };\n',
      "a.vitest.mjs": `import { test } from "vitest";\n${IN_MODULE}`,
    },
  },
  mocha: {
    packages: ["mocha@11"],
    script: "mocha --timeout 120000 a.mocha.mjs",
    files: { "a.mocha.mjs": `const test = it;\n${IN_MODULE}` },
  },
  node: {
    packages: [],
    script: "node --test a.node.mjs",
    files: { "a.node.mjs": `import { test } from "node:test";\n${IN_MODULE}` },
  },
};

/** A project with a suite for each of these runners, which knows nothing of flowtape's setup yet. */
function projectWithSuites(runners) {
  return new Project(temporaryDirectory()).write({
    "package.json": { scripts: { test: runners.map(({ script }) => script).join(" && ") } },
    "ask.cjs": `module.exports = async (content) => {
      const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
      const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
      return (await response.json()).choices[0].message.content;
    };`,
    "child.cjs": 'require("./ask.cjs")("child").then(console.log);',
    ...Object.assign({}, ...runners.map(({ files }) => files)),
  });
}

/** Serves the repository on loopback, since Yarn 4 takes no `file:` URL for one. Yarn 1 needs the commit in the URL. */
async function gitUrl() {
  const daemon = ["daemon", "--inetd", "--export-all", "--log-destination=none", `--base-path=${holder}`];
  const server = createServer({ pauseOnConnect: true }, (socket) => {
    spawn("git", daemon, { stdio: [socket, socket, "ignore"] }).on("exit", () => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `git://127.0.0.1:${server.address().port}/flowtape.git#${source.git("rev-parse", "HEAD")}`;
}

const SOURCES = { "a tarball": tarball, git: gitUrl };

/** What a manager needs in a project first. pnpm and Yarn 4 refuse a package from git until it is allowed. */
const SETTINGS = {
  pnpm: (specifier) => ({
    "pnpm-workspace.yaml": `onlyBuiltDependencies: ["${specifier.replace("@git:", "@git+git:")}"]\n`,
  }),
  yarn4: () => ({ "yarn.lock": "", ".yarnrc.yml": 'approvedGitRepositories: ["git://127.0.0.1:*/flowtape.git"]\n' }),
};

/** An install from git builds the package, which is slow. So the usual rows cover each manager, source and runner. */
const INSTALLS =
  process.env.FLOWTAPE_INSTALLS === "all"
    ? ["npm", "pnpm", "yarn1", "yarn4"].flatMap((manager) =>
        Object.keys(SOURCES).map((from) => [manager, from, Object.keys(RUNNERS)]),
      )
    : [
        ["npm", "git", ["node"]],
        ["pnpm", "a tarball", ["mocha"]],
        ["yarn1", "a tarball", ["node"]],
        ["yarn4", "a tarball", Object.keys(RUNNERS)],
      ];

test.each(INSTALLS)("%s installs it from %s, and it runs the demo and tapes %j", async (name, from, names) => {
  const runners = names.map((runner) => RUNNERS[runner]);
  const project = projectWithSuites(runners);
  const specifier = `flowtape@${await SOURCES[from]()}`;
  project.write(SETTINGS[name]?.(specifier) ?? {});
  const manager = await user.packageManager(name, project);
  const flowtape = (...args) => succeed(manager([...(name === "npm" ? ["exec", "--"] : []), "flowtape", ...args]));
  await succeed(manager(["add", "-D", specifier, ...runners.flatMap(({ packages }) => packages)]));
  expect(project.exists("node_modules/flowtape")).toBe(name !== "yarn4");

  const demo = await flowtape("demo");
  expect(demo.stdout.match(/(?<=reached the model: )\d+/g).map(Number)).toEqual([4, 0, 0, 0, 0, 1, 0, 0, 0]);
  expect(demo.stdout).toContain(`next:\n  ${{ npm: "npx", pnpm: "pnpm exec" }[name] ?? "yarn"} flowtape refresh`);

  await flowtape("init");
  const model = await countingModel();
  await succeed(manager(["test"], { ...model.env, FLOWTAPE_MODE: "record" }));
  await succeed(manager(["test"]));
  project.edit("child.cjs", '"child"', '"edited"');
  const { code, stdout, stderr } = await manager(["test"]).ended;
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("no recorded answer")]);
  expect(model.requests).toHaveLength(3 * runners.length);
});

test("it runs the demo, and replays a Jest suite and a Vitest suite, on the other versions of Node", async (context) => {
  context.skip(!canInstallNodes(), "micromamba is needed to install the other Node versions");
  const runners = [RUNNERS.jest, RUNNERS.vitest];
  const project = projectWithSuites(runners);
  const packages = [tarball(), ...runners.flatMap(({ packages }) => packages)];
  await succeed(project.start("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", ...packages]));
  const cli = "node_modules/flowtape/dist/cli/main.js";
  await succeed(project.start(process.execPath, [cli, "init"]));
  const suites = [["node_modules/jest/bin/jest.js"], ["node_modules/vitest/vitest.mjs", "run"]];
  const model = await countingModel();
  for (const suite of suites)
    await succeed(project.start(process.execPath, suite, { env: { ...model.env, FLOWTAPE_MODE: "record" } }));
  const others = ["20", "22", "24"].map(installNode).filter((node) => node !== process.execPath);
  for (const node of others) {
    expect((await succeed(project.start(node, [cli, "demo"]))).stdout).toContain("replay ok");
    for (const suite of suites) await succeed(project.start(node, suite, { env: model.urls }));
  }
  expect(model.requests).toHaveLength(6);
});

test("the packed package holds all that its pages link to", () => {
  const installed = new Project(temporaryDirectory());
  execFileSync("tar", ["-xzf", tarball(), "--strip-components=1"], { cwd: installed.root });
  const links = Object.entries(installed.tree())
    .filter(([name]) => name.endsWith(".md"))
    .flatMap(([name, text]) => [...text.matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, to]) => join(dirname(name), to)));
  expect(links).toContain("docs/examples/pipeline/flow.ts");
  expect(links.filter((path) => !installed.exists(path))).toEqual([]);
});

/** Runs a package manager in a project, and expects it to succeed. */
async function packageManager(name, project) {
  const start = await user.packageManager(name, project);
  return (...args) => succeed(start(args));
}

const WITH_A_PACKAGE = `import { readFileSync, writeFileSync } from "node:fs";
import { task } from "flowtape";
import ms from "ms";
const time = task("time", { changes: ["out.txt"], run() {
  writeFileSync("out.txt", "ran");
  return ms(Number(readFileSync("span.txt", "utf8")));
} });
export const main = () => time();
`;

test("Yarn 1 installs it, though it checks every package's engines, and it needs no zod to run", async () => {
  const project = new Project(temporaryDirectory());
  project.write({ "package.json": { type: "module" }, "flow.ts": WITH_A_PACKAGE, "span.txt": "5000" });
  const yarn = await packageManager("yarn1", project);
  await yarn("add", tarball(), "ms@2");
  expect((await yarn("-s", "flowtape", "run", "flow.ts:main", "--record", "--json")).json.value).toBe("5s");
});

test("under Yarn's Plug'n'Play it records, and a copy of the project finds its packages", async () => {
  const project = new Project(temporaryDirectory()).write({
    "package.json": { type: "module" },
    "yarn.lock": "",
    "flow.ts": WITH_A_PACKAGE,
    "span.txt": "5000",
    "a.cases.yaml": "flow: flow.ts:main\ncases: [{ name: a, execute: [time], expect: { value: 5s } }]",
  });
  const yarn = await packageManager("yarn4", project);
  await yarn("add", `flowtape@${tarball()}`, "ms@2");
  await yarn("flowtape", "run", "flow.ts:main", "--record");
  const { observed } = project.readJson("tapes/main/time/time.json");
  expect(JSON.stringify(observed)).not.toMatch(/\.pnp|tapes\//);
  const git = (...args) => succeed(user.start(project, "git", args));
  for (const command of ["init -q", "add -A", "commit -qm first"]) await git(...command.split(" "));
  expect((await yarn("flowtape", "refresh", "--all", "--check")).stdout).toContain("1 same");
  await yarn("flowtape", "test");
  expect([(await git("status", "--short")).stdout, project.exists("node_modules")]).toEqual(["", false]);
});

test("pnpm leaves an app's packages on the zod 3 that they have as a peer, with which its types hold", async () => {
  const project = new Project(temporaryDirectory()).write({ "package.json": {} });
  const pnpm = await packageManager("pnpm", project);
  await pnpm("add", "zod-to-json-schema@3.24.1");
  await pnpm("add", "-D", tarball());
  const zods = readdirSync(project.path("node_modules/.pnpm")).filter((name) => name.startsWith("zod@"));
  expect(zods).toEqual([expect.stringMatching(/^zod@3/)]);

  project.write({
    "a.mts": `import { defineConfig, task } from "flowtape";
      import { z } from "zod/v4";
      const count = task("count", { output: z.number(), run: () => 1 });
      // @ts-expect-error
      export const text: string = await count();
      // @ts-expect-error
      defineConfig({ mistyped: true });`,
  });
  await pnpm("add", "-D", "zod@3", "@types/node@20");
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--types", "node"];
  await succeed(project.start(source.path("node_modules/.bin/tsc"), [...flags, "a.mts"]));
});

test("publint finds nothing wrong", async () => {
  await succeed(source.start(source.path("node_modules/.bin/publint"), ["run", tarball(), "--strict"]));
});

test("the types resolve for every entry point", async () => {
  // The package is ESM only; CommonJS projects load it with the `require` of Node 20.19 and later.
  await succeed(source.start(source.path("node_modules/.bin/attw"), [tarball(), "--profile", "esm-only"]));
});
