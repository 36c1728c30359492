import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { CLI, createProject, temporaryDirectory } from "../support/project.ts";

const FLOW = `
import { agentTask, task } from "flowtape";
const ask = agentTask("ask", { instructions: "Ask" });
const echo = task("echo", { run: ({ params }) => "x".repeat(params.size) });
export const docs = () => ask("u");
export const echoes = ({ size = 1 }) => echo({ size });
export const throws = () => { throw new TypeError("my own mistake"); };
export const hangs = () => new Promise(() => {});
export const exits = () => process.exit(0);
`;

/** One message, whose last line is the next step, and no stack trace. */
function expectMessage({ code, stderr }, expectedCode, cause) {
  expect(stderr).toMatch(cause);
  expect(stderr.match(/^error:/gm)).toHaveLength(1);
  expect(stderr.slice(stderr.indexOf("error:"))).toMatch(/\n {2}\S.*\n$/);
  expect(stderr).not.toMatch(/^\s+at .*:\d+/m);
  expect(code).toBe(expectedCode);
}

test.each([
  ["run flow.ts:dosc --record", /has no export "dosc"; did you mean "docs"\?/],
  ["run nowhere.ts:docs", /cannot read the flow nowhere\.ts: no such file/],
  ["run broken.ts:docs", /cannot load the flow broken\.ts/],
  ["run flow.ts:docs --kwargs {units:1}", /cannot read --kwargs: it is not valid JSON/],
  ["run flow.ts:docs --kwargs @nowhere.json", /cannot read the kwargs file nowhere\.json/],
  ["run flow.ts:docs --config wrong.json", /wrong\.json is not a valid config\n.*did you mean "defaults"/],
  ["run flow.ts:docs --replya", /unknown option '--replya'/],
])("%s exits 2, with JSON too, and writes nothing", async (command, cause) => {
  const project = createProject({ "flow.ts": FLOW, "broken.ts": "export const = 1;", "wrong.json": { default: {} } });
  const result = await project.cli(`${command} --json`, { env: { PATH: temporaryDirectory() } });
  expectMessage(result, 2, cause);
  expect(result.json).toMatchObject({ ok: false, error: { code: expect.any(String) } });
  expect([project.exists("tapes"), project.exists("runs")]).toEqual([false, false]);
});

test("an agent that is missing from PATH is named, and leaves no tape", async () => {
  const project = createProject({ "flow.ts": FLOW });
  const result = await project.cli("run flow.ts:docs --record", { env: { PATH: temporaryDirectory() } });
  expectMessage(result, 1, /claude.*PATH/);
  expect(project.exists("tapes/docs/ask")).toBe(false);
});

test("a corrupt tape is named, and left as it is", async () => {
  const project = createProject({ "flow.ts": FLOW });
  await project.cli("run flow.ts:echoes --record");
  project.write({ "tapes/echoes/echo/echo.json": '{"format": 1' });
  expectMessage(
    await project.cli("run flow.ts:echoes --record-missing"),
    1,
    /tapes\/echoes\/echo\/echo\.json is corrupt/,
  );
  expect(project.read("tapes/echoes/echo/echo.json")).toBe('{"format": 1');
});

test.each([
  ["throws", "the flow threw TypeError: my own mistake (flow.ts:7)"],
  ["hangs", "the flow never ended"],
  ["exits", "the process exited before the run ended"],
])("a flow that %s exits 1", async (name, message) => {
  const result = await createProject({ "flow.ts": FLOW }).cli(`run flow.ts:${name}`);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});

// The mount lives in a namespace of the test's own, and ends with its shell.
const IN_NAMESPACE = ["--mount", "--map-root-user", "sh", "-c"];
const mount = (directory) => `mount -t tmpfs -o size=128k tmpfs ${directory}`;
const canMount = () => spawnSync("unshare", [...IN_NAMESPACE, mount(temporaryDirectory())]).status === 0;

test("a full disk gives one message, and the old tape stays whole", async ({ skip }) => {
  if (!canMount()) skip("this machine allows no tmpfs mount");
  const project = createProject({ "flow.ts": FLOW, "tapes/.keep": "" });
  const script = `${mount("tapes")} && "$@" 2>/dev/null && cp -r tapes before && "$@" --kwargs '{"size":300000}'
code=$?; cp -r tapes after; exit $code`;
  const command = [script, "sh", process.execPath, CLI, "run", "flow.ts:echoes", "--record"];
  expectMessage(
    await project.start("unshare", [...IN_NAMESPACE, ...command]).ended,
    1,
    /the disk is full\n {2}free some space/,
  );
  expect(project.tree("after/echoes/echo")).toEqual(project.tree("before/echoes/echo"));
  expect(project.readJson("runs/echoes-2/capture/echo/echo.json").attempts[0].output).toHaveLength(300_000);
});
