import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { findConfig } from "../../core/config/find-config.ts";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import { flag, flowtapeCommand } from "../../core/process/shell.ts";
import { decodeValue } from "../../fingerprint/values.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { openingManifest } from "../../run/deck/deck-directory.ts";
import { parseEntry } from "../../run/plan/entry.ts";
import type { FlowSubject, Plan } from "../../run/plan/plan.ts";
import { planFlow } from "../../run/plan/plan-flow.ts";
import { runScope } from "../../run/run-scope.ts";
import { lookAt } from "../../workspace/disk.ts";
import { executedKinds } from "../load/case-file.ts";
import { beside, type Case } from "../load/cases.ts";
import type { Profile } from "../load/profiles.ts";

/** How a case is run. The limits in `profile` are what remains of the suite's budget. */
export interface CaseSettings {
  project: string;
  runsDirectory: string;
  /** A config file that overrides every case's own. */
  config?: string;
  profile: Profile;
  signal?: AbortSignal;
  earlierCalls?: Plan["earlierCalls"];
}

/** The plan for a case's run. A case with no deck is scripted under every profile. */
export function planCase(subject: Case, { project, runsDirectory, config, profile, earlierCalls }: CaseSettings): Plan {
  const { spec, deck, file } = subject;
  const mode = deck === undefined ? "stub" : profile.mode;
  const recorded = deck === undefined ? undefined : openingManifest(deck, project, mode)?.run;
  const kwargs = spec.kwargs ?? (mode === "live" ? decodeValue(recorded?.kwargs) : undefined);
  const remembered = recorded?.config ? resolve(project, recorded.config) : undefined;
  const usesRemembered = spec.config === undefined && remembered && existsSync(remembered);
  const allowStale = profile.allowStale === true && spec.probe === undefined;
  const modeOptions = {
    stub: { stub: true },
    live: {},
    record: { record: deck },
    replay: { replay: deck },
    "record-missing": { recordMissing: deck },
  };
  const options = {
    ...modeOptions[mode],
    ...(spends(mode) && { maxCost: profile.maxCost, maxLaunches: profile.maxLaunches }),
    execute: mode === "live" || mode === "record" ? [] : executedKinds(spec),
    ...(mode !== "live" && { strict: spec.probe !== undefined || (profile.strict && !allowStale), allowStale }),
    fault: spec.faults,
    workspace: subject.setup ?? spec.setup ?? recorded?.workspace ?? undefined,
    config: config ?? (usesRemembered ? remembered : configOf(subject, project)),
    agent: recorded?.agent,
    model: subject.model ?? recorded?.model,
    runsDir: runsDirectory,
  };
  const entry = parseEntry(spec.flow, dirname(file));
  const flow: FlowSubject = { type: "flow", entry, kwargs: kwargs === undefined ? undefined : { value: kwargs } };
  // A case must not inherit the mode or deck of a run or test that is going on around it.
  const plan = runScope.with({ run: undefined }, () => planFlow(subject.runName, project, flow, options));
  const git = (spec.git ?? recorded?.git) || undefined;
  return { ...plan, scratch: true, git, earlierCalls, recordWith: recordCommand(subject) };
}

/** The command that runs this case alone. */
export function testCommand({ file, name }: Case, ...flags: string[]): string {
  return flowtapeCommand("test", shownPath(file), flag("--case", name), flags);
}

export function recordCommand(subject: Case): string {
  return testCommand(subject, "--profile", "record", "--confirm-provider-usage");
}

/** A case's config file: the one that it names, else the nearest one from its file up to the project. */
export function configOf(subject: Case, project: string): string | undefined {
  if (subject.spec.config !== undefined) return beside(subject, subject.spec.config);
  for (let at = dirname(subject.file); ; at = dirname(at)) {
    const found = findConfig(at);
    if (found || !pathWithin(project, at)) return found ?? findConfig(project);
  }
}

/** The paths of other cases, which `--accept` of `subject` must not rewrite. They may share its golden. */
export function pathsOfOthers(subject: Case, all: readonly Case[]): string[] {
  return (subject.expected ? all : [])
    .flatMap(({ file, deck, setup, expected }) => [file, deck, setup, expected !== subject.expected && expected])
    .filter((path) => typeof path === "string");
}

/** A problem for each path that the case needs and that is missing or unsuitable. */
export function pathProblems(subject: Case, project: string, foreign: readonly string[] = []): string[] {
  const { spec, file, deck, flowFile: flow, setup, expected } = subject;
  const at = (path: string | undefined) => path && beside(subject, path);
  const mayLackOutput = spec.expect?.failures?.includes("missing_output");
  const needed = {
    flow,
    config: at(spec.config),
    setup,
    outputFile: mayLackOutput ? undefined : at(spec.contract?.outputFile),
  };
  const problems = Object.entries(needed).flatMap(([key, path]) =>
    path === undefined || existsSync(path)
      ? []
      : [`its ${key} ${shownPath(path)} does not exist; paths are relative to the case file`],
  );
  if (expected === undefined) return problems;
  const held = [file, flow, project, setup, deck, ...foreign].find(
    (path) => path !== undefined && pathWithin(expected, path) !== undefined,
  );
  const isFile = existsSync(expected) && !lookAt(`${expected}/`);
  if (held || isFile)
    problems.push(
      `expected must be a directory of its own, and ${shownPath(expected)} ${held ? `holds ${shownPath(held)}` : "is a file"}`,
    );
  return problems;
}
