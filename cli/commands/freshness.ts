import { type Command, Option } from "commander";
import type { FreshnessOptions } from "../../src/upkeep/survey/freshness.ts";
import { repeated, withDecks, withMaxAge } from "../flags.ts";
import { respond } from "../print/respond.ts";

type Flags = FreshnessOptions & { json?: boolean; format: "text" | "markdown" | "github" };

export function define(command: Command): void {
  withMaxAge(withDecks(command))
    .option("--fail-on <statuses>", "exit 1 on these (default: changed,failed,missing,unplayable,corrupt)", repeated)
    .addOption(
      new Option("--format <format>", "markdown for a pull request, github for annotations")
        .choices(["text", "markdown", "github"])
        .default("text"),
    )
    .action((directory: string | undefined, { json, format, ...options }: Flags) =>
      respond(
        json,
        async (signal) =>
          (await import("../../src/upkeep/survey/freshness.ts")).freshness(directory, { ...options, signal }),
        async (report) => {
          const formats = await import("../../src/upkeep/survey/freshness-formats.ts");
          return {
            text: formats.freshnessText,
            markdown: formats.freshnessMarkdown,
            github: formats.freshnessAnnotations,
          }[format](report);
        },
      ),
    );
}
