import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { CLI, createProject } from "../support/project.ts";

const SERVER = fileURLToPath(new URL("support/notes-server.mjs", import.meta.url));

const CLIENT = `
  import { Client } from "@modelcontextprotocol/sdk/client/index.js";
  import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
  import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
  import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

  export const server = ["node", ${JSON.stringify(SERVER)}];
  export const standIn = (...flags) => ["node", ${JSON.stringify(CLI)}, "mcp", ...flags, "--", ...server];

  /** Returns all that the client heard, in order. */
  export async function session(to, notes) {
    const heard = [];
    const client = new Client({ name: "test", version: String(Math.random()) }, { capabilities: { roots: {} } });
    client.setRequestHandler(ListRootsRequestSchema, () => {
      heard.push("asked for roots");
      return { roots: [{ uri: "file:///srv/docs", name: "docs" }] };
    });
    const [command, ...args] = to;
    await client.connect(
      typeof to === "string" ? new StreamableHTTPClientTransport(new URL(to)) : new StdioClientTransport({ command, args }),
    );
    try {
      for (const text of notes) {
        const call = text === "survey" ? { name: text } : { name: "add", arguments: { text } };
        const { content } = await client.callTool(call, undefined, { onprogress: () => heard.push("progress") });
        heard.push(content[0].text);
      }
    } finally {
      await client.close();
    }
    return heard;
  }
`;

const script = (body) => `
  import { withTape } from "flowtape";
  import { server, session, standIn } from "./client.mjs";
  const notes = process.argv.slice(2);
  const taped = (body) => withTape({ deck: "tapes/t", name: "one" }, body);
  console.log(JSON.stringify(await ${body}));
`;

function projectWith(files) {
  const ignored = { ".gitignore": "node_modules\nserver.log\n" };
  return createProject({ "client.mjs": CLIENT, ...ignored, ...files }, { packages: ["@modelcontextprotocol/sdk"] });
}

const cloned = (project) => project.commit().clone().link("@modelcontextprotocol/sdk");
const inMode = (FLOWTAPE_MODE, env = {}) => ({ env: { FLOWTAPE_MODE, ...env } });

test("flowtape mcp records a stdio server, and stands in for it with notifications and requests in their place", async () => {
  const project = projectWith({ "main.mjs": script(`session(standIn(process.env.HOW, "tapes/notes"), notes)`) });
  const heard = ["note 1: a", "progress", "asked for roots", "surveyed docs", "note 2: a"];
  expect(await project.node(["main.mjs", "a", "survey", "a"], { env: { HOW: "--record" } })).toMatchObject({
    json: heard,
  });
  const clone = cloned(project);
  expect(await clone.node(["main.mjs", "a", "survey", "a"], { env: { HOW: "--replay" } })).toMatchObject({
    json: heard,
  });
  // Every id is now one lower than it was.
  expect((await clone.node(["main.mjs", "survey"], { env: { HOW: "--replay" } })).json).toEqual(heard.slice(1, 4));
  const miss = await clone.node(["main.mjs", "b"], { env: { HOW: "--replay" } });
  expect(miss.stderr).toMatch(
    /no recorded answer to POST mcp:\/\/notes-server\/tools\/call[\s\S]*flowtape mcp --record/,
  );
  expect(clone.exists("server.log")).toBe(false);
});

