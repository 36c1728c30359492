import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { halt, partial, TaskError, task } from "../../src/index.ts";
import { counted, createWorkspace, fail, gate, inTurn } from "../support/runs.ts";

const config = { defaults: { backoffMs: 0 } };
const run = (flow, options) => createWorkspace().run(flow, { config, ...options });
const never = () => new Promise(() => {});

test("a call takes a unit, params, both or neither, and then a key", async () => {
  const echo = counted("echo", ({ unit, key, params, attempt }) => [unit, key, params, attempt]);
  const { value, tasks } = await run(async () => [
    await echo("u", { n: 1 }),
    await echo("u"),
    await echo({ n: 2 }),
    await echo(),
    await echo("u", { n: 3 }, { key: "mine" }),
    await echo("u", { key: "mine" }),
  ]);
  expect(value).toEqual([
    ["u", "echo-u", { n: 1 }, 1],
    ["u", "echo-u~2", undefined, 1],
    ["", "echo", { n: 2 }, 1],
    ["", "echo~2", undefined, 1],
    ["u", "mine", { n: 3 }, 1],
    ["u", "mine~2", undefined, 1],
  ]);
  expect(tasks.map((item) => item.unit)).toEqual(["u", "u", null, null, "u", "u"]);
});

test("declared params that are named key stay params", async () => {
  const look = counted("look", ({ key, params }) => [key, params], { params: z.object({ key: z.string() }) });
  expect((await run(() => look("u", { key: "k" }))).value).toEqual(["look-u", { key: "k" }]);
});

test("a call rejects with a TaskError, and settle resolves either way", async () => {
  const cause = new Error("broken");
  const job = counted("job", ({ unit }) => (unit === "ok" ? 1 : Promise.reject(cause)));
  const { value } = await run(async () => [
    await job("bad").catch((error) => error),
    ...(await inTurn(["bad", "ok"], job.settle)),
  ]);
  expect(value[0]).toBeInstanceOf(TaskError);
  expect(value).toMatchObject([
    { key: "job-bad", stop: "error", reason: "broken", cause },
    { ok: false, key: "job-bad~2", stop: "error", cause },
    { ok: true, stop: "completed", output: 1 },
  ]);
});

test.each([
  ["params that do not fit", { params: z.object({ n: z.number() }) }, { n: "1" }, "params.n: Invalid input"],
  ["params that no tape can hold", {}, { client() {} }, "params.client is a function"],
  ["a template with no value", { inputs: ["{params.file}"] }, {}, '{params.file} in "{params.file}" has no value'],
  ["globs that are no list", { inputs: () => "a.txt" }, {}, "it must give a list"],
  ["a mistyped option", { retrys: 1 }, {}, 'unknown key "retrys"; did you mean "retries"?'],
])("%s end a task invalid_input before it runs", async (_, options, params, reason) => {
  const job = counted("job", () => 1, { retries: 2, ...options });
  const { tasks } = await run(() => job(params), { record: true });
  expect(tasks).toMatchObject([{ stop: "invalid_input", reason: expect.stringContaining(reason) }]);
  expect(job.runs).toEqual([]);
});

test("a bad kind and bad arguments are refused", async () => {
  expect(() => task("a/b", { run() {} })).toThrow('"a/b" is not a kind');
  expect((await run(() => counted("job", () => 1)(1, { n: 2 }))).error.message).toContain("a unit is a string");
});

test("an output that no tape can hold fails a recording, and passes in a live run", async () => {
  const job = counted("job", () => ({ client: new URL("file:///") }));
  expect((await run(job, { record: true })).tasks[0].reason).toContain("output.client is an instance of URL");
  expect((await run(job)).ok).toBe(true);
});

describe("retries", () => {
  test.each([
    ["a throw", () => fail("no"), {}, "error", 3],
    ["a refused output", () => "text", { output: z.number() }, "invalid_output", 3],
    ["a timeout", never, { timeoutMs: 1 }, "timeout", 3],
    ["a throw that retryOn turns down", () => fail("no"), { retryOn: () => false }, "error", 1],
    ["a partial output", () => partial(1, "half"), {}, "partial", 1],
    ["a throw, by default", () => fail("no"), { retries: undefined }, "error", 1],
  ])("after %s", async (_, work, options, stop, attempts) => {
    const job = counted("job", work, { retries: 2, ...options });
    expect((await run(job)).tasks).toMatchObject([{ stop, attempts }]);
    expect(job.runs).toHaveLength(attempts);
  });
});

