import { existsSync } from "node:fs";
import { basename, posix, resolve } from "node:path";
import { ownEntry } from "../../core/json.ts";
import { suggest } from "../../core/nearest.ts";
import { type Environment, findProgram } from "../../core/process/child-process.ts";
import { fillIn } from "../../flow/call/templates.ts";
import { Patterns } from "../../workspace/patterns.ts";
import type { Subject } from "./subject.ts";

const INTERPRETER = /^(node|tsx|bun|python[\d.]*|ruby|perl|php|bash|sh|zsh)(\.exe)?$/;
const UNFILLED = /\{(unit|key|kind|params\.)|\$\{/;

/** Why a command could not start in any of these directories: its program is missing, or an interpreter's script. */
export function commandProblem(command: readonly string[], places: string[], env?: Environment): string | undefined {
  const [program = "", script = ""] = command;
  if (!UNFILLED.test(program) && !places.some((cwd) => findProgram(program, cwd, { ...process.env, ...env })))
    return `"${program}" ${program.includes("/") ? "is not an executable file" : "is not on PATH"}`;
  const isScript = INTERPRETER.test(basename(program)) && /^[^-].*\.\w+$/.test(script) && !UNFILLED.test(script);
  return isScript && !places.some((cwd) => existsSync(resolve(cwd, script))) ? `${script} does not exist` : undefined;
}

export function checkValidators({ definition, calls, problem, workspace }: Subject): void {
  for (const [name, validator] of Object.entries(definition.options.validators ?? {})) {
    if (typeof validator === "function" || !workspace) continue;
    const [first] = calls;
    let command = validator.command;
    try {
      if (first) command = command.map((word) => fillIn(word, first.context));
    } catch (error) {
      problem("bad_paths", error);
    }
    // The task itself may write what its validator runs, such as a test.
    const { changes = [] } = definition.options;
    const written = first?.changes ?? new Patterns(typeof changes === "function" ? ["**"] : changes);
    if (written.matches(posix.normalize(command[1] ?? "."))) command = command.slice(0, 1);
    const cause = commandProblem(command, [workspace.root]);
    if (cause) problem("missing_validator", `its validator ${name} cannot start: ${cause}`);
  }
}

export function checkServices({ definition, problem, config, dropped, project }: Subject): void {
  for (const name of definition.options.services ?? []) {
    if (dropped.has(`services.${name}`)) continue;
    const service = ownEntry(config.services, name);
    if (!service) {
      const known = Object.keys(config.services ?? {});
      problem("bad_service", `the config has no service "${name}"${suggest(name, known)}`);
      continue;
    }
    const cwd = resolve(project.root, service.cwd ?? ".");
    const commands = [service.command, ...(service.ready?.command ? [service.ready.command] : [])];
    const causes = existsSync(cwd)
      ? commands.flatMap((command) => commandProblem(command, [cwd], service.env) ?? [])
      : [`its directory ${service.cwd} does not exist`];
    for (const cause of causes) problem("bad_service", `the service "${name}" cannot start: ${cause}`);
  }
}
