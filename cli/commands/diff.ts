import { type Command, Option } from "commander";
import { joinLines, plural } from "../../src/core/text.ts";
import { type DiffOptions, type DiffReport, diff } from "../../src/upkeep/read/diff.ts";
import { repeated } from "../flags.ts";
import { diffsMarkdown, diffsText } from "../print/diff-text.ts";
import { print } from "../print/output.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  command
    .argument("[old]", "a deck, or a directory of decks (default: tapes)")
    .argument("[new]", "what to compare it with")
    .option("--against <revision>", "compare this git revision with the first directory")
    .option("--key <key>", "only this tape, with its conversation; repeats", repeated)
    .option("--verbose", "every difference, with the conversations")
    .addOption(
      new Option("--format <format>", "markdown for a pull request").choices(["text", "markdown"]).default("text"),
    )
    .action((before, after, flags: Flags) =>
      respond(
        () => diff(before, after, flags),
        (report) => describe(report, flags),
        print,
      ),
    );
}

type Flags = DiffOptions & { verbose?: boolean; format: "text" | "markdown" };

function describe(report: DiffReport, flags: Flags): string {
  const { tapes } = report;
  if (flags.format === "markdown") return diffsMarkdown(report);
  if (tapes.length === 0) return "no differences";
  return joinLines(diffsText(tapes, flags), plural(tapes.length, "tape differs", "tapes differ"));
}
