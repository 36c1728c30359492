import { describe, expect, onTestFinished, test, vi } from "vitest";
import { agentTask, runFlow } from "../../src/index.ts";
import { counted, createWorkspace, gate, inTurn } from "../support/runs.ts";

describe("a task inside a task", () => {
  function nested(workspace) {
    const agent = workspace.agent(({ fs, launch }) => fs.writeFileSync("inner.txt", "x") ?? `answer ${launch}`);
    const inner = agentTask("inner", { instructions: "Ask", changes: ["inner.txt"] });
    const outer = counted("outer", () => inTurn("uu", inner));
    return { agent, outer, flow: () => outer() };
  }

  test("belongs to that attempt, needs no slot of its own, and is played with it", async () => {
    const workspace = createWorkspace();
    const { agent, outer, flow } = nested(workspace);
    const { value, tasks } = await workspace.record(flow, { concurrency: 1 });
    expect([tasks.length, workspace.tapeIds()]).toEqual([1, ["outer/outer"]]);
    expect(workspace.tape("outer/outer").attempts[0].tasks.map((tape) => tape.key)).toEqual(["inner-u", "inner-u~2"]);
    expect(await workspace.remove("inner.txt").replay(flow, { strict: true })).toMatchObject({ ok: true, value });
    expect([workspace.read("inner.txt"), outer.runs.length, agent.launches]).toEqual(["x", 1, 2]);
  });

  test("makes its parent stale when one of its inputs changes", async () => {
    const workspace = createWorkspace({ "in.txt": "x" });
    const inner = counted("inner", () => 1, { inputs: ["in.txt"] });
    const outer = counted("outer", () => inner());
    const flow = () => outer();
    expect((await workspace.record(flow)).warnings).toEqual([]);
    expect((await workspace.replay(flow, { strict: true })).ok).toBe(true);
    const { problems } = await workspace.write({ "in.txt": "y" }).replay(flow, { strict: true });
    expect(problems).toEqual([expect.stringMatching(/^outer: the tape is stale[\s\S]*in\.txt/)]);
  });

  test("is played when its parent is executed, and a new one is a miss", async () => {
    const workspace = createWorkspace();
    const { agent, outer, flow } = nested(workspace);
    const { value } = await workspace.record(flow);
    expect(await workspace.replay(flow, { execute: "outer" })).toMatchObject({ ok: true, value });
    const changed = counted("outer", () => agentTask("added", { instructions: "Ask" }).settle());
    for (const mode of ["replay", "recordMissing"]) {
      const { problems } = await workspace[mode](() => changed(), { execute: "outer" });
      expect(problems).toEqual([expect.stringContaining("no tape for added (inside outer)")]);
    }
    expect([outer.runs.length, agent.launches]).toEqual([2, 2]);
  });
});

describe("a run inside a run", () => {
  test("joins it when it names no mode", async () => {
    const workspace = createWorkspace();
    const job = counted("job", (_, count) => count);
    const flow = async () => [await job(), await runFlow(() => job())];
    await workspace.record(flow);
    const report = await workspace.replay(flow, { strict: true });
    expect(report.value).toMatchObject([1, { mode: "replay", value: 2, tasks: [{ key: "job~2", source: "played" }] }]);
    expect(job.runs).toHaveLength(2);
  });

  test.each([{ record: true }, { recordMissing: true }, { scratch: true }])(
    "cannot widen a replay by %o",
    async (options) => {
      const workspace = createWorkspace();
      const job = counted("job", () => 1);
      const inner = () => runFlow(() => job(), {}, { name: "inner", onEvent() {}, ...options });
      const report = await workspace.replay(counted("outer", inner, { alwaysRun: true }));
      expect(report).toMatchObject({ ok: false, value: { ok: false, mode: "replay" } });
      expect([job.runs, workspace.exists("tapes")]).toEqual([[], false]);
    },
  );

  test("with options of its own keeps to them, on a deck inside the outer one", async () => {
    const workspace = createWorkspace();
    const agent = workspace.agent(({ fs }) => fs.writeFileSync("made.txt", "x") ?? "done");
    const ask = agentTask("ask", { instructions: "Ask", changes: ["made.txt"] });
    const flow = async (elsewhere) => {
      const options = { cwd: elsewhere.root, config: agent.config(), maxLaunches: 1, name: "inner" };
      return (await runFlow(() => ask(), {}, options)).tasks[0].source;
    };
    const [first, second] = [createWorkspace(), createWorkspace()];
    expect((await workspace.record(() => flow(first))).value).toBe("live");
    expect(await workspace.replay(() => flow(second), { strict: true })).toMatchObject({ ok: true, value: "played" });
    expect([second.read("made.txt"), workspace.exists("made.txt"), agent.launches]).toEqual(["x", false, 1]);
    expect(workspace.exists("tapes/demo/_runs/inner-1/ask/ask.json")).toBe(true);

    await workspace.run(() => runFlow(() => ask(), {}, { maxLaunches: 0, onEvent() {} }));
    expect(agent.launches).toBe(1);
  });

  test("spends from the budget around it", async () => {
    const workspace = createWorkspace();
    const agent = workspace.agent();
    const inner = () => runFlow(() => agentTask("ask", { instructions: "Ask" })(), {}, { record: true, name: "inner" });
    expect((await workspace.run(inner, { maxLaunches: 0 })).value.ok).toBe(false);
    expect(agent.launches).toBe(0);
  });
});

