import type { Command } from "commander";
import type { AcceptOptions } from "../../src/upkeep/change/accept.ts";
import { repeated, withDecks } from "../flags.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withDecks(command)
    .requiredOption("--key <key>", "the changed tape; repeats", repeated)
    .requiredOption("--reason <text>", "why the edit is harmless; the tape keeps it")
    .action((directory: string | undefined, { json, ...options }: AcceptOptions & { json?: boolean }) =>
      respond(
        json,
        async (signal) => (await import("../../src/upkeep/change/accept.ts")).accept(directory, { ...options, signal }),
        ({ accepted, alreadyFresh }) =>
          [
            ...accepted.map(
              ({ deck, key, why }) =>
                `accepted ${key} (${deck}): ${[...new Set(why.map(({ path }) => path))].join(", ")}`,
            ),
            ...alreadyFresh.map((key) => `${key} is fresh already`),
          ].join("\n"),
      ),
    );
}
