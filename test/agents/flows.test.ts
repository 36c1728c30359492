import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { isAlive } from "../../src/core/process/process-tree.ts";
import { mcpSteps } from "./support/conversation.ts";
import { TOKENS } from "./support/dialects.ts";
import { processesNaming } from "./support/processes.ts";
import { DAYS, directory, environmentFor, KEY, MCP_SERVER, PROGRAMS, programNamed, put } from "./support/programs.ts";
import { barePath, CLI, cloned, filesIn, flowtape, git, project } from "./support/project.ts";
import { startModel } from "./support/scripted-model.ts";
import { documented } from "./support/table.ts";

const [claude, codex] = ["claude", "codex"].map(programNamed);
const outputPathIn = ({ raw }) => /\/[^\s"]*\/output\/output\.json/.exec(raw)?.[0];
const IMPORTS = 'import { agentTask, task } from "flowtape";\nimport { z } from "zod";\n';

/** The program is found on PATH, as a user's is. */
function configOf(program, more) {
  const [, ...args] = program.entry.command;
  const agents = { [program.name]: { ...program.entry, command: [program.name, ...args], requestRetries: 0 } };
  return { agents, defaults: { agent: program.name, model: program.model }, ...more };
}
const INSTALLED = { PATH: `${dirname(claude.entry.command[0])}:${process.env.PATH}` };

async function modelFor(context, script) {
  const model = await startModel(script);
  context.onTestFinished(() => model.stop());
  return model;
}

const FLOW = `${IMPORTS}
import { readFileSync } from "node:fs";
import { join } from "node:path";

const prepare = task("prepare", {
  inputs: ["source.txt"],
  output: z.string(),
  run: ({ cwd }) => readFileSync(join(cwd, "source.txt"), "utf8"),
});

const summarize = agentTask("summarize", {
  params: z.object({ text: z.string() }),
  plugin: "plugin",
  role: "writer",
  instructions: ({ params }) => "Summarize: " + params.text,
  output: z.object({ points: z.array(z.string()) }),
  validators: { two: (value) => (value.points.length === 2 ? [] : ["two points expected"]) },
  changes: ["notes/**"],
});

// Always runs, so it reports the files as the agent, or its tape, has just left them.
const inspect = task("inspect", {
  alwaysRun: true,
  run: ({ cwd }) => ["alpha.md", "shell.txt"].map((name) => readFileSync(join(cwd, "notes", name), "utf8")),
});

export const docs = async () => [await summarize("alpha", { text: await prepare() }), await inspect()];
`;

test.concurrent.for(PROGRAMS)(
  "$title records a flow, which replays without it, and runs again on its traffic",
  async (program, context) => {
    const hasMcp = documented("MCP servers", program) === "yes";
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the plugin format's own placeholder
    const facts = { command: "node", args: ["${CLAUDE_PLUGIN_ROOT}/server.mjs"], env: { WORD: "quince" } };
    const root = project({
      "flow.ts": FLOW,
      "flowtape.config.json": configOf(program),
      "source.txt": "the source text",
      [program.projectFile]: "Be brief.",
      "plugin/agents/writer.md": "---\nname: writer\n---\nTHE_ROLE",
      "plugin/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: THE_SKILL\n---\nTidy up.",
      "plugin/server.mjs": readFileSync(MCP_SERVER, "utf8"),
      "plugin/.mcp.json": { mcpServers: hasMcp ? { facts } : {} },
    });
    const model = await modelFor(context, (request) => [
      { write: join(root, "notes/alpha.md"), content: "# Alpha\n" },
      { shell: `node -e "require('fs').writeFileSync('notes/shell.txt', process.env.TZ)"` },
      ...(hasMcp ? mcpSteps(program) : []),
      { write: outputPathIn(request), content: '{"points":["a"]}\n' },
      { say: "One point." },
      { write: outputPathIn(request), content: '{"points":["a","b"]}\n' },
      { say: "Two points." },
    ]);
    const value = (zone) => [{ points: ["a", "b"] }, ["# Alpha\n", zone]];

    const live = { ...INSTALLED, ...environmentFor(program, model.url), TZ: DAYS[0] };
    const recorded = await flowtape(root, ["run", "flow.ts:docs", "--record"], live);
    expect(recorded.report, recorded.stderr).toMatchObject({ ok: true, value: value(DAYS[0]) });
    await model.stop();
    const { raw } = model.requests.at(-1);
    expect(raw).toMatch(/THE_ROLE.*the source text.*One point\..*two points expected/s);
    expect([raw.includes("THE_SKILL"), raw.includes("the word is quince")]).toEqual([true, hasMcp]);

    const deck = filesIn(join(root, "tapes"));
    const [attempt, ...retries] = JSON.parse(deck["docs/summarize/summarize-alpha.json"]).attempts;
    expect(retries).toEqual([]);
    expect(attempt).toMatchObject({
      agent: program.name,
      usage: { outputTokens: model.requests.length * TOKENS.output },
    });
    expect(attempt.corrections).toHaveLength(1);
    for (const secret of [KEY, root, live.HOME]) {
      expect(
        Object.keys(deck).filter((name) => deck[name].includes(secret)),
        secret,
      ).toEqual([]);
    }
    expect(deck["docs/undeclared.json"] ?? "").not.toMatch(/\.(claude|codex|opencode|pi|gemini)/);

    const clone = cloned(root);
    rmSync(join(clone, "notes"), { recursive: true });
    const replayed = await flowtape(clone, ["run", "flow.ts:docs", "--replay", "--strict"], {
      PATH: barePath(),
      HOME: directory(),
    });
    expect(replayed.report, replayed.stderr).toMatchObject({ ok: true, value: value(DAYS[0]) });
    expect(replayed.report.tasks.map(({ source, stale }) => [source, stale])).toEqual([
      ["played", false],
      ["played", false],
      ["executed", false],
    ]);
    expect(git(clone, "status", "--porcelain")).toBe("");

    // The zone in the value shows that the agent's tools really ran, and on another day.
    const later = {
      ...INSTALLED,
      ...environmentFor(program, model.url),
      [program.keyVariable]: undefined,
      TZ: DAYS[1],
    };
    const executed = await flowtape(clone, ["run", "flow.ts:docs", "--replay", "--execute", "summarize"], later);
    expect(executed.report, executed.stderr).toMatchObject({ ok: true, value: value(DAYS[1]) });
    expect(executed.report.tasks[1].source).toBe("executed");
    expect(git(clone, "status", "--porcelain")).toBe("");
    expect(documented("`--execute`", program)).toBe("yes");
  },
);

const ask = (options = "") => `${IMPORTS}
const ask = agentTask("ask", { instructions: ({ unit }) => "Ask about " + unit, ${options} });
export const main = async () => [await ask.settle("a"), await ask.settle("b")].map((result) => result.output ?? result.stop);
`;

async function start(context, script, { flow = ask(), program = claude, config } = {}) {
  const model = await modelFor(context, script);
  const root = project({ "flow.ts": flow, "flowtape.config.json": configOf(program, config) });
  const env = { ...INSTALLED, ...environmentFor(codex, model.url), ...environmentFor(program, model.url) };
  return { model, root, env, run: (...args) => flowtape(root, ["run", "flow.ts:main", ...args], env) };
}

describe.concurrent("routes", () => {
  const fallbacks = [{ agent: "codex", model: codex.model }];
  const config = { defaults: { model: claude.model, fallbacks } };
  const claudeIsLimited = ({ model }) => [model === claude.model ? { status: 429 } : { say: "from codex" }];

  test("a rate-limited kind moves to its fallback and stays there; its replay takes no hop", async (context) => {
    const { run, model } = await start(context, claudeIsLimited, { config });
    const { report, stderr } = await run("--record");
    expect(report, stderr).toMatchObject({
      value: ["from codex", "from codex"],
      tasks: [{ attempts: 1 }, { attempts: 1 }],
    });
    expect(stderr).toContain(`[route] ask: claude (${claude.model}) is rate limited`);
    expect((await run("--replay", "--strict")).report).toMatchObject({ ok: true, value: report.value });
    const executed = await run("--replay", "--execute", "ask");
    expect(executed.report, executed.stderr).toMatchObject({ ok: true, value: report.value });
    expect(model.requests.map((request) => request.model)).toEqual([claude.model, codex.model, codex.model]);
  });

  test("with no hop left, tasks are deferred", async (context) => {
    const { run, model } = await start(context, [{ status: 429 }], { config });
    expect((await run()).report.value).toEqual(["deferred", "deferred"]);
    expect(model.requests).toHaveLength(2);
  });

  test("--preflight finds the limit before the first task does", async (context) => {
    const { run, model } = await start(context, claudeIsLimited, { config });
    const { report, stderr } = await run("--preflight");
    expect(report.value, stderr).toEqual(["from codex", "from codex"]);
    expect(stderr).toContain(`[route] preflight codex (${codex.model}): ok`);
    expect(model.requests.filter(({ raw }) => raw.includes("Ask about")).map((request) => request.model)).toEqual([
      codex.model,
      codex.model,
    ]);
  });
});

describe.concurrent("failures", () => {
  test.for([
    [429, "rate_limited", 2],
    [401, "error", 1],
    [400, "error", 2],
  ])("the status %i is %s after %i attempts", async ([status, stop, attempts], context) => {
    const config = { tasks: { ask: { backoffMs: 0 } } };
    const { run } = await start(context, [{ status }], { flow: ask("retries: 1"), config });
    const { report, stderr } = await run();
    expect(report.tasks[0], stderr).toMatchObject({ stop, attempts });
  });

  test("a model that never answers is a timeout", async (context) => {
    const { run } = await start(context, [{ hang: true }], { flow: ask("timeoutMs: 2000") });
    expect((await run()).report.value).toEqual(["timeout", "timeout"]);
  });

  test("Ctrl-C ends the agent and its tools, and keeps the finished tape", async (context) => {
    const mark = `600.${Date.now()}`;
    const script = ({ raw }) => [
      raw.includes("Ask about a") ? { say: "done" } : { shell: `node -e "setTimeout(()=>{},6e5)" ${mark}` },
    ];
    const { root, env } = await start(context, script);
    const cli = spawn(process.execPath, [CLI, "run", "flow.ts:main", "--record"], {
      cwd: root,
      env: { ...process.env, ...env },
      stdio: "ignore",
    });
    context.onTestFinished(() => void cli.kill("SIGKILL"));
    await vi.waitFor(() => expect(processesNaming(mark)).not.toEqual([]), { timeout: 100_000, interval: 250 });
    cli.kill("SIGINT");
    expect((await once(cli, "exit"))[0]).not.toBe(0);
    expect(processesNaming(mark)).toEqual([]);
    expect(["a", "b"].map((unit) => existsSync(join(root, `tapes/main/ask/ask-${unit}.json`)))).toEqual([true, false]);
  });

  test("an executed agent that asks something new is a miss, and reaches no server", async (context) => {
    const { run, root, model } = await start(context, [{ say: "done" }]);
    await run("--record");
    put(root, { "CLAUDE.md": "A NEW RULE" });
    const { code, report, stderr } = await run("--replay", "--execute", "ask");
    expect([code, report.tasks[0].stop], stderr).toEqual([1, "error"]);
    expect(report.tasks[0].reason).toContain("no recorded answer");
    expect(model.requests).toHaveLength(2);
  });
});

test.concurrent("a service is up for live and executed tasks alone, and stops with the run", async (context) => {
  const starts = join(directory(), "starts");
  const source = `require("fs").appendFileSync(process.argv[1], process.pid + "\\n"); console.log("up"); setInterval(() => {}, 1000)`;
  const services = { db: { command: ["node", "-e", source, starts], ready: { log: "up" } } };
  const pids = () => readFileSync(starts, "utf8").trim().split("\n").map(Number);
  const script = () => [{ say: existsSync(starts) && isAlive(pids().at(-1)) ? "it is up" : "it is down" }];
  const { run } = await start(context, script, { flow: ask('services: ["db"]'), config: { services } });
  for (const [flags, started] of [
    [["--record"], 1],
    [["--replay"], 1],
    [["--replay", "--execute", "ask"], 2],
  ]) {
    const { report, stderr } = await run(...flags);
    expect(report.value, stderr).toEqual(["it is up", "it is up"]);
    expect(pids().map(isAlive)).toEqual(Array(started).fill(false));
  }
});

test.concurrent("secrets that only the agent or its MCP server was given stay off the tape", async (context) => {
  const secrets = [
    "only-in-the-config-0123456789",
    "only-in-the-settings-0123456789",
    "only-for-the-server-0123456789",
  ];
  const mcpServers = {
    facts: { command: "node", args: [MCP_SERVER], env: { WORD: secrets[2], FACTS_TOKEN: secrets[2] } },
  };
  const agents = { claude: { allowedTools: ["Bash"], env: { DEPLOY_TOKEN: secrets[0] } } };
  const script = [
    { shell: "printenv DEPLOY_TOKEN AWS_SESSION_TOKEN" },
    ...mcpSteps(claude),
    { say: secrets.join(" ") },
  ];
  const flow = ask('mcpServers: JSON.parse(process.env.SERVERS ?? "{}")');
  const { run, root, env, model } = await start(context, script, { flow, config: { agents } });
  env.SERVERS = JSON.stringify(mcpServers);
  put(env.HOME, { ".claude/settings.json": { env: { AWS_SESSION_TOKEN: secrets[1] } } });
  expect((await run("--record")).code).toBe(0);
  const stored = Object.values(filesIn(join(root, "tapes"))).join();
  expect(secrets.filter((secret) => model.requests.at(-1).raw.includes(secret))).toEqual(secrets);
  expect(secrets.filter((secret) => stored.includes(secret))).toEqual([]);
});

test.concurrent("a task with no model is executed with the one that it was recorded on", async (context) => {
  const { run, env } = await start(context, [{ say: "done" }], { config: { defaults: {} } });
  Object.assign(env, { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: KEY });
  await run("--record");
  const { report, stderr } = await run("--replay", "--execute", "ask");
  expect(report, stderr).toMatchObject({ ok: true, value: ["done", "done"] });
});

test.concurrent("the output is judged again when the project's own hook keeps the agent working", async (context) => {
  const { run, root } = await start(context, [{ say: "early" }, { say: "final" }]);
  const command = `grep -q '"last_assistant_message":"final"' || { echo more >&2; exit 2; }`;
  put(root, { ".claude/settings.json": { hooks: { Stop: [{ hooks: [{ type: "command", command }] }] } } });
  expect((await run()).report.value).toEqual(["final", "final"]);
});

test.concurrent("a secret in a service's config stays off the tape", async (context) => {
  const secret = "only-for-the-service-0123456789";
  const config = { services: { db: { command: ["sleep", "600"], env: { DB_PASSWORD: secret } } } };
  const { run, root } = await start(context, [{ say: `it is ${secret}` }], { flow: ask('services: ["db"]'), config });
  expect((await run("--record")).code).toBe(0);
  const stored = Object.values(filesIn(join(root, "tapes"))).join();
  expect([stored.includes("it is "), stored.includes(secret)]).toEqual([true, false]);
});
