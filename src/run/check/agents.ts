import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { agentSettings } from "../../agents/launch/settings.ts";
import { agentProblem } from "../../agents/registry.ts";
import { readRole, readSkills } from "../../agents/role.ts";
import { type Route, routeName } from "../../agents/routes.ts";
import type { McpServer } from "../../core/config/agent-config.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { ownEntry } from "../../core/json.ts";
import { type AgentSpec, agentSpecOf, settingOf } from "../../flow/call/prepare.ts";
import { commandProblem } from "./programs.ts";
import { madeUpCall, reportThrow, type Subject } from "./subject.ts";

/** Checks an agent task's plugin, routes, MCP servers and prompt. */
export async function checkAgentTask(subject: Subject): Promise<void> {
  const { definition, place, faults, config, remembered, project, workspace = project } = subject;
  if (definition.type !== "agent") return;
  const { plugin, role, ...withoutPlugin } = definition.options;
  const isSound = plugin === undefined || checkPlugin(resolve(project.root, plugin), role, subject);
  const sound = isSound ? definition : { ...definition, options: withoutPlugin };
  const spec = agentSpecOf(sound, { config, sources: project, projectRoot: project.root, ...remembered });
  const servers = Object.values(spec.mcpServers);
  for (const route of spec.routes) checkRoute(route, servers, subject);
  const fallbacks = ownEntry(config.tasks, definition.kind)?.fallbacks ?? [];
  if (spec.routes.length <= fallbacks.length)
    faults.warning("bad_route", "one of its fallbacks repeats an earlier route, and is never taken", place);
  for (const [name, server] of Object.entries(spec.mcpServers)) {
    if ("url" in server) continue;
    const cause = commandProblem([server.command, ...(server.args ?? [])], [workspace.root, project.root], server.env);
    if (cause) subject.problem("bad_plugin", `its MCP server "${name}" cannot start: ${cause}`);
  }
  await checkPrompts(subject, spec);
}

/** Whether the task can be set up with its plugin. A broken skill is reported, and does not prevent that. */
function checkPlugin(root: string, role: string | undefined, { problem, project }: Subject): boolean {
  const succeeds = (read: () => unknown) => {
    try {
      read();
      return true;
    } catch (error) {
      problem("bad_plugin", error);
      return false;
    }
  };
  if (!existsSync(root)) {
    problem("bad_plugin", `the plugin directory ${shownPath(root, project.root)} does not exist`);
    return false;
  }
  succeeds(() => readSkills(root));
  return role === undefined || succeeds(() => readRole(root, role));
}

function checkRoute(route: Route, servers: McpServer[], subject: Subject): void {
  const { problem, config, dropped, project, workspace = project } = subject;
  if (dropped.has(`agents.${route.agent}`)) return;
  const missing = agentProblem(route.agent, config, project.root);
  if (missing) problem("bad_agent", missing);
  const settings = unlessError(orError(() => agentSettings(route.agent, config)));
  if (!settings) return;
  const { type, command, env } = settings;
  const script = !missing && commandProblem(command, [workspace.root, project.root], env);
  if (script) problem("bad_agent", `the agent "${route.agent}" cannot start: ${script}`);
  const refuse = (why: string) => problem("bad_route", `its route ${routeName(route)} cannot work: ${why}`);
  if (type === "pi" && servers.length > 0) refuse("the task has MCP servers, and pi takes none");
  if (type === "codex" && servers.some((server) => server.type === "sse")) refuse("Codex takes no MCP server over SSE");
}

async function checkPrompts(subject: Subject, spec: AgentSpec): Promise<void> {
  const { definition, calls, config, project } = subject;
  const most = settingOf(config, definition.kind, "maxPromptLines") ?? Number.POSITIVE_INFINITY;
  const contexts = calls.length > 0 ? calls.map(({ context }) => context) : [madeUpCall(definition, project.root)];
  let longest = { lines: 0, key: "" };
  for (const context of contexts) {
    try {
      const lines = (await spec.instructions(context)).trimEnd().split("\n").length;
      if (lines > longest.lines) longest = { lines, key: context.key };
    } catch (error) {
      // A throw is reported only for a real call. With made-up params it proves nothing.
      if (calls.length > 0) reportThrow(error, subject, context.key);
    }
  }
  if (longest.lines <= most) return;
  const cause = `its prompt has ${longest.lines} lines, and maxPromptLines allows ${most}`;
  subject.problem("long_prompt", cause, calls.length > 0 ? longest.key : undefined);
}
