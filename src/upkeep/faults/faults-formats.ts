/** A sweep's report for a terminal, a pull request and GitHub's annotations. */

import { describeDifferences } from "../../core/diff/diff-text.ts";
import { indent, joinLines, plural, someOf, tally } from "../../core/text.ts";
import { annotation, block, code } from "../markdown.ts";
import { type FaultsReport, findingsOf, placeOf } from "./report.ts";
import { OUTCOMES } from "./verdict.ts";

type Finding = ReturnType<typeof findingsOf>[number];

function heading(trials: Finding, quote = (text: string) => text): string {
  const [{ outcome, request }] = trials;
  const places = [...new Set(trials.map(placeOf))].map(quote);
  const faults = [...new Set(trials.map(({ fault }) => fault))];
  return `${outcome}: ${someOf(places, 3)} (${quote(request)}) after ${faults.join(", ")}`;
}

function details([first]: Finding, margin = "  "): string {
  const what = first.problem ?? describeDifferences(first.why, { most: 3, margin });
  return `with ${placeOf(first)}=${first.fault}:${first.problem ? " " : "\n"}${what}`;
}

function summary({ trials }: FaultsReport): string {
  const outcomes = tally(
    [...OUTCOMES, "allowed"],
    trials.map(({ outcome, allowed }) => (allowed ? "allowed" : outcome)),
  );
  return `${plural(trials.length, "trial")}${outcomes && `: ${outcomes}`}; ${plural(findingsOf(trials).length, "finding")}; nothing spent`;
}

function notes({ skipped, trials }: FaultsReport): string[] {
  const open = trials.filter(({ outcome }) => outcome === "unrecorded");
  const places = someOf([...new Set(open.map(placeOf))], 3);
  return [
    ...skipped.map(({ deck, key, reason }) => `not tried: ${key ?? deck}: ${reason}`),
    ...(open[0]
      ? [
          `not judged: a fault at ${places} led to a request that has no recorded answer\n  see what it sent: ${open[0].command}`,
        ]
      : []),
  ];
}

function allowance(finding: Finding): string {
  const allow = [...new Set(finding.map(({ kind, fault }) => JSON.stringify(`${kind}=${fault}`)))];
  return `if it is meant, add to the config: faults: { allow: [${allow.join(", ")}] }`;
}

export function faultsText(report: FaultsReport): string {
  const findings = findingsOf(report.trials);
  return joinLines(
    findings.map((finding) => [
      heading(finding),
      indent(`${details(finding)}\nrepeat it: ${finding[0].command}\n${allowance(finding)}`),
    ]),
    notes(report),
    report.problems,
    summary(report),
  );
}

export function faultsMarkdown(report: FaultsReport): string {
  const findings = findingsOf(report.trials).flatMap((finding) => [
    `### ${heading(finding, code)}`,
    block(details(finding, ""), "diff"),
    block(finding[0].command, "sh"),
  ]);
  const rest = [...report.problems, ...notes(report)];
  return [
    "## flowtape faults",
    summary(report),
    ...findings,
    ...(rest.length > 0 ? [block(rest.join("\n"), "text")] : []),
  ].join("\n\n");
}

export function faultsAnnotations(report: FaultsReport): string {
  return joinLines(
    findingsOf(report.trials).map((finding) =>
      annotation(
        "error",
        heading(finding),
        `${details(finding)}\nrepeat it: ${finding[0].command}`,
        `${finding[0].deck}/deck.json`,
      ),
    ),
    report.problems.map((problem) => annotation("error", "flowtape", problem)),
    [...notes(report), summary(report)].map((note) => annotation("notice", "flowtape", note)),
  );
}
