import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../src/core/hash.ts";
import { decodeValue } from "../../src/fingerprint/values.ts";
import { show, verify, withTape } from "../../src/index.ts";
import { countingModel } from "../support/counting-model.ts";
import { Project, REPOSITORY, temporaryDirectory } from "../support/project.ts";
import { CHECKSUM, FINGERPRINTS } from "./known.ts";

// `frozen/` is a project as the first release recorded it, against a scripted model. When a test here fails, users'
// decks would fail too: mend the code. A new format gets a directory of its own beside this one.
const FROZEN = new Project(join(REPOSITORY, "test/compat/frozen"));
const conversation = (topic) => ({
  first: `${topic}!`,
  second: "again!",
  chunks: [topic.slice(0, 2), `${topic.slice(2)}!`, "data: [DONE]"],
  upload: "ff0007",
});
const NOTES = [{ points: ["beta 1!"] }, conversation("notes")];

/** A copy to work in. Its model answers otherwise than the recorded one did, and must never be asked. */
async function thawed(variables = {}) {
  const project = new Project(temporaryDirectory());
  cpSync(FROZEN.root, project.root, { recursive: true });
  const model = await countingModel();
  onTestFinished(() => expect(model.requests).toEqual([]));
  const env = { ...model.urls, NO_COLOR: "1", ...variables };
  const succeed = async (command) => {
    const { code, stderr, stdout, json } = await project.cli(command, { env });
    expect(code, stderr + stdout).toBe(0);
    return json ?? stdout;
  };
  const replay = async (flow, deck, flags = "") => {
    const report = await succeed(`run flow.ts:${flow} --replay ${deck} --json --strict${flags}`);
    expect(report.warnings).toEqual([]);
    return report;
  };
  return { project: project.link("vitest"), env, succeed, replay, options: { cwd: project.root } };
}

test("nothing frozen has changed", () => {
  expect(sha256(JSON.stringify(FROZEN.tree(".", { ignore: [] })))).toBe(CHECKSUM);
});

test("every deck verifies and can be shown", async () => {
  const { options } = await thawed();
  expect(await verify("tapes", options)).toMatchObject({ ok: true, decks: 7, problems: [] });
  expect(JSON.stringify(await show("tapes/flow", { ...options, key: "summarize-beta" }))).toContain(
    "I wrote notes/beta.md",
  );
});

describe("a flow's deck", () => {
  test("replays its values, failures, files and exchanges", async () => {
    const { project, replay } = await thawed({ FROZEN_TOKEN: "another-made-up-value" });
    const { value, tasks, runDir } = await replay("everything", "tapes/flow");
    expect(Object.fromEntries(tasks.map(({ key, fingerprint }) => [key, fingerprint]))).toEqual(FINGERPRINTS);
    expect(tasks.find(({ key }) => key === "build")).toMatchObject({ stop: "partial", attempts: 2, source: "played" });
    expect(value).toMatchObject({
      echoed: { place: project.path("src"), length: 4, byName: { born: "2020-01-02T03:04:05.000Z" } },
      counts: ["alpha: 3000521 (30)", "alpha: 3000522 (30)"],
      failure: ["error", "TypeError", "no such thing", "E_NONE"],
      built: "beta: 6 (6null)",
      summaries: [{ points: ["alpha 1!"] }, { points: ["beta 1!"] }],
      chat: conversation("flow"),
      own: "own!",
    });
    const { pair, map, odd } = decodeValue(
      project.readJson("tapes/flow/echo/values-more+11db32f93d6f.json").attempts[0].output,
    );
    expect([pair, [...map]]).toEqual([
      [true, 2n ** 70n],
      [
        ["z", new Set([2, 1])],
        ["ä", new Set()],
      ],
    ]);
    const bytes = [Buffer.from("hi"), new Int16Array([-2])];
    expect(odd.slice(0, -1)).toEqual([undefined, Number.NaN, -0, -Infinity, ...bytes, { $type: "mine" }]);
    expect(value.echoed.odd.at(-1)).toBe("{{flowtape:x}}");

    const { "old.txt": deleted, ...kept } = FROZEN.tree();
    expect(project.tree()).toEqual({
      ...kept,
      "notes/alpha.md": "# alpha 1!\n",
      "notes/beta.md": "# beta 1!\n",
      "out/bytes.bin": "\0\xff",
      "out/empty": "(empty directory)",
      "out/link": "(link) run.sh",
      "out/run.sh": "(executable) echo 2\n",
      "src/alpha.txt": "first line\r\nsecond line\r\nthird line\r\n",
    });
    expect(project.readLines(`${runDir}/pipeline/steps.jsonl`)).toEqual([{ attempt: 2 }]);
    expect(project.readJson(`${runDir}/pipeline/state.json`)).toEqual({ built: true });
  });

  test("answers code that really runs", async () => {
    const { replay } = await thawed();
    const { value, tasks } = await replay("everything", "tapes/flow", " --execute chat --execute summarize");
    expect(tasks.filter(({ source }) => source === "executed")).toHaveLength(3);
    expect(value).toMatchObject({ chat: conversation("flow"), summaries: [{ points: ["alpha 1!"] }, NOTES[0]] });
  });

  test("is fresh but for its age, and explains an edit", async () => {
    const { project, succeed } = await thawed();
    project.edit("flow.ts", "in one point", "in two points");
    const { tapes } = await succeed("freshness tapes/flow --max-age 100000 --fail-on corrupt --json");
    const why = [{ part: "definition", path: "instructions", before: "in one point.", after: "in two points." }];
    expect(tapes.filter(({ status }) => status !== "fresh")).toMatchObject([
      { key: "summarize-alpha", status: "changed", why },
      { key: "summarize-beta", status: "changed", why },
    ]);
  });
});

test("a test file's deck replays", async () => {
  const { project, env } = await thawed();
  const { code, stdout, stderr } = await project.node(["node_modules/vitest/vitest.mjs", "run"], { env });
  expect([code, stdout], stdout + stderr).toEqual([0, expect.stringContaining("3 passed")]);
});

test("a command's deck replays", async () => {
  const { succeed } = await thawed();
  const { chunks, ...answers } = conversation("command");
  const printed = await succeed("exec --replay tapes/command -- node command.mjs");
  // A socket may join chunks.
  expect(printed).toMatchObject({ ...answers, chunks: expect.arrayContaining([chunks[0]]) });
});

test("a case's deck replays", async () => {
  const { succeed } = await thawed();
  expect((await succeed("test cases.yaml --json")).cases).toMatchObject([{ name: "notes", status: "pass" }]);
});

test("a promoted deck replays", async () => {
  expect((await (await thawed()).replay("notes", "tapes/promoted")).value).toEqual(NOTES);
});

test("a deck that was imported from a run replays", async () => {
  expect((await (await thawed()).replay("notes", "tapes/imported")).value).toEqual(NOTES);
});

test("a deck that was imported from another tool replays", async () => {
  const { options } = await thawed();
  const get = async () => (await fetch("https://example.invalid/thing?a=1")).text();
  expect(await withTape({ ...options, deck: "tapes/foreign", name: "other", mode: "replay" }, get)).toBe(
    "from another tool",
  );
});

test.each(["import", "promote"])("%s takes a live run's directory", async (command) => {
  const { succeed, replay } = await thawed();
  await succeed(`${command} past/notes tapes/new`);
  const { value, tasks } = await replay("notes", "tapes/new");
  expect([value, tasks[0].fingerprint]).toEqual([NOTES, FINGERPRINTS["summarize-beta"]]);
});
