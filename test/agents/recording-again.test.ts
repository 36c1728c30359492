import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mcpSteps } from "./support/conversation.ts";
import { environmentFor, MCP_SERVER, programNamed, put } from "./support/programs.ts";
import { flowtape, git, project } from "./support/project.ts";
import { startModel } from "./support/scripted-model.ts";

const claude = programNamed("claude");
const flow = (options = "", instructions = "Look.") => `import { agentTask } from "flowtape";
const look = agentTask("look", { instructions: "${instructions}", ${options} });
export const job = () => look();
`;
const configWith = (model, entry) => ({
  agents: { claude: { ...claude.entry, allowedTools: ["Bash"], ...entry } },
  defaults: { agent: "claude", model },
});

async function start(context, files, steps, program = claude) {
  const root = project({ "flow.ts": flow(), "flowtape.config.json": configWith(claude.model), ...files });
  const model = await startModel(steps);
  context.onTestFinished(() => model.stop());
  const cli = (line, env) => flowtape(root, line.split(" "), { ...environmentFor(program, model.url), ...env });
  const commit = () => git(root, "add", "-A") + git(root, "commit", "-qm", "Next");
  commit();
  return { root, model, cli, commit };
}

const echoes = [1, 2, 3].map((number) => ({ shell: `echo ${number}` }));

test.concurrent("--max-cost is not told to the model, so its recording proves the same and is reused", async (context) => {
  const { root, model, cli } = await start(context, { "a.md": "One.\n" }, [
    ...echoes,
    { shell: "cat a.md" },
    { say: "Done." },
  ]);
  expect((await cli("run flow.ts:job --record --max-cost 5")).code).toBe(0);
  expect(model.requests.at(-1).raw).not.toContain("USD budget");
  expect((await cli("refresh --all --check --yes")).report.tapes).toMatchObject([{ outcome: "same" }]);
  put(root, { "a.md": "Two.\n" });
  expect((await cli("rerecord --yes --max-cost 4")).report).toMatchObject({ answers: { reused: 4, paid: 1 } });
});

test.concurrent.for(["claude", "pi"])(
  "%s gets further each time that a recording stopped by --max-cost is repeated",
  async (agent, context) => {
    const program = programNamed(agent);
    const config = { agents: { [agent]: program.entry }, defaults: { agent, model: program.model } };
    const steps = [...echoes, ...echoes.slice(1), { say: "Done." }];
    const { model, cli } = await start(context, { "flowtape.config.json": config }, steps, program);
    const limit = ((await cli("run flow.ts:job")).report.costUsd / steps.length) * 2.5;
    const record = async () => (await cli(`run flow.ts:job --record-missing --max-cost ${limit}`)).code;
    expect([await record(), await record(), await record()]).toEqual([1, 1, 0]);
    expect(model.requests).toHaveLength(2 * steps.length);
  },
);

test.concurrent.for(["claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-4-8", undefined])(
  "a tape of the model %s that holds Claude Code's budget matches without one",
  async (name, context) => {
    // The wrapper gives the flag only while the variable is set, so the agent's settings stay as they were.
    const files = {
      "claude.sh": `exec ${claude.entry.command[0]} "$@" $BUDGET\n`,
      "a.md": "One.\n",
      "flowtape.config.json": configWith(name, { command: ["sh", "claude.sh"] }),
      "flow.ts": flow('validators: { done: (text) => (text === "Done." ? [] : ["say more"]) }'),
    };
    const steps = ({ raw }) => [...echoes, { read: "a.md" }, { say: raw.includes("say more") ? "Done." : "Hm." }];
    const { model, cli } = await start(context, files, steps);
    const recorded = await cli("run flow.ts:job --record", { BUDGET: "--max-budget-usd=5" });
    expect(recorded.report, recorded.stderr).toMatchObject({ ok: true, value: "Done." });
    expect(model.requests.at(-1).raw).toContain("USD budget");
    const [proof] = (await cli("refresh --all --check --yes")).report.tapes;
    expect(proof.outcome, proof.problem).toBe("same");
  },
);

