import type { Command } from "commander";
import { type ShowReport, show } from "../../src/upkeep/read/show.ts";
import { repeated } from "../flags.ts";
import { wantsJson } from "../print/output.ts";
import { respond } from "../print/respond.ts";
import { deckText, tapeText } from "../print/tape-text.ts";

export function define(command: Command): void {
  command
    .argument("[path]", "a tape's file, a deck, a directory of decks, or a run directory (default: tapes)")
    .option("--key <key>", "print this tape whole; repeats", repeated)
    .option("--all", "print every tape whole")
    .action((path, { all, key }) =>
      respond(
        () => show(path, { key }),
        (report) => describe(report, all || key),
      ),
    );
}

function describe({ decks }: ShowReport, wantsWhole: boolean): string {
  const problems = decks.flatMap(({ corrupt }) => corrupt.map(({ problem }) => problem));
  const tapes = decks.flatMap((deck) => deck.tapes);
  if (wantsJson()) return problems.join("\n\n");
  if (wantsWhole || tapes.length === 1) return [...tapes.map(tapeText), ...problems].join("\n\n");
  return [...decks.map(deckText), ...problems, "for one tape in full, add --key KEY"].join("\n\n");
}
