import { CommanderError } from "commander";
import { explain, FlowtapeError, UsageError } from "../../src/core/errors.ts";
import { asksForJson, flowtapeCommand } from "../../src/core/process/shell.ts";
import { complain, printJson, reserveStdoutForJson } from "./output.ts";

/** Prints the error that ended a command before it had a report, and returns the exit code. */
export async function reportFailure(error: unknown, command?: string): Promise<number> {
  // Commander has already printed its own errors.
  if (!(error instanceof CommanderError)) {
    const isExplained = error instanceof FlowtapeError || process.env.FLOWTAPE_DEBUG === undefined;
    complain(isExplained ? explain(error) : String((error as Error).stack));
  } else if (error.code !== "commander.help") {
    const flags = command ? "its flags" : "the commands and their flags";
    process.stderr.write(`  see ${flags}: ${flowtapeCommand(command, "--help")}\n`);
  }
  if (asksForJson()) {
    reserveStdoutForJson();
    const { code = "failed", name = "Error" } = error as { code?: string; name?: string };
    await printJson({ ok: false, error: { name, code, message: explain(error) } });
  }
  return error instanceof UsageError || error instanceof CommanderError ? 2 : 1;
}
