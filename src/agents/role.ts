import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { type McpServer, mcpServerSchema } from "../core/config/agent-config.ts";
import { messageOf, UsageError } from "../core/errors.ts";
import { orNothing } from "../core/fallible.ts";
import { byCodeUnit, shownPath } from "../core/fs/paths.ts";
import { parseJson, readTypedFile } from "../core/fs/typed-file.ts";
import { isObject, mapStrings } from "../core/json.ts";
import { onDemand } from "../core/load/on-demand.ts";
import { suggest } from "../core/nearest.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { schemaProblems } from "../core/schema-problems.ts";
import { indent } from "../core/text.ts";
import { type Fields, fields, text } from "./launch/loose-json.ts";

interface Role {
  instructions: string;
  /** The instructions before the plugin's directory is filled in. */
  asWritten: string;
  model?: string;
  mcpServers: Record<string, McpServer>;
}

export interface Skill {
  name: string;
  description: string;
  path: string;
}

const yaml = onDemand<typeof import("yaml")>("yaml");

const ROOT = /\$\{CLAUDE_PLUGIN_ROOT\}/g;
const serversSchema = z.record(z.string(), mcpServerSchema);

/** Reads `agents/<role>.md` and the MCP servers of a directory in Claude Code's plugin format. */
export function readRole(pluginDirectory: string, role: string): Role {
  const root = resolve(pluginDirectory);
  if (!existsSync(root)) throw pluginError(`the plugin directory ${shownPath(root)} does not exist`);
  const roles = namesIn(join(root, "agents")).flatMap((name) => (name.endsWith(".md") ? name.slice(0, -3) : []));
  const path = join(root, "agents", `${role}.md`);
  if (!roles.includes(role))
    throw pluginError(`no role "${role}": ${shownPath(path)} is missing${suggest(role, roles)}`);
  const { head, body } = readMarkdown(path, "the role");
  if (body === "") throw pluginError(`the role ${shownPath(path)} holds no instructions`);
  const model = head.model === "inherit" ? undefined : text(head.model);
  return { instructions: body.replace(ROOT, () => root), asWritten: body, model, mcpServers: readServers(root) };
}

/** The plugin's `skills/<name>/SKILL.md` files. */
export function readSkills(pluginDirectory: string): Skill[] {
  return namesIn(join(pluginDirectory, "skills")).flatMap((name) => {
    const path = join(pluginDirectory, "skills", name, "SKILL.md");
    if (!existsSync(path)) return [];
    const { description } = readMarkdown(path, "the skill").head;
    return { name, description: text(description)?.trim() ?? "", path };
  });
}

function namesIn(directory: string): string[] {
  return orNothing(() => readdirSync(directory).sort(byCodeUnit)) ?? [];
}

const FRONT_MATTER = /^---[ \t]*\r?\n(.*?)^-{3,}[ \t]*$/ms;

function readMarkdown(path: string, what: string): { head: Fields; body: string } {
  const text = readTypedFile(path, what, shownPath(path)).replaceAll("\r\n", "\n");
  if (!/^---[ \t]*\n/.test(text)) return { head: {}, body: text.trim() };
  if (!FRONT_MATTER.test(text)) throw pluginError(`the front matter of ${shownPath(path)} has no closing --- line`);
  return { head: frontMatterOf(text), body: text.replace(FRONT_MATTER, "").trim() };
}

/** The fields at the head of a Markdown file; none if it has no front matter. */
export function frontMatterOf(markdown: string): Fields {
  const head = FRONT_MATTER.exec(markdown)?.[1] ?? "";
  try {
    return fields(yaml().parse(head, { logLevel: "error" }));
  } catch {
    // Descriptions are often prose with bare colons, which is not YAML but which Claude Code accepts.
    return Object.fromEntries([...head.matchAll(/^([\w-]+):[ \t]*(.*?)[ \t]*$/gm)].map(([, key, text]) => [key, text]));
  }
}

function readServers(root: string): Record<string, McpServer> {
  const manifest = join(root, ".claude-plugin", "plugin.json");
  const standard = join(root, ".mcp.json");
  const declared = existsSync(manifest) ? readObject(manifest).mcpServers : undefined;
  const servers: Record<string, McpServer> = {};
  for (const source of [existsSync(standard) ? standard : [], declared ?? []].flat()) {
    const path = typeof source === "string" ? resolve(root, source) : manifest;
    const table = typeof source === "string" ? readObject(path) : source;
    const parsed = serversSchema.safeParse(fields(table).mcpServers ?? table);
    if (!parsed.success) {
      const problems = indent(schemaProblems(serversSchema, parsed.error, "mcpServers").join("\n"));
      throw pluginError(`${shownPath(path)} does not list MCP servers\n${problems}`);
    }
    Object.assign(servers, parsed.data);
  }
  return mapStrings(servers, (text) => text.replace(ROOT, () => root));
}

function readObject(path: string): Fields {
  const text = readTypedFile(path, "the plugin's file", shownPath(path));
  try {
    const value = parseJson(text);
    if (isObject(value)) return value;
    throw new Error("it does not hold an object");
  } catch (error) {
    throw pluginError(`cannot read ${shownPath(path)}: ${messageOf(error)}`);
  }
}

function pluginError(cause: string): UsageError {
  return new UsageError("bad_plugin", cause, `a plugin's layout: ${FLOWTAPE} docs agents`);
}
