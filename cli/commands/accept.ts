import type { Command } from "commander";
import { type Cause, causeHeading, causeId } from "../../src/core/diff/causes.ts";
import { describeDifferences } from "../../src/core/diff/diff-text.ts";
import { UsageError } from "../../src/core/errors.ts";
import { groupBy } from "../../src/core/lists.ts";
import { FLOWTAPE } from "../../src/core/process/shell.ts";
import { indent, joinLines, plural, someOf } from "../../src/core/text.ts";
import type { Difference } from "../../src/core/types/fingerprint.ts";
import type { AcceptOptions, AcceptReport } from "../../src/upkeep/accept/accept.ts";
import { accept } from "../../src/upkeep/index.ts";
import { repeated, splitArguments, withDecksAndCommand } from "../flags.ts";
import { changedPaths } from "../print/diff-text.ts";
import { askToGoAhead, complain, print, wantsJson } from "../print/output.ts";
import { respond } from "../print/respond.ts";

type Flags = AcceptOptions & { verbose?: boolean };

export function define(command: Command): void {
  withDecksAndCommand(command, "after --: what runs your tests, to accept their tapes")
    .option("--cause <id>", "every tape of this cause, which freshness names; repeats", repeated)
    .option("--key <key>", "this stale tape; repeats", repeated)
    .requiredOption("--reason <text>", "why the old answers will do; each tape keeps it")
    .option("--yes", "ask nothing: take every difference, and let tasks start their programs and agents")
    .option("--verbose", "name every tape")
    .action((_directory, _words, flags: Flags) => {
      const { directory, tests } = splitArguments(command);
      const output = wantsJson() ? "stderr" : undefined;
      return respond(
        (signal) => {
          const confirm = (causes: Cause[]) => ask(causes, flags, signal);
          return accept(directory, { ...flags, command: tests, signal, confirm }, { output });
        },
        (report) => describe(report, flags, tests !== undefined),
      );
    });
}

async function ask(causes: Cause[], flags: Flags, signal: AbortSignal): Promise<boolean> {
  print(causesText(causes, flags));
  if (flags.yes || (flags.cause && !flags.key)) return true;
  if (process.stdin.isTTY) return askToGoAhead(signal);
  throw new UsageError(
    "needs_consent",
    "nothing was accepted, as there is no terminal to ask on",
    "to accept these differences, add --yes",
  );
}

/** Each difference is shown whole, and once. */
function causesText(causes: Cause[], flags: Flags): string {
  const shown = new Set<string>();
  const differenceText = (difference: Difference) => {
    const edit = causeId([difference]);
    const text = shown.has(edit)
      ? `${difference.path}, as above`
      : describeDifferences([difference], { isWhole: true });
    shown.add(edit);
    return indent(text);
  };
  return joinLines(causes.map((cause) => [causeHeading(cause, flags), cause.why.map(differenceText)]));
}

function describe(
  { accepted, causes, refused, alreadyFresh, problems }: AcceptReport,
  flags: Flags,
  wasAsked: boolean,
): string {
  const most = flags.verbose ? Number.POSITIVE_INFINITY : 3;
  const keysOf = (tapes: { key: string }[]) =>
    someOf(
      tapes.map(({ key }) => key),
      most,
    );
  for (const [reason, tapes] of groupBy(refused, (tape) => tape.reason))
    complain(`${keysOf(tapes)} cannot be accepted: ${reason}`);
  complain(...problems);
  const notRun = accepted.filter(({ keepsRequests }) => keepsRequests);
  const isSettled = accepted.length + refused.length + alreadyFresh.length + problems.length === 0;
  return joinLines(
    !wasAsked && causesText(causes, flags),
    accepted.length > most
      ? `accepted ${plural(accepted.length, "tape")}: ${keysOf(accepted)}`
      : accepted.map(({ deck, key, why }) => `accepted ${key} (${deck}): ${changedPaths(why).join(", ")}`),
    notRun.length > 0 &&
      `not run, so the requests on their tapes are the old ones, and nothing checked that their answers can stand: ${keysOf(notRun)}`,
    alreadyFresh.map((key) => `${key} is fresh already`),
    isSettled && "nothing to accept: every request has its answer",
    refused.length > 0 && `a tape that cannot be accepted needs new answers: ${FLOWTAPE} freshness`,
  );
}
