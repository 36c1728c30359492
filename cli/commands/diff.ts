import type { Command } from "commander";
import { plural } from "../../src/core/text.ts";
import { withJson } from "../flags.ts";
import { printVerbatim } from "../print/output.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withJson(command)
    .argument("[old]", "a deck, or a directory of decks (default: tapes)")
    .argument("[new]", "what to compare it with")
    .option("--against <revision>", "compare this git revision with the first directory")
    .action(
      (
        before: string | undefined,
        after: string | undefined,
        { json, against }: { json?: boolean; against?: string },
      ) =>
        respond(
          json,
          async () => (await import("../../src/upkeep/read/diff.ts")).diff(before, after, { against }),
          async ({ tapes }) => {
            const { tapeDiffText } = await import("../print/diff-text.ts");
            return [
              ...tapes.map(tapeDiffText),
              tapes.length === 0 ? "no differences" : `${plural(tapes.length, "tape differs", "tapes differ")}`,
            ].join("\n");
          },
          printVerbatim,
        ),
    );
}
