import type { Command } from "commander";
import { type FreshnessOptions, freshness } from "../../src/upkeep/survey/freshness.ts";
import { freshnessAnnotations, freshnessMarkdown, freshnessText } from "../../src/upkeep/survey/freshness-formats.ts";
import { repeated, withDecks, withFormats, withMaxAge } from "../flags.ts";
import { respond } from "../print/respond.ts";

const FORMATS = { text: freshnessText, markdown: freshnessMarkdown, github: freshnessAnnotations };

export function define(command: Command): void {
  withMaxAge(withDecks(command))
    .option(
      "--fail-on <statuses>",
      "exit 1 on these, or on accepted (default: changed,failed,missing,unplayable,corrupt)",
      repeated,
    )
    .option("--verbose", "name every tape and deck");
  withFormats(command, FORMATS).action(
    (directory, options: FreshnessOptions & { format: keyof typeof FORMATS; verbose?: boolean }) =>
      respond(
        (signal) => freshness(directory, { ...options, signal }),
        (report) => FORMATS[options.format](report, options),
      ),
  );
}
