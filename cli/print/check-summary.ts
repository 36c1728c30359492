import { indent, plural, printable } from "../../src/core/text.ts";
import type { CheckProblem, CheckReport } from "../../src/run/check/index.ts";
import { paint } from "./output.ts";

const MOST_KEYS = 6;

/** The kinds, then each fault with its place and its page of the docs, then the verdict. Safe for a terminal. */
export function describeCheck({ ok, problems, warnings, kinds, deck }: CheckReport): string {
  const widest = Math.max(0, ...kinds.map(({ kind }) => kind.length));
  const rows = kinds.map(({ kind, type, at, created }) => {
    const keys =
      created.length > MOST_KEYS ? [...created.slice(0, MOST_KEYS), `${created.length - MOST_KEYS} more`] : created;
    return {
      keys,
      line: printable(`  ${kind.padEnd(widest)}  ${type.padEnd(8)}  ${at ?? "–"}  ${keys.join(", ")}`.trimEnd()),
    };
  });
  const section = (title: string, listed: typeof rows) =>
    listed.length > 0 ? [title, ...listed.map(({ line }) => line)] : [];
  const counts = [plural(kinds.length, "kind"), plural(problems.length, "problem"), plural(warnings.length, "warning")];
  return [
    ...(deck ? [printable(`what was not given is taken from ${deck}`)] : []),
    ...section(
      "created so far:",
      rows.filter(({ keys }) => keys.length > 0),
    ),
    ...section(
      "declared for later:",
      rows.filter(({ keys }) => keys.length === 0),
    ),
    ...warnings.map((warning) => `${paint("yellow", "warning:")} ${describe(warning)}`),
    ...problems.map((problem) => `${paint("red", "error:")} ${describe(problem)}`),
    `check ${ok ? "ok" : "failed"}: ${counts.join(", ")}\n`,
  ].join("\n");
}

function describe({ message, at, topic }: CheckProblem): string {
  return printable(`${message}\n${indent(`${at ? `at ${at}; ` : ""}see: flowtape docs ${topic}`)}`);
}
