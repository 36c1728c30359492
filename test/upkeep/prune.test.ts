import { expect, test } from "vitest";
import { prune, verify } from "../../src/index.ts";
import { Deck } from "../../src/tape/deck.ts";
import { beginRecording } from "../../src/tape/deck-lock.ts";
import { blobPath, pipeline, script } from "./pipeline.ts";

async function withUnusedBeta() {
  const made = await pipeline({ units: ["alpha", "beta"] });
  await made.project.cli(["run", "flow.ts:docs", "--record", "--kwargs", '{"units":["alpha"]}']);
  return made;
}

test("it lists first, and deletes unused tapes and their blobs with --yes", async () => {
  const { project, at } = await withUnusedBeta();
  const blob = blobPath(project, "summarize/summarize-beta");
  project.write({ "tapes/docs/NOTES.md": "mine" });
  const before = project.tree("tapes");
  expect((await project.cli("prune")).stdout).toMatch(/unused summarize-beta[\s\S]*3 unused tapes and 3 orphan blobs/);
  expect(project.tree("tapes")).toEqual(before);

  expect((await project.cli("prune --yes")).code).toBe(0);
  expect(
    ["tapes/docs/summarize/summarize-beta.json", blob, "tapes/docs/NOTES.md"].map((path) => project.exists(path)),
  ).toEqual([false, false, true]);
  expect(await verify("tapes", at)).toMatchObject({ ok: true, tapes: 3, warnings: [] });
  expect((await project.cli("run flow.ts:docs --replay --strict")).code).toBe(0);
});

test("it spares what an incomplete, failed, stale or running recording may need", async () => {
  const { project, agent, at, editPrompt } = await withUnusedBeta();
  const spares = async (reason) => {
    const before = project.tree("tapes");
    expect((await prune("tapes", { ...at, yes: true })).spared).toEqual([
      { deck: "tapes/docs", reason: expect.stringContaining(reason) },
    ]);
    expect(project.tree("tapes")).toEqual(before);
  };
  const end = beginRecording(new Deck(project.path("tapes/docs")));
  await spares("it is being recorded");
  end();

  project.edit("tapes/docs/deck.json", '"complete": true', '"complete": false');
  await spares("its recording did not end");
  project.edit("tapes/docs/deck.json", '"complete": false', '"complete": true');

  editPrompt();
  await spares("summarize-alpha is changed");

  agent.script(script({ first: "process.exit(1)" }));
  await project.cli("run flow.ts:docs --record");
  await spares("its last recording failed");
});

test("a tape that cannot be read stays, and so do all blobs", async () => {
  const { project, at } = await withUnusedBeta();
  const blob = blobPath(project, "summarize/summarize-beta");
  project.write({ "tapes/docs/summarize/summarize-beta.json": "{" });
  expect(await prune("tapes", { ...at, yes: true })).toMatchObject({
    tapes: [{ key: "prepare-beta" }, { key: "review-beta" }],
    blobs: [],
  });
  expect(project.exists(blob) && project.exists("tapes/docs/summarize/summarize-beta.json")).toBe(true);
});
