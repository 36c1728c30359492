import { expect, test } from "vitest";
import { countingModel, MADE_UP_KEY } from "../support/counting-model.ts";
import { projectWithModel } from "../support/pipeline.ts";
import { CLI, createProject } from "../support/project.ts";

const ASK = `
  import fs from "node:fs";
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
    method: "POST",
    headers: { authorization: "Bearer " + process.env.OPENAI_API_KEY },
    body: JSON.stringify({ model: "small", messages: [{ role: "user", content: process.argv[2] }] }),
  });
  if (process.argv[3]) fs.writeFileSync(process.argv[3], String(process.pid));
  // An agent goes on after a refusal, and so does this.
  if (!response.ok) await new Promise(() => setInterval(() => {}, 1000));
  console.log((await response.json()).choices[0].message.content);
`;

const taped = (body) => `
  import * as cp from "node:child_process";
  import { promisify } from "node:util";
  import { once } from "node:events";
  import { text } from "node:stream/consumers";
  import { SHARE_ENV, Worker } from "node:worker_threads";
  import { withTape } from "flowtape";
  const run = promisify(cp.execFile);
  const inThread = async (argv, options) => {
    const worker = new Worker("./ask.mjs", { argv, stdout: true, ...options });
    return (await Promise.all([text(worker.stdout), once(worker, "exit")]))[0];
  };
  const prompt = process.env.PROMPT ?? "hello";
  console.log(String(await withTape({ deck: "tapes/t", name: "one" }, async () => ${body})).trim());
`;

async function recorded(body, files = {}) {
  const model = await countingModel();
  const project = createProject({ "ask.mjs": ASK, "main.mjs": taped(body), ...files });
  const recording = await project.node(["main.mjs"], { env: { ...model.env, FLOWTAPE_MODE: "record" } });
  return { model, project, recording };
}

const ownEnvironment = "{ env: { OPENAI_BASE_URL: process.env.OPENAI_BASE_URL } }";

test.for([
  ["execFile", `(await run("node", ["ask.mjs", prompt])).stdout`],
  ["a shell", `(await promisify(cp.exec)("node ask.mjs " + prompt + " | cat")).stdout`],
  ["an environment of its own", `(await run(process.execPath, ["ask.mjs", prompt], ${ownEnvironment})).stdout`],
  ["new Worker", "inThread([prompt])"],
  ["new Worker and an environment of its own", `inThread([prompt], ${ownEnvironment})`],
  ["new Worker and the environment shared", "inThread([prompt], { env: SHARE_ENV })"],
  ["execSync", `cp.execSync("node ask.mjs " + prompt)`],
  [
    "spawnSync with an environment of its own",
    `cp.spawnSync(process.execPath, ["ask.mjs", prompt], ${ownEnvironment}).stdout`,
  ],
])("a child that is started with %s is taped, and replays in a clone with no key", async ([, body]) => {
  const { model, project, recording } = await recorded(body);
  expect(recording).toMatchObject({ code: 0, stdout: "hello #1\n", stderr: "" });
  expect(JSON.stringify(project.tree("tapes"))).not.toContain(MADE_UP_KEY);
  expect(await project.commit().clone().node(["main.mjs"])).toMatchObject({
    code: 0,
    stdout: "hello #1\n",
    stderr: "",
  });
  expect(model.requests).toHaveLength(1);
});

test("equal requests of a synchronous child, an asynchronous one and their owner keep their order", async () => {
  const { project, recording } = await recorded(
    `[cp.execSync("node ask.mjs same"), (await run("node", ["ask.mjs", "same"])).stdout, cp.execSync("node ask.mjs same")].join("")`,
  );
  expect(recording.stdout).toBe("same #1\nsame #2\nsame #3\n");
  expect((await project.node(["main.mjs"])).stdout).toBe(recording.stdout);
});

test("a child's miss ends the test at once with the difference, and the child with it", async () => {
  const { model, project } = await recorded(`(await run("node", ["ask.mjs", prompt, "pid"])).stdout`);
  const replay = await project.node(["main.mjs"], { env: { ...model.env, PROMPT: "goodbye" } });
  expect(replay.code).toBe(1);
  expect(replay.stderr).toMatch(/no recorded answer to POST \$OPENAI_BASE_URL\/chat\/completions[\s\S]*goodbye/);
  expect(await project.start("pgrep", ["-f", "ask[.]mjs goodbye"]).ended).toMatchObject({ stdout: "" });
  expect(model.requests).toHaveLength(1);
});

