import { expect, test } from "vitest";
import { readRole } from "../../src/agents/role.ts";
import { directory } from "./support.ts";

// biome-ignore lint/suspicious/noTemplateCurlyInString: the plugin format's own placeholder
const ROOT = "${CLAUDE_PLUGIN_ROOT}";

test("reads the instructions, the model and the servers", () => {
  const root = directory({
    "agents/reviewer.md": `\ufeff---\r\nname: r\r\ndescription: Use when: asked: twice\r\nmodel: opus\r\n---\r\n\r\nRun ${ROOT}/lint.\r\n---\r\nEnd.\r\n`,
    ".mcp.json": JSON.stringify({ mcpServers: { a: { command: `${ROOT}/a` } } }),
    ".claude-plugin/plugin.json": JSON.stringify({ name: "p", mcpServers: { b: { url: "http://127.0.0.1:1" } } }),
  });
  expect(readRole(root, "reviewer")).toEqual({
    instructions: `Run ${root}/lint.\n---\nEnd.`,
    asWritten: `Run ${ROOT}/lint.\n---\nEnd.`,
    model: "opus",
    mcpServers: { a: { command: `${root}/a` }, b: { url: "http://127.0.0.1:1" } },
  });
});

test.each(["Review.", "---\n---\nReview.", "---\nmodel: inherit\n---\nReview."])("%j names no model", (text) => {
  expect(readRole(directory({ "agents/r.md": text }), "r")).toEqual({
    instructions: "Review.",
    asWritten: "Review.",
    mcpServers: {},
  });
});

test.each([
  [{}, "reviwer", 'did you mean "reviewer"?'],
  [{ "outside.md": "x" }, "../outside", 'no role "../outside"'],
  [{ "agents/reviewer.md": "---\nname: r\nReview." }, "reviewer", "no closing ---"],
  [{ "agents/reviewer.md": "---\nname: r\n---\n" }, "reviewer", "holds no instructions"],
  [{ ".mcp.json": "{" }, "reviewer", ".mcp.json: it is not valid JSON"],
  [{ ".mcp.json": '{"a":{"command":"x","arg":[]}}' }, "reviewer", 'did you mean "args"?'],
])("%j, role %s, is refused", (files, role, message) => {
  expect(() => readRole(directory({ "agents/reviewer.md": "Review.", ...files }), role)).toThrow(message);
});