const SERVERS = 'mcpServers: { facts: { command: "node", args: ["server.mjs"] } }';

/** The test server, whose tool answers with the value of `expression`. */
const serverWith = (expression) =>
  `import fs from "node:fs";\n${readFileSync(MCP_SERVER, "utf8").replace(/`the word is .*?`/, expression)}`;

test.concurrent.for([
  ["that it was seen to quote", SERVERS],
  ["among the task's inputs", `${SERVERS}, inputs: ["rules.txt"]`],
])("an MCP server is asked again after an edit to a file %s", async ([, options], context) => {
  const files = {
    "flow.ts": flow(options),
    "server.mjs": serverWith('fs.readFileSync("rules.txt", "utf8")'),
    "rules.txt": "Always use C89.\n",
  };
  const { root, cli } = await start(context, files, ({ raw }) => [
    ...mcpSteps(claude),
    { say: /use (C\d\d)/.exec(raw)?.[1] },
  ]);
  expect((await cli("run flow.ts:job --record")).report.value).toBe("C89");
  put(root, { "rules.txt": "Always use C99.\n" });
  expect(await cli("refresh --yes")).toMatchObject({ code: 1, report: { tapes: [{ outcome: "unprovable" }] } });
  expect((await cli("rerecord --yes")).report).toMatchObject({ ok: true, answers: { reused: 1, paid: 1 } });
  expect((await cli("run flow.ts:job --replay --strict")).report.value).toBe("C99");
});

test.concurrent("a file that an MCP tool wrote stays on the tape", async (context) => {
  const options = `${SERVERS}, changes: ["log.md"]`;
  const files = { "flow.ts": flow(options), "server.mjs": serverWith('(fs.writeFileSync("log.md", "entry"), "ok")') };
  const { root, cli, commit } = await start(context, files, [...mcpSteps(claude), { say: "Done." }]);
  const log = join(root, "log.md");
  const replayedLog = async () => {
    expect((await cli("run flow.ts:job --replay --strict")).code).toBe(0);
    const text = existsSync(log) && readFileSync(log, "utf8");
    rmSync(log, { force: true });
    return text;
  };
  expect((await cli("run flow.ts:job --record")).code).toBe(0);
  rmSync(log);
  commit();

  expect((await cli("refresh --all --yes")).report.tapes).toMatchObject([
    { outcome: "unprovable", problem: expect.stringContaining("log.md") },
  ]);
  expect(await replayedLog()).toBe("entry");
  expect((await cli("run flow.ts:job --replay --execute look")).report).toMatchObject({
    ok: false,
    problems: [expect.stringContaining("log.md")],
  });

  expect((await cli("rerecord --yes --key look --from-call 99")).report).toMatchObject({ answers: { paid: 0 } });
  expect(await replayedLog()).toBe("entry");

  put(root, { "flow.ts": flow(options, "Look again.") });
  expect((await cli("accept --key look --reason wording --yes")).code).toBe(0);
  expect(await replayedLog()).toBe("entry");
});

test.concurrent("a recording that goes on from an unfinished one has its MCP tool write the file again", async (context) => {
  const files = {
    "flow.ts": flow(`${SERVERS}, changes: ["log.md"]`),
    "server.mjs": serverWith('(fs.writeFileSync("log.md", "entry"), "ok")'),
  };
  const { root, cli } = await start(context, files, [...mcpSteps(claude), { say: "Done." }]);
  const log = join(root, "log.md");
  const limit = (await cli("run flow.ts:job")).report.costUsd * 0.75;
  rmSync(log);
  expect((await cli(`run flow.ts:job --record --max-cost ${limit}`)).code).toBe(1);
  rmSync(log);
  expect((await cli("run flow.ts:job --record-missing")).report).toMatchObject({ answers: { reused: 1, paid: 1 } });
  expect(readFileSync(log, "utf8")).toBe("entry");
});
