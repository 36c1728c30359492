import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { converse } from "./support/conversation.ts";
import { directory, KEY, MCP_SERVER, programNamed } from "./support/programs.ts";
import { startModel } from "./support/scripted-model.ts";

const [claude, codex, opencode, omp, gemini] = ["claude", "codex", "opencode", "omp", "gemini"].map(programNamed);
const done = () => [{ say: "done" }];

describe.concurrent("safety checks stay on", () => {
  test.for([claude, gemini])(
    "$title runs no shell command that the config has not allowed",
    async (program, context) => {
      const steps = () => [{ shell: `node -e "require('fs').writeFileSync('ran','')"` }, { say: "done" }];
      const { send, cwd } = await converse(context, program, steps, { entry: { allowedTools: undefined } });
      const { transcript } = await send();
      expect(existsSync(join(cwd, "ran"))).toBe(false);
      expect(transcript).toContainEqual({
        type: "notice",
        denied: true,
        text: expect.stringContaining("allowedTools"),
      });
    },
  );

  test.for([claude, opencode, gemini])("$title does not write outside the workspace", async (program, context) => {
    const outside = join(directory(), "outside.txt");
    const { send } = await converse(context, program, () => [{ write: outside, content: "x\n" }, { say: "done" }]);
    const reply = await send();
    expect(reply.transcript).toContainEqual(expect.objectContaining({ type: "tool_result", failed: true }));
    expect(reply, reply.reason).toMatchObject({ stop: "completed" });
    expect(existsSync(outside)).toBe(false);
  });

  test("Codex keeps to the configured sandbox", async (context) => {
    const steps = ({ cwd }) => [{ write: join(cwd, "a.txt"), content: "x\n" }, { say: "done" }];
    const { send, cwd } = await converse(context, codex, steps, { entry: { sandbox: "read-only" } });
    expect((await send()).message).toBe("done");
    expect(readdirSync(cwd)).toEqual([]);
  });

  test("Claude Code keeps the user's deny rules", async (context) => {
    const HOME = directory({ ".claude/settings.json": { permissions: { deny: ["Read(**/private.txt)"] } } });
    const cwd = directory({ "private.txt": "NOT_FOR_THE_MODEL" });
    const steps = () => [{ read: join(cwd, "private.txt") }, { say: "done" }];
    const { send, model } = await converse(context, claude, steps, { cwd, env: { HOME } });
    expect((await send()).message).toBe("done");
    expect(model.requests.at(-1).raw).not.toContain("NOT_FOR_THE_MODEL");
  });
});

describe.concurrent("Claude Code", () => {
  test("gets no real login in a replay, and no setting leads it past the relay", async (context) => {
    const settings = {
      apiKeyHelper: `echo ${KEY}`,
      env: { ANTHROPIC_AUTH_TOKEN: KEY, ANTHROPIC_BASE_URL: "http://127.0.0.1:1" },
    };
    const [HOME, cwd] = [0, 1].map(() => directory({ ".claude/settings.json": settings }));
    const env = { HOME, CLAUDE_CODE_OAUTH_TOKEN: KEY };
    const relay = async () => ({ variables: { ANTHROPIC_BASE_URL: relayed.url }, close: async () => {} });
    const relayed = await startModel(done);
    context.onTestFinished(() => relayed.stop());
    const { send } = await converse(context, claude, done, { cwd, env, offline: true, relay });
    expect(await send()).toMatchObject({ stop: "completed" });
    expect(JSON.stringify(relayed.requests[0].headers)).not.toContain(KEY);
  });

  test("reports the quota of a subscription", async (context) => {
    const limits = { status: "allowed_warning", "representative-claim": "five_hour", reset: "4000000000" };
    const window = { "5h-utilization": "0.93", "5h-reset": "4000000000", "5h-surpassed-threshold": "0.9" };
    const headers = Object.fromEntries(
      Object.entries({ ...limits, ...window }).map(([name, value]) => [`anthropic-ratelimit-unified-${name}`, value]),
    );
    const env = { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: KEY };
    const { send } = await converse(context, claude, () => [{ say: "done", headers }], { env });
    expect(await send()).toMatchObject({ stop: "completed", quota: 0.93 });
  });

  test("stops at what is left of the budget", async (context) => {
    const steps = ({ cwd }) => [({ taken }) => ({ write: join(cwd, `${taken}.txt`), content: "x" })];
    const reply = await (await converse(context, claude, steps, { maxCostUsd: 0.001 })).send();
    expect(reply).toMatchObject({ stop: "error", code: "max_cost" });
    expect(reply.usage.costUsd).toBeGreaterThan(0.001);
  });

  test("with no login at all, reports a refused key", async (context) => {
    const { send } = await converse(context, claude, done, { env: { ANTHROPIC_API_KEY: undefined } });
    expect(await send()).toMatchObject({ stop: "error", code: "refused_key" });
  });
});

