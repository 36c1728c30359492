import type { Command } from "commander";
import { type FaultsOptions, faults } from "../../src/upkeep/faults/faults.ts";
import { type FaultsReport, faultsAnnotations, faultsMarkdown, faultsText } from "../../src/upkeep/faults/report.ts";
import { amount, count, repeated, splitArguments, withDecksAndCommand, withFormats } from "../flags.ts";
import { askToStart } from "../print/output.ts";
import { respond } from "../print/respond.ts";

const FORMATS = { text: faultsText, markdown: faultsMarkdown, github: faultsAnnotations };

const WOULD_START = "these really start programs, which can act outside the copy, and would get damaged answers:";

type Flags = FaultsOptions & { format: keyof typeof FORMATS };

export function define(command: Command): void {
  withDecksAndCommand(command, "after --, the command that a deck of exec is replayed with", { surveys: false })
    .option("--key <key>", "only this task, even if it acts on the outside; repeats", repeated)
    .option("--kind <kind>", "only the tasks of this kind; repeats", repeated)
    .option("--only <faults>", "only these faults, such as truncate,length", repeated)
    .option("--yes", "let the flow start its programs; needed for those without a terminal")
    .option(
      "--concurrency <n>",
      "how many trials run at once (default: one for each core, more while they wait)",
      count,
    )
    .option("--timeout <seconds>", "when a trial has hung (default: 20, and more for a slow flow)", amount);
  withFormats(command, FORMATS).action((_directory, _command, { format, ...options }: Flags) => {
    const { directory, tests } = splitArguments(command);
    return respond((signal) => {
      const confirm = (skipped: FaultsReport["skipped"]) => askToStart(WOULD_START, skipped, signal);
      return faults(directory, { ...options, command: tests, signal, onProgress: progress(), confirm });
    }, FORMATS[format]);
  });
}

/** One line that is drawn again on a terminal. A log gets a line at the start, and then every few seconds. */
function progress(): FaultsOptions["onProgress"] {
  const { isTTY } = process.stderr;
  let shownAt = Number.NEGATIVE_INFINITY;
  return (done, total) => {
    if (done === total) return void (isTTY && process.stderr.write("\r\x1b[K"));
    if (performance.now() - shownAt < (isTTY ? 100 : 5000)) return;
    shownAt = performance.now();
    process.stderr.write(isTTY ? `\r${done} of ${total} trials` : `${done} of ${total} trials\n`);
  };
}
