import { expect, test, vi } from "vitest";
import { createProject } from "../../support/project.ts";
import { FLOW, recordedFlow } from "./support.ts";

vi.setConfig({ testTimeout: 300_000 });

test("a cause is accepted with no key: its tapes take today's requests, so --execute and refresh pass", async () => {
  const { model, project, causes } = await recordedFlow("looks", 3);
  project.edit("agent.js", "Tells the weather.", "Tells today's weather.");
  const [{ id, tapes }] = await causes();
  expect(tapes).toHaveLength(3);
  const replay = await project.cli("run flow.js:looks --replay --json");
  expect(replay.json.causes).toMatchObject([{ id, tapes }]);
  expect((await project.cli("run flow.js:looks --replay --verbose")).stderr.match(/the tape is stale/g)).toHaveLength(
    3,
  );
  expect((await project.cli("accept --cause 0123abcd --reason reworded")).code).toBe(2);

  const accepted = await project.cli(`accept --cause ${id} --reason reworded`);
  expect(accepted.code, accepted.stderr).toBe(0);
  expect(accepted.stdout).toContain("tools[0].function.description");
  expect((await project.cli("run flow.js:looks --replay --strict --execute look")).code).toBe(0);
  expect((await project.cli("refresh --all --check")).stdout).toContain("3 same");
  expect(model.requests).toHaveLength(6);

  project.edit("agent.js", '"sunny in "', '"sunny over "');
  await project.cli("rerecord --yes --key look-City0", { env: model.env });
  expect([
    model.requests.length,
    (await project.cli("show --key look-City0 --json")).json.decks[0].tapes[0].accepted,
  ]).toMatchObject([7, [{ reason: "reworded" }]]);
  expect((await project.cli("rerecord --yes --only accepted", { env: model.env })).code).toBe(0);
  expect(model.requests).toHaveLength(13);
  expect((await project.cli("freshness --fail-on accepted,changed")).code).toBe(0);
});

test("a renamed tool is refused, and no tape changes", async () => {
  const { project, causes } = await recordedFlow("looks", 2);
  project.edit("agent.js", 'name: "weather"', 'name: "climate"');
  const [{ id, accept }] = await causes();
  expect(accept).toContain(`accept --cause ${id}`);
  const { code, stderr } = await project.cli(`accept --cause ${id} --reason renamed`);
  expect([code, stderr]).toEqual([
    1,
    expect.stringContaining("its answer calls the tool weather, which is no longer offered"),
  ]);
  expect(project.git("status", "--porcelain", "--", "tapes")).toBe("");
  expect((await causes()).map((cause) => [cause.id, cause.accept])).toEqual([[id, undefined]]);
});

test("a task whose code now makes another result of the old answers is stored with that result", async () => {
  const { project } = await recordedFlow("greetings", 1);
  project.edit("flow.js", '" briefly." }])).content', '" warmly." }])).content.toUpperCase()');
  expect((await project.cli("accept --key greet-City0 --reason reworded")).code).toBe(0);
  expect((await project.cli("run flow.js:greetings --replay --json")).json.value).toEqual(["GREET CITY0 BRIEFLY. #1"]);
  expect((await project.cli("refresh --all --check")).stdout).toContain("1 same");
});

test("the requests of a flow's own body are accepted", async () => {
  const { project, causes } = await recordedFlow("body", 0);
  project.edit("agent.js", "Tells the weather.", "Tells today's weather.");
  expect((await project.cli(`accept --cause ${(await causes())[0].id} --reason reworded`)).code).toBe(0);
  expect((await project.cli("run flow.js:body --replay")).code).toBe(0);
});

test("a task that starts a program is run only with --yes", async () => {
  const flow = FLOW.replace("=> forecast(unit)", '=> (execSync("true"), forecast(unit)), inputs: ["package.json"]');
  const { project } = await recordedFlow("looks", 2, {
    "flow.js": `import { execSync } from "node:child_process";${flow}`,
  });
  project.edit("agent.js", "Tells the weather.", "Tells today's weather.");
  const [{ id, accept }] = (await project.cli("freshness --json")).json.causes;
  expect(accept).toMatch(/ --yes$/);
  expect(await project.cli(`accept --cause ${id} --reason r`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("add --yes"),
  });
  expect((await project.cli("accept --key look-City0 --reason r")).stdout).toMatch(
    /not run, so the requests on their tapes are the old ones, and nothing checked .*: look-City0/,
  );
  expect((await project.cli("accept --key look-City1 --reason r --yes --json")).json.accepted).toEqual([
    expect.not.objectContaining({ keepsRequests: true }),
  ]);
  expect((await project.cli("refresh --check --key look-City1")).stdout).toContain("1 same");
});

test("an edit to a template is one cause, whatever each call fills in, and another edit is another", async () => {
  const project = createProject({
    "flow.js": `import { agentTask } from "flowtape";
      const fix = agentTask("fix", { instructions: ({ unit, params }) => \`Fix \${unit} by \${params.day} soon.\` });
      const review = agentTask("review", { instructions: "Review it soon." });
      export const main = () => Promise.all([fix("a", { day: "Monday" }), fix("b", { day: "Friday" }), review()]);`,
  });
  project.agent();
  await project.cli("run flow.js:main --record");
  project
    .edit("flow.js", "} soon.", "} soon, and test $" + "{unit} on $" + "{params.day}.")
    .edit("flow.js", "it soon", "it now");
  const { causes } = (await project.cli("freshness --json")).json;
  expect(causes.map(({ tapes }) => tapes.map(({ key }) => key))).toEqual([["fix-a", "fix-b"], ["review"]]);
  expect((await project.cli(`accept --cause ${causes[0].id} --reason r --json`)).json.accepted).toHaveLength(2);
  expect((await project.cli("freshness --json")).json.causes).toMatchObject([{ id: causes[1].id }]);
});
