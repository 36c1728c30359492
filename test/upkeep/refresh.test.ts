import { expect, test } from "vitest";
import { serve } from "../http/support/servers.ts";
import { PIPELINE, recordedPipeline } from "../support/pipeline.ts";

const TAPE = "tapes/post/write/write-tea.json";
const outcomes = ({ json }) => Object.fromEntries(json.tapes.map(({ key, outcome }) => [key, outcome]));
const withFlow = (before, after) => ({ ...PIPELINE, "flow.ts": PIPELINE["flow.ts"].replace(before, after) });

const BLIND = {
  ...PIPELINE,
  "data/a.txt": "one",
  "flow.ts": `import { execSync } from "node:child_process"; import { task } from "flowtape"; import { ask } from "./llm.ts";
const cat = task("cat", { inputs: [], run: async () => [await ask("First"), await ask(String(execSync("cat data/*")))] });
export const post = () => cat();`,
};

test("a refactor is the same: the tape is fresh again, with its answers and date as they were, and nothing is spent", async () => {
  const { project, model, cli, statuses } = await recordedPipeline();
  const { attempts, recordedAt } = project.readJson(TAPE);
  project.edit("prompts.ts", '"Polish " + text', '["Polish", text].join(" ")');
  const result = await project.cli("refresh --json", { env: model.urls });
  expect([result.code, outcomes(result)]).toEqual([0, { "write-tea": "same" }]);
  expect(project.readJson(TAPE)).toMatchObject({ attempts, recordedAt });
  expect([await statuses(), model.requests.length]).toEqual([{ "write-tea": "fresh", title: "fresh" }, 4]);
  expect((await cli("verify")).code).toBe(0);
});

test("proving every tape of a fresh deck changes no byte of it", async () => {
  const { project, cli } = await recordedPipeline();
  const before = project.tree("tapes");
  expect(outcomes(await cli("refresh --all"))).toEqual({ "write-tea": "same", title: "same" });
  expect(project.tree("tapes")).toEqual(before);
});

test("another output is updated, the task after it is checked, and --check writes nothing", async () => {
  const next =
    'const count = task("count", { run: ({ params }) => params.text.length });\nexport async function post() {\n  return count({ text: await write("tea") });\n}';
  const { project, cli } = await recordedPipeline(withFlow(/export async[\s\S]*/, next));
  project.edit("flow.ts", "return ask(polish(text));", "return (await ask(polish(text))).slice(0, 6);");
  const before = project.tree("tapes");
  const checked = await cli("refresh --check");
  expect([checked.code, outcomes(checked), project.tree("tapes")]).toEqual([
    1,
    { "write-tea": "updated", count: "updated" },
    before,
  ]);
  expect((await cli("refresh")).code).toBe(0);
  expect((await cli("run flow.ts:post --replay --strict")).json).toMatchObject({ ok: true, value: 6 });
});

test("a new request diverges with its difference, a throw fails, and both tapes stay", async () => {
  const { project, model, cli } = await recordedPipeline();
  const before = project.tree("tapes");
  project.edit("prompts.ts", "Polish ", "Shorten ").remove("prompts/title.md");
  const result = await cli("refresh");
  expect([result.code, outcomes(result)]).toEqual([1, { "write-tea": "diverged", title: "failed" }]);
  expect(result.json.tapes[0].problem).toMatch(/- .*Polish[\s\S]*\+ .*Shorten/);
  expect([project.tree("tapes"), model.requests.length]).toEqual([before, 4]);
});

test("freshness proposes refresh alone, then rerecord once that has failed, and refresh again for another edit", async () => {
  const { project, cli } = await recordedPipeline();
  const next = async () => (await project.cli("freshness")).stdout.split("next:\n")[1].trim();
  project.edit("prompts.ts", "Polish ", "Shorten ");
  expect(await next()).toBe("flowtape refresh tapes/post");
  expect(outcomes(await cli("refresh"))).toEqual({ "write-tea": "diverged" });
  expect(await next()).toBe("flowtape rerecord tapes/post --key write-tea");
  project.edit("prompts.ts", '"Shorten "', '"Pol" + "ish "');
  expect(await next()).toBe("flowtape refresh tapes/post");
});

const proposedBy = ({ stdout }) => stdout.match(/flowtape (rerecord|run|refresh) .*/g);

