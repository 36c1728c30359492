import type { Command } from "commander";
import { joinLines, plural } from "../../src/core/text.ts";
import { type DiffOptions, type DiffReport, diff } from "../../src/upkeep/read/diff.ts";
import { repeated, withFormats } from "../flags.ts";
import { diffsMarkdown, diffsText } from "../print/diff-text.ts";
import { respond } from "../print/respond.ts";

const FORMATS = { text: diffsOrNone, markdown: diffsMarkdown };

export function define(command: Command): void {
  command
    .argument("[old]", "a deck, or a directory of decks (default: tapes)")
    .argument("[new]", "what to compare it with")
    .option("--against <revision>", "compare this git revision with the first directory")
    .option("--key <key>", "only this tape, with its conversation; repeats", repeated)
    .option("--verbose", "every difference, with the conversations");
  withFormats(command, FORMATS).action((before, after, flags: Flags) =>
    respond(
      () => diff(before, after, flags),
      (report) => FORMATS[flags.format](report, flags),
    ),
  );
}

type Flags = DiffOptions & { verbose?: boolean; format: "text" | "markdown" };

function diffsOrNone({ tapes }: DiffReport, flags: Flags): string {
  if (tapes.length === 0) return "no differences";
  return joinLines(diffsText(tapes, flags), plural(tapes.length, "tape differs", "tapes differ"));
}
