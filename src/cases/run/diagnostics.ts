import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { prettyJson } from "../../core/json.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { readRunInfo, spends } from "../../flow/journal/run-format.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { type Changes, contentOf } from "../../workspace/capture/file-index.ts";
import { FIRST_COMMIT } from "../../workspace/copy/repository.ts";
import { lookAt } from "../../workspace/disk.ts";
import { git } from "../../workspace/git.ts";
import type { Case } from "../load/cases.ts";
import type { CaseReport } from "../report/report.ts";
import type { SandboxResult } from "./sandbox.ts";

const MOST_FILES = 500;
const MOST_FILE_BYTES = 16 * 2 ** 20;

/** A case whose process has ended, and whose root is still there. */
interface FinishedCase {
  plan: Plan;
  root: string;
  changes: Changes;
  result: SandboxResult;
}

/** Redacts a case's report, and writes what must outlast its root into the runs directory. */
export function leaveRecords({ runName }: Case, report: CaseReport, finished: FinishedCase): void {
  const { project, runsDirectory, mode } = finished.plan;
  const redactor = new Redactor(finished.result.evidence?.redact ?? []);
  for (const list of ["failures", "accepted"] as const) report[list] = report[list].map((text) => redactor.text(text));
  const { deck, failures, name, runDir } = report;
  if (spends(mode) && runDir !== null) {
    // From `run.json`, `promote` learns the deck, and that it must refuse a failed case's run.
    const run = resolve(project, runDir);
    const failed = failures.length > 0 && { ok: false, error: `its case ${name} failed: ${failures[0]}` };
    writeAtomically(join(run, "run.json"), prettyJson({ ...readRunInfo(run), deck, ...failed }));
  }
  const directory = join(runsDirectory, "_diagnostics", runName);
  rmSync(directory, { recursive: true, force: true });
  if (failures.length === 0) return;
  saveDiagnostics(directory, finished, failures, redactor);
  report.diagnostics = shownPath(directory, project);
}

/** Saves a failed case's output, changed files and git state. */
function saveDiagnostics(directory: string, finished: FinishedCase, failures: string[], redactor: Redactor): void {
  const { plan, root, changes, result } = finished;
  const write = (name: string, content: string | Buffer) =>
    writeAtomically(join(directory, redactor.text(name)), redactor.bytes(Buffer.from(content)), { durable: false });
  const { events = [], leftRunning = [] } = result.evidence ?? {};
  write("case.json", prettyJson({ failures, changes, pid: result.pid, leftRunning, tasks: events }));
  write("output.log", result.output);
  if (plan.git) {
    const views = [
      ["status", "--branch", "--short"],
      ["log", "--all", "--oneline", "--decorate"],
      ["diff", FIRST_COMMIT, "--"],
    ];
    const printed = views.map((args) => `$ git ${args.join(" ")}\n${git(root, ...args) ?? "(it failed)"}\n`);
    write("git.txt", printed.join("\n"));
  }
  for (const path of [...changes.created, ...changes.modified].slice(0, MOST_FILES)) {
    if ((lookAt(join(root, path))?.size ?? Infinity) <= MOST_FILE_BYTES)
      write(`files/${path}`, contentOf(join(root, path)));
  }
}
