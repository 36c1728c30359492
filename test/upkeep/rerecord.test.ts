import { cpSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { accept, freshness, rerecord } from "../../src/index.ts";
import { CLI } from "../support/project.ts";
import { blobPath, pipeline, script, statuses } from "./pipeline.ts";

const quiet = { onEvent: () => {} };

test("the same answer launches nothing after it", async () => {
  const { project, editPrompt, launched } = await pipeline();
  const review = project.read("tapes/docs/review/review-alpha.json");
  editPrompt();
  const { code, stdout } = await project.cli("rerecord --yes");
  expect(code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);
  expect(stdout).toContain("at least $0.04, at most $0.05");
  expect(stdout).toContain("recorded 1 tape again, 0 with a changed answer; 1 launch, cost $0.04");
  expect(project.read("tapes/docs/review/review-alpha.json")).toBe(review);
});

test("a new answer launches what it changes, leaves the workspace alone, and then replays strictly in it", async () => {
  const { project, agent, editPrompt, launched, at } = await pipeline();
  editPrompt();
  agent.script(script({ answer: '"new"' }));
  const report = await rerecord("tapes", { ...at, ...quiet });
  expect(launched()).toEqual(["summarize-alpha", "review-alpha"]);
  expect(report).toMatchObject({ ok: true, costUsd: 0.05, launches: 2 });
  expect(report.changes[1]).toMatchObject({
    key: "summarize-alpha",
    outcome: [{ path: "output.summary", before: "about one", after: "new" }],
    files: [{ path: "notes/0.txt", diff: "@@ -1,1 +1,1 @@\n-about one\n+new" }],
  });
  expect(project.read("notes/0.txt")).toBe("about one\n");
  expect((await project.cli("run flow.ts:docs --replay --strict")).code).toBe(0);
  expect(project.read("notes/0.txt")).toBe("new\n");
});

test("without consent nothing is launched", async () => {
  const { project, editPrompt, launched, at } = await pipeline();
  expect(await project.cli("rerecord")).toMatchObject({ code: 0, stdout: "nothing to record again\n" });
  editPrompt();
  expect(await project.cli("rerecord")).toMatchObject({ code: 2, stderr: expect.stringContaining("add --yes") });
  expect((await project.cli("rerecord --dry-run --json")).json).toMatchObject({
    ran: false,
    plan: { tapes: [{ key: "summarize-alpha" }], mayFollow: [{ key: "review-alpha" }], leastUsd: 0.04, mostUsd: 0.05 },
  });
  expect((await rerecord("tapes", { ...at, confirm: () => false })).ran).toBe(false);
  await expect(rerecord("tapes", { ...at, key: "summarise-alpha" })).rejects.toThrow('did you mean "summarize-alpha"');
  expect(launched()).toEqual([]);
});

test.runIf(process.platform === "linux")("a terminal is asked", async () => {
  const { project, editPrompt, launched } = await pipeline();
  editPrompt();
  const answering = (input) => project.start("script", ["-qec", `node ${CLI} rerecord`, "/dev/null"], { input }).ended;
  expect((await answering("n\n")).stdout).toContain("Go ahead? [y/N]");
  expect(launched()).toEqual([]);
  expect((await answering("y\n")).code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);
});

test("a key takes its own tape, fresh or not, and leaves other stale ones", async () => {
  const { editPrompt, launched, at } = await pipeline({ units: ["alpha", "beta"] });
  editPrompt();
  await rerecord("tapes", { ...at, ...quiet, key: "summarize-beta" });
  expect(launched()).toEqual(["summarize-beta"]);
  await rerecord("tapes", { ...at, ...quiet, kind: "review" });
  expect(launched()).toEqual(["review-alpha", "review-beta"]);
  expect(statuses(await freshness("tapes", at))).toMatchObject({
    "summarize-alpha": "changed",
    "summarize-beta": "fresh",
  });
});

test("a failed run keeps the old tapes, and the same command pays only for what is left", async () => {
  const { project, agent, editPrompt, launched, at } = await pipeline({ units: ["alpha", "beta"] });
  const old = project.read("tapes/docs/review/review-alpha.json");
  const options = { ...at, ...quiet, key: ["summarize-alpha", "summarize-beta"] };
  editPrompt();
  agent.script(script({ answer: '"new"', first: 'if (kind === "review") process.exit(1)' }));
  expect((await rerecord("tapes", options)).ok).toBe(false);
  expect(launched()).toEqual(["summarize-alpha", "review-alpha"]);
  expect(project.read("tapes/docs/review/review-alpha.json")).toBe(old);

  agent.script(script({ answer: '"new"' }));
  expect((await rerecord("tapes", options)).ok).toBe(true);
  expect(launched()).toEqual(["review-alpha", "summarize-beta", "review-beta"]);
  expect((await freshness("tapes", at)).ok).toBe(true);
});

test("Ctrl-C ends the agent and keeps what had finished", async () => {
  const { project, agent, editPrompt, launched } = await pipeline({ units: ["alpha", "beta"] });
  const old = project.read("tapes/docs/summarize/summarize-beta.json");
  editPrompt();
  agent.script(script({ first: 'if (unit === "beta") return new Promise(() => setInterval(() => {}, 1000))' }));
  const running = project.startCli("rerecord --yes");
  await vi.waitFor(() => expect(agent.launches).toBe(6), { timeout: 100_000 });
  running.child.kill("SIGINT");
  expect((await running.ended).code).toBe(130);
  expect(() => process.kill(agent.calls.at(-1).pid, 0)).toThrow();
  expect(project.read("tapes/docs/summarize/summarize-beta.json")).toBe(old);

  launched();
  agent.script(script());
  expect((await project.cli("rerecord --yes")).code).toBe(0);
  expect(launched()).toEqual(["summarize-beta"]);
});

test("a limit on launches stops it, and its advice goes on from there", async () => {
  const { editPrompt, launched, at, shell } = await pipeline({ units: ["alpha", "beta"] });
  editPrompt();
  const { ok, runs } = await rerecord("tapes", { ...at, ...quiet, maxLaunches: 1 });
  expect([ok, launched()]).toEqual([false, ["summarize-alpha"]]);
  const [, command] = /go on with: (.*)/.exec(runs[0].problems[0]);
  expect((await shell(`${command} --yes`)).code).toBe(0);
  expect(launched()).toEqual(["summarize-beta"]);
});

test.for(["--key summarize-alpha --key summarize-beta", "--kind summarize", "--only accepted"])(
  "after a limit, the one way to go on keeps %s",
  async (selection) => {
    const { project, editPrompt, launched, shell } = await pipeline({ units: ["alpha", "beta"] });
    editPrompt();
    expect((await project.cli("accept --key summarize-alpha --key summarize-beta --reason wording")).code).toBe(0);
    const { stdout, stderr } = await project.cli(`rerecord ${selection} --yes --max-launches 1`);
    expect(launched()).toEqual(["summarize-alpha"]);
    expect(stdout).not.toContain("the same command");
    expect((await shell(`${/go on with: (.*)/.exec(stderr)[1]} --yes`)).code).toBe(0);
    expect(launched()).toEqual(["summarize-beta"]);
  },
);

test("the commands that a replay proposes run as printed", async () => {
  const { project, editPrompt, launched, shell } = await pipeline();
  editPrompt();
  const stale = await project.cli("run flow.ts:docs --replay");
  expect((await shell(`${/record it again: (.*)/.exec(stale.stderr)[1]} --yes`)).code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);
  const missing = await project.cli(["run", "flow.ts:docs", "--replay", "--kwargs", '{"units":["alpha","it\'s"]}']);
  expect((await shell(/record it: (.*)/.exec(missing.stderr)[1])).code).toBe(0);
  expect(launched()).toEqual(["summarize-it's", "review-it's"]);
});

test("accept gives a tape today's fingerprint, and keeps its age, the reason and the old fingerprint", async () => {
  const { project, editPrompt, launched } = await pipeline();
  const old = project.readJson("tapes/docs/summarize/summarize-alpha.json");
  editPrompt();
  expect((await project.cli("accept --key summarize-alpha --reason wording")).code).toBe(0);
  expect(project.readJson("tapes/docs/summarize/summarize-alpha.json")).toMatchObject({
    recordedAt: old.recordedAt,
    attempts: old.attempts,
    accepted: [{ reason: "wording", fingerprint: old.fingerprint }],
  });
  expect((await project.cli("run flow.ts:docs --replay --strict")).code).toBe(0);
  expect(launched()).toEqual([]);
});

test("accept refuses an output that no longer passes, and then changes no tape", async () => {
  const { project, at } = await pipeline();
  project.write({ "src/0.txt": "other" }).edit("flow.ts", "summary.length > 0", "summary.length > 99");
  const before = project.tree("tapes");
  const accepting = accept("tapes", { ...at, key: ["prepare-alpha", "summarize-alpha"], reason: "fine" });
  await expect(accepting).rejects.toThrow("its output no longer passes its checks: present: it is empty");
  expect(project.tree("tapes")).toEqual(before);
});

test("a recording that was killed after its last tape is finished for nothing", async () => {
  const { project, launched, at } = await pipeline();
  const whole = project.readJson("tapes/docs/deck.json");
  project.write({ "tapes/docs/deck.json": { ...whole, complete: false, run: { ...whole.run, ok: undefined } } });
  await rerecord("tapes", { ...at, dryRun: true });
  expect(project.readJson("tapes/docs/deck.json").complete).toBe(false);
  expect(await rerecord("tapes", at)).toMatchObject({ ok: true, ran: false });
  expect([project.readJson("tapes/docs/deck.json"), launched()]).toEqual([whole, []]);
});

test("a Git LFS pointer is to be fetched, and is never paid for again", async () => {
  const { project, launched } = await pipeline();
  project.write({ [blobPath(project, "summarize/summarize-alpha")]: "version https://git-lfs.github.com/spec/v1\n" });
  expect((await project.cli("freshness --json")).json).toMatchObject({ ok: false, commands: ["git lfs pull"] });
  expect(await project.cli("rerecord --yes")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("git lfs pull"),
  });
  expect(launched()).toEqual([]);
});

test("a Git LFS pointer in one deck does not keep the others from being recorded", async () => {
  const { project, launched, editPrompt } = await pipeline();
  cpSync(project.path("tapes/docs"), project.path("tapes/other"), { recursive: true });
  project.write({ [blobPath(project, "summarize/summarize-alpha")]: "version https://git-lfs.github.com/spec/v1\n" });
  const before = project.tree("tapes/docs");
  editPrompt();
  expect(await project.cli("rerecord --yes")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/nothing was recorded in tapes\/docs.*git lfs pull/s),
  });
  expect([launched(), project.tree("tapes/docs")]).toEqual([["summarize-alpha"], before]);
  expect((await project.cli("freshness tapes/other")).code).toBe(0);
});

test("a validator that speaks of Git LFS does not pass for a pointer", async () => {
  const { project } = await pipeline();
  project.edit("flow.ts", '"it is empty"', '"git lfs pull"').edit("flow.ts", "retries: 1,", "retries: 1, version: 1,");
  expect((await project.cli("rerecord --yes")).code).toBe(0);
  project.edit("flow.ts", "length > 0", "length > 99");
  expect((await project.cli("freshness --json")).json.commands).toEqual([expect.stringContaining("flowtape rerecord")]);
});
