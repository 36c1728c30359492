import { FLOWTAPE } from "../../src/core/process/shell.ts";
import { indent, joinLines, plural, printable, someOf } from "../../src/core/text.ts";
import type { CheckedKind, CheckProblem, CheckReport } from "../../src/run/check/index.ts";
import { paint } from "./output.ts";

const MOST_KEYS = 6;

/** The kinds, then each fault with its place and its page of the docs, then the verdict. Safe for a terminal. */
export function describeCheck({ ok, problems, warnings, kinds, deck }: CheckReport): string {
  const widest = Math.max(0, ...kinds.map(({ kind }) => kind.length));
  const row = ({ kind, type, at, created }: CheckedKind) =>
    printable(`  ${kind.padEnd(widest)}  ${type.padEnd(8)}  ${at ?? "–"}  ${someOf(created, MOST_KEYS)}`.trimEnd());
  const section = (title: string, listed: CheckedKind[]) => listed.length > 0 && [title, listed.map(row)];
  const counts = [plural(kinds.length, "kind"), plural(problems.length, "problem"), plural(warnings.length, "warning")];
  return joinLines(
    deck && printable(`what was not given is taken from ${deck}`),
    section(
      "created so far:",
      kinds.filter(({ created }) => created.length > 0),
    ),
    section(
      "declared for later:",
      kinds.filter(({ created }) => created.length === 0),
    ),
    warnings.map((warning) => `${paint("yellow", "warning:")} ${describe(warning)}`),
    problems.map((problem) => `${paint("red", "error:")} ${describe(problem)}`),
    `check ${ok ? "ok" : "failed"}: ${counts.join(", ")}`,
  );
}

function describe({ message, at, topic }: CheckProblem): string {
  return printable(`${message}\n${indent(`${at ? `at ${at}; ` : ""}see: ${FLOWTAPE} docs ${topic}`)}`);
}
