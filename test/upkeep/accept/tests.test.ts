import { expect, test, vi } from "vitest";
import { createProject } from "../../support/project.ts";
import { AGENT, changedLines, DESCRIBED, forecasts, NODE_TEST, recordedSuite, testFile, toolModel } from "./support.ts";

vi.setConfig({ testTimeout: 300_000 });

test.for([
  ['name: "weather"', 'name: "climate"', "its answer calls the tool weather, which is no longer offered"],
  [
    'required: ["city"]',
    'required: ["city", "day"]',
    "its answer's call of weather breaks today's schema: value must have required property 'day'",
  ],
  ["content: city }];", "content: city }]; await complete(messages);", "cannot be accepted"],
  [
    "return (await complete(messages, { tools })).content",
    'return "no " + (await complete(messages, { tools, seed: 1 })).content',
    "its test fails on the old answers",
  ],
  [
    'model: "gpt-4o-mini",',
    'model: "gpt-4o-mini", stream: true,',
    "was recorded whole, and is now asked for the other way",
  ],
])("%s → %s is refused with the reason, and changes no tape", async ([before, after, reason]) => {
  const { project, accept } = await recordedSuite({ "a.test.js": forecasts(0, 2) });
  project.edit("agent.js", before, after);
  const { code, stderr } = await accept("--yes");
  expect([code, stderr]).toEqual([1, expect.stringContaining(reason)]);
  expect(project.git("status", "--porcelain", "--", "tapes")).toBe("");
});

test("after a refusal, no command says that all is well", async () => {
  const { project, accept } = await recordedSuite({ "a.test.js": forecasts(0, 2) });
  project.edit("agent.js", 'model: "gpt-4o-mini",', 'model: "gpt-4o-mini", stream: true,');
  expect((await accept("--yes")).code).toBe(1);
  for (const command of ["freshness", "refresh", "rerecord --yes"])
    expect((await project.cli(command)).code, command).toBe(1);
});

test("a structured output is held against today's schema", async () => {
  const { project, accept } = await recordedSuite({
    "a.test.js":
      testFile(`const schema = { type: "object", properties: { text: { type: "string", description: "A word" } } };
      test("a", () => complete([{ role: "user", content: "Hi" }], { response_format: { type: "json_schema", json_schema: { name: "a", schema } } }));`),
  });
  project.edit("a.test.js", 'type: "string"', 'type: "number"');
  expect((await accept("--yes")).stderr).toContain("its answer breaks today's schema: value/text must be number");
  project.edit("a.test.js", 'type: "number"', 'type: "string", maxLength: 50');
  expect((await accept("--yes")).code).toBe(0);
});

test("nothing is accepted unasked, by an unknown cause, or beyond the cause that was shown", async () => {
  const { project, tests, accept } = await recordedSuite({ "a.test.js": forecasts(0, 2) });
  project
    .edit(...DESCRIBED)
    .edit("agent.js", '"sunny in " + city', '"sunny in " + city + (city === "City1" ? "!" : "")');
  const { stdout } = await tests();
  expect(stdout).toContain('it differs in tools[0].function.description, as shown for "city 0"');
  const [{ id, accept: proposed }] = (await project.cli("freshness --json")).json.causes;

  expect(await accept()).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("sunny in City1!"),
    stderr: expect.stringContaining("add --yes"),
  });
  expect(await accept("--cause", "0123abcd")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no tape has the cause "0123abcd"'),
  });
  expect((await project.cli(`accept --cause ${id} --reason r`)).stderr).toContain(proposed);
  expect(project.git("status", "--porcelain", "--", "tapes")).toBe("");
  expect((await project.cli("freshness --json")).json.causes).toMatchObject([{ id, tapes: { length: 2 } }]);

  const { code, json } = await accept("--cause", id, "--json");
  expect([code, json]).toMatchObject([
    1,
    {
      accepted: [{ key: "city 0" }],
      refused: [{ key: "city 1", reason: expect.stringContaining("more than that cause") }],
    },
  ]);
});

test("a recording that reuses an accepted answer keeps the mark", async () => {
  const { model, project, accept, paying } = await recordedSuite({ "a.test.js": forecasts(0, 1) });
  project.edit(...DESCRIBED);
  await accept("--yes");
  project.edit("agent.js", '"sunny in "', '"sunny over "');
  expect((await paying("rerecord", "--yes")).code).toBe(0);
  expect(model.requests).toHaveLength(3);
  expect((await project.cli("freshness --fail-on accepted")).code).toBe(1);
});

