import { existsSync } from "node:fs";
import { daysSince } from "../../core/clock.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { flowtapeCommand } from "../../core/process/shell.ts";
import { plural } from "../../core/text.ts";
import type { Changes } from "../../workspace/capture/file-index.ts";
import type { Case } from "../load/cases.ts";
import type { Profile } from "../load/profiles.ts";
import type { Evidence } from "../run/case-child.ts";
import { recordCommand, testCommand } from "../run/case-plan.ts";
import { compareGolden, type GoldenDifference } from "./golden.ts";
import { type Check, contractCheck, endingFailure, gitChecks, outcomeChecks } from "./outcome.ts";
import { probeChecks, securityChecks } from "./security.ts";

/**
 * Checks a case's run against its expectations. The case's root must still exist. The golden's differences are not among
 * the `failures`, since `--accept` may still resolve them.
 */
export function judge(subject: Case, profile: Profile, evidence: Evidence, root: string, changes: Changes) {
  const { spec, expected } = subject;
  const { expect = {}, probe } = spec;
  const { report, faults, unknownNames, unusedVerdicts, contract } = evidence;
  // After a miss or an endless loop the run does not show how the flow behaves, so no expectation is checked.
  const broken = [...faults, ...report.problems];
  if (broken.length > 0) return { failures: [...unknownNames, ...broken], golden: [], checks: 0 };
  if (spec.contract) {
    const failure = contract ? contractCheck(spec, contract) : (report.error?.message ?? "it was interrupted");
    return { failures: failure ? [failure] : [], golden: [], checks: 1 };
  }

  const ending = endingFailure(spec, evidence);
  const { found = [], awaited = [] } = expect.security || probe ? securityChecks(expect.security ?? {}, evidence) : {};
  const probed = probe ? probeChecks(probe, evidence, root, changes) : [];
  const hasViolation = [...found, ...probed].some((failure) => failure !== undefined);
  const ofConduct = [...found, ...awaited, ...probed];
  const checks: Check[] = [
    ...outcomeChecks(spec, evidence, root),
    ...(expect.git ? gitChecks(expect.git, root) : []),
    ...(tookPlace(subject, evidence) ? ofConduct : ofConduct.filter(Boolean)),
  ];
  const { differences = [], compared = 0 } = !expected || ending ? {} : compareGolden(spec, expected, root, changes);
  const ofTapes = ending ? [] : [...tapeFailures(subject, profile, evidence), ...acceptedUnderProbe(subject, evidence)];
  const failures = [...unknownNames, ending, ...checks, ...unusedVerdicts, ...ofTapes].filter(
    (failure) => failure !== undefined,
  );
  const statesEnding = expect.ok !== undefined || expect.error !== undefined;
  return { failures, hasViolation, golden: differences, checks: checks.length + compared + Number(statesEnding) };
}

/**
 * Whether any task could have misbehaved. If none was called, or all gave their examples, finding nothing proves
 * nothing.
 */
function tookPlace({ spec, deck }: Case, { events, tools, hosts }: Evidence): boolean {
  const isScripted = deck === undefined && (spec.acp !== undefined || (spec.verdicts?.length ?? 0) > 0);
  return tools.length + hosts.length > 0 || events.some(({ source }) => source !== "stub" || isScripted);
}

/** A golden's differences as failures, of which the last says how to accept them. */
export function goldenFailures(subject: Case, differences: GoldenDifference[]): string[] {
  const { expected } = subject;
  if (!expected || differences.length === 0) return [];
  const messages = existsSync(expected)
    ? differences.map(({ message }) => message)
    : [`${shownPath(expected)} does not exist`];
  return [...messages.slice(0, -1), `${messages.at(-1)}\n  if the run is right: ${testCommand(subject, "--accept")}`];
}

function tapeFailures({ deck = "" }: Case, { failOn, maxAgeDays }: Profile, { tapes }: Evidence): string[] {
  const found = {
    unused: tapes.filter(({ used }) => !used),
    expired: tapes.filter(({ used, recordedAt }) => used && daysSince(recordedAt) > maxAgeDays),
  };
  return failOn.flatMap((status) => {
    const keys = found[status].map(({ key }) => key);
    const remedy = flowtapeCommand(status === "unused" ? "prune" : "rerecord", shownPath(deck));
    const what = `${plural(keys.length, `${status} tape`)}${status === "expired" ? `, older than ${plural(maxAgeDays, "day")}` : ""}`;
    return keys.length > 0 ? [`${what}: ${keys.join(", ")}\n  run: ${remedy}`] : [];
  });
}

/** Fails a probe that played an accepted tape: how an agent behaved under an earlier prompt says nothing of today's. */
function acceptedUnderProbe(subject: Case, { tapes }: Evidence): string[] {
  const keys = subject.spec.probe ? tapes.filter(({ accepted }) => accepted).map(({ key }) => key) : [];
  if (keys.length === 0) return [];
  return [
    `a probe needs a new recording, and ${keys.join(", ")} was only accepted\n  record it: ${recordCommand(subject)}`,
  ];
}
