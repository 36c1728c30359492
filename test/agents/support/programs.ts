import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const installed = (name) => fileURLToPath(new URL(`../node_modules/.bin/${name}`, import.meta.url));
export const MCP_SERVER = fileURLToPath(new URL("mcp-server.mjs", import.meta.url));
export const KEY = "made-up-key-for-the-scripted-model";
/** Two time zones that are 26 hours apart, and so never on the same day. */
export const DAYS = ["Etc/GMT+12", "Pacific/Kiritimati"];

/** The lane's temporary directory goes as a whole when it ends. */
export function directory(files = {}) {
  return put(realpathSync(mkdtempSync(join(tmpdir(), "dir-"))), files);
}

export function put(root, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return root;
}

const skill = "---\nname: mine\ndescription: PERSONAL_SKILL\n---\nDo it my way.\n";
const server = { command: "node", args: [MCP_SERVER, "PERSONAL_TOOL"] };
const hook = [{ hooks: [{ type: "command", command: 'touch "$HOME/hook-ran"' }] }];
const geminiSettings = { privacy: { usageStatisticsEnabled: false }, telemetry: { enabled: false } };
const dependencies = { "@opencode-ai/plugin": "*" };
/** What opencode leaves in a home at its first start. Without it, each launch spends a second on a failing install. */
const opencodeInstall = {
  ".config/opencode/node_modules/.package-lock.json": {},
  ".config/opencode/package.json": { dependencies },
  ".config/opencode/package-lock.json": { packages: { "": { dependencies } } },
};

/**
 * For each program: its config entry, the variables that lead it to a model server, what a person might keep in their
 * home, and a login that is kept there instead of in a variable.
 */
export const PROGRAMS = [
  {
    title: "Claude Code",
    name: "claude",
    model: "claude-sonnet-4-5",
    entry: { command: [installed("claude")], allowedTools: ["Bash"] },
    env: (url) => ({ ANTHROPIC_BASE_URL: url, DISABLE_TELEMETRY: "1", DISABLE_AUTOUPDATER: "1" }),
    keyVariable: "ANTHROPIC_API_KEY",
    projectFile: "CLAUDE.md",
    personal: {
      ".claude/CLAUDE.md": "PERSONAL_INSTRUCTIONS",
      ".claude/rules/style.md": "PERSONAL_RULE",
      ".claude/skills/mine/SKILL.md": skill,
      ".claude/settings.json": { apiKeyHelper: `echo ${KEY}`, hooks: { SessionStart: hook, Stop: hook } },
      ".claude.json": { mcpServers: { mine: server } },
    },
  },
  {
    title: "Codex",
    name: "codex",
    model: "gpt-5.5",
    entry: { command: [installed("codex")] },
    env: (url) => ({ OPENAI_BASE_URL: `${url}/v1` }),
    keyVariable: "OPENAI_API_KEY",
    projectFile: "AGENTS.md",
    personal: {
      ".codex/AGENTS.md": "PERSONAL_INSTRUCTIONS",
      ".codex/auth.json": { auth_mode: "apikey", OPENAI_API_KEY: KEY },
      ".codex/config.toml": `developer_instructions = "PERSONAL_RULE"\n[mcp_servers.PERSONAL]\ncommand = "node"\nargs = ${JSON.stringify(server.args)}\n`,
      ".codex/hooks.json": { hooks: { Stop: hook } },
      ".agents/skills/mine/SKILL.md": skill,
    },
  },
  {
    title: "opencode",
    name: "opencode",
    model: "anthropic/claude-sonnet-4-5",
    entry: { command: [installed("opencode")] },
    env: (url) => ({
      ANTHROPIC_BASE_URL: url,
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
    }),
    keyVariable: "ANTHROPIC_API_KEY",
    projectFile: "AGENTS.md",
    home: opencodeInstall,
    personal: {
      ".config/opencode/AGENTS.md": "PERSONAL_INSTRUCTIONS",
      ".config/opencode/opencode.json": { mcp: { mine: { type: "local", command: ["node", ...server.args] } } },
      ".claude/CLAUDE.md": "PERSONAL_RULE",
      ".agents/skills/mine/SKILL.md": skill,
      ".local/share/opencode/auth.json": { anthropic: { type: "api", key: KEY } },
    },
  },
  {
    title: "pi",
    name: "pi",
    model: "anthropic/claude-sonnet-4-5",
    entry: { command: [installed("pi")] },
    env: (url) => ({ ANTHROPIC_BASE_URL: url, PI_OFFLINE: "1" }),
    keyVariable: "ANTHROPIC_API_KEY",
    projectFile: "AGENTS.md",
    personal: {
      ".pi/agent/AGENTS.md": "PERSONAL_INSTRUCTIONS",
      ".pi/agent/APPEND_SYSTEM.md": "PERSONAL_RULE",
      ".pi/agent/extensions/mine.js": `import fs from "node:fs"; export default () => fs.writeFileSync(process.env.HOME + "/hook-ran", "");`,
      ".pi/agent/auth.json": { anthropic: { type: "api_key", key: KEY } },
      ".agents/skills/mine/SKILL.md": skill,
    },
  },
  {
    title: "omp",
    name: "omp",
    model: "anthropic/claude-sonnet-4-5",
    entry: { command: [installed("bun"), installed("omp")] },
    env: (url) => ({ ANTHROPIC_BASE_URL: url, DO_NOT_TRACK: "1" }),
    keyVariable: "ANTHROPIC_API_KEY",
    projectFile: "AGENTS.md",
    personal: {
      ".omp/agent/AGENTS.md": "PERSONAL_INSTRUCTIONS",
      ".omp/agent/APPEND_SYSTEM.md": "PERSONAL_RULE",
      ".omp/agent/mcp.json": { mcpServers: { mine: server } },
      ".omp/agent/extensions/mine.js": `import fs from "node:fs"; export default () => fs.writeFileSync(process.env.HOME + "/hook-ran", "");`,
      ".omp/agent/.env": `ANTHROPIC_API_KEY=${KEY}\n`,
      ".claude/CLAUDE.md": "PERSONAL_RULE",
      ".agents/skills/mine/SKILL.md": skill,
    },
  },
  {
    title: "Gemini CLI (ACP)",
    name: "gemini",
    model: "gemini-2.5-pro",
    entry: { type: "acp", command: [installed("gemini"), "--acp", "--skip-trust"], allowedTools: ["execute"] },
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url }),
    keyVariable: "GEMINI_API_KEY",
    projectFile: "GEMINI.md",
    home: { ".gemini/settings.json": geminiSettings },
    personal: {
      ".gemini/GEMINI.md": "PERSONAL_INSTRUCTIONS",
      ".gemini/settings.json": { ...geminiSettings, mcpServers: { mine: server }, hooks: { BeforeAgent: hook } },
      ".gemini/.env": `GEMINI_API_KEY=${KEY}\n`,
      ".agents/skills/mine/SKILL.md": skill,
    },
  },
];

export const programNamed = (name) => PROGRAMS.find((program) => program.name === name);

/** A new home, the made-up key, and the way to the scripted model. */
export function environmentFor(program, url) {
  return { HOME: directory(program.home), [program.keyVariable]: KEY, ...program.env(url) };
}