test.each([
  ["a task's request", PIPELINE, ["prompts.ts", "Polish ", "Shorten "], "refresh"],
  ["a request in a blind spot", BLIND, ["data/a.txt", "one", "two"], "refresh --all --yes"],
  ["the flow's own request", withFlow("await title()", 'await ask("Own")'), ["flow.ts", "Own", "Other"], "refresh"],
  ["a first request of the flow's own", PIPELINE, ["flow.ts", "title()]", 'title(), await ask("Own")]'], "freshness"],
])("an edit to %s gets one command, which pays for one answer and ends the matter", async (_, files, edit, check) => {
  const { project, cli, model, paidFor } = await recordedPipeline(files);
  project.edit(...edit);
  const proposed = proposedBy(await project.cli(check, { env: model.urls }));
  expect(proposed).toHaveLength(1);
  const words = proposed[0].replace("flowtape ", "").replace("rerecord", "rerecord --yes");
  expect(await paidFor(() => cli(words))).toBe(1);
  expect((await cli("freshness")).code).toBe(0);
});

test("one command records the changed tapes, and with them one that diverged in a blind spot", async () => {
  const flow = BLIND["flow.ts"].replace(
    /export const post.*/,
    'const say = task("say", { run: ({ unit }) => ask("Say " + unit) });\nexport const post = async () => [await say("a"), await say("b"), await cat()];',
  );
  const { project, cli, model, paidFor } = await recordedPipeline({ ...BLIND, "flow.ts": flow });
  project.edit("flow.ts", "Say ", "Shout ").write({ "data/a.txt": "two" });
  const { stdout } = await project.cli("refresh --all --yes", { env: model.urls });
  expect(proposedBy({ stdout })).toEqual(["flowtape rerecord tapes/post --only changed"]);
  expect(await paidFor(() => cli("rerecord tapes/post --only changed --yes"))).toBe(3);
  expect((await cli("refresh --all --check --yes")).code).toBe(0);
});

test("the proposed command keeps --config, and is not refresh for a task that forbids it", async () => {
  const flow = `import { task } from "flowtape"; import { ask } from "./llm.ts";
const say = task("say", { refresh: false, run: () => ask("Say") });
export const post = () => say();`;
  const { project, model } = await recordedPipeline({ ...PIPELINE, "flow.ts": flow, "other.json": "{}" });
  project.edit("flow.ts", '"Say"', '"Shout"');
  const proposed = async (words) => proposedBy(await project.cli(words, { env: model.urls })).at(-1);
  expect(await proposed("freshness")).toBe("flowtape rerecord tapes/post --key say");
  expect(await proposed("refresh --key say --config other.json")).toBe(
    "flowtape rerecord tapes/post --key say --config other.json",
  );
});

test("asking the same thing once more than was recorded diverges", async () => {
  const { project, cli } = await recordedPipeline();
  project.edit("flow.ts", "const text =", "await ask(outline(unit));\n    const text =");
  expect(outcomes(await cli("refresh"))).toEqual({ "write-tea": "diverged" });
});

