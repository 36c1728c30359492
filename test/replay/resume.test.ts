import { describe, expect, test, vi } from "vitest";
import { json, serve } from "../http/support/servers.ts";
import { PIPELINE, projectWithModel, recordedPipeline } from "../support/pipeline.ts";

const TAPE = "tapes/post/write/write-tea.json";
const age = (project, path) =>
  project.write({ [path]: { ...project.readJson(path), recordedAt: "2020-01-01T00:00:00.000Z" } });

/** The pipeline, which runs `code` before its third request while the variable is set. `FLOWTAPE_` ones do not count. */
const breaking = (code) => ({
  ...PIPELINE,
  "flow.ts": PIPELINE["flow.ts"].replace(
    "return ask(polish",
    `if (process.env.FLOWTAPE_BREAK) ${code};\n    return ask(polish`,
  ),
});
const BREAK = { FLOWTAPE_BREAK: "1" };

describe("a stale tape", () => {
  test("that is recorded again on its old answers alone keeps its model", async () => {
    const { project, cli, paidFor } = await recordedPipeline();
    project.edit("llm.ts", "const response", "void 0;\n  const response");
    expect(await paidFor(() => cli("rerecord --yes"))).toBe(0);
    expect(project.readJson(TAPE).attempts[0].model).toBe("small");
  });

  test("pays from the first request that differs, says so, and keeps the date of its oldest answer", async () => {
    const { project, cli, model } = await recordedPipeline();
    const { recordedAt } = project.readJson(TAPE);
    project.edit("prompts.ts", "Polish ", "Shorten ");
    const { json: report, stderr } = await cli("rerecord --yes");
    expect(report).toMatchObject({
      ok: true,
      answers: { reused: 2, paid: 1 },
      plan: { tapes: [{ key: "write-tea", reusable: 3 }] },
    });
    expect(stderr).toContain("reused 2 recorded answers, and paid for 1");
    expect([model.requests.length, project.readJson(TAPE).recordedAt]).toEqual([5, recordedAt]);
    expect((await cli("run flow.ts:post --replay --strict")).json.value[0]).toBe(
      "Shorten Draft from Outline tea #1 #2 #5",
    );
  });

  test("costs nothing after a refactor, also under --record-missing --strict", async () => {
    const { project, cli, paidFor } = await recordedPipeline();
    project.edit("prompts.ts", '"Polish " + text', '["Polish", text].join(" ")');
    expect(await paidFor(() => cli("run flow.ts:post --record-missing --strict"))).toBe(0);
    expect((await cli("freshness")).code).toBe(0);
  });

  test("gets only new answers with --from-start, or when it is fresh and named, and --from-call keeps the first ones", async () => {
    const { project, cli, paidFor } = await recordedPipeline();
    expect(await paidFor(() => cli("rerecord --yes --key write-tea"))).toBe(3);
    expect(await paidFor(() => cli("rerecord --yes --key write-tea --from-call 2"))).toBe(2);
    project.edit("prompts.ts", "Polish ", "Shorten ");
    expect(await paidFor(() => cli("rerecord --yes --from-start"))).toBe(3);
    expect(await cli("rerecord --from-call 0")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("count a tape's requests from 1"),
    });
  });

  test("is shown apart from expired ones, which --only leaves alone while it reuses old answers", async () => {
    const { project, cli, paidFor, statuses } = await recordedPipeline();
    age(project, TAPE);
    age(project, "tapes/post/title/title.json");
    project.edit("prompts.ts", "Polish ", "Shorten ");
    const { stdout } = await project.cli("rerecord --dry-run");
    expect(stdout).toMatch(
      /changed +write-tea.*\n1 of them only for their age; to leave those alone, add --only changed\n +expired +title/,
    );
    expect(await paidFor(() => cli("rerecord --yes --only changed,failed"))).toBe(1);
    expect(await statuses()).toEqual({ "write-tea": "expired", title: "expired" });
    expect(await paidFor(() => cli("rerecord --yes"))).toBe(4);
  });

  test("plays the tasks inside it that are unchanged, and resumes the others", async () => {
    const flow = PIPELINE["flow.ts"].replace(
      /export async[\s\S]*/,
      'const both = task("both", { run: async () => [await title(), await write("tea")] });\nexport const post = () => both();',
    );
    const { project, cli, paidFor } = await recordedPipeline({ ...PIPELINE, "flow.ts": flow });
    project.edit("prompts.ts", "Polish ", "Shorten ");
    expect(await paidFor(() => cli("rerecord --yes"))).toBe(1);
    expect((await cli("refresh --all --check")).json).toMatchObject({ ok: true, tapes: [{ outcome: "same" }] });
    project.write({ "prompts/title.md": "Another title\n" });
    expect((await cli("freshness")).code).toBe(1);
  });

  test("of the flow's own requests pays for the one that differs, and drops the one that it replaces", async () => {
    const flow =
      'import { ask } from "./llm.ts";\nexport const post = async () => [await ask("one"), await ask("two")];';
    const { project, cli, paidFor } = await recordedPipeline({ ...PIPELINE, "flow.ts": flow });
    project.edit("flow.ts", '"two"', '"deux"');
    expect(await paidFor(() => cli("rerecord --yes"))).toBe(1);
    const { calls } = project.readJson("tapes/post/_traffic/flow.json").attempts[0].exchanges;
    expect(calls.map(({ request }) => request.json.messages[0].content)).toEqual(["one", "deux"]);
  });

  test("starts over, with its files put back, when the provider no longer knows a stored response", async () => {
    let known = [];
    const provider = await serve((request, response, count) => {
      const { previous_response_id: previous } = JSON.parse(request.body);
      if (previous && !known.includes(previous))
        return json(response, { error: { code: "previous_response_not_found" } }, 400);
      known.push(`r${count}`);
      json(response, { id: `r${count}` });
    });
    const { project, cli } = await recordedPipeline({
      "flow.ts": `import * as fs from "node:fs"; import { task } from "flowtape";
const send = async (body) => {
  const response = await fetch("${provider.url}/v1/responses", { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error("refused");
  return (await response.json()).id;
};
const talk = task("talk", { changes: ["log.txt"], run: async () => {
  fs.appendFileSync("log.txt", "began\\n");
  return send({ input: "second", previous_response_id: await send({ input: "first" }) });
} });
export const post = () => talk();`,
    });
    known = [];
    project.edit("flow.ts", '"second"', '"other"');
    const { code, stderr } = await cli("rerecord --yes");
    expect([code, stderr]).toEqual([
      0,
      expect.stringContaining("talk: the provider refused to go on from its recorded answers, so it starts over"),
    ]);
    expect((await cli("run flow.ts:post --replay --strict")).json.value).toBe("r5");
    expect(project.read("log.txt")).toBe("began\n");
  });
});

