import { readFileSync, statSync } from "node:fs";
import { badOptions } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { groupBy, total } from "../../core/lists.ts";
import { joinLines, printable } from "../../core/text.ts";
import { type CaseReport, durationOf, refusedChanges, type SuiteReport } from "./report.ts";

type Row = Pick<CaseReport, "name" | "file" | "status" | "failures"> & Partial<CaseReport>;

/** Refuses to overwrite any file but an earlier JUnit report, because `--junit a.cases.yaml` is an easy slip. */
export function checkReportPath(path: string): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats || (stats.isFile() && /^\s*($|(<\?xml[^>]*>\s*)?<testsuites?[\s/>])/.test(readFileSync(path, "utf8"))))
    return;
  throw badOptions(
    `${shownPath(path)} is no JUnit report, and --junit would replace it`,
    "name a new file, as in --junit junit.xml",
  );
}

/** The report as JUnit XML: a suite for each case file, and one more for the guard and the stress run. */
export function junitOf({ cases, guard, stress, interrupted }: SuiteReport): string {
  const rows: Row[] = [...cases];
  const addRow = (name: string, failures: string[]) =>
    rows.push({ name, file: "flowtape", status: failures.length > 0 ? "fail" : "pass", failures });
  if (guard) addRow(`guard against ${guard.ref}`, refusedChanges(guard));
  if (stress) addRow("stress", stress.failures);
  if (interrupted) addRow("the whole run", ["it was interrupted"]);
  const suites = [...groupBy(rows, ({ file }) => file)].flatMap(([name, own]) => [
    `  <testsuite${attributes({ name, ...totals(own) })}>`,
    ...own.flatMap(testcase),
    "  </testsuite>",
  ]);
  const root = `<testsuites${attributes({ name: "flowtape", ...totals(rows) })}>`;
  return ['<?xml version="1.0" encoding="UTF-8"?>', root, ...suites, "</testsuites>", ""].join("\n");
}

function testcase(row: Row): string[] {
  const { name, file, line, status, failures, ran, kind, advice = [], warnings = [] } = row;
  const output = joinLines(
    ran && `${kind}, ${ran}`,
    advice.map((text) => `advice: ${text}`),
    warnings.map((text) => `warning: ${text}`),
  );
  const failure = `<failure${attributes({ message: failures[0]?.split("\n")[0] })}>${escaped(failures.join("\n"))}</failure>`;
  const inner = [
    status === "fail" && failure,
    status === "skipped" && `<skipped${attributes({ message: row.skipReason ?? undefined })}/>`,
    output && `<system-out>${escaped(output)}</system-out>`,
  ];
  return [
    `    <testcase${attributes({ name, classname: file, file, line, time: totals([row]).time })}>`,
    ...inner.filter(Boolean).map((element) => `      ${element}`),
    "    </testcase>",
  ];
}

function totals(rows: Row[]) {
  const having = (status: string) => rows.filter((row) => row.status === status).length;
  const ms = total(rows.map(durationOf)) ?? 0;
  return {
    tests: rows.length,
    failures: having("fail"),
    errors: 0,
    skipped: having("skipped"),
    time: (ms / 1000).toFixed(3),
  };
}

function attributes(values: Record<string, string | number | undefined>): string {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return given.map(([name, value]) => ` ${name}="${escaped(String(value)).replaceAll("\n", "&#10;")}"`).join("");
}

function escaped(text: string): string {
  return printable(text)
    .replace(/[\ufffe\uffff\p{Surrogate}]/gu, "\ufffd")
    .replace(/[&<>"]/g, (char) => `&#${char.charCodeAt(0)};`);
}
