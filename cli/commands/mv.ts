import type { Command } from "commander";
import { badOptions } from "../../src/core/errors.ts";
import { FLOWTAPE } from "../../src/core/process/shell.ts";
import { joinLines } from "../../src/core/text.ts";
import { type MvOptions, type MvReport, mv } from "../../src/upkeep/change/mv.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  command
    .argument("<deck>", "a deck; with --kind, --key or --name also a directory of decks")
    .argument("[new-deck]", "where the whole deck goes")
    .option("--kind <old>", "rename a task's kind")
    .option("--key <old>", "rename a key, with its later calls")
    .option("--name <old>", "rename a test, or a command's tape")
    .option("--to <new>", "the new kind, key or name")
    .action((deck, newDeck, options) => respond(() => run(deck, newDeck, options), describe));
}

function run(deck: string, newDeck: string | undefined, options: Partial<MvOptions>): Promise<MvReport> {
  const renames = (options.kind ?? options.key ?? options.name) !== undefined;
  const [to, surplus] = renames ? [options.to, newDeck] : [newDeck, options.to];
  if (to !== undefined && surplus === undefined) return mv(deck, { ...options, to });
  const form = renames || options.to ? "DECK --kind OLD --to NEW (or --key, or --name)" : "OLD_DECK NEW_DECK";
  throw badOptions("mv renames tapes, or moves a deck", `write: ${FLOWTAPE} mv ${form}`);
}

function describe({ moved, commands }: MvReport): string {
  return joinLines(
    moved.map(({ from, to }) => `moved ${from} to ${to}`),
    moved.length === 0 && "renamed the tapes inside other tapes",
    commands.length > 0 && "\na task may have used its old name; check its tape at no cost:",
    commands.map((command) => `  ${command}`),
  );
}
