import { join } from "node:path";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { prettyJson } from "../../core/json.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { type Changes, contentOf } from "../../workspace/capture/file-index.ts";
import { FIRST_COMMIT } from "../../workspace/copy/repository.ts";
import { lookAt } from "../../workspace/disk.ts";
import { git } from "../../workspace/git.ts";
import type { SandboxResult } from "./sandbox.ts";

const MOST_FILES = 500;
const MOST_FILE_BYTES = 16 * 2 ** 20;

/** A case whose process has ended, and whose root is still there. */
export interface FinishedCase {
  plan: Plan;
  root: string;
  changes: Changes;
  result: SandboxResult;
}

/** Saves a failed case's output, changed files and git state in `directory`, redacted, before its root is removed. */
export function gatherDiagnostics(
  directory: string,
  { plan, root, changes, result }: FinishedCase,
  failures: string[],
  redactor: Redactor,
): void {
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
    write(
      "git.txt",
      views.map((args) => `$ git ${args.join(" ")}\n${git(root, ...args) ?? "(it failed)"}\n`).join("\n"),
    );
  }
  for (const path of [...changes.created, ...changes.modified].slice(0, MOST_FILES)) {
    if ((lookAt(join(root, path))?.size ?? Infinity) <= MOST_FILE_BYTES)
      write(`files/${path}`, contentOf(join(root, path)));
  }
}
