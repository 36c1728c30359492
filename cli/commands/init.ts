import type { Command } from "commander";
import { FLOWTAPE, shellCommand } from "../../src/core/process/shell.ts";
import { joinLines } from "../../src/core/text.ts";
import { type InitReport, init } from "../../src/upkeep/init/init.ts";
import type { RunnerSetup } from "../../src/upkeep/init/test-runners.ts";
import { respond } from "../print/respond.ts";

const NEXT = `
next, a dry run on examples, which is free:
  ${FLOWTAPE} run flow.ts:hello --stub
--record in its place runs the real agent once, and --replay then needs no key
the workflow checks flow.ts:hello, so name your own flow in it once you have one`;

const NO_AGENT = `
no agent was found on PATH, and --record needs one
  see a recording and a replay without one: ${FLOWTAPE} demo`;

function runnerText({ runner, file, status, line, reason }: RunnerSetup): string {
  if (status === "added") return `set up ${runner} in ${file}`;
  if (status === "present") return `${runner} is set up already, in ${file}`;
  const advice = `to tape the tests of ${runner}, add to its settings: ${line}`;
  return reason ? `kept ${file} as it is: ${reason}\n  ${advice}` : `kept ${file} as it is; ${advice}`;
}

function nextSteps({ created, runners, agents, tests, untaped: others }: InitReport): string[] {
  if (!tests && others.length > 0) return [];
  if (!tests) {
    const steps = created.some((file) => file.endsWith("flow.ts")) ? [NEXT] : [];
    return agents.length === 0 ? [...steps, NO_AGENT] : steps;
  }
  const { command, taped, directory } = tests;
  const record = `  ${directory ? `${shellCommand("cd", directory)} && ` : ""}FLOWTAPE_MODE=record ${command}`;
  if (taped) return [`\n${command} now replays, so record it once, with your keys; then commit tapes/:`, record];
  const untaped = `\n${command} is not taped yet, and still makes its calls`;
  if (runners.length > 0) return [`${untaped}. Once it has the line, record it:`, record];
  return [
    `${untaped}: it starts no runner that flowtape knows`,
    `  to tape another runner: ${FLOWTAPE} docs test-runners`,
  ];
}

function describe(report: InitReport): string {
  return joinLines(
    report.created.map((file) => `created ${file}`),
    report.kept.map((file) => `kept ${file}, which was there already`),
    report.runners.map(runnerText),
    report.install && `\nthe project does not have flowtape yet, so first run: ${report.install}`,
    nextSteps(report),
    report.untaped.map(({ name, next }) => `\nnot taped: ${name}\n  if it calls a model, ${next}`),
  );
}

export function define(command: Command): void {
  command
    .argument("[dir]", "the project (default: here)")
    .action((directory) => respond(() => init(directory), describe));
}