test("with no flag it joins the tape of the test that started it", async () => {
  const project = projectWith({ "main.mjs": script("taped(() => session(standIn(), notes))") });
  expect(await project.node(["main.mjs", "a"], inMode("record"))).toMatchObject({ json: ["note 1: a"], stderr: "" });
  const clone = cloned(project);
  expect(await clone.node(["main.mjs", "a"])).toMatchObject({ json: ["note 1: a"], stderr: "" });
  expect(await clone.node(["main.mjs", "b"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no recorded answer"),
  });
  expect(clone.exists("server.log")).toBe(false);
});

test("a replay that starts a server for real says so", async () => {
  const project = projectWith({ "main.mjs": script("taped(() => session(server, notes))") });
  const { json, stderr } = await project.node(["main.mjs", "a"]);
  expect(json).toEqual(["note 1: a"]);
  expect(stderr).toContain("the MCP server notes-server is not taped, so this replay reaches it for real");
});

test.for([
  ["dies", "die", "the MCP server notes-server exited with code 3 before it answered tools/call"],
  ["prints to stdout", "print", 'wrote a line that is not JSON-RPC, which is not taped: "debugging"'],
])("a server that %s gets a clear error, and the answers before it are kept", async ([, note, message]) => {
  const project = projectWith({ "main.mjs": script(`taped(() => session(standIn("--stateless"), notes))`) });
  const failed = await project.node(["main.mjs", "a", note], inMode("record"));
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  project.remove("server.log");
  expect((await project.node(["main.mjs", "a", "b"], inMode("record-missing"))).json).toEqual([
    "note 1: a",
    "note 1: b",
  ]);
  expect(project.read("server.log")).toBe("started\nb\n");
});

test.for([
  ["starts over against a server that keeps state", "", ["note 1: a", "note 2: c"], "started\na\nc\n"],
  ["goes on against a stateless server", '"--stateless"', ["note 1: a", "note 1: c"], "started\nc\n"],
])("rerecord %s", async ([, flag, value, log]) => {
  const project = projectWith({
    "flow.ts": `
      import { task } from "flowtape";
      import { session, standIn } from "./client.mjs";
      const note = task("note", { run: () => session(standIn(${flag}), ["a", "b"]) });
      export const notes = () => note();
    `,
  });
  const env = `env: { LOG: ${JSON.stringify(project.path("server.log"))} }`;
  project.edit("client.mjs", "{ command, args }", `{ command, args, ${env} }`);
  expect((await project.cli("run flow.ts:notes --record")).code).toBe(0);
  project.write({ "server.log": "" });
  expect((await project.cli("refresh --all --yes --json")).json.tapes).toMatchObject([{ outcome: "same" }]);
  project.edit("flow.ts", '"b"', '"c"');
  const { code, stderr } = await project.cli("rerecord --yes");
  expect(code, stderr).toBe(0);
  expect(stderr.includes("never saw the calls that were played")).toBe(flag === "");
  expect(project.read("server.log")).toBe(log);
  expect((await project.cli("run flow.ts:notes --replay --strict --json")).json.value).toEqual(value);
});

test("refresh proves a function task that calls a server after an edit to its code, but not to its inputs", async () => {
  const project = projectWith({
    "rules.txt": "one",
    "flow.ts": `
      import { task } from "flowtape";
      import { session, standIn } from "./client.mjs";
      const note = task("note", { inputs: ["rules.txt"], run: () => session(standIn(), ["a"]) });
      export const notes = () => note();
    `,
  });
  const refreshed = async () => (await project.cli("refresh --yes --json")).json.tapes;
  expect((await project.cli("run flow.ts:notes --record")).code).toBe(0);
  project.edit("client.mjs", "asked for roots", "was asked for roots");
  expect(await refreshed()).toMatchObject([{ outcome: "same" }]);
  project.write({ "rules.txt": "two" });
  expect(await refreshed()).toMatchObject([{ outcome: "unprovable", problem: expect.stringContaining("rules.txt") }]);
});

async function httpServer(project) {
  const { child, output } = project.start("node", [SERVER], { env: { PORT: "0" } });
  await once(child.stdout, "data");
  return { child, env: { URL: `http://127.0.0.1:${output.stdout.trim()}/mcp` } };
}

test("an HTTP client is matched by method and params, whatever its ids", async () => {
  const project = projectWith({
    "flowtape.config.json": { http: { hosts: ["localhost/mcp"] } },
    "main.mjs": script("taped(() => session(process.env.URL, notes))"),
  });
  const { child, env } = await httpServer(project);
  const recording = await project.node(["main.mjs", "a", "b"], inMode("record", env));
  expect(recording).toMatchObject({ json: ["note 1: a", "note 2: b"], stderr: "" });
  child.kill();
  expect(await cloned(project).node(["main.mjs", "b"], { env })).toMatchObject({ json: ["note 2: b"], stderr: "" });
});

test("a replay that reaches a local HTTP server says how to tape it", async () => {
  const project = projectWith({ "main.mjs": script("taped(() => session(process.env.URL, notes))") });
  const { env } = await httpServer(project);
  expect((await project.node(["main.mjs", "a"], { env })).stderr).toContain(
    "to tape it, list localhost/mcp under http.hosts",
  );
});