test("a task inside a test is accepted with its requests", async () => {
  const { model, project, tests, accept } = await recordedSuite({
    "a.test.js": testFile(`import { task } from "flowtape";
      const look = task("look", { run: ({ unit }) => forecast(unit) });
      test("a", async () => assert.match(await look("Oslo"), /^sunny/));`),
  });
  project.edit(...DESCRIBED);
  expect((await tests()).code).toBe(1);
  expect((await accept("--yes", "--json")).json).toMatchObject({ ok: true, accepted: [{ key: "look-Oslo" }] });
  const replay = await tests();
  expect(replay.code, replay.stdout).toBe(0);
  expect(changedLines(project)).toContain('+ "description": "Tells today\'s weather.",');
  expect(model.requests).toHaveLength(2);
});

test("a command's tape is accepted under exec, also with values that differ in each run", async () => {
  const model = await toolModel();
  const project = createProject({
    "flowtape.config.json": { http: { volatile: ["uuid"] } },
    "agent.js": AGENT,
    "main.js": `import { forecast } from "./agent.js"; const id = crypto.randomUUID();
      if (!(await forecast(id)).includes(id)) process.exit(3);`,
  });
  const exec = (mode, env) => project.cli(`exec --${mode} tapes/main -- node main.js`, { env });
  expect((await exec("record", model.env)).code).toBe(0);
  project.edit(...DESCRIBED);
  expect((await exec("replay")).code).toBe(1);
  const [{ accept }] = (await project.cli("freshness --json")).json.causes;
  expect(accept).toMatch(/^flowtape accept tapes\/main --cause \w+ --reason '.*' -- node main.js$/);
  const accepted = await project.cli("accept --reason reworded --yes -- node main.js");
  expect(accepted.code, accepted.stderr).toBe(0);
  expect((await exec("replay")).code).toBe(0);
  expect(model.requests).toHaveLength(2);
});

test("a command that no runner tapes cannot spend, and accepts nothing", async () => {
  const { model, project } = await recordedSuite({
    "a.test.js": forecasts(0, 1),
    "main.js": 'import { forecast } from "./agent.js"; await forecast("Oslo");',
  });
  const { code, stderr } = await project.cli("accept --reason r --yes -- node main.js", { env: model.env });
  expect([code, stderr]).toEqual([1, expect.stringContaining("ran no taped test")]);
  expect(model.requests).toHaveLength(2);
});

test("an accept that is killed as it writes leaves each tape old or new, and the same command finishes it", async () => {
  const { project, tests, accept } = await recordedSuite({
    "a.test.js": forecasts(0, 6),
    "kill.cjs": `const fs = require("node:fs"); const { renameSync } = fs; let count = 0;
      fs.renameSync = (from, to) => { if (to.includes("_traffic") && ++count === 4) process.kill(process.pid, "SIGKILL"); renameSync(from, to); };
      require("node:module").syncBuiltinESMExports();`,
  });
  project.edit(...DESCRIBED);
  const env = { NODE_OPTIONS: `--require ${project.path("kill.cjs")}` };
  expect((await project.cli(["accept", "--reason", "r", "--yes", "--", ...NODE_TEST], { env })).signal).toBe("SIGKILL");
  expect((await project.cli("freshness")).stdout).toContain("6 fresh; 3 accepted");
  expect((await accept("--yes", "--json")).json.accepted).toHaveLength(3);
  expect((await tests()).code).toBe(0);
});

test("children that a test waits for get their old answers, and all their requests are accepted", async () => {
  const { project, tests, accept } = await recordedSuite({
    "cli.js": `import { forecast } from "./agent.js"; console.log(await forecast(process.argv[2]));`,
    "a.test.js": testFile(`import { execFileSync } from "node:child_process";
      test("a", () => {
        for (const city of ["Oslo", "Rome"]) assert.match(String(execFileSync(process.execPath, ["cli.js", city])), RegExp("^sunny in " + city));
      });`),
  });
  project.edit(...DESCRIBED);
  const accepted = await accept("--yes");
  expect(accepted.code, accepted.stderr).toBe(0);
  expect((await tests()).code).toBe(0);
});

test("a command that loads no runner of flowtape's cannot spend, though it sets its own key and address", async () => {
  const { model, project } = await recordedSuite({ "a.test.js": forecasts(0, 1) });
  project.write({
    "untaped.js": `import { forecast } from "./agent.js";
      Object.assign(process.env, ${JSON.stringify(model.env)});
      await forecast("Oslo");`,
  });
  for (const start of [["node"], ["env", "NODE_OPTIONS=--no-warnings", "node"]]) {
    const ended = await project.cli(["accept", "--yes", "--reason", "reworded", "--", ...start, "untaped.js"]);
    expect(ended).toMatchObject({ code: 1, stderr: expect.stringContaining("ran no taped test") });
  }
  expect(model.requests).toHaveLength(2);
});