test("a timeout aborts the task's signal, and one too long for a timer never fires", async () => {
  const signals = [];
  await run(counted("job", ({ signal }) => signals.push(signal) && never(), { timeoutMs: 1 }));
  expect(signals[0].reason.name).toBe("TimeoutError");
  expect(
    (
      await run(
        counted("job", () => sleep(20)),
        { config: { defaults: { timeoutMs: 2 ** 40 } } },
      )
    ).ok,
  ).toBe(true);
});

test("a signal cancels a task that runs, and one that waits never starts", async () => {
  const abort = new AbortController();
  const job = counted("job", () => abort.abort() ?? never(), { retries: 3 });
  const flow = () => Promise.all(["a", "b"].map((unit) => job.settle(unit, { signal: abort.signal })));
  expect((await run(flow, { concurrency: 1 })).value).toMatchObject([{ stop: "cancelled" }, { stop: "cancelled" }]);
  expect(job.runs).toEqual(["job-a"]);
});

test("every validator is asked, whether it is a function or a command", async () => {
  const exitsWithInput = [
    process.execPath,
    "-e",
    "console.log(process.argv[1], fs.readFileSync(0, 'utf8')); process.exit(1)",
  ];
  const job = counted("job", () => ({ n: 1 }), {
    validators: {
      passes: () => [],
      objects: async ({ n }, { unit }) => [`${unit} has ${n}`],
      throws: () => fail("it threw"),
      denies: () => false,
      command: { command: [...exitsWithInput, "{unit}"] },
    },
  });
  const [{ stop, reason }] = (await run(() => job("u"))).tasks;
  expect(stop).toBe("invalid_output");
  expect(reason.split("\n")).toEqual([
    "objects: u has 1",
    "throws: it threw",
    "denies: it returned false",
    'command: u {"n":1}',
  ]);
});

test.each([
  [4, {}],
  [2, { concurrency: 2 }],
  [3, { config: { defaults: { concurrency: 3 } } }],
])("%i tasks run at once with %o", async (limit, options) => {
  const full = gate();
  const counts = { now: 0, most: 0 };
  const job = counted("job", async () => {
    counts.most = Math.max(counts.most, ++counts.now);
    if (counts.now === limit) setTimeout(full.open, 20);
    await full.opened;
    counts.now--;
  });
  await run(() => Promise.all([..."abcdefg"].map((unit) => job(unit))), options);
  expect(counts.most).toBe(limit);
});

test("halt ends a run ok, even where it is caught, and is refused inside a task", async () => {
  const job = counted("job", () => halt("inside"));
  const report = await run(async () => {
    await job.settle();
    await (async () => halt("approval"))().catch(() => {});
    await sleep(1);
    return job("later");
  });
  expect(report).toMatchObject({ ok: true, haltedAt: "approval", value: null });
  expect(report.tasks[0].reason).toContain("halt in the flow");
  expect(job.runs).toEqual(["job"]);
});

test("a live run never overwrites an earlier one, and its directory ignores itself in git", async () => {
  const workspace = createWorkspace().commit();
  const job = counted("job", ({ log, save }, count) => {
    log("../rows", count);
    save("last", count);
    return count;
  });
  expect([(await workspace.run(job)).runDir, (await workspace.run(job)).runDir]).toEqual(["runs/demo", "runs/demo-2"]);
  expect(workspace.readJson("runs/demo/run.json")).toMatchObject({ mode: "live", ok: true, value: 1 });
  expect(workspace.readLines("runs/demo/journal.jsonl")).toMatchObject([
    { event: "attempt" },
    { event: "task", key: "job" },
  ]);
  expect(Object.values(workspace.tree("runs/demo/pipeline"))).toEqual(["1\n", "1\n"]);
  expect(workspace.readJson("runs/demo/capture/job/job.json").attempts[0].output).toBe(1);
  expect([workspace.git("status", "--porcelain"), workspace.exists("tapes")]).toEqual(["", false]);
});

test("a task whose params are refined still goes before a later one that reads its changes", async () => {
  const order = [];
  const params = z.object({ name: z.string().refine(Boolean) });
  const write = task("write", { params, changes: ["a.txt"], run: () => void order.push("write") });
  const read = task("read", { inputs: ["a.txt"], run: () => void order.push("read") });
  await run(() => Promise.all([write({ name: "a" }), read()]));
  expect(order).toEqual(["write", "read"]);
});