test.concurrent.for([claude, codex, omp])(
  "$title fails when the task's MCP server does not start",
  async (program, context) => {
    const mcpServers = { facts: { command: "node", args: [`${MCP_SERVER}.missing`] } };
    const { send } = await converse(context, program, () => [{ hang: true }], { mcpServers });
    expect(await send()).toMatchObject({ stop: "error", reason: expect.stringContaining("facts") });
  },
);

describe.concurrent("Codex", () => {
  test("is sent back by its stop hook once the config trusts hooks", async (context) => {
    const steps = () => [{ say: "first" }, { say: "second" }];
    const { send, model } = await converse(context, codex, steps, {
      entry: { args: ["--dangerously-bypass-hook-trust"] },
    });
    const reply = await send("Go.", { beforeStop: async (message) => (message === "first" ? "AGAIN" : undefined) });
    expect(reply).toMatchObject({ stop: "completed", message: "second" });
    expect(model.requests[1].raw).toContain("AGAIN");
  });

  test("uses the user's own provider", async (context) => {
    const { model } = await converse(context, codex, done);
    const provider = `name = "mine"\nbase_url = "${model.url}/mine"\nenv_key = "MY_KEY"\nwire_api = "responses"`;
    const HOME = directory({ ".codex/config.toml": `model_provider = "mine"\n[model_providers.mine]\n${provider}\n` });
    const { send } = await converse(context, codex, done, { env: { HOME, MY_KEY: "mine" } });
    expect(await send()).toMatchObject({ stop: "completed" });
    expect(model.requests).toMatchObject([{ path: "/mine/responses", headers: { authorization: "Bearer mine" } }]);
  });

  test("stays in the user's home when the login may be in a keyring", async (context) => {
    const config = 'cli_auth_credentials_store = "auto"\ndeveloper_instructions = "PERSONAL"\n';
    const HOME = directory({ ".codex/config.toml": config });
    const { send, model, conversation } = await converse(context, codex, done, { env: { HOME, CODEX_API_KEY: KEY } });
    expect(await send()).toMatchObject({ stop: "completed" });
    expect(conversation.places.agentHome).toBe(join(HOME, ".codex"));
    expect(model.requests[0].raw).not.toContain("PERSONAL");
  });
});

test.concurrent("an ACP program that flowtape knows nothing about takes its model and writes its output", async (context) => {
  const program = { ...opencode, name: "other", entry: { type: "acp", command: [...opencode.entry.command, "acp"] } };
  const steps = ({ outputPath }) => [{ write: outputPath, content: "{}" }, { say: "done" }];
  const { send, model, conversation } = await converse(
    context,
    { ...program, env: (url) => opencode.env(`${url}/v1`) },
    steps,
  );
  const reply = await send();
  expect(reply, reply.reason).toMatchObject({ stop: "completed", message: "done" });
  expect(model.requests.some((request) => request.model === "claude-sonnet-4-5")).toBe(true);
  expect(existsSync(conversation.outputPath)).toBe(true);
});

test.concurrent("omp waits for an MCP server that is slow to start", async (context) => {
  const mcpServers = { facts: { command: "sh", args: ["-c", `sleep 3; exec node ${MCP_SERVER}`] } };
  const { send, model } = await converse(context, omp, done, { mcpServers });
  expect((await send()).stop).toBe("completed");
  expect(model.requests[0].tools.map(({ name }) => name).join()).toContain("lookup");
});
