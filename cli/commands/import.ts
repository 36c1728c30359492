import type { Command } from "commander";
import { plural } from "../../src/core/text.ts";
import { withJson } from "../flags.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withJson(command)
    .argument("<source>", "a run directory, or another tool's file or folder")
    .argument("<dir>", "the deck")
    .option("--name <name>", "the name that withTape plays it by (default: the file's base name)")
    .action((source: string, directory: string, { json, name }: { json?: boolean; name?: string }) =>
      respond(
        json,
        async () => (await import("../../src/upkeep/adopt/import.ts")).importTapes(source, directory, { name }),
        ({ deck, imported, notFinished, notImported, warnings }) =>
          [
            ...imported.map((key) => `imported ${key}`),
            ...notFinished.map(({ key, reason }) => `not finished: ${key}: ${reason}`),
            ...notImported.map(({ key, reason }) => `not imported: ${key}: ${reason}`),
            ...warnings.map((warning) => `warning: ${warning}`),
            `${plural(imported.length, "tape")} imported into ${deck}`,
          ].join("\n"),
      ),
    );
}