test.for(["{}", "{ env: SHARE_ENV }"])(
  "a miss in a worker thread with %s ends the test and the thread, and reaches no model",
  async (options) => {
    const { model, project } = await recorded(`inThread([prompt], ${options})`);
    const replay = await project.node(["main.mjs"], { env: { ...model.env, PROMPT: "goodbye" } });
    expect(replay).toMatchObject({ code: 1, stderr: expect.stringMatching(/no recorded answer[\s\S]*goodbye/) });
    expect(model.requests).toHaveLength(1);
  },
);

test("a task's worker thread counts against --max-cost", async () => {
  const model = await countingModel();
  const flow = `import { once } from "node:events";
    import { Worker } from "node:worker_threads";
    import { task } from "flowtape";
    const ask = task("ask", { run: () => once(new Worker("./ask.mjs", { argv: ["hello"] }), "exit") });
    export const main = () => ask();`;
  const prices = { small: { input: 1e6, output: 0 } };
  const project = createProject({ "ask.mjs": ASK, "flow.mjs": flow, "flowtape.config.json": { prices } });
  const { code, json } = await project.cli("run flow.mjs:main --record --max-cost 1 --json", { env: model.env });
  expect({ code, costUsd: json.costUsd }).toEqual({ code: 1, costUsd: 3 });
});

test("a synchronous child's miss fails the test even if its code goes on", async () => {
  const { model, project } = await recorded(`cp.spawnSync("node", ["ask.mjs", prompt]).stdout`, {
    "ask.mjs": ASK.replace(/if \(!response\.ok\).*/, ""),
  });
  const replay = await project.node(["main.mjs"], { env: { ...model.env, PROMPT: "goodbye" } });
  expect(replay).toMatchObject({ code: 1, stderr: expect.stringContaining("no recorded answer") });
  expect(model.requests).toHaveLength(1);
});

test("record-missing pays only for the child's request that differs", async () => {
  const { model, project } = await recorded(
    `cp.execSync("node ask.mjs first") + (await run("node", ["ask.mjs", prompt])).stdout`,
  );
  const env = { ...model.env, PROMPT: "goodbye", FLOWTAPE_MODE: "record-missing" };
  expect((await project.node(["main.mjs"], { env })).stdout).toBe("first #1\ngoodbye #3\n");
  expect((await project.node(["main.mjs"], { env: { PROMPT: "goodbye" } })).stdout).toBe("first #1\ngoodbye #3\n");
});

test("a task's child is on the task's tape, so refresh proves it and rerecord resumes it", async () => {
  const { project, cli, paidFor } = await projectWithModel({
    "ask.mjs": ASK,
    "flow.ts": `
      import { execSync } from "node:child_process";
      import { task } from "flowtape";
      const ask = task("ask", { run: () => String(execSync("node ask.mjs one")) + execSync("node ask.mjs two") });
      export const both = () => ask();
    `,
  });
  expect((await cli("run flow.ts:both --record")).code).toBe(0);
  project.edit("flow.ts", `String(execSync("node ask.mjs one"))`, `execSync("node ask.mjs one").toString()`);
  expect(
    await paidFor(async () => expect((await cli("refresh --yes")).json.tapes).toMatchObject([{ outcome: "same" }])),
  ).toBe(0);
  project.edit("flow.ts", "two", "three");
  expect(await paidFor(() => cli("rerecord --yes"))).toBe(1);
  const { json, stderr } = await cli("run flow.ts:both --replay --strict");
  expect(json.value, stderr).toBe("one #1\nthree #3\n");
});

test("flowtape as a test's child keeps tapes of its own, with the real address", async () => {
  const inner = `(await run("node", [${JSON.stringify(CLI)}, "exec", "--record", "tapes/inner", "--", "node", "ask.mjs", "x"])).stdout`;
  const { project, recording } = await recorded(inner);
  expect(recording.code).toBe(0);
  const replay = await project.cli("exec --replay tapes/inner -- node ask.mjs x");
  expect(replay).toMatchObject({ code: 0, stdout: "x #1\n" });
});

