import { badOptions } from "../../../core/errors.ts";
import { FLOWTAPE, flag } from "../../../core/process/shell.ts";
import { standInCommand } from "../../../core/process/taped-servers.ts";
import { type Mode, spends } from "../../../flow/journal/run-format.ts";
import { serverNameOf } from "../../../http/mcp/server-name.ts";
import type { ServerSettings } from "../../../http/mcp/stand-in-protocol.ts";
import { askedMode } from "../../plan/plan-flow.ts";
import { requireProgram } from "./command-process.ts";
import { type ExecOptions, type ExecReport, execAs } from "./exec.ts";

export interface McpOptions extends Pick<ExecOptions, "record" | "replay" | "recordMissing" | "config" | "runsDir"> {
  /** The server's name on the tape. Default: its script's or its package's. */
  name?: string;
  stateless?: boolean;
  /** The names of the variables that count in the server's identity. */
  variables?: string[];
}

/** Stands in for a stdio MCP server, with a deck of its own. */
export function tapeMcpServer(
  server: readonly string[],
  { name, stateless, variables, ...options }: McpOptions,
): Promise<ExecReport> {
  const deck = [options.record, options.replay, options.recordMissing].find((one) => typeof one === "string");
  if (deck === undefined)
    throw badOptions(
      "mcp needs a deck with that flag",
      `for example: ${FLOWTAPE} mcp --record tapes/files -- node server.js`,
    );
  if (spends(askedMode(options) as Mode)) requireProgram(server, process.cwd());
  const own = name ?? serverNameOf(server);
  const wordsFor = (how: string) => [
    ...["flowtape", "mcp", ...flag(how, deck), ...flag("--name", name)],
    ...flag("--variables", variables?.join()),
    ...[...(stateless ? ["--stateless"] : []), "--", ...server],
  ];
  const settings: ServerSettings = { name: own, stateless, variables, hasChosenVariables: variables !== undefined };
  return execAs(standInCommand(settings, server), { ...options, allowEmpty: true, forwardSignals: true }, { wordsFor });
}
