import type { Command } from "commander";
import { print, printJson, reserveStdoutForJson } from "../print/output.ts";
import { type CaseFlags, loadRunner, withCaseFlags } from "./test.ts";

export function define(command: Command): void {
  withCaseFlags(command).action(baseline);
}

async function baseline(files: string[], { json, ...options }: CaseFlags) {
  if (json) reserveStdoutForJson();
  const { library, guard, printCase, printSuite } = await loadRunner();
  const report = await library.baseline(files, {
    ...options,
    signal: guard.signal,
    onCase: (one) => printCase({ ...one, advice: [] }),
  });
  printSuite(report);
  print(report.stored.length > 0 ? `stored ${report.stored.join(", ")}` : "no case gave a measure to store");
  if (json) await printJson(report);
  await guard.exit(report.interrupted ? 130 : report.ok ? 0 : 1);
}
