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
import type { AgentDefinition, Definition } from "../../flow/declare/definition.ts";
import { reportThrow } from "./calls.ts";
import { commandProblem } from "./programs.ts";
import type { Place } from "./report.ts";
import { type CheckContext, madeUpCall, type Subject } from "./subject.ts";

type AgentKind = Definition & AgentDefinition;

/** Checks an agent task's plugin, routes, MCP servers and prompt. */
export async function checkAgentTask(subject: Subject, checkContext: CheckContext): Promise<void> {
  const { definition, place } = subject;
  if (definition.type !== "agent") return;
  const { faults, config, project, workspace = project } = checkContext;
  const spec = agentSpecOf(withSoundPlugin(definition, place, checkContext), {
    config,
    sources: project,
    projectRoot: project.root,
    ...checkContext.remembered,
  });
  for (const route of spec.routes) checkRoute(route, spec.mcpServers, place, checkContext);
  const fallbacks = ownEntry(config.tasks, definition.kind)?.fallbacks ?? [];
  if (spec.routes.length <= fallbacks.length)
    faults.warning("bad_route", "one of its fallbacks repeats an earlier route, and is never taken", place);
  for (const [name, server] of Object.entries(spec.mcpServers)) {
    if ("url" in server) continue;
    const problem = commandProblem(
      [server.command, ...(server.args ?? [])],
      [workspace.root, project.root],
      server.env,
    );
    if (problem) faults.problem("bad_plugin", `its MCP server "${name}" cannot start: ${problem}`, place);
  }
  await checkPrompts(subject, spec, checkContext);
}

function withSoundPlugin(definition: AgentKind, place: Place, { faults, project }: CheckContext): AgentKind {
  const { plugin, role, ...rest } = definition.options;
  if (plugin === undefined) return definition;
  const root = resolve(project.root, plugin);
  const fails = (read: () => unknown) => {
    try {
      read();
      return false;
    } catch (error) {
      faults.problem("bad_plugin", error, place);
      return true;
    }
  };
  if (existsSync(root)) {
    fails(() => readSkills(root));
    if (role === undefined || !fails(() => readRole(root, role))) return definition;
  } else faults.problem("bad_plugin", `the plugin directory ${shownPath(root, project.root)} does not exist`, place);
  return { ...definition, options: rest };
}

function checkRoute(route: Route, servers: Record<string, McpServer>, place: Place, checkContext: CheckContext): void {
  const { faults, config, dropped, project, workspace = project } = checkContext;
  if (dropped.has(`agents.${route.agent}`)) return;
  const missing = agentProblem(route.agent, config, project.root);
  if (missing) faults.problem("bad_agent", missing, place);
  const settings = unlessError(orError(() => agentSettings(route.agent, config)));
  if (!settings) return;
  const { type, command, env } = settings;
  const script = !missing && commandProblem(command, [workspace.root, project.root], env);
  if (script) faults.problem("bad_agent", `the agent "${route.agent}" cannot start: ${script}`, place);
  const refuse = (why: string) =>
    faults.problem("bad_route", `its route ${routeName(route)} cannot work: ${why}`, place);
  const all = Object.values(servers);
  if (type === "pi" && all.length > 0) refuse("the task has MCP servers, and pi takes none");
  if (type === "codex" && all.some((server) => server.type === "sse")) refuse("Codex takes no MCP server over SSE");
}

async function checkPrompts(
  { definition, calls, place }: Subject,
  spec: AgentSpec,
  checkContext: CheckContext,
): Promise<void> {
  const { faults, config, project } = checkContext;
  const most = settingOf(config, definition.kind, "maxPromptLines") ?? Number.POSITIVE_INFINITY;
  const contexts = calls.length > 0 ? calls.map(({ context }) => context) : [madeUpCall(definition, project.root)];
  let longest = { lines: 0, key: "" };
  for (const context of contexts) {
    try {
      const lines = (await spec.instructions(context)).trimEnd().split("\n").length;
      if (lines > longest.lines) longest = { lines, key: context.key };
    } catch (error) {
      // A throw is reported only for a real call. With made-up params it proves nothing.
      if (calls.length > 0) reportThrow(error, place, context.key, checkContext);
    }
  }
  if (longest.lines <= most) return;
  const cause = `its prompt has ${longest.lines} lines, and maxPromptLines allows ${most}`;
  faults.problem("long_prompt", cause, place, calls.length > 0 ? longest.key : undefined);
}
