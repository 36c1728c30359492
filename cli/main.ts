#!/usr/bin/env node
import module from "node:module";
import { Command, CommanderError } from "commander";

const require = module.createRequire(import.meta.url);

/** The commands, by job. Each has a file in `commands/` that defines its flags. Only the one that is named is loaded. */
const GROUPS = {
  "Every day:": {
    run: "run a flow: live, recording its tapes, or replaying them",
    freshness: "say which tapes are stale, and why; spends nothing",
    refresh: "mend the stale tapes that need no new answer; spends nothing",
    rerecord: "record the stale tapes again, and pay only for the requests that differ",
    view: "see decks, runs and tapes in a browser",
  },
  "Get started:": {
    init: "set up your test runner, or write a first flow, and add a GitHub Actions workflow",
    demo: "record, replay and mend an example in a temporary folder, with no agent or key",
    docs: "print a page of the manual, or list the topics",
  },
  "Tape other programs:": {
    exec: "run any command with its model traffic recorded or replayed",
    mcp: "stand in for a stdio MCP server, recording or replaying it",
  },
  "Test a flow:": {
    check: "find a flow's mistakes without starting a task or writing a file",
    test: "run cases: scenarios, goldens, contracts and probes",
    faults: "try every way a provider fails on each recorded call; spends nothing",
    baseline: "run cases, and store their calls, tokens, cost and time",
  },
  "Review tapes:": {
    show: "print a deck, or a tape with its attempts, output, file diffs and transcript",
    diff: "compare two decks, or a deck with a git revision",
    verify: "check decks as files: format, blobs, lineage, secrets, names; only reads",
  },
  "Look after decks:": {
    accept: "declare an edit harmless: its tape is fresh again, with no new recording",
    mv: "rename the tapes of a kind, a key or a test, or move a deck; they keep their answers",
    prune: "list unused tapes and orphan blobs, and delete them with --yes",
    import: "make tapes of a run directory, or of a nock, Polly, HAR, undici or VCR-style recording",
    promote: "make a deck of a passing live run, after a trial strict replay",
  },
};

// Node 22 and later can cache compiled code on disk. Not for `check`, which promises to write no file.
if (process.argv[2] !== "check") (module as { enableCompileCache?: () => void }).enableCompileCache?.();

const program = new Command("flowtape")
  .description(
    "Record the model calls of your tests or your agent pipeline once, replay them offline, and record again only what went stale.",
  )
  .version(require("flowtape/package.json").version)
  .configureHelp({ subcommandTerm: (command) => command.name() })
  .exitOverride()
  .hook("preAction", async (_, command) => {
    const flags = command.opts();
    if (flags.json) (await import("./print/output.ts")).reserveStdoutForJson();
    // The other flags go to the library as its options, and this is none of those.
    delete flags.json;
  });

const named = process.argv.slice(2).find((word) => Object.values(GROUPS).some((group) => Object.hasOwn(group, word)));
for (const [heading, commands] of Object.entries(GROUPS)) {
  for (const [name, description] of Object.entries(commands)) {
    const command = program.command(name).description(description).helpGroup(heading);
    if (name === named) (await import(/* @vite-ignore */ `./commands/${name}.js`)).define(command);
    // The stdout of `mcp` belongs to its protocol.
    if (name !== "mcp") command.option("--json", "print one JSON document on stdout, and all else on stderr");
  }
}
program.commandsGroup("Get started:").helpCommand(true);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError && error.exitCode === 0) process.exit(0);
  const { reportFailure } = await import("./print/failure.ts");
  process.exit(await reportFailure(error, program.args[0] === named ? named : undefined));
}