test("widening changes, or formatting a file in sources, costs nothing", async () => {
  const options =
    '{ sources: ["llm.ts"], changes: ["a.txt"], run: () => { fs.writeFileSync("a.txt", "a"); fs.writeFileSync("b.txt", "b"); return ask("Title"); } });';
  const { project, cli, statuses, model } = await recordedPipeline(withFlow(/\{ run: \(\) => ask\(fs.*/, options));
  project.edit("llm.ts", '"small";', "'small'").remove("b.txt");
  expect(await statuses()).toMatchObject({ title: "fresh" });
  project.edit("flow.ts", '["a.txt"]', '["*.txt"]');
  expect((await cli("refresh")).json.tapes).toMatchObject([{ key: "title", outcome: "same" }]);
  expect([
    (await cli("run flow.ts:post --replay --strict")).code,
    project.read("b.txt"),
    model.requests.length,
  ]).toEqual([0, "b", 4]);
});

test("--all finds an edit in a blind spot, and leaves a tape whose output differs each time", async () => {
  const { project, cli, statuses } = await recordedPipeline({
    "data/a.txt": "one",
    "flow.ts": `import { execSync } from "node:child_process"; import { task } from "flowtape";
const cat = task("cat", { inputs: [], run: () => String(execSync("cat data/*")) });
const dice = task("dice", { run: () => Math.random() });
export const post = async () => [await cat(), await dice()];`,
  });
  const dice = project.read("tapes/post/dice/dice.json");
  project.write({ "data/a.txt": "two" });
  expect(await statuses()).toEqual({ cat: "fresh", dice: "fresh" });
  const result = await cli("refresh --all --yes");
  expect([result.code, outcomes(result)]).toEqual([0, { cat: "updated", dice: "unprovable" }]);
  expect(result.json.warnings).toEqual([
    expect.stringContaining("dice: two runs on the same answers differ in its output"),
  ]);
  expect(project.read("tapes/post/dice/dice.json")).toBe(dice);
});

test("a task that acts on the outside is run again only when its key is named", async () => {
  const outside = await serve((_, response) => response.end("ok"));
  const { project, cli } = await recordedPipeline({
    "word.ts": 'export const word = "a";',
    "flowtape.config.json": { http: { passthrough: [new URL(outside.url).host] } },
    "flow.ts": `import { task } from "flowtape"; import { word } from "./word.ts";
const posts = task("posts", { run: async () => word + (await fetch("${outside.url}/hook")).status });
const guarded = task("guarded", { refresh: false, run: () => word });
export const post = async () => [await posts(), await guarded()];`,
  });
  project.edit("word.ts", '"a"', '"b"');
  const result = await cli("refresh");
  expect([result.code, outcomes(result), outside.requests.length]).toEqual([
    1,
    { posts: "unprovable", guarded: "unprovable" },
    1,
  ]);
  expect(outcomes(await cli("refresh --key posts --key guarded"))).toEqual({ posts: "updated", guarded: "updated" });
  expect(await cli("refresh --key post")).toMatchObject({ code: 2, stderr: expect.stringContaining("posts") });
});

test("freshness proposes no refresh for a task that reached a pass-through host, since refresh would not run it", async () => {
  const outside = await serve((_, response) => response.end("ok"));
  const { project, cli } = await recordedPipeline({
    "flowtape.config.json": { http: { passthrough: [new URL(outside.url).host] } },
    "flow.ts": `import { task } from "flowtape";
const posts = task("posts", { run: async () => "old" + (await fetch("${outside.url}/hook")).status });
export const post = () => posts();`,
  });
  project.edit("flow.ts", "old", "new");
  expect((await cli("freshness")).json.next).toEqual(["flowtape rerecord tapes/post --key posts"]);
});

test("an agent whose traffic was not taped is unprovable, and is not launched", async () => {
  const { project, cli } = await recordedPipeline({ "flow.ts": "export const post = () => {};" });
  const agent = project.agent();
  project.write({
    "flow.ts":
      'import { agentTask } from "flowtape";\nconst fix = agentTask("fix", { instructions: "Fix it" });\nexport const post = () => fix();',
  });
  await cli("run flow.ts:post --record");
  expect(await cli("refresh --all")).toMatchObject({ code: 0, json: { tapes: [{ outcome: "unprovable" }] } });
  project.edit("flow.ts", "Fix it", "Mend it");
  expect([(await cli("refresh")).code, agent.launches]).toEqual([1, 1]);
});

test("a tape with no observations is fresh, says so, and gets them from --all", async () => {
  const { project, cli, statuses } = await recordedPipeline();
  project.write({ [TAPE]: { ...project.readJson(TAPE), observed: undefined } });
  expect((await cli("freshness")).json).toMatchObject({
    ok: true,
    tapes: [{ observed: false }, { observed: true }],
    unproved: { unobserved: 1 },
  });
  await cli("refresh --all");
  project.edit("prompts.ts", "Polish ", "Shorten ");
  expect(await statuses()).toMatchObject({ "write-tea": "changed prompts.ts" });
});

test("a tape that diverged in a blind spot is stale, also in a clone and after other edits, until rerecord mends it", async () => {
  const { project, cli, paidFor, model } = await recordedPipeline(BLIND);
  project.write({ "data/a.txt": "two" });
  expect(outcomes(await cli("refresh --all --check --yes"))).toEqual({ cat: "diverged" });
  expect((await cli("freshness")).code).toBe(0);
  expect(outcomes(await cli("refresh --all --yes"))).toEqual({ cat: "diverged" });
  const clone = project.write({ "other.txt": "other" }).commit().clone();
  const replay = await clone.cli("run flow.ts:post --replay", { env: model.urls });
  expect([replay.code, replay.stderr]).toEqual([1, expect.stringMatching(/- .*one[\s\S]*\+ .*two/)]);
  expect((await cli("freshness")).json).toMatchObject({
    tapes: [{ status: "changed" }],
    commands: ["flowtape rerecord tapes/post --key cat"],
  });
  expect(await paidFor(() => cli("rerecord --yes"))).toBe(1);
  expect((await cli("freshness")).code).toBe(0);
});

test("a diverged tape is fresh again when the edit is undone, and among other edits once refresh has seen that", async () => {
  const { project, cli, statuses } = await recordedPipeline(BLIND);
  const before = project.tree("tapes");
  project.write({ "data/a.txt": "two" });
  await cli("refresh --all --yes");
  project.write({ "data/a.txt": "one" });
  expect(await statuses()).toEqual({ cat: "fresh" });
  project.write({ "other.txt": "other" });
  expect(outcomes(await cli("refresh --yes"))).toEqual({ cat: "same" });
  expect(project.tree("tapes")).toEqual(before);
});
