import type { Command } from "commander";
import { checkCases } from "../../src/cases/load/check-cases.ts";
import { FLOWTAPE } from "../../src/core/process/shell.ts";
import { indent, joinLines, plural, printable, someOf } from "../../src/core/text.ts";
import { type CheckOptions, check } from "../../src/index.ts";
import type { CheckedKind, CheckProblem, CheckReport } from "../../src/run/check/index.ts";
import { strayProblem } from "../../src/run/check/report.ts";
import { guardProcess } from "../../src/run/isolate/process-guard.ts";
import { readKwargs } from "../flags.ts";
import { paint, printJson } from "../print/output.ts";

export function define(command: Command): void {
  command
    .argument("<flow>", "the flow, as file.ts:export")
    .option("--kwargs <json>", "the flow's argument, or @file (default: the deck's)")
    .option("--config <file>", "default: the deck's, or flowtape.config.ts, .js, .json or .toml")
    .option("--workspace <dir>", "look for inputs in this fixture (default: the deck's)")
    .action(run);
}

async function run(flow: string, { kwargs, ...options }: CheckOptions & { kwargs?: string }) {
  const guard = guardProcess();
  const strays: unknown[] = [];
  process.on("uncaughtException", (error) => strays.push(error));
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => guard.exit(130));
  const report = await check(flow, readKwargs(kwargs), options);
  report.problems.push(...strays.map(strayProblem));
  checkCases(flow, report, options);
  report.ok = report.problems.length === 0;
  process.stdout.write(`${describeCheck(report)}\n`);
  await printJson(report);
  await guard.exit(report.ok ? 0 : 1);
}

const MOST_KEYS = 6;

/** The kinds, then each fault with its place and its page of the docs, then the verdict. Safe for a terminal. */
function describeCheck({ ok, problems, warnings, kinds, deck }: CheckReport): string {
  const widest = Math.max(0, ...kinds.map(({ kind }) => kind.length));
  const row = ({ kind, type, at, created }: CheckedKind) =>
    printable(`  ${kind.padEnd(widest)}  ${type.padEnd(8)}  ${at ?? "–"}  ${someOf(created, MOST_KEYS)}`.trimEnd());
  const section = (title: string, listed: CheckedKind[]) => listed.length > 0 && [title, listed.map(row)];
  const created = kinds.filter((kind) => kind.created.length > 0);
  const later = kinds.filter((kind) => kind.created.length === 0);
  const counts = [plural(kinds.length, "kind"), plural(problems.length, "problem"), plural(warnings.length, "warning")];
  return joinLines(
    deck && printable(`what was not given is taken from ${deck}`),
    section("created so far:", created),
    section("declared for later:", later),
    warnings.map((warning) => `${paint("yellow", "warning:")} ${describe(warning)}`),
    problems.map((problem) => `${paint("red", "error:")} ${describe(problem)}`),
    `check ${ok ? "ok" : "failed"}: ${counts.join(", ")}`,
  );
}

function describe({ message, at, topic }: CheckProblem): string {
  return printable(`${message}\n${indent(`${at ? `at ${at}; ` : ""}see: ${FLOWTAPE} docs ${topic}`)}`);
}
