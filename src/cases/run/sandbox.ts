import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { removeTree } from "../../core/fs/remove.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { randomUUID } from "../../core/load/crypto.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { isAlive } from "../../core/process/process-tree.ts";
import { FLOWTAPE, STARTED_AS } from "../../core/process/shell.ts";
import { formatDuration } from "../../core/text.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { runConfined } from "../../run/isolate/child.ts";
import { makeScratch } from "../../run/isolate/launch.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { Scratch } from "../../workspace/copy/scratch.ts";
import { type Case, wildcard } from "../load/cases.ts";
import type { Evidence, Job, Progress } from "./case-child.ts";
import type { CaseSettings } from "./case-plan.ts";
import { FEWEST_SAMPLES } from "./soak.ts";

const ALLOWED = [
  ...["PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "NO_COLOR", "USER", "LOGNAME", "SHELL"],
  ...["TMPDIR", "TEMP", "TMP", "SystemRoot", "SystemDrive", "WINDIR", "ComSpec", "PATHEXT", "NODE_V8_COVERAGE"],
];

/**
 * Variables that no case inherits. In a git hook the `GIT_` ones would point a task's git at the user's own repository.
 */
const NEVER = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)$|^FLOWTAPE_MODE$/;

const FREE_TIMEOUT_MS = 120_000;
const SPENDING_TIMEOUT_MS = 3_600_000;

export type SandboxResult = Awaited<ReturnType<Sandbox["run"]>>;

/** A case's temporary root, and the process that runs in it. */
export class Sandbox {
  readonly root: string;
  readonly #plan: Plan;
  readonly #scratch: Scratch;
  /** Holds the case's HOME and the ready file, outside the root. */
  #sideDirectory: string | undefined;

  constructor(plan: Plan) {
    this.#scratch = makeScratch(plan);
    this.root = this.#scratch.root;
    this.#plan = { ...plan, copy: this.root };
  }

  /** `failure` says why there is no evidence. With `soakMs`, the process repeats the flow for that long. */
  async run(subject: Case, { profile, signal }: CaseSettings, soakMs?: number) {
    const usualMs = spends(this.#plan.mode) ? SPENDING_TIMEOUT_MS : FREE_TIMEOUT_MS;
    const runMs = subject.spec.timeoutMs ?? profile.timeoutMs ?? usualMs;
    const timeoutMs = soakMs === undefined ? runMs : soakMs + (FEWEST_SAMPLES + 1) * runMs;
    this.#sideDirectory = makeTemporaryDirectory("case");
    const mark = randomUUID();
    const job: Job = { subject, plan: this.#plan, mark, soakMs, readyFile: join(this.#sideDirectory, "ready") };
    const env = {
      ...this.#environment(join(this.#sideDirectory, "home"), profile.passEnv),
      FLOWTAPE_CASE: mark,
      [STARTED_AS]: FLOWTAPE,
    };
    const progress: Progress = {};
    const onUpdate = (update: Progress) => Object.assign(progress, update);
    const { answer, exit, pid, timedOut, output, survivors } = await runConfined<Job, Progress, Evidence>(
      { program: "cases/run/case-child.js", job, cwd: this.root, signal, onUpdate },
      { env, mark, timeoutMs },
    );

    const where = progress.lastKey === undefined ? "" : `; the last task to start was ${progress.lastKey}`;
    const cutShort = timedOut
      ? `it did not end within ${formatDuration(timeoutMs)}${where}\n  look for a loop that never ends, or raise timeoutMs`
      : `its process ${exit} before the run ended${where}`;
    const evidence = answer && "result" in answer ? answer.result : undefined;
    const failure = answer && "failure" in answer ? answer.failure.message : cutShort;
    if (timedOut) evidence?.faults.push(cutShort);
    const childrenJoined = survivors.length === 0 && !evidence?.leftRunning.some(isAlive);
    return { evidence, failure, pid, costUsd: progress.costUsd ?? null, output, childrenJoined };
  }

  #environment(home: string, passEnv: string[]): Environment {
    const inherited = Object.entries(process.env).filter(([name]) => !NEVER.test(name));
    if (spends(this.#plan.mode)) return Object.fromEntries(inherited);
    // Under Yarn's Plug'n'Play this variable holds the loader, without which no package is found.
    const loader = process.versions.pnp ? ["NODE_OPTIONS"] : [];
    const allowed = [...ALLOWED, ...loader, ...passEnv].map(wildcard);
    mkdirSync(home);
    const kept = inherited.filter(([name]) => allowed.some((pattern) => pattern.test(name)));
    return { HOME: home, USERPROFILE: home, ...Object.fromEntries(kept) };
  }

  /** Removes the root and the side directory. Returns whether that worked. */
  remove(): boolean {
    try {
      if (this.#sideDirectory) removeTree(this.#sideDirectory);
      this.#scratch.remove();
    } catch {
      return false;
    }
    return !existsSync(this.root);
  }
}
