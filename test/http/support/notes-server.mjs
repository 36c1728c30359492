// An MCP server on the real SDK. It serves stdio, or with PORT set, HTTP. Each start and each note goes to the file LOG.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const log = (line) => appendFileSync(process.env.LOG ?? "server.log", `${line}\n`);
const answer = (text) => ({ content: [{ type: "text", text }] });

function notes() {
  const server = new McpServer({ name: "notes", version: "1.0.0" });
  let count = 0;
  server.registerTool("add", { inputSchema: { text: z.string() } }, ({ text }) => {
    log(text);
    if (text === "die") process.exit(3);
    if (text === "print") console.log("debugging");
    if (text === "who")
      return answer([process.argv[2], process.env.TENANT, process.env.NOTES_API_KEY].join(" ").trim());
    return answer(`note ${++count}: ${text}`);
  });
  server.registerTool("survey", {}, async ({ _meta, sendNotification }) => {
    const params = { progressToken: _meta.progressToken, progress: 1 };
    await sendNotification({ method: "notifications/progress", params });
    const { roots } = await server.server.listRoots();
    return answer(`surveyed ${roots[0].name}`);
  });
  return server;
}

log("started");
if (process.env.PORT) {
  const sessions = new Map();
  const http = createServer(async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const onsessioninitialized = (id) => sessions.set(id, transport);
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await notes().connect(transport);
    }
    await transport.handleRequest(request, response);
  }).listen(0, "127.0.0.1", () => console.log(http.address().port));
} else await notes().connect(new StdioServerTransport());
