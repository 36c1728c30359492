/** Runs the command of `rerecord -- COMMAND` or `accept -- COMMAND`: under `exec`, where that is what tapes its tests. */

import { basename } from "node:path";
import { badOptions, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { FLOWTAPE, flag, flowtapeCommand } from "../../core/process/shell.ts";
import { type CommandExit, requireProgram, runCommand } from "../../run/owners/command/command-process.ts";
import { PytestPlugin } from "../../run/owners/command/tests/pytest-plugin.ts";
import { commandDeckOf, execWordsOf } from "../../run/owners/command/tests/test-decks.ts";
import type { Deck } from "../../tape/deck.ts";

/** A command's deck that holds the decks of its tests, and the flags of `exec` that they were recorded with. */
export interface OuterDeck {
  directory: string;
  flags: string[];
}

type Verb = "rerecord" | "accept";

export function checkTestCommand(
  { command, config }: { command: readonly string[]; config?: string },
  verb: Verb,
  cwd: string,
): void {
  if (!Array.isArray(command) || !command[0] || command.some((word) => typeof word !== "string"))
    throw badOptions("the command must be a list of words", `for example: ${FLOWTAPE} ${verb} -- npm test`);
  if (config !== undefined)
    throw badOptions("--config does not reach a test command", "name the config in the runner's options");
  requireProgram(command, cwd);
}

/** The deck that holds all the calls of `command` on one tape, if it has such a deck. */
export function wholeCommandDeck(found: Deck[], command: readonly string[]): OuterDeck | undefined {
  const decks = found.map((deck) => ({ directory: deck.directory, manifest: deck.intactManifest() }));
  const ofCommands = decks.filter(({ manifest }) => manifest?.type === "command");
  const own = ofCommands.find(({ manifest }) =>
    execWordsOf(manifest)?.command.every((word, at) => word === command[at]),
  );
  const meant = own ?? (decks.some(({ manifest }) => manifest?.type === "test") ? undefined : ofCommands[0]);
  return meant && { directory: meant.directory, flags: execWordsOf(meant.manifest)?.flags ?? [] };
}

/** The command's deck whose tests `command` runs. Undefined where it runs tests that tape themselves, as Vitest's do. */
export function commandDeckFor(
  decks: Deck[],
  command: readonly string[],
  cwd: string,
  verb: Verb,
): OuterDeck | undefined {
  const ofTests = decks.filter((deck) => deck.intactManifest()?.type === "test");
  const inner = ofTests.flatMap((deck) => {
    const [outer, words] = [commandDeckOf(deck), execWordsOf(deck.intactManifest())];
    return outer && words ? [{ directory: outer.directory, ...words }] : [];
  });
  const alike = inner.filter((one) => runsTheSame(one.command, command));
  const candidates = alike.length > 0 || inner.length < ofTests.length ? alike : inner;
  const [first] = candidates;
  if (isExec(command) || !first) return undefined;
  const other = candidates.find(({ directory }) => directory !== first.directory);
  if (!other) return first;
  const [one, two] = [first, other].map(({ directory }) => shownPath(directory, cwd)) as [string, string];
  throw new UsageError(
    "bad_deck",
    `both ${one} and ${two} may be this command's deck`,
    `name one: ${flowtapeCommand(verb, one, "--", command)}`,
  );
}

export function isExec(command: readonly string[]): boolean {
  return command.some((word, at) => word === "exec" && basename(command[at - 1] ?? "") === "flowtape");
}

function runsTheSame(recorded: readonly string[], given: readonly string[]): boolean {
  const isPytest = (words: readonly string[]) => words.some((word) => /^py\.?test(\.exe)?$/.test(basename(word)));
  return (isPytest(recorded) && isPytest(given)) || recorded.every((word, at) => word === given[at]);
}

export async function runTests(
  { command, maxCost, verb }: { command: readonly string[]; maxCost?: number; verb: Verb },
  { outer, decks }: { outer: OuterDeck | undefined; decks: Deck[] },
  options: Parameters<typeof runCommand>[1],
): Promise<CommandExit> {
  if (outer) {
    const exec = [
      ...[process.execPath, builtProgram("../cli/main.js"), "exec", "--allow-empty", ...outer.flags],
      ...flag(verb === "accept" ? "--replay" : "--record-missing", shownPath(outer.directory, options.cwd)),
      ...flag("--max-cost", maxCost),
    ];
    return runCommand([...exec, "--", ...command], options);
  }
  const other = decks.map(commandDeckOf).find(Boolean);
  if (!other) return runCommand(command, options);
  // If the command runs pytest after all, its calls would be paid for and not kept.
  const again = flowtapeCommand(verb, shownPath(other.directory, options.cwd), "--", command);
  const plugin = new PytestPlugin();
  const variables = {
    ...options.variables,
    ...plugin.variables(process.env),
    FLOWTAPE_REFUSE_TESTS: `flowtape: ${verb} cannot tell that this command runs pytest\n  name its deck: ${again}`,
  };
  return runCommand(command, { ...options, variables }).finally(() => plugin.remove());
}
