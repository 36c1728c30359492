/** A sweep's report, and how it reads in a terminal, on a pull request and as GitHub's annotations. */

import { describeDifferences } from "../../core/diff/diff-text.ts";
import { groupBy } from "../../core/lists.ts";
import { runsDirectoryOf, State } from "../../core/state.ts";
import { indent, joinLines, plural, someOf, tally } from "../../core/text.ts";
import type { FaultName } from "../../core/types/fault.ts";
import { annotation, block, code } from "../markdown.ts";
import { isFinding, OUTCOMES, type Verdict } from "./trial.ts";

export interface FaultTrial extends Verdict {
  deck: string;
  key: string;
  /** For calls that are in no task: `flow` or `command`. */
  kind: string;
  /** From 1. Null where the fault struck an agent's task as a whole. */
  call: number | null;
  /** Such as `POST https://api.openai.com/v1/responses`. */
  request: string;
  fault: FaultName;

  /** It would be a finding, but the config allows it. */
  allowed?: true;
  /** Repeats this trial. */
  command: string;
}

export interface FaultsReport {
  /** There is no finding and no problem. */
  ok: boolean;
  trials: FaultTrial[];
  /** What was not tried. `starts` is set where that is for lack of consent, which is a problem too. */
  skipped: { deck: string; key: string | null; reason: string; starts?: string[] }[];
  /** What keeps a sweep from telling the truth, such as a clean replay that fails or differs from run to run. */
  problems: string[];
}

type Finding = [FaultTrial, ...FaultTrial[]];

/** The findings, with like ones together: those of one kind and outcome, on the same request. */
export function findingsOf(trials: readonly FaultTrial[]): Finding[] {
  const found = trials.filter(({ outcome, allowed }) => isFinding(outcome) && !allowed);
  const alike = ({ deck, kind, outcome, request }: FaultTrial) => JSON.stringify([deck, kind, outcome, request]);
  return [...groupBy(found, alike).values()] as Finding[];
}

/** Where the last sweep's report is kept for the viewer. */
export function lastSweepOf(project: string): { state: State; path: string } {
  const state = new State(runsDirectoryOf(project));
  return { state, path: state.path("faults.json") };
}

export const placeOf = ({ key, call }: FaultTrial) => (call === null ? key : `${key}#${call}`);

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
  const untried = skipped.map(({ deck, key, reason }) => `not tried: ${key ?? deck}: ${reason}`);
  const open = trials.filter(({ outcome }) => outcome === "unrecorded");
  if (!open[0]) return untried;
  const places = someOf([...new Set(open.map(placeOf))], 3);
  return [
    ...untried,
    `not judged: a fault at ${places} led to a request that has no recorded answer\n  see what it sent: ${open[0].command}`,
  ];
}

const withCommand = (finding: Finding) => `${details(finding)}\nrepeat it: ${finding[0].command}`;

function allowance(finding: Finding): string {
  const allow = [...new Set(finding.map(({ kind, fault }) => JSON.stringify(`${kind}=${fault}`)))];
  return `if it is meant, add to the config: faults: { allow: [${allow.join(", ")}] }`;
}

export function faultsText(report: FaultsReport): string {
  const findings = findingsOf(report.trials).map((one) => [
    heading(one),
    indent(`${withCommand(one)}\n${allowance(one)}`),
  ]);
  return joinLines(findings, notes(report), report.problems, summary(report));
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
    findingsOf(report.trials).map((one) =>
      annotation("error", heading(one), withCommand(one), `${one[0].deck}/deck.json`),
    ),
    report.problems.map((problem) => annotation("error", "flowtape", problem)),
    [...notes(report), summary(report)].map((note) => annotation("notice", "flowtape", note)),
  );
}
