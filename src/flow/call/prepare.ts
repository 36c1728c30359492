import { resolve } from "node:path";
import type { z } from "zod";
import { readRole } from "../../agents/role.ts";
import { overridden, type Route, routesFor } from "../../agents/routes.ts";
import type { RunContext } from "../../context/run-context.ts";
import type { Declared } from "../../context/task-backend.ts";
import { type Awaitable, andThen } from "../../core/awaitable.ts";
import type { Config } from "../../core/config/config.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { pathWithin } from "../../core/fs/paths.ts";
import { ownEntry } from "../../core/json.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { indent } from "../../core/text.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import { Patterns, UNIGNORED } from "../../workspace/patterns.ts";
import type { AgentDefinition, Definition } from "../declare/definition.ts";
import type { CallContext } from "../declare/options.ts";
import { parseWith } from "./parse.ts";
import { resolveGlobs } from "./templates.ts";

/** A call whose params have been accepted. */
export interface Prepared {
  definition: Definition;
  context: CallContext;
  inputs: Patterns;
  changes: Patterns;
}

/** What an agent task needs for a launch: its routes, limits, MCP servers, plugin and instructions. */
export interface AgentSpec extends NonNullable<Declared["agent"]> {
  routes: [Route, ...Route[]];
  instructions(context: CallContext): Awaitable<string>;
  /** Rendered instructions, without the path of a plugin that lies outside the project. */
  portable(instructions: string): string;
}

/** An agent task's spec, with its instructions as rendered for one call. */
export type InstructedAgent = { spec: AgentSpec; instructions: string };

const NO_PATHS = new Patterns([]);

export function prepare(
  definition: Definition,
  given: CallContext,
  run?: Pick<RunContext, "workspace" | "fork">,
): Awaitable<Prepared> {
  const { options, problems, kind } = definition;
  if (problems.length > 0) {
    throw new FlowtapeError(
      "bad_declaration",
      `the declaration of ${kind} is wrong: ${problems.join("; ")}`,
      `the options: ${FLOWTAPE} docs flows`,
    );
  }
  return andThen(parseParams(options.params, given.params), ({ params }) => {
    const context = { ...given, params };
    const lent = run?.workspace.lend(context) ?? context;
    const patterns = (option: "inputs" | "changes") =>
      options[option] && new Patterns(resolveGlobs(option, options[option], lent));
    const inputs = patterns("inputs") ?? NO_PATHS;
    const changes = patterns("changes") ?? (run?.fork ? UNIGNORED : NO_PATHS);
    return { definition, context, inputs, changes };
  });
}

function parseParams(schema: z.core.$ZodType | undefined, params: unknown): Awaitable<{ params: unknown }> {
  if (!schema) return { params };
  return andThen(parseWith(schema, params, "params"), ({ value, problems }) => {
    if (problems.length === 0) return { params: value };
    // A call with no params is accepted where `{}` would be, as when every field is optional.
    if (params === undefined) return parseParams(schema, {});
    const [first, ...more] = problems;
    throw new FlowtapeError("bad_params", [first, ...more.map((problem) => indent(problem))].join("\n"));
  });
}

export function agentSpecOf(
  { kind, options }: Definition & AgentDefinition,
  run: Pick<RunContext, "config" | "sources" | "projectRoot" | "agent" | "model">,
): AgentSpec {
  const plugin = options.plugin === undefined ? undefined : locatePlugin(options.plugin, run);
  const role = plugin !== undefined && options.role !== undefined ? readRole(plugin, options.role) : undefined;
  const routes = overridden(
    routesFor(kind, { agent: options.agent, model: options.model ?? role?.model }, run.config),
    run,
  );
  return {
    route: routes[0],
    routes,
    timeoutMs: settingOf(run.config, kind, "timeoutMs", options.timeoutMs),
    maxTurns: settingOf(run.config, kind, "maxTurns", options.maxTurns),
    retries: options.retries,
    corrections: options.corrections,
    plugin,
    mcpServers: { ...role?.mcpServers, ...options.mcpServers },
    portable(instructions) {
      if (!role || plugin === undefined) return instructions;
      if ([run.sources.root, run.projectRoot].some((root) => pathWithin(root, plugin) !== undefined))
        return instructions;
      return role.asWritten + instructions.slice(role.instructions.length);
    },
    instructions(context) {
      const { instructions = "" } = options;
      return andThen(typeof instructions === "function" ? instructions(context) : instructions, (own: unknown) => {
        if (typeof own === "string")
          return [role && fillRole(role.instructions, context), own].filter(Boolean).join("\n\n");
        throw new FlowtapeError("bad_declaration", `instructions gave ${typeof own}`, "it must give a string");
      });
    },
  };

  /** A role's text is the same for every call. If the task has no instructions, its unit and params are added. */
  function fillRole(text: string, { unit, params }: CallContext): string {
    if (options.instructions !== undefined) return text;
    const stated = params === undefined ? "" : JSON.stringify(encodeValue(params, "params", { sorted: true }), null, 2);
    return [text, unit && `Unit: ${unit}`, stated && `Params:\n${stated}`].filter(Boolean).join("\n\n");
  }
}

/** A scratch copy holds nothing from outside the project, so such a plugin is found from the project itself. */
function locatePlugin(given: string, { sources, projectRoot }: Pick<RunContext, "sources" | "projectRoot">): string {
  const path = resolve(sources.root, given);
  return pathWithin(sources.root, path) === undefined ? resolve(projectRoot, given) : path;
}

/** The config's entry for the kind wins, then the declaration, then the config's defaults. */
export function settingOf(
  config: Config,
  kind: string,
  name: "timeoutMs" | "backoffMs" | "maxTurns" | "maxPromptLines",
  declared?: number,
): number | undefined {
  return ownEntry(config.tasks, kind)?.[name] ?? declared ?? config.defaults?.[name];
}
