import type { Command } from "commander";
import { checkCases } from "../../src/cases/load/check-cases.ts";
import { type CheckOptions, check } from "../../src/index.ts";
import { strayProblem } from "../../src/run/check/report.ts";
import { guardProcess } from "../../src/run/isolate/process-guard.ts";
import { readKwargs } from "../kwargs.ts";
import { describeCheck } from "../print/check-summary.ts";
import { printJson } from "../print/output.ts";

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
