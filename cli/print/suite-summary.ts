import type { CaseReport, GuardReport, StressReport, SuiteReport } from "../../src/cases/report/report.ts";
import { shellCommand } from "../../src/core/process/shell.ts";
import { formatBytes, formatCost, formatDuration, indent, plural } from "../../src/core/text.ts";
import { paint, print } from "./output.ts";

const COLOURS = { pass: "green", fail: "red", skipped: "yellow" } as const;

export function printCase(report: CaseReport): void {
  const { status, name, kind, ran, isolation, skipReason, costUsd, tries } = report;
  const facts = [
    kind,
    ran,
    tries > 1 && plural(tries, "try", "tries"),
    isolation && formatDuration(isolation.setupMs + isolation.runMs + isolation.cleanupMs),
    ran === "live" && `cost ${formatCost(costUsd)}`,
  ];
  process.stdout.write(`${paint(COLOURS[status], status.padEnd(7))} `);
  print(
    `${name.replace(/\s/g, " ")} (${facts.filter(Boolean).join(", ")})${skipReason === null ? "" : `: ${skipReason}`}`,
  );
  const details = [
    ...(status === "fail" ? [`${report.file}:${report.line}`] : []),
    ...report.failures,
    ...report.accepted.map((text) => `accepted this difference: ${text}`),
    ...report.warnings.map((text) => `warning: ${text}`),
    ...report.advice.map((text) => `advice: ${text}`),
    ...(report.diagnostics === null ? [] : [`diagnostics: ${report.diagnostics}`]),
  ];
  for (const text of details) print(indent(text, " ".repeat(8)));
}

export function printSuite(report: SuiteReport): void {
  const { cases, counts, unreached, guard, stress, profile } = report;
  const having = (ran: CaseReport["ran"]) => cases.filter((one) => one.ran === ran).length;
  for (const { flow, kinds } of unreached) print(`not reached by these cases: ${kinds.join(", ")} (${flow})`);
  if (guard) printGuard(guard);
  if (stress) printStress(stress);
  for (const { ran, status, runDir, deck, recorded } of cases) {
    if (ran === "live" && status === "pass" && !recorded && runDir && deck)
      print(`to keep its tapes: ${shellCommand("flowtape", "promote", runDir, deck)}`);
  }
  const how = tally({ scripted: having("scripted"), replayed: having("replayed"), live: having("live") });
  const ends = tally({ passed: counts.pass, failed: counts.fail, skipped: counts.skipped }) || "no case";
  const spent = having("live") > 0 ? `cost ${formatCost(report.costUsd)}` : "nothing spent";
  const verdict = report.interrupted ? "interrupted" : report.ok ? "ok" : "failed";
  print(`${profile} ${verdict}: ${ends}${how && ` (${how})`}, ${spent}, in ${formatDuration(report.durationMs)}`);
}

/** The counts that are not zero, as in "2 passed, 1 failed". */
function tally(counts: Record<string, number>): string {
  return Object.entries(counts)
    .flatMap(([label, count]) => (count > 0 ? [`${count} ${label}`] : []))
    .join(", ");
}

function printGuard({ ok, ref, neutral, changes }: GuardReport): void {
  print(`guard ${ok ? "ok" : "failed"} against ${ref}: ${plural(changes.length, "change")}`);
  for (const change of changes)
    print(`  ${change.weakens || neutral ? "refused" : "allowed"} ${change.file}: ${change.case}: ${change.message}`);
}

function printStress({ ok, rounds, samples, failures }: StressReport): void {
  const ends = [samples[0], samples.at(-1)];
  const span = (key: keyof StressReport["samples"][number], format: (figure: number) => string = String) =>
    ends.map((sample) => (typeof sample?.[key] === "number" ? format(sample[key]) : "–")).join(" to ");
  print(
    `stress ${ok ? "ok" : "failed"}: ${plural(rounds, "round")}; memory ${span("memoryBytes", formatBytes)}, open files ${span("fileDescriptors")}, children ${span("children")}`,
  );
  for (const failure of failures) print(indent(failure));
}
