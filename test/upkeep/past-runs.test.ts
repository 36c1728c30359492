import { expect, test } from "vitest";
import { accept, importTapes, promote, verify } from "../../src/index.ts";
import { contentHash } from "../../src/tape/lineage.ts";
import { pipeline, script } from "./pipeline.ts";

const RETRYING = script({
  first:
    'if (key === "summarize-alpha" && attempt === 1) { fs.mkdirSync("notes"); fs.writeFileSync("notes/0.txt", "draft"); process.exit(1); }',
});

test("a live run becomes single-attempt tapes that replay, and other tapes stay", async () => {
  const { project, launched } = await pipeline({ flags: [], agentScript: RETRYING });
  await project.cli(["run", "flow.ts:docs", "--kwargs", '{"units":["other"]}', "--scratch", "--record", "tapes/mixed"]);
  launched();
  for (const deck of ["tapes/docs", "tapes/mixed"])
    expect((await project.cli(`import runs/docs ${deck}`)).code).toBe(0);

  expect(project.readJson("tapes/docs/summarize/summarize-alpha.json")).toMatchObject({
    imported: { run: project.readJson("runs/docs/run.json").id, date: expect.any(String) },
    attempts: [{ stop: "completed", files: [{ path: "notes/0.txt", before: null }] }],
  });
  expect(project.exists("tapes/mixed/review/review-other.json")).toBe(true);
  project.remove("notes");
  expect((await project.cli("run flow.ts:docs --replay --strict --json")).json).toMatchObject({
    ok: true,
    value: [{ approved: true }],
  });
  expect([project.read("notes/0.txt"), launched()]).toEqual(["about one\n", []]);
});

test("an imported tape answers only its own key and fingerprint", async () => {
  const { project, at, editPrompt, launched } = await pipeline({ flags: [] });
  await importTapes("runs/docs", "tapes/docs", at);
  editPrompt();
  const stale = await project.cli("run flow.ts:docs --replay");
  expect(stale).toMatchObject({ code: 1, stderr: expect.stringContaining(project.readJson("runs/docs/run.json").id) });
  await expect(accept("tapes", { ...at, key: "summarize-alpha", reason: "fine" })).rejects.toThrow(
    "it was imported from run",
  );
  expect((await project.cli("run flow.ts:docs --record-missing")).code).toBe(0);
  expect(launched()).toEqual(["summarize-alpha"]);

  project.edit("flow.ts", "reviews.push(", "await review(unit, { summary }); reviews.push(");
  expect((await project.cli("run flow.ts:docs --replay --json")).json.tasks.at(-1).reason).toBe(
    "no tape for review-alpha~2",
  );
});

test("tasks that are left out are listed with the reason", async () => {
  const agentScript = script({ first: 'if (kind === "review") process.exit(1)' });
  const { project, at } = await pipeline({ flags: ["--record-max-file-mb", "0"], agentScript, code: 1 });
  const { code, stdout } = await project.cli("import runs/docs tapes/docs");
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /^imported prepare-alpha\nnot finished: review-alpha: it ended error.*\nnot imported: summarize-alpha: notes\/0.txt .* over the size cap/,
  );
  await expect(promote("runs/docs", "tapes/golden", at)).rejects.toThrow("the run failed");

  project.edit("flow.ts", "await prepare(unit, { file })", "await prepare(unit, { file, helper: () => 1 })");
  await project.cli(["run", "flow.ts:docs", "--kwargs", '{"units":["alpha"]}']);
  project.remove("runs/docs-2/capture/_blobs");
  expect(await importTapes("runs/docs-2", "tapes/none", at)).toMatchObject({
    ok: false,
    imported: [],
    notImported: [
      { reason: expect.stringMatching(/no fingerprint: params.helper/) },
      { reason: expect.stringMatching(/a missing file/) },
    ],
  });
  expect(project.exists("tapes/none")).toBe(false);
});

test("an unknown run format, a replay and a stub run are refused", async () => {
  const { project, at } = await pipeline();
  await project.cli("run flow.ts:docs --replay");
  await project.cli(["run", "flow.ts:docs", "--stub", "--kwargs", '{"units":[]}']);
  for (const take of [importTapes, promote]) {
    await expect(take("runs/docs-replay", "tapes/new", at)).rejects.toThrow("it is a replay");
    await expect(take("runs/docs-stub", "tapes/new", at)).rejects.toThrow("it is a stub run");
  }
  project.edit("runs/docs/run.json", '"format": 3', '"format": 9');
  await expect(importTapes("runs/docs", "tapes/new", at)).rejects.toThrow("upgrade flowtape");
  project.write({ "runs/docs/run.json": { version: "x" } });
  await expect(importTapes("runs/docs", "tapes/new", at)).rejects.toThrow("unknown run format");
  expect(project.exists("tapes/new")).toBe(false);
});

test("promotion keeps every attempt and writes a lineage that verify holds the tape to", async () => {
  const { project, agent, at, launched, editTape, editPrompt } = await pipeline();
  const old = project.readJson("tapes/docs/summarize/summarize-alpha.json");
  project.remove("notes").commit();
  agent.script(RETRYING);
  await project.cli(["run", "flow.ts:docs", "--kwargs", '{"units":["alpha"]}']);
  launched();

  expect((await project.cli("promote runs/docs-2 tapes/docs")).code).toBe(0);

  const tape = project.readJson("tapes/docs/summarize/summarize-alpha.json");
  expect(tape.attempts.map(({ stop }) => stop)).toEqual(["error", "completed"]);
  expect(tape.lineage).toEqual({
    run: project.readJson("runs/docs-2/run.json").id,
    commit: project.git("rev-parse", "HEAD"),
    agent: "scripted",
    model: null,
    date: expect.any(String),
    hash: contentHash(tape),
    replaced: contentHash(old),
  });
  expect(launched()).toEqual([]);
  editPrompt();
  await accept("tapes", { ...at, key: "summarize-alpha", reason: "wording" });
  expect(await verify("tapes", at)).toMatchObject({ ok: true, warnings: [] });
  editTape("review/review-alpha", (edited) => {
    edited.attempts[0].output.approved = false;
  });
  expect((await verify("tapes", at)).problems).toMatchObject([
    { check: "lineage", file: "tapes/docs/review/review-alpha.json" },
  ]);
});

test("a run that fails its trial replay changes nothing", async () => {
  const { project, at, editPrompt } = await pipeline();
  const before = project.tree("tapes");
  editPrompt();
  const { message } = await promote("runs/docs", "tapes/docs", at).catch((error) => error);
  expect(message).toMatch(/a strict replay of it fails\n +summarize-alpha differs from its tape[\s\S]*five points/);
  expect(message).not.toContain("flowtape-trial");
  expect(project.tree("tapes")).toEqual(before);
});
