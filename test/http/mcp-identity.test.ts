import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CLI, createProject } from "../support/project.ts";

/** Each argument is `ARGUMENT:TENANT`, and starts a server. They are asked in that order. */
const MAIN = `
  import { Client } from "@modelcontextprotocol/sdk/client/index.js";
  import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
  import { withTape } from "flowtape";
  const standIn = process.env.BARE ? [] : [${JSON.stringify(CLI)}, "mcp", "--", "node"];
  console.log(JSON.stringify(await withTape({ deck: "tapes/t", name: "one" }, async () => {
    const said = [];
    for (const [argument, TENANT] of process.argv.slice(2).map((word) => word.split(":"))) {
      const client = new Client({ name: "test", version: "1" });
      const env = { TENANT, NOTES_API_KEY: process.env.GIVEN ?? "" };
      const args = [...standIn, process.cwd() + "/server.mjs", argument];
      await client.connect(new StdioClientTransport({ command: "node", args, env }));
      const { content } = await client.callTool({ name: "add", arguments: { text: "who" } }).finally(() => client.close());
      said.push(content[0].text);
    }
    return said;
  })));
`;

async function recorded(servers, env = {}) {
  const server = readFileSync(new URL("support/notes-server.mjs", import.meta.url), "utf8");
  const files = { "main.mjs": MAIN, "server.mjs": server, ".gitignore": "node_modules\nserver.log\n" };
  const project = createProject(files, { packages: ["@modelcontextprotocol/sdk"] });
  const recording = await project.node(["main.mjs", ...servers], { env: { FLOWTAPE_MODE: "record", ...env } });
  expect(recording.code, recording.stderr).toBe(0);
  return { project, recording };
}

test("servers of one script get their own answers in any order, told apart by an argument or a variable", async () => {
  const { project } = await recorded(["a:acme", "b:acme", "a:other"]);
  const clone = project.commit().clone().link("@modelcontextprotocol/sdk");
  expect(await clone.node(["main.mjs", "a:other", "b:acme", "a:acme"])).toMatchObject({
    json: ["a other", "b acme", "a acme"],
    stderr: "",
  });
  expect(await clone.node(["main.mjs", "c:acme"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the header mcp-server"),
  });
});

test("a replay warns of a server with another argument, variable or script, and record-missing asks it anew", async () => {
  const { project } = await recorded(["staging:acme"]);
  const warning = "the MCP server server has other arguments, variables or code";
  for (const server of ["prod:acme", "staging:other"])
    expect((await project.node(["main.mjs", server])).stderr.split(warning)).toHaveLength(2);
  project.edit("server.mjs", 'join(" ")', 'join("+")');
  expect((await project.node(["main.mjs", "staging:acme"])).stderr).toContain(warning);
  await project.node(["main.mjs", "staging:acme"], { env: { FLOWTAPE_MODE: "record-missing" } });
  expect(await project.node(["main.mjs", "staging:acme"])).toMatchObject({ json: ["staging+acme+"], stderr: "" });
});

test("a secret that only the server's own variables hold stays off the tape, and a replay needs none", async () => {
  const { project } = await recorded(["a:acme"], { GIVEN: "madeupTicket5521qqZZ77ab" });
  expect(JSON.stringify(project.tree("tapes"))).not.toContain("madeupTicket");
  expect(await project.node(["main.mjs", "a:acme"])).toMatchObject({
    json: ["a acme [REDACTED:NOTES_API_KEY]"],
    stderr: "",
  });
});

test("a recording says that a server which it does not tape will be reached by a replay", async () => {
  const { recording } = await recorded(["a:acme"], { BARE: "1" });
  expect(recording.stderr).toContain("the MCP server server is not taped, so a replay reaches it for real");
});

test("a recording warns of two servers that differ only by a variable which the tape does not hold", async () => {
  const { project, recording } = await recorded(["a:acme", "a:acme", "a:other"]);
  expect(recording.stderr).not.toContain("differ only by");
  project.edit(
    "main.mjs",
    '{ TENANT, NOTES_API_KEY: process.env.GIVEN ?? "" }',
    '{ NOTES_API_KEY: "madeupTicket5521qq" + TENANT }',
  );
  const { stderr } = await project.node(["main.mjs", "a:acme", "a:other"], { env: { FLOWTAPE_MODE: "record" } });
  expect(stderr).toContain("two MCP servers named server differ only by $NOTES_API_KEY,");
});

test("a test whose server missed the played calls is told the command that records it from its start", async () => {
  const { project } = await recorded(["a:acme"]);
  const second = 'client.callTool({ name: "add", arguments: { text: "new" } })';
  project.edit("main.mjs", ".finally(", `.then(() => ${second}).finally(`);
  const { stderr } = await project.node(["main.mjs", "a:acme"], { env: { FLOWTAPE_MODE: "record-missing" } });
  expect(stderr).toContain("record it from its start: env FLOWTAPE_MODE=record node main.mjs a:acme\n");
});

test("a run warns of the variables that a command gives its server, and --variables makes them count", async () => {
  const client = `
    import json, os, subprocess, sys
    tenant, *flags = sys.argv[1:]
    env = {**os.environ, "PYTEST_CURRENT_TEST": str(os.getpid()), **({"TENANT": tenant} if tenant else {})}
    command = ["node", ${JSON.stringify(CLI)}, "mcp", *flags, "--", "node", "server.mjs"]
    server = subprocess.Popen(command, env=env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), file=server.stdin, flush=True)
    assert "result" in json.loads(server.stdout.readline())
    server.communicate()
  `.replace(/^ {4}/gm, "");
  const { project } = await recorded(["a:acme"]);
  project.write({ "client.py": client });
  const exec = (mode, ...args) => project.cli(["exec", mode, "tapes/py", "--", "python3", "client.py", ...args]);
  const run = async (...args) => {
    const { code, stderr } = await exec(...args);
    expect(code, stderr).toBe(0);
    return stderr;
  };
  for (const mode of ["--record", "--replay"]) expect(await run(mode, "")).not.toContain("warning");
  for (const mode of ["--record", "--replay"]) {
    expect(await run(mode, "acme")).toContain("the MCP server server is given $TENANT, which the tape does not hold");
    expect(await run(mode, "acme", "--variables=")).not.toContain("warning");
  }
  expect(await run("--record", "acme", "--variables", "TENNANT")).toContain("is given $TENANT,");
  for (const mode of ["--record", "--replay"])
    expect(await run(mode, "acme", "--variables", "TENANT")).not.toContain("warning");
  expect(await exec("--replay", "other", "--variables", "TENANT")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the header mcp-server"),
  });
});
