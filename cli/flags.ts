import { statSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { badOptions, messageOf, UsageError } from "../src/core/errors.ts";
import { parseJson, readTypedFile } from "../src/core/fs/typed-file.ts";

/** Parsers of flag values, and the flags that several commands share. */

export function amount(text: string): number {
  const value = Number(text.replace(/^\$/, ""));
  if (text.trim() === "" || !Number.isFinite(value) || value < 0)
    throw new InvalidArgumentError("It must be a number, 0 or more.");
  return value;
}

export function count(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number, 0 or more.");
  return Number(text);
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function withSpendingLimits(command: Command): Command {
  return command
    .option("--max-cost <usd>", "spend no more than this, or fail", amount)
    .option("--max-launches <n>", "start an agent at most this many times", count);
}

/** The directory argument and the flags of a command that replays decks to learn today's fingerprints. */
export function withDecks(command: Command, { surveys = true } = {}): Command {
  command
    .argument("[dir]", "a deck, or a directory of decks (default: tapes)")
    .option("--config <file>", "use this config in place of each deck's own");
  const lists = "where tests and commands left the lists of what they used (default: runs)";
  return surveys ? command.option("--runs-dir <dir>", lists) : command;
}

export function withMaxAge(command: Command): Command {
  return command.option("--max-age <days>", "how old a tape may be (default: 30)", amount);
}

export function withRecordingFlags(command: Command): Command {
  return command
    .option("--concurrency <n>", "how many tasks run at once (default: 4)", count)
    .option("--record-max-file-mb <mb>", "keep larger files by hash only (default: 4)", amount)
    .option("--keep-failures", "let a failed task replace an ok tape")
    .option("--preflight", "probe each route before its first launch");
}

/** What `test` and `baseline` share. */
export function withCaseFlags(command: Command): Command {
  command
    .argument("[files...]", "case files, or directories to search for *.cases.yaml (default: the project)")
    .option("--profile <name>", "replay (default), record, live, dev-live, ci-replay, ci-live, or one from the config")
    .option("--confirm-provider-usage", "let a profile that spends do so")
    .option("--allow-stale", "play a stale tape with a warning, and do not fail its case")
    .option("--case <name>", "only cases with this in their name; repeats, takes *", repeated)
    .option("--shard <i/n>", "only every n-th case, from the i-th")
    .option("--concurrency <n>", "how many cases run at once (default: one for each core, at most 8)", count)
    .option("--config <file>", "use this config for every case")
    .option("--runs-dir <dir>", "where run directories go (default: runs)");
  return withSpendingLimits(command);
}

/** `--format`, with one choice for each of these ways to print a report. */
export function withFormats(
  command: Command,
  formats: { text: unknown; markdown: unknown; github?: unknown },
): Command {
  const description = `markdown for a pull request${formats.github ? ", github for annotations" : ""}`;
  return command.addOption(new Option("--format <format>", description).choices(Object.keys(formats)).default("text"));
}

/** As `withDecks`, with a command after `--`. `splitArguments` tells the two apart. */
export function withDecksAndCommand(command: Command, description: string, { surveys = true } = {}): Command {
  return withDecks(command, { surveys }).usage("[options] [dir] [-- command...]").argument("[command...]", description);
}

/** Commander does not tell which arguments came after `--`, so they are counted from the end. */
export function splitArguments(command: Command): { directory?: string; tests?: string[] } {
  const dashes = process.argv.indexOf("--");
  const tests = dashes < 0 ? undefined : process.argv.slice(dashes + 1);
  const [directory, ...extra] = command.args.slice(0, command.args.length - (tests?.length ?? 0));
  if (extra.length > 0)
    throw badOptions(
      `${command.name()} takes one directory, and got "${extra[0]}" too`,
      "put -- before a test command",
    );
  // `rerecord -- DIR` names a directory, as it does for every other command.
  const isDirectory =
    !directory && tests?.length === 1 && statSync(tests[0] as string, { throwIfNoEntry: false })?.isDirectory();
  if (isDirectory) return { directory: tests[0] };
  return { directory, tests: tests?.length ? tests : undefined };
}

/** Reads `--kwargs '<json>'` or `--kwargs @file`. */
export function readKwargs(given: string | undefined): unknown {
  if (given === undefined) return undefined;
  const file = given.startsWith("@") ? given.slice(1) : undefined;
  const text = file === undefined ? given : readTypedFile(file, "the kwargs file");
  const example = `pass a JSON object, as in --kwargs '{"units":["alpha"]}' or --kwargs @file.json`;
  let kwargs: unknown;
  try {
    kwargs = parseJson(text);
  } catch (error) {
    throw new UsageError("bad_kwargs", `cannot read ${file ?? "--kwargs"}: ${messageOf(error)}`, example);
  }
  if (typeof kwargs === "object" && kwargs !== null && !Array.isArray(kwargs)) return kwargs;
  throw new UsageError("bad_kwargs", `${file ?? "--kwargs"} is not an object`, example);
}
