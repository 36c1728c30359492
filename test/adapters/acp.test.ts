import { chmodSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { isPermitted } from "../../src/agents/adapters/acp/permissions.ts";
import { isGemini } from "../../src/agents/launch/settings.ts";
import { isAlive } from "../../src/core/process/process-tree.ts";
import { acpChild } from "../../src/testing/index.ts";
import { directory, openAgent } from "./support.ts";

const CHILD = fileURLToPath(new URL("../../dist/src/testing/acp-child.js", import.meta.url));

test("the scripted child completes with a file change, and one process holds every turn", async () => {
  const { send, cwd, conversation } = await openAgent(acpChild("complete", { write: "a/b.txt", output: "{}" }), {
    model: "m",
  });
  const first = await send(`Write to ${conversation.outputPath}`);
  expect(first).toMatchObject({ stop: "completed", message: "{}" });
  expect(first.process.methods.slice(0, 6)).toEqual([
    ...["initialize", "session/new", "session/set_config_option"],
    ...["session/prompt", "session/update", "session/request_permission"],
  ]);
  expect(readFileSync(join(cwd, "a/b.txt"), "utf8")).toBe("written by the ACP child\n");
  expect(readFileSync(conversation.outputPath, "utf8")).toBe("{}");
  const second = await send("again", 1);
  expect([second.process.pid, second.process.methods[0]]).toEqual([first.process.pid, "session/prompt"]);
  await conversation.close();
  expect(isAlive(first.process.pid)).toBe(false);
});

test("it fails on a token limit", async () => {
  expect(await (await openAgent(acpChild("token-limit"))).send()).toMatchObject({ stop: "error", code: "max_tokens" });
});

test("an abort is sent as session/cancel, and ends the process", async () => {
  // The child starts to wait only after the prompt, which nothing outside can see; so abort later each time.
  for (let delay = 300; ; delay *= 2) {
    const { send } = await openAgent(acpChild("wait"), { signal: AbortSignal.timeout(delay) });
    const reply = await send();
    expect(reply.stop).toBe("cancelled");
    if (reply.message === "") continue;
    // The abort may also cross the child's message on its way.
    if (reply.process.methods.slice(-2).join() === "session/cancel,session/update") continue;
    expect([reply.process.methods.at(-1), isAlive(reply.process.pid)]).toEqual(["session/cancel", false]);
    return;
  }
});

test("a write outside the workspace is denied", async () => {
  const outside = join(directory(), "a.txt");
  const { transcript } = await (await openAgent(acpChild("complete", { write: outside }))).send();
  expect(transcript).toContainEqual(expect.objectContaining({ type: "tool_result", failed: true }));
  expect(existsSync(outside)).toBe(false);
});

test("a mistyped scenario is named", async () => {
  expect((await (await openAgent(acpChild("wiat"))).send()).reason).toContain('did you mean "wait"?');
});

test("which calls are permitted", () => {
  const [cwd, plugin] = [directory(), directory()];
  symlinkSync(plugin, join(cwd, "link"));
  symlinkSync(join(plugin, "absent"), join(cwd, "broken"));
  const permitted = (kind, path, title = "a tool", kinds = []) =>
    isPermitted(
      { kind, title, locations: path ? [{ path }] : [] },
      { setup: { cwd, plugin, mcpServers: { facts: {} } }, settings: { allowedTools: kinds }, outputDirectory: cwd },
    );
  expect([
    permitted("edit", "new/a"),
    permitted("read", join(plugin, "a")),
    permitted("execute", "", "ls", ["execute"]),
  ]).not.toContain(false);
  expect([
    permitted("other", "", "lookup (facts MCP Server)"),
    permitted("other", "", "mcp__facts__lookup"),
  ]).not.toContain(false);
  expect([permitted("edit", "../a"), permitted("edit", "link/a"), permitted("edit"), permitted("other")]).not.toContain(
    true,
  );
  expect([permitted("edit", "broken"), permitted("edit", "broken/a")]).not.toContain(true);
  expect([permitted("execute", "a"), permitted("execute", "", "facts_x"), permitted("fetch")]).not.toContain(true);
});

test.each([
  ["true", "vertex-ai"],
  ["false", "gemini-api-key"],
])("with GOOGLE_GENAI_USE_VERTEXAI=%s, the Gemini CLI is told to log in by %s", async (value, login) => {
  const script = `#!/bin/sh\ncp "$GEMINI_CLI_HOME/.gemini/settings.json" .\nexec "${process.execPath}" "${CHILD}" complete\n`;
  const program = join(directory({ gemini: script }), "gemini");
  chmodSync(program, 0o755);
  const { cwd, send } = await openAgent({ type: "acp", command: [program], env: { GOOGLE_GENAI_USE_VERTEXAI: value } });
  expect(await send()).toMatchObject({ stop: "completed" });
  expect(JSON.parse(readFileSync(join(cwd, "settings.json"), "utf8")).security.auth.selectedType).toBe(login);
});

test.for(["http", "sse"])("an agent that takes no MCP server over %s is not given one in silence", async (type) => {
  const mcpServers = { facts: { type, url: "http://127.0.0.1:1/mcp" } };
  const reply = await (await openAgent(acpChild(), { mcpServers })).send();
  expect(reply).toMatchObject({ stop: "error", code: "unsupported", process: { methods: ["initialize"] } });
  expect(reply.reason).toContain(`no MCP server over ${type.toUpperCase()}, which "facts" needs`);
});

test("the Gemini CLI is recognised by an absolute path, also of its script or of a link", () => {
  const root = directory({ "@google/gemini-cli/dist/index.js": "" });
  const [script, link] = [join(root, "@google/gemini-cli/dist/index.js"), join(root, "assistant")];
  symlinkSync(script, link);
  const commands = [
    ["/opt/bin/gemini"],
    ["C:\\npm\\gemini.cmd"],
    ["node", script],
    [link],
    ["npx", "@google/gemini-cli"],
  ];
  expect(commands.filter((command) => !isGemini([...command, "--acp"]))).toEqual([]);
  expect([["/home/gemini/agent"], ["other", "--model", "gemini"]].filter(isGemini)).toEqual([]);
});
