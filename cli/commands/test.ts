import { type Command, InvalidArgumentError } from "commander";
import type { CaseOptions } from "../../src/cases/load/options.ts";
import { runCases, view } from "../../src/index.ts";
import { guardProcess } from "../../src/run/isolate/process-guard.ts";
import { count, withCaseFlags } from "../flags.ts";
import { exitCodeOf, print, printJson } from "../print/output.ts";
import { printCase, suiteText } from "../print/suite-summary.ts";
import { openInBrowser, serveUntilStopped, type ViewerFlags, withViewerFlags, writePage } from "../viewer.ts";

export function define(command: Command): void {
  withCaseFlags(command)
    .option("--accept", "rewrite each expected directory from its run, and show the differences")
    .option("--guard <ref>", "fail if a case or a test was weakened since this git revision")
    .option("--neutral", "with --guard: fail if a case or a test changed at all")
    .option("--stress <time>", "repeat the cases for this long, as 90, 90s or 5m, and watch for leaks", seconds)
    .option("--stress-runs <n>", "with --stress: how many runs a round has at once; cases repeat to fill it", count)
    .option("--junit <file>", "also write the report as JUnit XML")
    .option("--ui", "then open the viewer on the results");
  withViewerFlags(command, { ui: true }).action(test);
}

function seconds(text: string): number {
  const [, figure, unit = "s"] = /^(\d+(?:\.\d+)?) ?(ms|s|m|h)?$/.exec(text) ?? [];
  if (!Number(figure)) throw new InvalidArgumentError("It must be a time, such as 90s or 5m.");
  return Number(figure) * ({ ms: 0.001, m: 60, h: 3600 }[unit] ?? 1);
}

async function test(files: string[], { ui, port, out, ...options }: CaseOptions & ViewerFlags & { ui?: boolean }) {
  const guard = guardProcess();
  const report = await runCases(files, { ...options, signal: guard.signal, onCase: printCase });
  print(suiteText(report));
  const shows = ui && !report.interrupted;
  if (shows && out !== undefined) await writePage(undefined, { suite: report, out });
  const viewer = shows && out === undefined ? await view(undefined, { suite: report, port }) : undefined;
  if (viewer) openInBrowser(viewer.url);
  await Promise.all([viewer && serveUntilStopped(viewer), printJson(report)]);
  await guard.exit(exitCodeOf(report));
}
