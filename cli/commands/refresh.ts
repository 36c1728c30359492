import type { Command } from "commander";
import { groupBy } from "../../src/core/lists.ts";
import { clip, indent, joinLines, tally } from "../../src/core/text.ts";
import {
  type RefreshedTape,
  type RefreshOptions,
  type RefreshReport,
  refresh,
} from "../../src/upkeep/change/refresh.ts";
import { repeated, withDecks } from "../flags.ts";
import { changedPaths } from "../print/diff-text.ts";
import { askToStart, complain } from "../print/output.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withDecks(command, { surveys: false })
    .option("--all", "every tape, not only the stale ones")
    .option("--key <key>", "this tape, even if its task acts on the outside; repeats", repeated)
    .option("--kind <kind>", "every tape of this kind; repeats", repeated)
    .option("--check", "write nothing, and exit 1 if a tape would be updated")
    .option("--yes", "let tasks start their programs and agents; needed for those without a terminal")
    .action((directory, options: RefreshOptions) =>
      respond(
        (signal) =>
          refresh(directory, { ...options, signal, confirm: (tapes) => askToStart(WOULD_START, tapes, signal) }),
        (report) => describe(report, options),
      ),
    );
}

const WOULD_START = "these tasks really start programs, which can act outside the copy; their tapes show:";

const OUTCOMES = ["same", "updated", "diverged", "failed", "unprovable"] as const;

function describe({ tapes, problems, warnings, next }: RefreshReport, { check }: RefreshOptions): string {
  complain(...problems);
  const decks = [...groupBy(tapes, ({ deck }) => deck)];
  const outcomes = tally(
    OUTCOMES,
    tapes.map(({ outcome }) => outcome),
  );
  return joinLines(
    decks.map(([deck, own]) => {
      const listed = own.filter(({ outcome, why }) => outcome !== "same" || why.length > 0);
      return listed.length > 0 && [deck, listed.map(tapeLines)];
    }),
    warnings.map((warning) => `warning: ${warning}`),
    outcomes && `${outcomes}; nothing spent${check ? ", nothing written" : ""}`,
    tapes.length + problems.length === 0 && "no tape is stale",
    next.length > 0 && ["\nnext:", indent(next.join("\n"))],
  );
}

function tapeLines({ key, outcome, why, updated, problem }: RefreshedTape): string {
  const edited = clip(changedPaths(why).join("; "), 100);
  const detail = updated ? `it changes ${updated.join(", ")}` : problem;
  return joinLines(`  ${outcome.padEnd(10)} ${key}${edited && ` (${edited})`}`, detail && indent(detail, "    "));
}
