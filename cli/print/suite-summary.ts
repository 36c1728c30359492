import {
  type CaseReport,
  durationOf,
  type GuardReport,
  type StressReport,
  type SuiteReport,
} from "../../src/cases/report/report.ts";
import { flowtapeCommand } from "../../src/core/process/shell.ts";
import { formatBytes, formatCost, formatDuration, indent, joinLines, plural, tally } from "../../src/core/text.ts";
import { paint, print } from "./output.ts";

const COLOURS = { pass: "green", fail: "red", skipped: "yellow" } as const;
const ENDINGS = { pass: "passed", fail: "failed", skipped: "skipped" };

export function printCase(report: CaseReport): void {
  const { status, name, kind, ran, isolation, skipReason, costUsd, tries } = report;
  const facts = [
    kind,
    ran,
    tries > 1 && plural(tries, "try", "tries"),
    isolation && formatDuration(durationOf(report)),
    ran === "live" && `cost ${formatCost(costUsd)}`,
  ];
  process.stdout.write(`${paint(COLOURS[status], status.padEnd(7))} `);
  print(
    `${name.replace(/\s/g, " ")} (${facts.filter(Boolean).join(", ")})${skipReason === null ? "" : `: ${skipReason}`}`,
  );
  const details = joinLines(
    status === "fail" && `${report.file}:${report.line}`,
    report.failures,
    report.accepted.map((text) => `accepted this difference: ${text}`),
    report.warnings.map((text) => `warning: ${text}`),
    report.advice.map((text) => `advice: ${text}`),
    report.diagnostics && `diagnostics: ${report.diagnostics}`,
  );
  if (details) print(indent(details, " ".repeat(8)));
}

export function suiteText(report: SuiteReport): string {
  const { cases, unreached, guard, stress, profile } = report;
  const sources = cases.map(({ ran }) => ran);
  const endings = cases.map(({ status }) => ENDINGS[status]);
  const how = tally(["scripted", "replayed", "live"], sources);
  const ends = tally(Object.values(ENDINGS), endings) || "no case";
  const live = cases.filter(({ ran }) => ran === "live");
  const unstored = live.filter(({ status, recorded }) => status === "pass" && !recorded);
  const spent = live.length > 0 ? `cost ${formatCost(report.costUsd)}` : "nothing spent";
  const verdict = report.ok ? "ok" : "failed";
  return joinLines(
    unreached.map(({ flow, kinds }) => `not reached by these cases: ${kinds.join(", ")} (${flow})`),
    guard && guardText(guard),
    stress && stressText(stress),
    unstored.map(
      ({ runDir, deck }) => runDir && deck && `to keep its tapes: ${flowtapeCommand("promote", runDir, deck)}`,
    ),
    `${profile} ${report.interrupted ? "interrupted" : verdict}: ${ends}${how && ` (${how})`}, ${spent}, in ${formatDuration(report.durationMs)}`,
  );
}

function guardText({ ok, ref, neutral, changes }: GuardReport): string {
  return joinLines(
    `guard ${ok ? "ok" : "failed"} against ${ref}: ${plural(changes.length, "change")}`,
    changes.map(
      (one) => `  ${one.weakens || neutral ? "refused" : "allowed"} ${one.file}: ${one.case}: ${one.message}`,
    ),
  );
}

function stressText({ ok, rounds, samples, failures }: StressReport): string {
  const ends = [samples[0], samples.at(-1)];
  const span = (key: keyof StressReport["samples"][number], format: (figure: number) => string = String) =>
    ends.map((sample) => (typeof sample?.[key] === "number" ? format(sample[key]) : "–")).join(" to ");
  return joinLines(
    `stress ${ok ? "ok" : "failed"}: ${plural(rounds, "round")}; memory ${span("memoryBytes", formatBytes)}, open files ${span("fileDescriptors")}, children ${span("children")}`,
    failures.map((failure) => indent(failure)),
  );
}
