#!/usr/bin/env node
import { readFileSync } from "node:fs";
import module from "node:module";
import { Command, CommanderError } from "commander";
import { FlowtapeError, messageOf, UsageError } from "../src/core/errors.ts";
import { addAccept } from "./commands/accept.ts";
import { addBaseline } from "./commands/baseline.ts";
import { addCheck } from "./commands/check.ts";
import { addDiff } from "./commands/diff.ts";
import { addDocs } from "./commands/docs.ts";
import { addExec } from "./commands/exec.ts";
import { addFreshness } from "./commands/freshness.ts";
import { addImport } from "./commands/import.ts";
import { addInit } from "./commands/init.ts";
import { addPromote } from "./commands/promote.ts";
import { addPrune } from "./commands/prune.ts";
import { addRerecord } from "./commands/rerecord.ts";
import { addRun } from "./commands/run.ts";
import { addShow } from "./commands/show.ts";
import { addTest } from "./commands/test.ts";
import { addVerify } from "./commands/verify.ts";
import { addView } from "./commands/view.ts";
import { complain, printJson } from "./output.ts";

// Node 22 and later can keep compiled code between runs. A check writes no file at all.
if (process.argv[2] !== "check") (module as { enableCompileCache?: () => void }).enableCompileCache?.();

const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));

const program = new Command("flowtape")
  .description("Record an agent pipeline once, replay it offline, and record again only what went stale.")
  .version(version)
  .showHelpAfterError("  see the commands and their flags: flowtape --help")
  .exitOverride();

const commands = [
  addRun,
  addCheck,
  addFreshness,
  addRerecord,
  addAccept,
  addImport,
  addPromote,
  addShow,
  addDiff,
  addVerify,
  addPrune,
  addExec,
  addTest,
  addBaseline,
  addView,
  addInit,
  addDocs,
];
// A command's file declares its flags and loads the library only when it runs, which keeps --help quick.
for (const add of commands) add(program);
for (const command of program.commands)
  command.showHelpAfterError(`  see its flags: flowtape ${command.name()} --help`);

try {
  await program.parseAsync();
} catch (error) {
  const isUsage = error instanceof UsageError || error instanceof CommanderError;
  if (error instanceof CommanderError && error.exitCode === 0) process.exit(0);
  if (!(error instanceof CommanderError)) {
    const isExplained = error instanceof FlowtapeError || process.env.FLOWTAPE_DEBUG === undefined;
    complain(isExplained ? messageOf(error) : String((error as Error).stack));
  }
  const ownArguments = process.argv.slice(0, process.argv.includes("--") ? process.argv.indexOf("--") : undefined);
  if (ownArguments.includes("--json")) {
    const { code = "failed", name = "Error" } = error as { code?: string; name?: string };
    await printJson({ ok: false, error: { name, code, message: messageOf(error) } });
  }
  process.exit(isUsage ? 2 : 1);
}