describe("a recording that fails", () => {
  test.each(["rerecord --yes", "run flow.ts:post --record-missing"])(
    "is failed, and %s goes on from its last good answer",
    async (command) => {
      const { cli, statuses, paidFor } = await projectWithModel(breaking('throw new Error("a bug")'));
      expect((await cli("run flow.ts:post --record", BREAK)).code).toBe(1);
      expect([await statuses(), (await cli("freshness")).code]).toEqual([{ "write-tea": "failed" }, 1]);
      expect(await paidFor(() => cli(command))).toBe(2);
      expect([await statuses(), (await cli("freshness")).code]).toEqual([{ "write-tea": "fresh", title: "fresh" }, 0]);
    },
  );

  test("starts over when it fails again on its recorded answers alone", async () => {
    const flow = PIPELINE["flow.ts"].replace(
      "const text =",
      'if (plan.endsWith("#1")) throw new Error("a bad plan");\n    const text =',
    );
    const { cli } = await projectWithModel({ ...PIPELINE, "flow.ts": flow });
    await cli("run flow.ts:post --record");
    const { code, stderr } = await cli("rerecord --yes");
    expect([code, stderr]).toEqual([
      0,
      expect.stringContaining("it failed again on its recorded answers alone, so it starts over"),
    ]);
  });

  test("stays fresh if the flow handled the failure, or it was kept on purpose", async () => {
    const files = breaking('throw new Error("a bug")');
    const handled = await recordedPipeline(
      { ...files, "flow.ts": files["flow.ts"].replace('write("tea")', 'write.settle("tea")').replace("return [", "[") },
      BREAK,
    );
    expect(await handled.statuses()).toEqual({ "write-tea": "fresh", title: "fresh" });
    const kept = await projectWithModel(files);
    await kept.cli("run flow.ts:post --record --keep-failures", BREAK);
    expect([await kept.statuses(), (await kept.cli("freshness")).code]).toEqual([{ "write-tea": "fresh" }, 0]);
  });

  test("in the flow's own code fails freshness, as it fails a strict replay", async () => {
    const { cli } = await projectWithModel({
      ...PIPELINE,
      "flow.ts": PIPELINE["flow.ts"].replace("await title()]", "await title()].missing()"),
    });
    await cli("run flow.ts:post --record");
    expect((await cli("freshness")).json).toMatchObject({
      ok: false,
      decks: [{ problem: expect.stringContaining("its replay fails") }],
    });
  });

  test.each([
    ["SIGKILL", 'process.kill(process.pid, "SIGKILL")'],
    ["Ctrl-C", '{ process.kill(process.pid, "SIGINT"); await new Promise((done) => setTimeout(done, 5000)); }'],
  ])("by %s loses no paid answer", async (_, code) => {
    const { project, cli, model } = await projectWithModel(
      breaking(`await new Promise((done) => setTimeout(done, 50));\n if (process.env.FLOWTAPE_BREAK) ${code}`),
    );
    expect((await cli("run flow.ts:post --record", BREAK)).code).not.toBe(0);
    expect((await cli("run flow.ts:post --record-missing")).json).toMatchObject({
      ok: true,
      answers: { reused: 2, paid: 2 },
    });
    expect([model.requests.length, Object.keys(project.tree("runs/.flowtape/answers"))]).toEqual([4, []]);
  });

  test("is named by a recording from the start, which would pay for its answers again", async () => {
    const { cli } = await projectWithModel(breaking('process.kill(process.pid, "SIGKILL")'));
    expect((await cli("run flow.ts:post --record", BREAK)).stderr).not.toContain("unfinished recording");
    const { stderr } = await cli("run flow.ts:post --record");
    expect(stderr).toContain(
      "to reuse them, stop now and run: flowtape run flow.ts:post --replay tapes/post --record-missing",
    );
  });

  test("at --max-cost goes on from where it stopped", async () => {
    const { cli, model } = await projectWithModel({
      ...PIPELINE,
      "flowtape.config.json": { prices: { small: { input: 200_000, output: 200_000 } } },
    });
    expect((await cli("run flow.ts:post --record --max-cost 2")).code).toBe(1);
    expect((await cli("run flow.ts:post --record-missing")).json).toMatchObject({ ok: true, costUsd: 2 });
    expect(model.requests).toHaveLength(4);
  });

  test("over a good tape keeps that tape, and the answers that it paid for", async () => {
    const { project, cli, paidFor } = await recordedPipeline(breaking('throw new Error("a bug")'));
    const before = project.read(TAPE);
    project.edit("prompts.ts", "Outline ", "Plan ");
    expect(await paidFor(() => cli("rerecord --yes", BREAK))).toBe(2);
    expect(project.read(TAPE)).toBe(before);
    expect(await paidFor(() => cli("rerecord --yes"))).toBe(1);
  });

  const script = (wrap) => `import { withTape } from "flowtape";
const ask = (content) => fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: JSON.stringify({ messages: [{ content }] }) }).then((reply) => reply.text());
const body = async () => { await ask("one"); if (process.env.FLOWTAPE_BREAK) throw new Error("a bug"); await ask("two"); };
await ${wrap};`;

  test("in a test keeps its answers off the tape, and the next recording takes them", async () => {
    const { project, model } = await projectWithModel({
      "main.js": script('withTape({ deck: "tapes/t", name: "t" }, body)'),
    });
    const run = (env) => project.node(["main.js"], { env: { ...model.env, FLOWTAPE_MODE: "record-missing", ...env } });
    expect([(await run(BREAK)).code, project.exists("tapes/t/_traffic")]).toEqual([1, false]);
    expect([(await run()).code, (await run({ FLOWTAPE_MODE: "replay" })).code, model.requests.length]).toEqual([
      0, 0, 2,
    ]);
  });

  test("under exec, killed, keeps its answers for the next recording", async () => {
    const main = script("body()").replace(
      'throw new Error("a bug")',
      '{ console.log("asked"); await new Promise((done) => setTimeout(done, 3000)); process.exit(); }',
    );
    const { project, model } = await projectWithModel({ "main.js": main });
    const exec = (mode, env) =>
      project.startCli(`exec ${mode} tapes/c -- node main.js`, { env: { ...model.env, ...env } });
    const first = exec("--record", BREAK);
    await vi.waitFor(() => expect(first.output.stdout).toContain("asked"), 20_000);
    await vi.waitFor(() => expect(Object.keys(project.tree("runs/.flowtape/answers"))).toHaveLength(1));
    first.child.kill("SIGKILL");
    expect([
      (await exec("--record-missing").ended).code,
      (await exec("--replay").ended).code,
      model.requests.length,
    ]).toEqual([0, 0, 2]);
  });
});
