import type { Command } from "commander";
import { asStarted } from "../../src/core/process/as-started.ts";
import type { CheckOptions } from "../../src/run/check/index.ts";
import { withJson } from "../flags.ts";
import { printJson, reserveStdoutForJson } from "../print/output.ts";

export function define(command: Command): void {
  command
    .argument("<flow>", "the flow, as file.ts:export")
    .option("--kwargs <json>", "the flow's argument, or @file (default: the deck's)")
    .option("--config <file>", "default: the deck's, or flowtape.config.ts, .js, .json or .toml")
    .option("--workspace <dir>", "look for inputs in this fixture (default: the deck's)");
  withJson(command).action(run);
}

async function run(flow: string, { kwargs, json, ...options }: CheckOptions & { kwargs?: string; json?: boolean }) {
  if (json) reserveStdoutForJson();
  const [{ readKwargs }, { describeCheck }, { guardProcess }, { check }] = await Promise.all([
    import("../kwargs.ts"),
    import("../print/check-summary.ts"),
    import("../../src/run/isolate/process-guard.ts"),
    import("../../src/index.ts"),
  ]);
  const guard = guardProcess();
  const strays: unknown[] = [];
  process.on("uncaughtException", (error) => strays.push(error));
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => guard.exit(130));
  const report = await check(flow, readKwargs(kwargs), options);
  const { strayProblem } = await import("../../src/run/check/report.ts");
  report.problems.push(...strays.map(strayProblem));
  const { checkCases } = await import("../../src/cases/load/check-cases.ts");
  const ofCases = checkCases(flow, report, options);
  report.problems.push(...ofCases.problems);
  report.warnings.push(...ofCases.warnings);
  report.ok = report.problems.length === 0;
  process.stdout.write(asStarted(describeCheck(report)));
  if (json) await printJson(report);
  await guard.exit(report.ok ? 0 : 1);
}