test("a tape from before children were taped misses, though the test does not look at how its child ended", async () => {
  const { model, project } = await recorded(`cp.spawnSync("node", ["ask.mjs", prompt]).status`, {
    "ask.mjs": ASK.replace(/if \(!response\.ok\).*/, ""),
  });
  const [name] = Object.keys(project.tree("tapes")).filter((path) => path.endsWith("one.json"));
  const tape = project.readJson(`tapes/${name}`);
  project.write({ [`tapes/${name}`]: { ...tape, attempts: [{ stop: "completed" }] } });
  const replay = await project.node(["main.mjs"], { env: model.env });
  expect(replay).toMatchObject({ code: 1, stderr: expect.stringContaining("no recorded answer") });
  expect(model.requests).toHaveLength(1);
});

test("a child is taped after the test has emptied the temporary directory", async () => {
  const emptied = `(cp.execSync('rm -r "$TMPDIR"/*'), cp.execSync("node ask.mjs hello"))`;
  const project = createProject({ "ask.mjs": ASK, "main.mjs": taped(emptied), "tmp/old": "" });
  const env = { ...(await countingModel()).env, FLOWTAPE_MODE: "record", TMPDIR: project.path("tmp") };
  expect(await project.node(["main.mjs"], { env })).toMatchObject({ code: 0, stdout: "hello #1\n" });
});

test("a secret in a child's own environment stays off the tape", async () => {
  const env = `{ ...process.env, SHOP_TOKEN: "madeup5521qqZZ77abcd" }`;
  const { project, recording } = await recorded(
    `(await run("sh", ["-c", 'node ask.mjs "$SHOP_TOKEN"'], { env: ${env} })).stdout`,
  );
  expect(recording.code).toBe(0);
  expect(JSON.stringify(project.tree("tapes"))).not.toContain("madeup5521");
});

test("a child that finds a local model in a variable of the user's own is taped", async () => {
  const model = await countingModel();
  const project = createProject({
    "ask.mjs": ASK.replace('OPENAI_BASE_URL + "/chat/completions"', "LLM_URL"),
    "main.mjs": taped(`(await run("node", ["ask.mjs", prompt])).stdout`),
  });
  const env = { LLM_URL: `${model.url}/v1/chat/completions` };
  await project.node(["main.mjs"], { env: { ...env, FLOWTAPE_MODE: "record" } });
  expect(await project.node(["main.mjs"], { env })).toMatchObject({ code: 0, stdout: "hello #1\n", stderr: "" });
  expect(model.requests).toHaveLength(1);
});

test("a child whose script names a local model is taped, and its replay does not reach that model", async () => {
  const model = await countingModel();
  const project = createProject({
    "ask.mjs": `const baseURL = "${model.url}/v1";${ASK.replace("process.env.OPENAI_BASE_URL", "baseURL")}`,
    "main.mjs": taped(`cp.execSync("node ask.mjs hello")`),
  });
  for (const FLOWTAPE_MODE of ["record", "replay"]) {
    const ended = await project.node(["main.mjs"], { env: { FLOWTAPE_MODE } });
    expect(ended).toMatchObject({ code: 0, stdout: "hello #1\n", stderr: "" });
  }
  expect(model.requests).toHaveLength(1);
});

test("a child that outlives its test is refused, and fails the process", async () => {
  const model = await countingModel();
  const project = createProject({
    "ask.mjs": `await process.stdin.toArray();${ASK.replace(/if \(!response\.ok\).*/, "")}`,
    "main.mjs": `import { spawn } from "node:child_process"; import { withTape } from "flowtape";
      const child = await withTape({ deck: "tapes/t", name: "one" }, () => spawn("node", ["ask.mjs", "late"]));
      child.stdin.end();`,
  });
  for (const FLOWTAPE_MODE of ["record", "replay"]) {
    const ended = await project.node(["main.mjs"], { env: { ...model.env, FLOWTAPE_MODE } });
    expect(ended).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/one: .*(outlived it|after the task or test)/),
    });
  }
  expect(model.requests).toEqual([]);
});
