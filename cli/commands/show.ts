import type { Command } from "commander";
import { repeated, withJson } from "../flags.ts";
import { printVerbatim } from "../print/output.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withJson(command)
    .argument("[path]", "a tape's file, a deck, a directory of decks, or a run directory (default: tapes)")
    .argument("[key...]", "the tapes to print whole")
    .option("--key <key>", "the same, as a flag; repeats", repeated)
    .option("--all", "print every tape whole")
    .action(
      (
        path: string | undefined,
        named: string[],
        { json, all, key = [] }: { json?: boolean; all?: boolean; key?: string[] },
      ) =>
        respond(
          json,
          async () => (await import("../../src/upkeep/read/show.ts")).show(path, { key: [...named, ...key] }),
          async ({ decks }) => {
            const { deckText, tapeText } = await import("../print/tape-text.ts");
            const isWhole = all || named.length + key.length > 0 || decks.flatMap(({ tapes }) => tapes).length === 1;
            const texts = decks.flatMap((deck) => [
              ...(json ? [] : isWhole ? deck.tapes.map(tapeText) : [deckText(deck)]),
              ...deck.corrupt.map(({ problem }) => problem),
            ]);
            return [...texts, ...(isWhole || json ? [] : ["for one tape in full, add --key KEY"])].join("\n\n");
          },
          printVerbatim,
        ),
    );
}