test("concurrent runs share no keys, mode or run directory", async () => {
  const workspace = createWorkspace();
  const job = counted("job", ({ params }) => params.from);
  const flow = ({ from }) => inTurn("uu", (unit) => job(unit, { from }));
  await workspace.record(flow, { kwargs: { from: "tape" } });
  const reports = await Promise.all([
    workspace.replay(flow),
    workspace.record(flow, { kwargs: { from: "record" }, name: "other" }),
    workspace.replay(flow),
    workspace.run(flow, { kwargs: { from: "live" } }),
  ]);
  expect(reports.map(({ value, tasks }) => [value[1], tasks[1].key, tasks[1].source])).toEqual([
    ["tape", "job-u~2", "played"],
    ["record", "job-u~2", "live"],
    ["tape", "job-u~2", "played"],
    ["live", "job-u~2", "live"],
  ]);
  expect(new Set(reports.map((report) => report.runDir)).size).toBe(4);
});

describe("a task outside any run", () => {
  test("simply runs, with its retries, and writes nothing down", async () => {
    const workspace = createWorkspace();
    const cwd = vi.spyOn(process, "cwd").mockReturnValue(workspace.root);
    onTestFinished(() => cwd.mockRestore());
    const job = counted(
      "job",
      ({ attempt, log, params }) => log("rows", 1) ?? (attempt > 1 ? params : Promise.reject()),
      { retries: 1 },
    );
    const client = new URL("file:///");
    expect(await job({ client })).toEqual({ client });
    expect(workspace.tree(".", { ignore: [] })).toEqual({});
  });

  test("is an error while the process replays", async () => {
    const [begun, ended] = [gate(), gate()];
    const job = counted("job", () => 1);
    const replay = createWorkspace().replay(() => begun.open() ?? ended.opened);
    await begun.opened;
    await expect(job()).rejects.toThrow("outside any run, in a process that is replaying");
    ended.open();
    await replay;
    expect(job.runs).toEqual([]);
  });

  test("does not run when a replay that has ended left the call behind", async () => {
    const ended = gate();
    const job = counted("job", () => 1);
    const { value } = await createWorkspace().replay(() => [ended.opened.then(() => job())]);
    ended.open();
    await expect(value[0]).rejects.toMatchObject({ stop: "cancelled" });
    expect(job.runs).toEqual([]);
  });
});

test.each([
  [{ replya: true }, 'unknown key "replya"; did you mean "replay"?'],
  [{ record: true, replay: true }, "exclude each other"],
  [{ record: true, recordMissing: true }, "exclude each other"],
  [{ record: true, execute: "job" }, "--execute needs --replay"],
  [{ concurrency: 0 }, "concurrency"],
])("the options %o start nothing", async (options, message) => {
  const job = counted("job", () => 1);
  await expect(createWorkspace().run(job, options)).rejects.toMatchObject({
    name: "UsageError",
    message: expect.stringContaining(message),
  });
  expect(job.runs).toEqual([]);
});
