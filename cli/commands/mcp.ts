import type { Command } from "commander";
import { ancestorsVariable } from "../../src/core/process/process-tree.ts";
import { OWN_VARIABLES } from "../../src/core/process/taped-servers.ts";
import { RELAY_VARIABLE } from "../../src/core/types/relay.ts";
import { serverNameOf } from "../../src/http/mcp/server-name.ts";
import type { McpOptions } from "../../src/run/owners/command/mcp.ts";
import { complain } from "../print/output.ts";

export function define(command: Command): void {
  command
    .usage("[options] -- <command...>")
    .argument("<command...>", "the server's program and its arguments, after --")
    .option("--record <dir>", "start the server, and keep its answers in this deck")
    .option("--replay <dir>", "answer from this deck; the server is not started")
    .option("--record-missing [dir]", "answer what the deck can, and record the rest")
    .option("--name <name>", "the server's name on the tape (default: its script's or its package's)")
    .option("--stateless", "no call depends on an earlier one, so some may be played and others sent")
    .option("--variables <names>", "the variables that decide the server's answers, with commas between them", namesIn)
    .option("--config <file>", "default: flowtape.config.ts, .js, .json or .toml")
    .action(run);
}

function namesIn(list: string): string[] {
  return list.split(/[\s,]+/).filter(Boolean);
}

/** Stdout is the protocol's, so nothing else is printed there. */
async function run(server: string[], options: McpOptions): Promise<void> {
  if (!(options.record ?? options.replay ?? options.recordMissing)) return join(server, options);
  const [{ tapeMcpServer }] = await Promise.all([
    import("../../src/run/owners/command/mcp.ts"),
    import("../../src/index.ts"),
  ]);
  const report = await tapeMcpServer(server, options);
  complain(...report.problems);
  await new Promise((done) => process.stderr.write("", done));
  process.exit(report.ok ? 0 : 1);
}

/** Joins the tape of the task or test that started this process. With none, the server simply runs. */
async function join(server: string[], { name, stateless, variables }: McpOptions): Promise<void> {
  const { relayOnPath } = await import("../../src/http/preload/node-shim.ts");
  const address = process.env[RELAY_VARIABLE] ?? ancestorsVariable(RELAY_VARIABLE) ?? relayOnPath(process.env);
  if (address) {
    const { standIn } = await import("../../src/http/mcp/stand-in.ts");
    const own = process.env[OWN_VARIABLES];
    const hasChosenVariables = variables !== undefined;
    variables ??= own === undefined ? undefined : namesIn(own);
    return standIn(address, { name: name ?? serverNameOf(server), stateless, variables, hasChosenVariables }, server);
  }
  const { requireProgram, runCommand } = await import("../../src/run/owners/command/command-process.ts");
  requireProgram(server, process.cwd());
  process.stderr.write("flowtape: no task or test started this MCP server, so it runs untaped\n");
  process.exit((await runCommand(server, { cwd: process.cwd(), variables: {}, forwardSignals: true })).code ?? 1);
}
