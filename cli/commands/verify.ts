import type { Command } from "commander";
import { plural } from "../../src/core/text.ts";
import { withJson } from "../flags.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withJson(command)
    .argument("[dir]", "a deck, or a directory of decks (default: tapes)")
    .action((directory: string | undefined, { json }: { json?: boolean }) =>
      respond(
        json,
        async () => (await import("../../src/upkeep/read/verify.ts")).verify(directory),
        ({ decks, tapes, blobs, problems, warnings }) =>
          [
            ...problems.map(({ message }) => `error: ${message}`),
            ...warnings.map((warning) => `warning: ${warning}`),
            `read ${plural(decks, "deck")}, ${plural(tapes, "tape")} and ${plural(blobs, "blob")}: ${plural(problems.length, "problem")}`,
          ].join("\n"),
      ),
    );
}
