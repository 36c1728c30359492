import { symlinkSync, truncateSync } from "node:fs";
import { expect, test } from "vitest";
import { Deck } from "../../src/tape/deck.ts";
import { counted, createWorkspace } from "../support/runs.ts";
import { sized } from "./support/size.ts";

const MB = 2 ** 20;
const nested = (depth, wrap) => Array.from({ length: depth }).reduce(wrap, 1);

test.each([
  ["arrays", (inner) => [inner]],
  ["maps", (inner) => new Map([[0, inner]])],
  ["objects that look tagged", (inner) => ({ $type: inner })],
])("%s nest 512 deep and no deeper", async (_, wrap) => {
  const workspace = createWorkspace();
  const job = counted("job", ({ unit, params }) => (unit === "deep" ? params : nested(513, wrap)));
  const flow = () => job("deep", { value: nested(511, wrap) }).then(() => "stored");
  expect(await workspace.record(flow)).toMatchObject({ ok: true, problems: [] });
  expect(await workspace.replay(flow, { strict: true })).toMatchObject({ ok: true, value: "stored" });
  expect((await workspace.record(() => job("deeper"))).error.message).toContain("nested deeper than 512 levels");
});

test("an output past 64 MB is refused by name, and the earlier tape stays", async () => {
  const workspace = createWorkspace();
  const job = counted("job", (_, run) => (run === 1 ? "small" : Array(7).fill("x".repeat(100 * MB))));
  await workspace.record(job);
  expect((await workspace.record(job)).error.message).toContain("output is larger than 64 MB");
  expect(await workspace.replay(job)).toMatchObject({ ok: true, value: "small" });
});

test.runIf(sized({ short: false, full: true }))("a tape that could not be read back is not stored", async () => {
  const workspace = createWorkspace();
  await workspace.record(counted("job", () => 1));
  const deck = new Deck(workspace.path("tapes/demo"));
  const tape = deck.read("job/job");
  const attempts = Array(10).fill({ stop: "completed", output: "x".repeat(60 * MB) });
  expect(() => deck.write({ ...tape, attempts })).toThrow("it is larger than 500 MB");
  expect(deck.read("job/job")).toEqual(tape);
});

test.each([
  ["it is larger than 500 MB", (workspace, path) => truncateSync(workspace.path(path), 501 * MB)],
  ["it is not a regular file", (workspace, path) => symlinkSync("/dev/zero", workspace.remove(path).path(path))],
])("a tape or a blob is not read when %s, and recording again replaces it", async (cause, spoil) => {
  const workspace = createWorkspace();
  const job = counted("job", () => void workspace.write({ out: "made" }), { changes: ["out"] });
  await workspace.record(job);
  const { hash } = workspace.tape("job/job").attempts[0].files[0].after;
  for (const path of ["tapes/demo/job/job.json", `tapes/demo/_blobs/${hash.slice(0, 2)}/${hash}`]) {
    spoil(workspace.remove("out"), path);
    const [problem] = (await workspace.replay(job)).problems;
    expect([problem.includes(path), problem.includes(cause)], problem).toEqual([true, true]);
    await workspace.record(job);
    expect((await workspace.remove("out").replay(job)).ok).toBe(true);
  }
});

test("a tape that nests a million deep is corrupt", async () => {
  const workspace = createWorkspace({ "tapes/demo/job/job.json": "[".repeat(MB) + "]".repeat(MB) });
  expect((await workspace.replay(counted("job", () => 1))).problems[0]).toContain("it nests deeper than");
});
