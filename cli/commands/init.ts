import type { Command } from "commander";
import type { RunnerSetup } from "../../src/upkeep/init/test-runners.ts";
import { withJson } from "../flags.ts";
import { respond } from "../print/respond.ts";

const NEXT = `
next:
  flowtape run flow.ts:hello --stub      a dry run on examples, free
  flowtape run flow.ts:hello --record    once, on the real agent; then commit tapes/
  flowtape run flow.ts:hello --replay    from then on, with no key
the workflow checks flow.ts:hello, so name your own flow in it once you have one`;

const NO_AGENT = `
no agent was found on PATH, and --record needs one: flowtape docs agents
see a recording and a replay without one: flowtape demo`;

const NEXT_FOR_TESTS = `
your tests now replay, so record them once, with your keys; then commit tapes/:
  FLOWTAPE_MODE=record npm test`;

function runnerText({ runner, file, status, line }: RunnerSetup): string {
  if (status === "manual") return `kept ${file} as it is; to tape the tests of ${runner}, add to its settings: ${line}`;
  return status === "added" ? `set up ${runner} in ${file}` : `${runner} is set up already, in ${file}`;
}

export function define(command: Command): void {
  withJson(command)
    .argument("[dir]", "the project (default: here)")
    .action((directory: string | undefined, { json }: { json?: boolean }) =>
      respond(
        json,
        async () => (await import("../../src/upkeep/init/init.ts")).init(directory),
        ({ created, kept, runners, agents }) =>
          [
            ...created.map((file) => `created ${file}`),
            ...kept.map((file) => `kept ${file}, which was there already`),
            ...runners.map(runnerText),
            ...(created.some((file) => file.endsWith("flow.ts")) ? [NEXT] : []),
            ...(agents.length === 0 ? [NO_AGENT] : []),
            ...(runners.some(({ status }) => status === "added") ? [NEXT_FOR_TESTS] : []),
          ].join("\n"),
      ),
    );
}
